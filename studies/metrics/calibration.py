"""Log loss and the expected calibration error, which judge predictions as probabilities of a like or a click."""

import math
from abc import abstractmethod

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.base import RowMetric
from mnar.studies.metrics.predicted import Predicted

_LEAST_PROBABILITY = 1e-7  # a prediction of exactly 0 or 1 counts as this far from it, so that no loss is infinite
_BINS = 10


class ProbabilityMetric(RowMetric):
    """The base class of a metric of probabilities. It has no value if any prediction lies outside 0 to 1.

    Clipping such a prediction would not do. The score would then say more about the clipping than about the method.
    """

    higher_is_better = False
    follows_conventions = False
    reads_probabilities = True

    @abstractmethod
    def of_probabilities(self, p: Floats, y: Floats, weights: Floats) -> Floats:
        """Return each row's value, given its predicted probability `p`, its label `y` of 0 or 1, and its weight."""

    def of_rows(self, rows: Predicted) -> Floats:
        p = rows.predictions
        if p.min() < 0 or p.max() > 1:
            return np.full(len(rows), math.nan)
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights
        return self.of_probabilities(p, rows.positive.astype(np.float64), weights)


class LogLoss(ProbabilityMetric):
    """The mean cross-entropy of the predicted probabilities, in nats."""

    name = "log-loss"
    title = "Log loss"

    def of_probabilities(self, p: Floats, y: Floats, weights: Floats) -> Floats:
        """Return minus the logarithm of the probability that each row's own label was given."""
        losses: Floats = -np.log(np.where(y, p, 1 - p).clip(min=_LEAST_PROBABILITY))
        return losses


class CalibrationError(ProbabilityMetric):
    """The expected calibration error: the gap between predicted and real shares of positives, in ten equal bins."""

    name = "ece"
    title = "ECE"

    def of_probabilities(self, p: Floats, y: Floats, weights: Floats) -> Floats:
        """Return each row's p − y, times the sign of its bin's mean p − y. The mean of these values is the ECE.

        Written as a mean over rows, the ECE gets intervals like any other such metric. Rows with equal predictions are
        spread evenly over the positions that they take when sorted, so that the order of the rows does not matter.
        """
        # Rows with the same prediction form a group, and the groups are numbered from the lowest prediction up.
        _, group_of_row, sizes = np.unique(p, return_inverse=True, return_counts=True)
        mean_gaps = np.bincount(group_of_row, weights * (p - y)) / sizes
        group_at_position = np.repeat(np.arange(len(sizes)), sizes)
        bins = np.array_split(mean_gaps[group_at_position], _BINS)
        sign_at_position = np.concatenate([np.full(len(gaps), np.sign(gaps.sum())) for gaps in bins])
        mean_signs = np.bincount(group_at_position, sign_at_position) / sizes
        values: Floats = mean_signs[group_of_row] * (p - y)
        return values
