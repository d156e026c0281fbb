"""The interface for your own metrics and protocols, and the estimators of a loss.

To add a metric, subclass `UserMetric`, `RowMetric` or `Metric`. Each is given its rows as a `Predicted`. To add a
protocol, make a `DerivedProtocol`. `estimate_loss` computes IPS, DR and the other estimators from your own arrays.

Every other name in this package is private. Those modules describe what a run does: suite.py reads a suite's studies,
tables.py expands each into tables, and splitters/ divides the data.
"""

from mnar.studies.estimators import estimate_loss
from mnar.studies.metrics.base import Metric, RowMetric, UserMetric
from mnar.studies.metrics.predicted import Predicted
from mnar.studies.protocols.derived import DerivedProtocol

__all__ = ["DerivedProtocol", "Metric", "Predicted", "RowMetric", "UserMetric", "estimate_loss"]
