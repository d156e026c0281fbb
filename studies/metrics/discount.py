"""What selects for NDCG. Validation lists are too short to be ranked themselves: most lack a like or a dislike."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import bdtr

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Predicted

_PRIOR_ROWS = 4  # at the overall rate, which every user is credited with
_SHARES = np.linspace(0, 1, 4097)


@dataclass(frozen=True, eq=False)
class AmongSampledItems(Predicted):
    outranked: Floats  # q: the share of a sample of items that are predicted lower for the row's user. Ties count half
    list_length: int  # n


class ExpectedDiscount(Metric):
    """Only for tuning: how much higher liked validation rows would stand in a test list than the others."""

    name = "discount@K"
    title = "an NDCG@K-like ranking score"
    follows_conventions = False
    weighs_rows = reads_sampled_items = True

    def value(self, rows: Predicted) -> float:
        """The mean of w·(y − b)·(f(q) − mean f). b is what the user's other rows say of y, and w stands for 1/IDCG."""
        assert isinstance(rows, AmongSampledItems), (
            "this metric needs predictions for sampled items, as well as for the rows"
        )
        low, high = rows.label_range
        y = (rows.labels - low) / (high - low)
        if not (prior := _PRIOR_ROWS * y.mean()):
            return math.nan
        liked, count = rows.sum_by_user(y) + prior, rows.sizes + _PRIOR_ROWS
        b = (liked.repeat(rows.sizes) - y) / (count - 1).repeat(rows.sizes)
        w = np.sqrt(count / liked).repeat(rows.sizes)
        f = _discounts(rows.list_length, self.k)[np.rint(rows.outranked * (len(_SHARES) - 1)).astype(np.intp)]
        return float(np.average(w * (y - b) * (f - np.average(f, weights=rows.weights)), weights=rows.weights))


@cache
def _discounts(n: int, cutoff: int) -> Floats:
    """f(q) at each of `_SHARES`: the discount that an item can expect when k of the n − 1 others outrank it."""
    k = np.arange(min(cutoff, n))[:, None]
    chances = np.diff(bdtr(k, n - 1, 1 - _SHARES), axis=0, prepend=0)
    discounts: Floats = (chances / np.log2(k + 2)).sum(0)
    return discounts
