"""The list of built-in metrics, and the function that finds a metric by its name."""

import re
from collections.abc import Mapping

from mnar.datasets.errors import InputError, unknown
from mnar.studies.metrics.auc import Auc, UserAuc
from mnar.studies.metrics.base import CUTOFF, Metric
from mnar.studies.metrics.calibration import CalibrationError, LogLoss
from mnar.studies.metrics.discount import ExpectedDiscount
from mnar.studies.metrics.pointwise import Mae, Mse
from mnar.studies.metrics.probes import Discriminability, LabelGap, Majority, PredictionGap, ZeroOne
from mnar.studies.metrics.ranking import F1, Ndcg, Precision, Recall
from mnar.studies.metrics.served import Coverage, MeanPopularity
from mnar.studies.metrics.true_loss import TrueMse

PROBES: tuple[type[Metric], ...] = (Discriminability, Majority, PredictionGap, LabelGap, ZeroOne)
METRICS: tuple[type[Metric], ...] = (
    Ndcg, Precision, Recall, F1, Auc, UserAuc, Mse, Mae, LogLoss, CalibrationError, Coverage, MeanPopularity,
    ExpectedDiscount, *PROBES, TrueMse,
)  # fmt: skip
# results.csv has these metrics, whichever columns a table shows.
ALWAYS_SCORED = ("ndcg@5", "precision@5", "recall@5", "auc", "mse", "mae")
# It has these instead if the whole catalogue is ranked, since no row is then known to be negative.
ALWAYS_SCORED_IN_CATALOGUE = ("ndcg@5", "precision@5", "recall@5", "gauc")
_LARGEST_CUTOFF = 1_000_000


def metric_named(name: str, metrics: Mapping[str, type[Metric]]) -> Metric:
    """Return the metric with this full name, such as ndcg@10, in any letter case. Refuse a bad name or cutoff."""
    stem, at_sign, cutoff = name.lower().partition("@")
    if name.lower() in metrics:
        return metrics[name.lower()]()
    if not at_sign or stem + CUTOFF not in metrics:
        examples = (known.replace(CUTOFF, f"@{cutoff or 5}") for known in metrics)
        raise unknown("metric", name, examples)
    if not re.fullmatch(r"[0-9]{1,9}", cutoff) or not 1 <= int(cutoff) <= _LARGEST_CUTOFF:
        raise InputError(f"The K of '{name}' must be a whole number from 1 to {_LARGEST_CUTOFF:,}.")
    return metrics[stem + CUTOFF](int(cutoff))
