"""The metrics that need no plugin."""

from mnar.studies.metrics.auc import Auc, UserAuc
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.pointwise import Mae, Mse
from mnar.studies.metrics.probes import Discriminability, LabelGap, Majority, PredictionGap, ZeroOne
from mnar.studies.metrics.ranking import F1, Ndcg, Precision, Recall

PROBES: tuple[type[Metric], ...] = (Discriminability, Majority, PredictionGap, LabelGap, ZeroOne)
METRICS: tuple[type[Metric], ...] = (Ndcg, Precision, Recall, F1, Auc, UserAuc, Mse, Mae, *PROBES)
ALWAYS_SCORED = ("ndcg@5", "precision@5", "recall@5", "auc", "mse", "mae")  # results.csv has these in any case
ALWAYS_SCORED_IN_CATALOGUE = ("ndcg@5", "precision@5", "recall@5", "gauc")  # where no row is known to be negative
