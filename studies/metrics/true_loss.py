"""The probe true-mse: a model's true loss over a full matrix, and each estimator's estimates of it from fresh logs."""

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

FRESH_LOGS = 50  # the number of logs that each estimator is tried on, in each split
_DAMPING = 5  # the imputed offsets are shrunk as if by so many extra rows, as in the method `bias`
_ESTIMATED_PROPENSITIES = ("noisy", "user-item", "naive-bayes")


class Estimate(NamedTuple):
    """A loss estimator such as IPS, paired with the kind of propensities that it is given, such as "true"."""

    estimator: str
    propensities: PropensityKind  # empty for an estimator that reads none

    @property
    def subset(self) -> str:
        """The label under which this estimator's results are stored, such as "ips, true".

        It takes the place of the name of a subset of test rows.
        """
        return f"{self.estimator}, {self.propensities}" if self.propensities else self.estimator


def _list_estimates() -> list[Estimate]:
    """List every pairing of a loss estimator with a kind of propensities. An estimator that needs none appears once."""
    estimates = [Estimate(name, "") for name, estimator in ESTIMATORS.items() if not estimator.weighs]
    for propensity in ("logged", *_ESTIMATED_PROPENSITIES):
        kind = PROPENSITY_KINDS[propensity]
        estimates += [Estimate(name, kind) for name, estimator in ESTIMATORS.items() if estimator.weighs]
    return estimates


ESTIMATES = _list_estimates()


class TrueMse(Probe):
    """A probe: the MSE over a whole matrix, beside its estimates from logs with known propensities."""

    name = "true-mse"
    title = "True MSE"
    higher_is_better = False

    def of_matrix(
        self, predict: Callable[[Indices, Indices], Floats], split: Split, task: "Task"
    ) -> tuple[float, dict[str, list[float]]]:
        """Return the model's true MSE over the full matrix, and each estimator's estimates of it from simulated logs.

        The estimates are keyed by `Estimate.subset`, with one for each fresh log. All models of a split get the same
        logs.
        """
        assert split.truth
        pairs = split.truth.pairs
        losses = (predict(pairs.users, pairs.items).clip(*split.label_range) - pairs.labels) ** 2
        fresh_logs = _draw_fresh_logs(split, split.truth, task)

        # The first log serves only to impute the losses, so that no estimate reads the same rows.
        logged, log_task = next(fresh_logs)
        imputed = {
            kind: _impute_losses(pairs, logged, losses[logged], 1 / p)
            for kind, p in _propensities_by_kind(log_task, len(pairs)).items()
        }
        mean_imputed = {kind: float(imputed_losses.mean()) for kind, imputed_losses in imputed.items()}
        true_mean_inverse = float(np.mean(1 / split.truth.chances))

        estimates = defaultdict(list)
        for logged, log_task in itertools.islice(fresh_logs, FRESH_LOGS):
            observed = {}
            for kind, p in _propensities_by_kind(log_task, len(pairs)).items():
                # Only the true propensities are known outside the log. For the others, mean_D 1/p is an estimate too.
                mean_inverse = true_mean_inverse if kind == "true" else float(np.sum(p**-2) / len(pairs))
                observed[kind] = Observed(
                    losses[logged], p, imputed[kind][logged], len(pairs), mean_imputed[kind], mean_inverse
                )
            for estimate in ESTIMATES:
                estimator = ESTIMATORS[estimate.estimator]
                estimates[estimate.subset].append(estimator.of(observed[estimate.propensities]))
        return float(losses.mean()), estimates


def _propensities_by_kind(task: "Task", n_pairs: int) -> dict[PropensityKind, Floats]:
    """Return the logged rows' propensities from each source: uniform, true, noisy and estimated, all unclipped.

    They are as methods get them, but with no power and no floor. The matrix has `n_pairs` user-item pairs.
    """
    # This imports torch, which a check of the metrics' names must not do.
    from mnar.methods.propensities import estimate

    assert task.propensities is not None
    # An estimate assumes that every user-item pair could be logged, but the matrix may lack some of them.
    correction = task.n_users * task.n_items / n_pairs
    propensities: dict[PropensityKind, Floats] = {"": np.ones(len(task.log)), "true": task.propensities}
    for name in _ESTIMATED_PROPENSITIES:
        propensities[PROPENSITY_KINDS[name]] = correction * estimate(task, name, floor=0)
    return propensities


def _draw_fresh_logs(split: Split, truth: Truth, task: "Task") -> Iterator[tuple[Indices, "Task"]]:
    """Simulate logs from the full matrix without end, yielding the logged pairs' indices and a task with that log.

    The task also has a new uniform sample of rows, about as many as the split uses for validation.
    """
    rng = split.draws.stream(Purpose.FRESH_LOGS)
    pairs = truth.pairs
    sample_size = len(split.all_validation_rows or split.validation.rows)

    def pairs_at(indices: Indices) -> Interactions:
        return Interactions(pairs.users[indices], pairs.items[indices], pairs.labels[indices])

    while True:
        logged = np.flatnonzero(rng.random(len(pairs)) < truth.chances)
        sampled = np.unique(rng.integers(len(pairs), size=sample_size))
        yield logged, replace(task, log=pairs_at(logged), sample=pairs_at(sampled), propensities=truth.chances[logged])


def _impute_losses(pairs: Interactions, logged: Indices, losses: Floats, weights: Floats) -> Floats:
    """Impute a loss for every user-item pair, from the `losses` and `weights` of the `logged` pairs.

    It is their weighted mean, plus a damped offset for the pair's item and another for its user.
    """
    imputed = np.full(len(pairs), np.average(losses, weights=weights))
    for groups in (pairs.items, pairs.users):
        logged_groups, n_groups = groups[logged], groups.max() + 1
        residual = np.bincount(logged_groups, weights * (losses - imputed[logged]), n_groups)
        total = np.bincount(logged_groups, weights, n_groups)
        squares = np.bincount(logged_groups, weights**2, n_groups)
        # The offset is the mean residual times n / (n + damping), with the effective sample size n = total² / squares.
        imputed += (residual * total / (total**2 + _DAMPING * squares).clip(min=1e-300))[groups]
    return imputed.clip(min=0)
