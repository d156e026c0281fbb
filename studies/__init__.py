"""What metrics and protocols are written against, and the estimators of a loss. Every other name is private."""

from mnar.studies.estimators import estimate_loss
from mnar.studies.metrics.base import Metric, RowMetric, UserMetric
from mnar.studies.metrics.predicted import Predicted
from mnar.studies.protocols.derived import DerivedProtocol

__all__ = ["DerivedProtocol", "Metric", "Predicted", "RowMetric", "UserMetric", "estimate_loss"]
