"""NDCG, precision, recall and F1, which score the top K of each user's ranking.

Where predictions tie, the score is the mean over all orders of the tied items.
"""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.studies.metrics.base import MeanOverUsers
from mnar.studies.metrics.predicted import Predicted


class TopKMetric(MeanOverUsers):
    """The base class of the metrics that score each user's top K, in their own list or in the whole catalogue."""

    weighs_rows = True
    reads_places = True


class Ndcg(TopKMetric):
    """The discounted gain of a user's top K, as a share of the best possible."""

    name = "ndcg@K"
    title = "NDCG@K"

    def of_users(self, rows: Predicted) -> Floats:
        dcg, _ = _dcg_and_hits(rows, self.k)
        ideal_dcg = _ideal_dcg(rows, self.k)
        without_positive = {"skip": math.nan, "zero": 0.0, "one": 1.0}[rows.conventions.users_without_positive]
        return _divide_where(dcg, ideal_dcg, defined=ideal_dcg > 0, otherwise=without_positive)


class Precision(TopKMetric):
    """The positives in a user's top K, divided by K."""

    name = "precision@K"
    title = "Precision@K"

    def of_users(self, rows: Predicted) -> Floats:
        return _hits_divided_by(rows, self.k, self.k)


class Recall(TopKMetric):
    """The share of a user's positives that are in the top K."""

    name = "recall@K"
    title = "Recall@K"

    def of_users(self, rows: Predicted) -> Floats:
        return _hits_divided_by(rows, self.k, _count_positives(rows))


class F1(TopKMetric):
    """The harmonic mean of precision and recall at K: a user's own, or their means, as the protocol says."""

    name = "f1@K"
    title = "F1@K"

    def of_users(self, rows: Predicted) -> Floats:
        """Return each user's F1 at K or, if the protocol takes F1 of the means, each user's contribution to that."""
        positives = _count_positives(rows)
        if rows.conventions.f1 == "per-user":
            return _hits_divided_by(rows, self.k, (self.k + positives) / 2)
        precision = _hits_divided_by(rows, self.k, self.k)
        recall = _hits_divided_by(rows, self.k, positives)
        if not (precision > 0).any():
            return precision
        # These are the users' parts in 2PR/(P + R), to first order. Their mean equals it, and has the same variance.
        p, r = float(np.nanmean(precision)), float(np.nanmean(recall))
        return 2 * (r**2 * precision + p**2 * recall) / (p + r) ** 2


def _count_positives(rows: Predicted) -> Floats:
    """Return each user's number of positives, as a weighted count if the rows have inverse-propensity weights."""
    return rows.sum_by_user(rows.positive * rows.relative_weights)


def _hits_divided_by(rows: Predicted, k: int, divisor: Floats | int) -> Floats:
    """Return each user's hits at K, divided by `divisor`. A user without a positive gets NaN or 0, by convention."""
    _, hits = _dcg_and_hits(rows, k)
    without_positive = math.nan if rows.conventions.users_without_positive == "skip" else 0.0
    return _divide_where(hits, divisor, defined=rows.sum_by_user(rows.positive) > 0, otherwise=without_positive)


def _divide_where(dividend: Floats, divisor: Floats | int, *, defined: Mask, otherwise: float) -> Floats:
    """Return dividend / divisor where `defined` is true, and `otherwise` elsewhere."""
    ratio = np.full(len(dividend), otherwise)
    np.divide(dividend, divisor, out=ratio, where=defined)
    return ratio


@lru_cache(maxsize=3)  # several metrics ask in turn, each about every subset
def _dcg_and_hits(rows: Predicted, k: int) -> tuple[Floats, Floats]:
    """Return each user's DCG at K and hits at K. The hits are the positives among the top K predictions."""
    if rows.places is not None:
        return _dcg_and_hits_in_catalogue(rows, rows.places, k)
    return _dcg_and_hits_in_lists(rows, rows.predictions, k, rows.gains, rows.relative_weights)


def _ideal_dcg(rows: Predicted, k: int) -> Floats:
    """Return each user's DCG at K under the best possible ranking."""
    if rows.weights is None and np.array_equal(rows.gains, rows.positive):  # the positives come first, with no sorting
        return _discount_sums(np.minimum(rows.sum_by_user(rows.positive), k))
    if rows.places is not None and rows.weights is not None:
        # In the catalogue, a weight multiplies a positive's gain, and the positive still fills only one place.
        gains = rows.gains * rows.relative_weights
        return _dcg_and_hits_in_lists(rows, gains, k, gains, np.ones(len(rows)))[0]
    return _dcg_and_hits_in_lists(rows, rows.gains, k, rows.gains, rows.relative_weights)[0]


