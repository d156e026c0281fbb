"""A model's true loss over a full matrix, and what each estimator makes of it from fresh logs."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.methods import Task
from mnar.methods.builtin.reference import Bias
from mnar.methods.propensities import estimate
from mnar.studies.estimators import ESTIMATORS, Observed
from mnar.studies.metrics.probes import Probe
from mnar.studies.roles import PROPENSITY_KINDS, PropensityKind
from mnar.studies.splitters.base import Purpose, Truth
from mnar.studies.splitters.split import Split

FRESH_LOGS = 50  # in each split
_PROPENSITIES = ("logged", "noisy", "user-item", "naive-bayes")


class Estimate(NamedTuple):
    estimator: str
    propensities: PropensityKind

    @property
    def subset(self) -> str:
        """Under which its scores are stored."""
        return f"{self.estimator}, {self.propensities}" if self.propensities else self.estimator


ESTIMATES = [
    *(Estimate(name, "") for name, estimator in ESTIMATORS.items() if not estimator.weighs),
    *(
        Estimate(name, PROPENSITY_KINDS[each])
        for each in _PROPENSITIES
        for name in ESTIMATORS
        if ESTIMATORS[name].weighs
    ),
]


class TrueMse(Probe):
    """A probe: the MSE over a whole matrix, beside its estimates from logs with known propensities."""

    name = "true-mse"
    title = "True MSE"
    higher_is_better = False

    def of_matrix(
        self, predict: Callable[[Indices, Indices], Floats], split: Split, task: Task
    ) -> tuple[float, dict[str, list[float]]]:
        """The truth, and by subset an estimate from each fresh log. All models of a split meet the same logs."""
        assert split.truth
        cells = split.truth.cells
        losses = (predict(cells.users, cells.items).clip(*split.label_range) - cells.labels) ** 2
        logs = _fresh_logs(split, split.truth, task)
        imputed = _imputed(losses, cells, *next(logs))
        mean_imputed, mean_inverse = float(imputed.mean()), float(np.mean(1 / split.truth.chances))

        estimates = defaultdict(list)
        for _, (at, log) in zip(range(FRESH_LOGS), logs, strict=False):
            as_it_is = Observed(
                losses[at], split.truth.chances[at], imputed[at], len(cells), mean_imputed, mean_inverse
            )
            given: dict[PropensityKind, Observed] = {"": as_it_is, "true": as_it_is}
            for name in _PROPENSITIES[1:]:
                # The methods' estimates stand for users × items, which a matrix with holes falls short of.
                p = estimate(log, name, floor=0) * (log.n_users * log.n_items / len(cells))
                # They are known on the log alone, so mean_D 1/p is itself an estimate.
                given[PROPENSITY_KINDS[name]] = replace(as_it_is, p=p, mean_inverse=float(np.sum(p**-2) / len(cells)))
            for each in ESTIMATES:
                estimates[each.subset].append(ESTIMATORS[each.estimator].of(given[each.propensities]))
        return float(losses.mean()), estimates


def _fresh_logs(split: Split, truth: Truth, task: Task) -> Iterator[tuple[Indices, Task]]:
    """Each one's places among the cells, and a task that holds it with fresh random rows, as many as the budget."""
    rng, cells = split.draws.stream(Purpose.FRESH_LOGS), truth.cells
    while True:
        at = np.flatnonzero(rng.random(len(cells)) < truth.chances)
        at_random = np.unique(rng.integers(len(cells), size=len(split.budget or split.selection.rows)))
        log, sample = (Interactions(cells.users[i], cells.items[i], cells.labels[i]) for i in (at, at_random))
        yield at, replace(task, log=log, sample=sample, propensities=truth.chances[at])


def _imputed(losses: Floats, cells: Interactions, at: Indices, task: Task) -> Floats:
    """User and item offsets of the loss, learned without weights from a log that no estimate reads."""
    offsets = Bias()
    offsets.fit(replace(task, log=replace(task.log, labels=losses[at])))
    return offsets.predict(cells.users, cells.items).clip(min=0)
