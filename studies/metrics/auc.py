"""The chance that a positive row is predicted above a negative one. A tie counts half."""

import math

import numpy as np

from mnar.datasets.dataset import Floats, Mask
from mnar.studies.metrics.base import Metric, UserMetric
from mnar.studies.metrics.predicted import Predicted


class Auc(Metric):
    """The area under the ROC curve, pooled over users."""

    name = "auc"
    title = "AUC"
    follows_conventions = False

    def value(self, rows: Predicted) -> float:
        return auc(rows.positive, rows.predictions)


class UserAuc(UserMetric):
    """The mean of users' own AUC, over those with both a positive and a negative."""

    name = "gauc"
    title = "GAUC"
    follows_conventions = False

    def of_user(self, rows: Predicted) -> float:
        return auc(rows.positive, rows.predictions)


def auc(positive: Mask, predictions: Floats) -> float:
    positives, negatives = np.sort(predictions[positive]), np.sort(predictions[~positive])
    if not len(positives) or not len(negatives):
        return math.nan
    below, not_above = np.searchsorted(negatives, positives), np.searchsorted(negatives, positives, "right")
    return float((below.sum() + not_above.sum()) / (2 * len(positives) * len(negatives)))
