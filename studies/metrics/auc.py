"""The chance that a positive row is predicted above a negative one. A tie counts half."""

import math

import numpy as np

from mnar.datasets.dataset import Floats, Mask
from mnar.studies.metrics.base import Measurement, Metric, UserMetric
from mnar.studies.metrics.predicted import Predicted


class Auc(Metric):
    """The area under the ROC curve, pooled over users."""

    name = "auc"
    title = "AUC"
    follows_conventions = False

    def value(self, rows: Predicted) -> float:
        return auc(rows.positive, rows.predictions)

    def measure(self, rows: Predicted) -> Measurement:
        """As a weighted mean over users that varies as the AUC does, from placement values (DeLong et al., 1988)."""
        value, positive = self.value(rows), rows.positive
        if math.isnan(value):
            return Measurement(value)
        positives, negatives = rows.predictions[positive], rows.predictions[~positive]
        placements = np.empty(len(rows))
        placements[positive] = _share_below(positives, negatives)
        placements[~positive] = 1 - _share_below(negatives, positives)
        shares = np.where(positive, 1 / len(positives), 1 / len(negatives))  # of its class, for each row
        influence = np.bincount(rows.users, shares * (placements - value), rows.n_users)
        weights = np.bincount(rows.users, shares, rows.n_users) / 2
        by_user = np.divide(value * weights + influence, weights, out=np.zeros(rows.n_users), where=weights > 0)
        return Measurement(value, by_user, weights)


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


def _share_below(predictions: Floats, others: Floats) -> Floats:
    """For each prediction, the share of `others` that it exceeds."""
    others = np.sort(others)
    return (np.searchsorted(others, predictions) + np.searchsorted(others, predictions, "right")) / (2 * len(others))
