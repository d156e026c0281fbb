"""The tuning metric discount@K, which is a proxy for NDCG@K.

Users' validation lists are too short to be ranked themselves, since most of them lack a like or a dislike. So each row
is ranked among sampled items instead. The letters are those of the formula in docs/reference/protocols.md.
"""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import bdtr

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Predicted

_PRIOR_ROWS = 4  # every user's like rate is smoothed with so many extra rows, at the overall like rate
_SHARES = np.linspace(0, 1, 4097)  # the values of q at which f(q) is computed


@dataclass(frozen=True, eq=False)
class AmongSampledItems(Predicted):
    """Validation rows with their predictions, and with each row's rank among a sample of items."""

    outranked: Floats  # q: the share of the sampled items that are predicted lower for the row's user. Ties count half
    list_length: int  # n: the mean length of a user's test list


class ExpectedDiscount(Metric):
    """Only for tuning: how much higher liked validation rows would stand in a test list than the others."""

    name = "discount@K"
    title = "an NDCG@K-like ranking score"
    follows_conventions = False
    weighs_rows = True
    reads_sampled_items = True

    def value(self, rows: Predicted) -> float:
        """Return a proxy for NDCG@K, which is high if each user's better-liked rows would rank near the top.

        It is the mean of w·(y − b)·(f(q) − mean f) over the rows. y is the label, scaled to run from 0 to 1. b is what
        the user's other rows predict for y, and w takes the place of 1/IDCG. q is the share of the sampled items that
        the row outranks, and f(q) is the discount that it can therefore expect in a test list.
        """
        assert isinstance(rows, AmongSampledItems), (
            "this metric needs predictions for sampled items, as well as for the rows"
        )
        low, high = rows.label_range
        y = (rows.labels - low) / (high - low)
        prior_likes = _PRIOR_ROWS * y.mean()
        if not prior_likes:
            return math.nan
        liked = rows.sum_by_user(y) + prior_likes
        count = rows.sizes + _PRIOR_ROWS
        b = (liked.repeat(rows.sizes) - y) / (count - 1).repeat(rows.sizes)
        w = np.sqrt(count / liked).repeat(rows.sizes)
        nearest_share = np.rint(rows.outranked * (len(_SHARES) - 1)).astype(np.intp)
        f = _expected_discounts(rows.list_length, self.k)[nearest_share]
        return float(np.average(w * (y - b) * (f - np.average(f, weights=rows.weights)), weights=rows.weights))


@cache
def _expected_discounts(n: int, cutoff: int) -> Floats:
    """Tabulate an item's expected DCG discount in a list of `n` items, by the share of items that it outranks.

    This is f(q) for each share q in `_SHARES`. Each of the n − 1 others outranks it with the chance 1 − q, so the
    number k that do so is binomial.
    """
    k = np.arange(min(cutoff, n))[:, None]
    chances = np.diff(bdtr(k, n - 1, 1 - _SHARES), axis=0, prepend=0)
    discounts: Floats = (chances / np.log2(k + 2)).sum(0)
    return discounts
