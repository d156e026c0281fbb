"""The search that every method gets: seeded TPE, in batches whose size never follows the number of workers."""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from mnar.methods.space import Choices, Range, Space

BATCH = 5
_RANDOM_TRIALS = 10
_TRIALS_FROM_BACKBONE = 4
_SECOND_SAMPLER = 10_000  # added to the seed, or random trials would repeat those of the backbone's search


class Search:
    """In memory only. Told the same scores, it asks for the same trials, which is how a run resumes."""

    def __init__(self, space: Space, start: dict[str, Any], trials: int, seed: int, tuned: dict[str, Any]) -> None:
        """The first trial is `start`. The next few take what the backbone's search has `tuned`, and draw the rest."""
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        with warnings.catch_warnings(action="ignore"):  # some versions call these options experimental
            sampler = optuna.samplers.TPESampler(
                seed=seed + _SECOND_SAMPLER if tuned else seed,
                n_startup_trials=_RANDOM_TRIALS,
                multivariate=True,
                constant_liar=True,
            )
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._given = [{name: start[name] for name in space}]
        if tuned:
            taken = {name: _allowed(value, space[name], start[name]) for name, value in tuned.items() if name in space}
            self._given += [taken] * _TRIALS_FROM_BACKBONE
        for given in self._given:  # a parameter that is off lies outside its range, so Optuna hears of the nearest end
            self._study.enqueue_trial({name: space[name].nearest(value) for name, value in given.items()})
        self._distributions = {name: _distribution(searched) for name, searched in space.items()}
        self._start, self._left = start, trials
        self._asked: list[optuna.Trial] = []

    def ask(self) -> list[dict[str, Any]]:
        """The next batch of parameters, or none when the budget is spent."""
        self._asked = [self._study.ask(self._distributions) for _ in range(min(BATCH, self._left))]
        self._left -= len(self._asked)
        return [self._start | trial.params | (self._given.pop(0) if self._given else {}) for trial in self._asked]

    def tell(self, scores: Sequence[float | None]) -> None:
        """Report a batch's scores to Optuna. A trial without a score is reported as pruned, and so ranks last.

        Reported as failed, it would not count as a start-up trial, and a further batch would be drawn at random.
        """
        for trial, score in zip(self._asked, scores, strict=True):
            self._study.tell(trial, score, optuna.trial.TrialState.PRUNED if score is None else None)


def _allowed(value: Any, searched: Range | Choices, default: Any) -> Any:
    """A method may search a shared parameter over a range of its own."""
    return value if value == default else searched.nearest(value)


def _distribution(searched: Range | Choices) -> BaseDistribution:
    if isinstance(searched, Choices):
        return CategoricalDistribution(searched.values)
    if isinstance(searched.low, int):
        return IntDistribution(searched.low, int(searched.high), log=searched.log)
    return FloatDistribution(searched.low, searched.high, log=searched.log)
