"""Metrics of the top of each user's ranking. Tied predictions get the expected value over their orders."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.studies.metrics.base import MeanOverUsers
from mnar.studies.metrics.predicted import Predicted


class OfTop(MeanOverUsers):
    weighs_rows = reads_places = True


class Ndcg(OfTop):
    """The discounted gain of a user's top K, as a share of the best possible."""

    name = "ndcg@K"
    title = "NDCG@K"

    def of_users(self, rows: Predicted) -> Floats:
        dcg, _ = _top_of_predictions(rows, self.k)
        ideal_dcg = _ideal_dcg(rows, self.k)
        rule = {"skip": math.nan, "zero": 0.0, "one": 1.0}[rows.conventions.users_without_positive]
        return _ratio(dcg, ideal_dcg, defined=ideal_dcg > 0, otherwise=rule)


class Precision(OfTop):
    """The positives in a user's top K, divided by K."""

    name = "precision@K"
    title = "Precision@K"

    def of_users(self, rows: Predicted) -> Floats:
        return _hits_over(rows, self.k, self.k)


class Recall(OfTop):
    """The share of a user's positives that are in the top K."""

    name = "recall@K"
    title = "Recall@K"

    def of_users(self, rows: Predicted) -> Floats:
        return _hits_over(rows, self.k, _positives(rows))


class F1(OfTop):
    """The harmonic mean of precision and recall at K: a user's own, or their means, as the protocol says."""

    name = "f1@K"
    title = "F1@K"

    def of_users(self, rows: Predicted) -> Floats:
        positives = _positives(rows)
        if rows.conventions.f1 == "per-user":
            return _hits_over(rows, self.k, (self.k + positives) / 2)
        precision, recall = _hits_over(rows, self.k, self.k), _hits_over(rows, self.k, positives)
        if not (precision > 0).any():
            return precision
        # Each user's part in 2PR/(P + R), to first order. Their mean is exactly that, and they vary as it does.
        p, r = float(np.nanmean(precision)), float(np.nanmean(recall))
        return 2 * (r**2 * precision + p**2 * recall) / (p + r) ** 2


def _positives(rows: Predicted) -> Floats:
    return rows.sum_by_user(rows.positive * rows.relative_weights)


def _hits_over(rows: Predicted, k: int, divisor: Floats | int) -> Floats:
    _, hits = _top_of_predictions(rows, k)
    rule = math.nan if rows.conventions.users_without_positive == "skip" else 0.0
    return _ratio(hits, divisor, defined=rows.sum_by_user(rows.positive) > 0, otherwise=rule)


def _ratio(dividend: Floats, divisor: Floats | int, *, defined: Mask, otherwise: float) -> Floats:
    ratio = np.full(len(dividend), otherwise)
    np.divide(dividend, divisor, out=ratio, where=defined)
    return ratio


@lru_cache(maxsize=3)  # several metrics ask in turn, each about every subset
def _top_of_predictions(rows: Predicted, k: int) -> tuple[Floats, Floats]:
    if rows.places is not None:
        return _top_of_places(rows, rows.places, k)
    return _top_of_ranking(rows, rows.predictions, k, rows.gains, rows.relative_weights)


def _ideal_dcg(rows: Predicted, k: int) -> Floats:
    if rows.places is not None and rows.weights is not None:  # a heavier positive is worth more, in the same one place
        gains = rows.gains * rows.relative_weights
        return _top_of_ranking(rows, gains, k, gains, np.ones(len(rows)))[0]
    return _top_of_ranking(rows, rows.gains, k, rows.gains, rows.relative_weights)[0]


def _discount_sums(depths: NDArray[Any]) -> Floats:
    """Over the first so many places. A part of a place has that part of its discount."""
    deepest = math.ceil(depths.max())
    sums = np.append(0, np.cumsum(1 / np.log2(np.arange(2, deepest + 2))))
    whole = depths.astype(np.intp)
    return np.asarray(sums[whole] + (depths - whole) * np.diff(sums, append=0)[whole])


def _top_of_places(rows: Predicted, places: Indices, k: int) -> tuple[Floats, Floats]:
    """Each user's DCG and hits at K. A positive takes each of the places of its tie with equal chance."""
    above, tied, _ = places.T
    before, through = np.minimum(above, k), np.minimum(above + tied, k)
    shares = rows.relative_weights / tied
    dcg = rows.sum_by_user(rows.gains * shares * (_discount_sums(through) - _discount_sums(before)))
    return dcg, rows.sum_by_user(shares * (through - before))


def _top_of_ranking(rows: Predicted, scores: Floats, k: int, gains: Floats, lengths: Floats) -> tuple[Floats, Floats]:
    """Each user's DCG and hits at K. A group of tied scores fills its places with its mean.

    A row takes `lengths` places. So a weighted one stands for as many items as it would in a uniform sample.
    """
    order, user = _best_first(rows, scores, k, lengths)
    ordered, lengths = scores[order], lengths[order]
    groups = np.flatnonzero(np.append(True, (ordered[1:] != ordered[:-1]) | (user[1:] != user[:-1])))
    length, user = np.add.reduceat(lengths, groups), user[groups]
    mean_gain, positive_share = (
        np.add.reduceat(lengths * each[order], groups) / length for each in (gains, rows.positive)
    )
    before = length.cumsum() - length
    before -= np.maximum.accumulate(before * (np.diff(user, prepend=-1) != 0))  # each user's places start at 0
    places = np.minimum(rows.sizes, k)[user]
    before, through = np.minimum(before, places), np.minimum(before + length, places)
    dcg = np.bincount(user, mean_gain * (_discount_sums(through) - _discount_sums(before)))
    return dcg.astype(np.float64), np.bincount(user, positive_share * (through - before)).astype(np.float64)


def _best_first(rows: Predicted, scores: Floats, k: int, lengths: Floats) -> tuple[Indices, Indices]:
    """The rows that reach the first K places or tie there, user by user; and the number of each one's user."""
    orders, users = [], []
    for size in np.unique(rows.sizes):  # lists of one length are sorted as a matrix, many times faster than by a key
        alike = np.flatnonzero(rows.sizes == size)
        own = rows.starts[alike, None] + np.arange(size)
        ranked = own[:, :1] + np.argsort(-(matrix := scores[own]), axis=1)
        last = k - 1 if rows.weights is None else (lengths[ranked].cumsum(axis=1) < k).sum(axis=1)
        lowest = scores[ranked[np.arange(len(alike)), np.minimum(last, size - 1)]]
        counts = np.count_nonzero(matrix >= lowest[:, None], axis=1)
        orders.append(ranked[np.arange(size) < counts[:, None]])
        users.append(alike.repeat(counts))
    return np.concatenate(orders), np.concatenate(users)
