"""What the top of the lists is made of, whatever its labels. More is neither better nor worse."""

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.base import MeanOverUsers, Metric
from mnar.studies.metrics.predicted import Predicted


class Coverage(Metric):
    """The share of all items that are in some user's top K."""

    name = "coverage@K"
    title = "Coverage@K"
    higher_is_better = None
    follows_conventions = False

    def value(self, rows: Predicted) -> float:
        return len(np.unique(rows.top(self.k).items)) / len(rows.item_counts)


class MeanPopularity(MeanOverUsers):
    """How many training rows an item of a user's top K has, on average."""

    name = "mean-popularity@K"
    title = "Mean popularity@K"
    higher_is_better = None
    follows_conventions = False

    def of_users(self, rows: Predicted) -> Floats:
        top = rows.top(self.k)
        return top.sum_by_user(top.item_counts[top.items].astype(np.float64)) / top.sizes
