"""The metrics that describe what a model would recommend.

They look at each user's top K of the whole catalogue, without the user's training rows. They read no label, and a
higher value is neither better nor worse.
"""

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.base import MeanOverUsers, Metric
from mnar.studies.metrics.predicted import Predicted


class Coverage(Metric):
    """The share of all items that are in some user's top K of the whole catalogue."""

    name = "coverage@K"
    title = "Coverage@K"
    higher_is_better = None
    follows_conventions = False
    reads_top_lists = True

    def value(self, rows: Predicted) -> float:
        return len(np.unique(rows.items)) / len(rows.item_counts)


class MeanPopularity(MeanOverUsers):
    """The mean number of training rows of the items in a user's top K of the whole catalogue."""

    name = "mean-popularity@K"
    title = "Mean popularity@K"
    higher_is_better = None
    follows_conventions = False
    reads_top_lists = True

    def of_users(self, rows: Predicted) -> Floats:
        return rows.sum_by_user(rows.item_counts[rows.items].astype(np.float64)) / rows.sizes
