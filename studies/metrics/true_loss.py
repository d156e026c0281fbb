"""A model's true loss over a full matrix, and what each estimator makes of it from fresh logs."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.studies.estimators import ESTIMATORS, PROPENSITY_KINDS, Observed, PropensityKind
from mnar.studies.metrics.probes import Probe
from mnar.studies.splitters.base import Purpose, Truth
from mnar.studies.splitters.split import Split

if TYPE_CHECKING:
    from mnar.methods import Task

FRESH_LOGS = 50  # in each split
_DAMPING = 5  # in rows, as the method bias has it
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
        self, predict: Callable[[Indices, Indices], Floats], split: Split, task: "Task"
    ) -> tuple[float, dict[str, list[float]]]:
        """The truth, and by subset an estimate from each fresh log. All models of a split meet the same logs."""
        assert split.truth
        cells = split.truth.cells
        losses = (predict(cells.users, cells.items).clip(*split.label_range) - cells.labels) ** 2
        logs = _fresh_logs(split, split.truth, task)
        at, log = next(logs)  # no estimate reads this one
        imputed = {kind: _imputed(cells, at, losses[at], 1 / p) for kind, p in _propensities(log, len(cells)).items()}
        mean_imputed = {kind: float(each.mean()) for kind, each in imputed.items()}
        true_inverse = float(np.mean(1 / split.truth.chances))

        estimates = defaultdict(list)
        for at, log in itertools.islice(logs, FRESH_LOGS):
            given = {}
            for kind, p in _propensities(log, len(cells)).items():
                # Only the true ones are known beyond the log. For the others, mean_D 1/p is itself an estimate.
                mean_inverse = true_inverse if kind == "true" else float(np.sum(p**-2) / len(cells))
                given[kind] = Observed(losses[at], p, imputed[kind][at], len(cells), mean_imputed[kind], mean_inverse)
            for each in ESTIMATES:
                estimates[each.subset].append(ESTIMATORS[each.estimator].of(given[each.propensities]))
        return float(losses.mean()), estimates


def _propensities(task: "Task", n_cells: int) -> dict[PropensityKind, Floats]:
    """Of each kind, as methods get them, but with no power and no floor."""
    from mnar.methods.propensities import estimate  # brings torch, which a check of the metrics' names must not

    assert task.propensities is not None
    holes = task.n_users * task.n_items / n_cells  # estimates stand for users × items, of which a matrix may lack some
    estimated = {PROPENSITY_KINDS[name]: holes * estimate(task, name, floor=0) for name in _PROPENSITIES[1:]}
    return {"": np.ones(len(task.log)), "true": task.propensities, **estimated}


def _fresh_logs(split: Split, truth: Truth, task: "Task") -> Iterator[tuple[Indices, "Task"]]:
    """Each one's places among the cells, and a task that holds it with fresh random rows, as many as the budget."""
    rng, cells = split.draws.stream(Purpose.FRESH_LOGS), truth.cells
    while True:
        at = np.flatnonzero(rng.random(len(cells)) < truth.chances)
        at_random = np.unique(rng.integers(len(cells), size=len(split.all_validation_rows or split.validation.rows)))
        log, sample = (Interactions(cells.users[i], cells.items[i], cells.labels[i]) for i in (at, at_random))
        yield at, replace(task, log=log, sample=sample, propensities=truth.chances[at])


def _imputed(cells: Interactions, at: Indices, losses: Floats, weights: Floats) -> Floats:
    """For every cell: the weighted mean of the losses at some, plus its item's and its user's damped offset."""
    imputed = np.full(len(cells), np.average(losses, weights=weights))
    for groups in (cells.items, cells.users):
        terms = weights * (losses - imputed[at]), weights, weights**2
        residual, total, squares = (np.bincount(groups[at], each, groups.max() + 1) for each in terms)
        # The mean residual times n / (n + damping), where n = total² / squares is the effective number of rows.
        imputed += (residual * total / (total**2 + _DAMPING * squares).clip(min=1e-300))[groups]
    return imputed.clip(min=0)
