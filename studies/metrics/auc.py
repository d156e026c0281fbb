"""The chance that a positive row is predicted above a negative one. A tie counts half."""

import math

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.studies.metrics.base import Measurement, Metric, UserMetric
from mnar.studies.metrics.predicted import Predicted


class Auc(Metric):
    """The area under the ROC curve, pooled over users."""

    name = "auc"
    title = "AUC"
    follows_conventions = False
    weighs_rows = True

    def value(self, rows: Predicted) -> float:
        return auc(rows.positive, rows.predictions, rows.weights)

    def measure(self, rows: Predicted) -> Measurement:
        """As a weighted mean over users that varies as the AUC does, from placement values (DeLong et al., 1988)."""
        value, positive = self.value(rows), rows.positive
        if math.isnan(value):
            return Measurement(value)
        counts = np.ones(len(rows)) if rows.weights is None else rows.weights
        shares = counts / np.where(positive, counts[positive].sum(), counts[~positive].sum())  # of its class
        levels = _levels(rows.predictions)
        placements = np.where(
            positive, _share_below(levels, counts * ~positive), 1 - _share_below(levels, counts * positive)
        )
        influence, weights = rows.sum_by_user(shares * (placements - value)), rows.sum_by_user(shares) / 2
        return Measurement(value, value + influence / weights, weights)


class UserAuc(UserMetric):
    """The mean of users' own AUC, over those with both a positive and a negative."""

    name = "gauc"
    title = "GAUC"
    follows_conventions = False
    weighs_rows = reads_places = True

    def of_user(self, rows: Predicted) -> float:
        if rows.places is None:
            return auc(rows.positive, rows.predictions, rows.weights)
        above, tied, candidates = rows.places.T
        if not (negatives := candidates[0] - len(rows)):
            return math.nan
        positives_below = len(rows) * _share_below(_levels(rows.predictions), np.ones(len(rows)))
        negatives_below = candidates - above - tied / 2 - positives_below
        return float(np.average(negatives_below / negatives, weights=rows.weights))


def auc(positive: Mask, predictions: Floats, weights: Floats | None = None) -> float:
    """With weights, a pair of rows counts as the product of theirs."""
    positives, negatives = np.sort(predictions[positive]), np.sort(predictions[~positive])
    if not len(positives) or not len(negatives):
        return math.nan
    if weights is not None:
        shares = _share_below(_levels(predictions), weights * ~positive)[positive]
        return float(np.average(shares, weights=weights[positive]))
    below, not_above = np.searchsorted(negatives, positives), np.searchsorted(negatives, positives, "right")
    return float((below.sum() + not_above.sum()) / (2 * len(positives) * len(negatives)))


def _levels(predictions: Floats) -> Indices:
    """Their order, from 0. Equal ones share a level."""
    return np.unique(predictions, return_inverse=True)[1]


def _share_below(levels: Indices, weights: Floats) -> Floats:
    """For each row, the weighted share of all rows that it exceeds."""
    at_level = np.bincount(levels, weights)
    shares: Floats = (at_level.cumsum() - at_level / 2) / at_level.sum()
    return shares[levels]
