"""AUC, which is the chance that a positive row is predicted above a negative one. A tie counts as half."""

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
        """Return the pooled AUC, with each user's contribution to it for computing confidence intervals.

        The contributions' weighted mean is the AUC, and has the same sampling variance. They come from placement values
        (DeLong et al., 1988): the share of the other class that a row is ranked correctly against.
        """
        positive = rows.positive
        if positive.all() or not positive.any():
            return Measurement(math.nan)
        row_weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        share_of_class = row_weights / np.where(positive, row_weights[positive].sum(), row_weights[~positive].sum())
        ranks = _dense_ranks(rows.predictions)
        negatives_below = _share_below(ranks, row_weights * ~positive)
        positives_above = 1 - _share_below(ranks, row_weights * positive)
        placements = np.where(positive, negatives_below, positives_above)
        value = float(np.average(negatives_below[positive], weights=row_weights[positive]))
        influence = rows.sum_by_user(share_of_class * (placements - value))
        user_weights = rows.sum_by_user(share_of_class) / 2
        return Measurement(value, value + influence / user_weights, user_weights)


class UserAuc(UserMetric):
    """The mean of users' own AUC, over those with both a positive and a negative."""

    name = "gauc"
    title = "GAUC"
    follows_conventions = False
    weighs_rows = True
    reads_places = True

    def of_user(self, rows: Predicted) -> float:
        """Return one user's AUC, or NaN if the user lacks a positive or a negative."""
        if rows.places is None:
            return auc(rows.positive, rows.predictions, rows.weights)
        # In the catalogue, the rows are the user's positives, and every other candidate is a negative.
        above, tied, candidates = rows.places.T
        negatives = candidates[0] - len(rows)
        if not negatives:
            return math.nan
        positives_below = len(rows) * _share_below(_dense_ranks(rows.predictions), np.ones(len(rows)))
        negatives_below = candidates - above - tied / 2 - positives_below
        return float(np.average(negatives_below / negatives, weights=rows.weights))


def auc(positive: Mask, predictions: Floats, weights: Floats | None = None) -> float:
    """Return the AUC, or NaN if a class has no rows. Each comparison counts by the product of its rows' weights."""
    positives, negatives = np.sort(predictions[positive]), np.sort(predictions[~positive])
    if not len(positives) or not len(negatives):
        return math.nan
    if weights is not None:
        shares = _share_below(_dense_ranks(predictions), weights * ~positive)[positive]
        return float(np.average(shares, weights=weights[positive]))
    below = np.searchsorted(negatives, positives)
    not_above = np.searchsorted(negatives, positives, "right")
    return float((below.sum() + not_above.sum()) / (2 * len(positives) * len(negatives)))


def _dense_ranks(predictions: Floats) -> Indices:
    """Return each prediction's rank among the distinct values, from 0 for the lowest. Equal ones share a rank."""
    return np.unique(predictions, return_inverse=True)[1]


def _share_below(ranks: Indices, weights: Floats) -> Floats:
    """Return, for each row, the share of the total weight that is ranked below it. A tie counts as half."""
    weight_at_rank = np.bincount(ranks, weights)
    shares: Floats = (weight_at_rank.cumsum() - weight_at_rank / 2) / weight_at_rank.sum()
    return shares[ranks]
