"""MSE and MAE, which measure the errors of single predictions after clipping them to the labels' range."""

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.base import RowMetric
from mnar.studies.metrics.predicted import Predicted


class Mse(RowMetric):
    """The mean squared error."""

    name = "mse"
    title = "MSE"
    higher_is_better = False
    follows_conventions = False

    def of_rows(self, rows: Predicted) -> Floats:
        return _clipped_errors(rows) ** 2


class Mae(RowMetric):
    """The mean absolute error."""

    name = "mae"
    title = "MAE"
    higher_is_better = False
    follows_conventions = False

    def of_rows(self, rows: Predicted) -> Floats:
        return np.abs(_clipped_errors(rows))


def _clipped_errors(rows: Predicted) -> Floats:
    """Return each prediction, clipped to the labels' range, minus its label."""
    errors: Floats = rows.predictions.clip(*rows.label_range) - rows.labels
    return errors
