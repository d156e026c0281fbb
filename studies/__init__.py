"""What metrics and protocols are written against. Every other name is private."""

from mnar.studies.metrics.base import Metric, RowMetric, UserMetric
from mnar.studies.metrics.predicted import Predicted
from mnar.studies.protocols.derived import DerivedProtocol

__all__ = ["DerivedProtocol", "Metric", "Predicted", "RowMetric", "UserMetric"]