def _discount_sums(depths: NDArray[Any]) -> Floats:
    """Return, for each depth, the sum of the DCG discounts 1/log₂(rank + 1) from rank 1 down to that depth.

    A depth may be fractional. A part of a place then adds that part of its discount.
    """
    deepest = math.ceil(depths.max())
    sums = np.append(0, np.cumsum(1 / np.log2(np.arange(2, deepest + 2))))
    whole = depths.astype(np.intp)
    return np.asarray(sums[whole] + (depths - whole) * np.diff(sums, append=0)[whole])


def _dcg_and_hits_in_catalogue(rows: Predicted, places: Indices, k: int) -> tuple[Floats, Floats]:
    """Return each user's DCG and hits at K, from the ranks of their positives among all the catalogue's items.

    A positive that ties with other items takes each of the tied places with equal chance.
    """
    above, tied, _ = places.T
    start = np.minimum(above, k)
    end = np.minimum(above + tied, k)
    weight_per_place = rows.relative_weights / tied
    dcg = rows.sum_by_user(rows.gains * weight_per_place * (_discount_sums(end) - _discount_sums(start)))
    return dcg, rows.sum_by_user(weight_per_place * (end - start))


def _dcg_and_hits_in_lists(
    rows: Predicted, scores: Floats, k: int, gains: Floats, places_per_row: Floats
) -> tuple[Floats, Floats]:
    """Return each user's DCG and hits at K, when the user's own rows are ranked by `scores`.

    `places_per_row` lets a weighted row fill as many places in the ranking as it would in a uniform sample.
    A group of tied rows fills all its places with its mean.
    """
    order, users = _top_rows(rows, scores, k, places_per_row)
    scores, places_per_row = scores[order], places_per_row[order]

    # A group is a run of one user's rows that have the same score.
    group_starts = np.flatnonzero(np.append(True, (scores[1:] != scores[:-1]) | (users[1:] != users[:-1])))
    group_users = users[group_starts]
    group_lengths = np.add.reduceat(places_per_row, group_starts)
    mean_gain = np.add.reduceat(places_per_row * gains[order], group_starts) / group_lengths
    positive_share = np.add.reduceat(places_per_row * rows.positive[order], group_starts) / group_lengths

    # Each group fills the places from `start` to `end`. They count from 0 for each user, and stop at K.
    start = group_lengths.cumsum() - group_lengths
    is_first_of_user = np.diff(group_users, prepend=-1) != 0
    start -= np.maximum.accumulate(start * is_first_of_user)
    depth = np.minimum(rows.sizes, k)[group_users]
    end = np.minimum(start + group_lengths, depth)
    start = np.minimum(start, depth)

    dcg = np.bincount(group_users, mean_gain * (_discount_sums(end) - _discount_sums(start)))
    hits = np.bincount(group_users, positive_share * (end - start))
    return dcg.astype(np.float64), hits.astype(np.float64)


def _top_rows(rows: Predicted, scores: Floats, k: int, places_per_row: Floats) -> tuple[Indices, Indices]:
    """Return the indices of each user's top K rows by `scores`, with ties at the cutoff, and those rows' users.

    A user's rows are next to each other, with the best first. Users are given by their position in `rows.starts`.
    """
    top_rows, top_users = [], []
    # Lists of one length are sorted together as a matrix, which is many times faster than sorting by user and score.
    for size in np.unique(rows.sizes):
        users = np.flatnonzero(rows.sizes == size)
        lists = rows.starts[users, None] + np.arange(size)  # a line of row indices for each user
        list_scores = scores[lists]
        ranked = lists[:, :1] + np.argsort(-list_scores, axis=1)
        last_rank = k - 1 if rows.weights is None else (places_per_row[ranked].cumsum(axis=1) < k).sum(axis=1)
        lowest_score = scores[ranked[np.arange(len(users)), np.minimum(last_rank, size - 1)]]
        counts = np.count_nonzero(list_scores >= lowest_score[:, None], axis=1)
        top_rows.append(ranked[np.arange(size) < counts[:, None]])
        top_users.append(users.repeat(counts))
    return np.concatenate(top_rows), np.concatenate(top_users)
