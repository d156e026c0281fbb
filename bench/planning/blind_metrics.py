"""Finding the metrics on which, for some rows, every method would score alike."""

import numpy as np

from mnar.bench.fitting.train import predicted
from mnar.datasets.dataset import Interactions
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.protocols.splits import Split

_FIRST_LOOK = 5_000  # rows, which are nearly always enough to show a difference


def is_blind(metric: Metric, split: Split, rows: Interactions, conventions: Conventions) -> bool:
    """Whether it gives one value to the labels themselves, to their reverse and to a guess."""
    first_users = rows.where(rows.users <= rows.users[:_FIRST_LOOK][-1])
    if len(first_users) < len(rows) and np.ptp(_values(metric, split, first_users, conventions)) > 0:
        return False
    return bool(np.ptp(_values(metric, split, rows, conventions)) < 1e-12)


def _values(metric: Metric, split: Split, rows: Interactions, conventions: Conventions) -> list[float]:
    guess = np.random.default_rng(0).uniform(*split.label_range, size=len(rows))
    attempts = (rows.labels, sum(split.label_range) - rows.labels, guess)
    return [metric.measure(predicted(split, rows, each, conventions)).value for each in attempts]
