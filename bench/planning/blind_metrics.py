"""This module finds the metrics that are blind on some rows, which means that every method would score alike.

It scores made-up predictions, so nothing is trained.
"""

import numpy as np

from mnar.bench.fitting.predict import join_predictions, predict_for_metric
from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.split import Split
from mnar.studies.splitters.subsets import Subset

_ROWS_TRIED_FIRST = 5_000  # so many rows nearly always show that a metric is not blind
_CATALOGUE_PAIRS_TRIED = 200_000  # a check ranks the catalogue for only as many users as make about so many pairs


def keep_first_users(subset: Subset, split: Split) -> Subset:
    """Cut held-out rows down to their first few users if they are ranked against all items; else return them whole.

    A catalogue is costly to rank, and much the same for every user.
    """
    if subset.unranked is None:
        return subset
    first_users = np.unique(subset.rows.users)[: 1 + _CATALOGUE_PAIRS_TRIED // len(split.items)]
    return subset.where(subset.rows.users <= first_users[-1])


def is_blind(metric: Metric, split: Split, subset: Subset, conventions: Conventions) -> bool:
    """Whether the metric gives the same score to perfect, reversed and random predictions of these held-out rows."""
    if subset.unranked is not None or metric.reads_sampled_items:
        return _are_equal(_scores_of_made_up_models(metric, split, keep_first_users(subset, split), conventions))
    rows = subset.rows
    first_rows = rows.where(rows.users <= rows.users[:_ROWS_TRIED_FIRST][-1])
    if len(first_rows) < len(rows):
        first_scores = _scores_of_made_up_predictions(metric, split, first_rows, conventions)
        if np.ptp(first_scores) > 1e-12:
            return False
    return _are_equal(_scores_of_made_up_predictions(metric, split, rows, conventions))


def _are_equal(values: list[float]) -> bool:
    """Whether the values differ by no more than rounding."""
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def random_predictions(split: Split, users: Indices) -> Floats:
    """Return a uniform random prediction for each entry of `users`, within the label range that methods train on.

    Every call uses the same seed.
    """
    return np.random.default_rng(0).uniform(*split.scale.standard, size=len(users))


def _scores_of_made_up_predictions(
    metric: Metric, split: Split, rows: Interactions, conventions: Conventions
) -> list[float]:
    """Return the metric's scores on these rows for perfect, reversed and random predictions of their labels."""
    attempts = (
        rows.labels,
        sum(split.label_range) - rows.labels,
        split.scale.to_own(random_predictions(split, rows.users)),
    )
    return [metric.measure(join_predictions(split, rows, predictions, conventions)).value for predictions in attempts]


def _scores_of_made_up_models(metric: Metric, split: Split, subset: Subset, conventions: Conventions) -> list[float]:
    """Return the metric's scores for a perfect, a reversed and a random model, each able to score any user and item."""
    positives = subset.rows.where(subset.rows.labels > split.positive_above)
    low, high = split.scale.standard

    def perfect(users: Indices, items: Indices) -> Floats:
        is_positive = Interactions(users, items, np.empty(len(users))).also_in(positives)
        return np.where(is_positive, high, low)

    models = (perfect, lambda *pairs: low + high - perfect(*pairs), lambda users, _: random_predictions(split, users))
    return [metric.measure(predict_for_metric(metric, predict, split, subset, conventions)).value for predict in models]
