"""Every method is tuned by this search: seeded TPE, in batches whose size never depends on the number of workers."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from mnar.methods.space import Choices, Range, Space

BATCH = 5  # the number of trials that are asked for at once
_RANDOM_TRIALS = 10  # TPE starts to follow the scores after so many trials
_TRIALS_FROM_BACKBONE = 4  # so many trials after the first take the backbone's tuned parameters
_SEED_OFFSET = 10_000  # without it, the random trials would repeat those of the backbone's search


class Search:
    """An Optuna search over one method's hyperparameters, which proposes batches of trials and is told their scores.

    It never proposes the same parameters twice. It is kept in memory only: told the same scores, it asks for the same
    trials, which is how a run resumes, and how a longer search reuses the trials of a shorter one.
    """

    def __init__(self, space: Space, start: dict[str, Any], trials: int, seed: int, tuned: dict[str, Any]) -> None:
        """Set up a search whose first trial is `start`.

        The next few trials take the parameters that the backbone's search has `tuned`, and draw only the others.
        `trials` must not be more than the space has settings.
        """
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        seed = seed + _SEED_OFFSET if tuned else seed
        with warnings.catch_warnings(action="ignore"):  # some versions call these options experimental
            self._tpe = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=_RANDOM_TRIALS, multivariate=True, constant_liar=True
            )
        self._uniform = optuna.samplers.RandomSampler(seed + 2 * _SEED_OFFSET)
        self._study = optuna.create_study(direction="maximize", sampler=self._tpe)
        self._presets = [{name: start[name] for name in space}]
        if tuned:
            shared = [name for name in tuned if name in space]
            from_backbone = {name: _nearest_allowed(tuned[name], space[name], start[name]) for name in shared}
            self._presets += [from_backbone] * _TRIALS_FROM_BACKBONE
        # A parameter that is switched off lies outside its range, so Optuna is given the nearest end of the range.
        for preset in self._presets:
            self._study.enqueue_trial({name: space[name].nearest(value) for name, value in preset.items()})
        self._distributions = {name: _distribution(searched) for name, searched in space.items()}
        self._start = start
        self._trials_left = trials
        self._asked: list[optuna.Trial] = []  # the trials of the latest batch
        self._proposed: set[tuple[Any, ...]] = set()  # the searched parameters' values in every trial so far

    def ask(self) -> list[dict[str, Any]]:
        """Return the parameters of the next batch of trials. The list is empty once all the trials have been made."""
        batch = [self._new_trial() for _ in range(min(BATCH, self._trials_left))]
        self._trials_left -= len(batch)
        self._asked = [trial for trial, _ in batch]
        return [params for _, params in batch]

    def tell(self, scores: Sequence[float | None]) -> None:
        """Report a batch's scores to Optuna. A trial without a score is reported as pruned, and so ranks last.

        Reported as failed, it would not count as a start-up trial, and a further batch would be drawn at random.
        """
        for trial, score in zip(self._asked, scores, strict=True):
            self._study.tell(trial, score, optuna.trial.TrialState.PRUNED if score is None else None)

    def _new_trial(self) -> tuple[optuna.Trial, dict[str, Any]]:
        """Return a trial whose parameters no earlier trial had, with those parameters.

        A repeat is replaced by the next preset, or else by a uniform draw, since TPE might propose it again and again.
        """
        self._study.sampler = self._tpe
        while True:
            trial = self._study.ask(self._distributions)
            preset = self._presets.pop(0) if self._presets else {}
            params = self._start | trial.params | preset
            setting = tuple(params[name] for name in self._distributions)
            if setting not in self._proposed:
                self._proposed.add(setting)
                return trial, params
            self._study.tell(trial, state=optuna.trial.TrialState.FAIL)  # TPE ignores a failed trial
            self._study.sampler = self._uniform


def _nearest_allowed(value: Any, searched: Range | Choices, default: Any) -> Any:
    """Move a parameter `value` tuned for the backbone into the method's search range, unless it equals `default`.

    A method may search a shared parameter over another range than the backbone does.
    """
    return value if value == default else searched.nearest(value)


def _distribution(searched: Range | Choices) -> BaseDistribution:
    """Convert a parameter's search range or choices into the matching Optuna distribution."""
    if isinstance(searched, Choices):
        return CategoricalDistribution(searched.values)
    if isinstance(searched.low, int):
        return IntDistribution(searched.low, int(searched.high), log=searched.log)
    return FloatDistribution(searched.low, searched.high, log=searched.log)
