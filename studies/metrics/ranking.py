"""Metrics of the top of each user's ranking. Tied predictions get the expected value over their orders."""

import math
from functools import lru_cache

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.studies.metrics.base import MeanOverUsers
from mnar.studies.metrics.predicted import Predicted


class _OfTop(MeanOverUsers):
    weighs_rows = reads_places = True


class Ndcg(_OfTop):
    """The discounted gain of a user's top K, as a share of the best possible."""

    name = "ndcg@K"
    title = "NDCG@K"

    def of_users(self, rows: Predicted) -> Floats:
        dcg, _ = _top_of_predictions(rows, self.k)
        ideal_dcg, _ = _top_of_ranking(rows, _worth(rows)[0], self.k)
        rule = {"skip": math.nan, "zero": 0.0, "one": 1.0}[rows.conventions.users_without_positive]
        return _ratio(dcg, ideal_dcg, defined=ideal_dcg > 0, otherwise=rule)


class Precision(_OfTop):
    """The positives in a user's top K, divided by K."""

    name = "precision@K"
    title = "Precision@K"

    def of_users(self, rows: Predicted) -> Floats:
        return _hits_over(rows, self.k, self.k)


class Recall(_OfTop):
    """The share of a user's positives that are in the top K."""

    name = "recall@K"
    title = "Recall@K"

    def of_users(self, rows: Predicted) -> Floats:
        return _hits_over(rows, self.k, rows.sum_by_user(rows.positive))


class F1(_OfTop):
    """The harmonic mean of precision and recall at K: a user's own, or their means, as the protocol says."""

    name = "f1@K"
    title = "F1@K"

    def of_users(self, rows: Predicted) -> Floats:
        positives = rows.sum_by_user(rows.positive)
        if rows.conventions.f1 == "per-user":
            return _hits_over(rows, self.k, (self.k + positives) / 2)
        precision, recall = _hits_over(rows, self.k, self.k), _hits_over(rows, self.k, positives)
        if not (precision > 0).any():
            return precision
        # Each user's part in 2PR/(P + R), to first order. Their mean is exactly that, and they vary as it does.
        p, r = float(np.nanmean(precision)), float(np.nanmean(recall))
        return 2 * (r**2 * precision + p**2 * recall) / (p + r) ** 2


def _hits_over(rows: Predicted, k: int, divisor: Floats | int) -> Floats:
    _, hits = _top_of_predictions(rows, k)
    rule = math.nan if rows.conventions.users_without_positive == "skip" else 0.0
    return _ratio(hits, divisor, defined=rows.sum_by_user(rows.positive) > 0, otherwise=rule)


def _ratio(dividend: Floats, divisor: Floats | int, *, defined: Mask, otherwise: float) -> Floats:
    ratio = np.full(len(dividend), otherwise)
    np.divide(dividend, divisor, out=ratio, where=defined)
    return ratio


@lru_cache(maxsize=1)  # several metrics ask in turn
def _top_of_predictions(rows: Predicted, k: int) -> tuple[Floats, Floats]:
    return _top_of_ranking(rows, rows.predictions, k) if rows.places is None else _top_of_places(rows, rows.places, k)


def _worth(rows: Predicted) -> tuple[Floats, Floats | Mask]:
    """What each row adds to a DCG, and to a count of hits."""
    if rows.weights is None:
        return rows.gains, rows.positive
    return rows.gains * rows.relative_weights, rows.positive * rows.relative_weights


def _discount_sums(depth: int) -> Floats:
    return np.append(0, np.cumsum(1 / np.log2(np.arange(2, depth + 2))))


def _top_of_places(rows: Predicted, places: Indices, k: int) -> tuple[Floats, Floats]:
    """Each user's DCG and hits at K. A positive takes each of the places of its tie with equal chance."""
    (gains, hits), (above, tied, _) = _worth(rows), places.T
    before, through = np.minimum(above, k), np.minimum(above + tied, k)
    discount_sums = _discount_sums(through.max())
    dcg = rows.sum_by_user(gains * (discount_sums[through] - discount_sums[before]) / tied)
    return dcg, rows.sum_by_user(hits * (through - before) / tied)


def _top_of_ranking(rows: Predicted, scores: Floats, k: int) -> tuple[Floats, Floats]:
    """Each user's DCG and hits at K, without sorting: each round takes the best group of tied scores."""
    (gains, positive), n_users = _worth(rows), len(rows.starts)
    places = np.minimum(rows.sizes, k)
    discount_sums = _discount_sums(places.max())
    left = scores.copy()
    dcg, hits, filled = np.zeros(n_users), np.zeros(n_users), np.zeros(n_users, dtype=np.int64)
    while (filled < places).any():
        best = np.where(filled < places, np.maximum.reduceat(left, rows.starts), np.nan)
        tied = np.flatnonzero(left == np.repeat(best, rows.sizes))
        left[tied] = -np.inf
        user = np.searchsorted(rows.starts, tied, "right") - 1
        count = np.bincount(user, minlength=n_users)
        through = np.minimum(filled + count, places)
        mean_gain = np.bincount(user, gains[tied], n_users) / count.clip(1)
        positive_share = np.bincount(user, positive[tied], n_users) / count.clip(1)
        dcg += mean_gain * (discount_sums[through] - discount_sums[filled])
        hits += positive_share * (through - filled)
        filled = through
    return dcg, hits
