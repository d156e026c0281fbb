"""Finding the metrics on which, for some rows, every method would score alike."""

import numpy as np

from mnar.bench.fitting.predict import predicted, rows_for
from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.split import Split
from mnar.studies.splitters.subsets import Subset

_FIRST_LOOK = 5_000  # rows, which are nearly always enough to show a difference
_PAIRS_LOOKED_AT = 200_000  # of a catalogue


def is_blind(metric: Metric, split: Split, subset: Subset, conventions: Conventions) -> bool:
    """Whether it gives one value to the labels themselves, to their reverse and to a guess."""
    if subset.unranked is not None or metric.reads_rivals:
        return _are_equal(_values_by_asking(metric, split, for_first_users(subset, split), conventions))
    rows = subset.rows
    first_users = rows.where(rows.users <= rows.users[:_FIRST_LOOK][-1])
    if len(first_users) < len(rows) and np.ptp(_values(metric, split, first_users, conventions)) > 1e-12:
        return False
    return _are_equal(_values(metric, split, rows, conventions))


def _are_equal(values: list[float]) -> bool:
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def for_first_users(subset: Subset, split: Split) -> Subset:
    """A catalogue is costly to rank, and much the same for every user."""
    if subset.unranked is None:
        return subset
    kept = subset.rows.users <= np.unique(subset.rows.users)[: 1 + _PAIRS_LOOKED_AT // len(split.items)][-1]
    return subset.where(kept)


def guess(split: Split, users: Indices) -> Floats:
    return np.random.default_rng(0).uniform(*split.scale.standard, size=len(users))


def _values(metric: Metric, split: Split, rows: Interactions, conventions: Conventions) -> list[float]:
    attempts = (rows.labels, sum(split.label_range) - rows.labels, split.scale.to_own(guess(split, rows.users)))
    return [metric.measure(predicted(split, rows, each, conventions)).value for each in attempts]


def _values_by_asking(metric: Metric, split: Split, subset: Subset, conventions: Conventions) -> list[float]:
    positives, (low, high) = subset.rows.where(subset.rows.labels > split.positive_above), split.scale.standard

    def right(users: Indices, items: Indices) -> Floats:
        is_positive = Interactions(users, items, np.empty(len(users))).also_in(positives)
        return np.where(is_positive, high, low)

    attempts = (right, lambda *pairs: low + high - right(*pairs), lambda users, _: guess(split, users))
    return [metric.measure(rows_for(metric, each, split, subset, conventions)).value for each in attempts]
