"""The six metrics. Tied scores get the expected value over their orders, so row order never matters."""

import math
from dataclasses import dataclass

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Interactions, Mask

K = 5
PER_USER = ("rows", "ndcg@5", "precision@5", "recall@5", "mse", "mae")
_DISCOUNT_SUMS = np.concatenate([[0], np.cumsum(1 / np.log2(np.arange(2, K + 2)))])


@dataclass(frozen=True)
class Scores:
    overall: dict[str, float]  # lacks a metric that these rows leave undefined
    per_user: Floats  # a row for each of PER_USER; NaN for a user who is left out


def score(
    rows: Interactions, predictions: Floats, n_users: int, label_range: tuple[float, float], positive_above: float
) -> Scores:
    starts = np.flatnonzero(np.diff(rows.users, prepend=-1))
    sizes = np.diff(starts, append=len(rows))
    positive = rows.labels > positive_above
    gains = rows.labels - min(label_range[0], 0)  # a gain cannot be negative
    dcg, hits = _top_of_ranking(predictions, gains, positive, starts, sizes)
    ideal_dcg, _ = _top_of_ranking(gains, gains, positive, starts, sizes)
    positives = np.add.reduceat(positive, starts, dtype=np.float64)
    errors = np.abs(predictions.clip(*label_range) - rows.labels)

    per_user = np.full((len(PER_USER), n_users), np.nan)
    per_user[:, rows.users[starts]] = [
        sizes,
        dcg / np.where(ideal_dcg > 0, ideal_dcg, np.nan),
        hits / np.where(positives > 0, K, np.nan),
        hits / np.where(positives > 0, positives, np.nan),
        np.add.reduceat(errors**2, starts) / sizes,
        np.add.reduceat(errors, starts) / sizes,
    ]
    overall = {
        name: float(np.nanmean(values))
        for name, values in zip(PER_USER[1:4], per_user[1:4], strict=True)
        if not np.isnan(values).all()
    }
    overall |= {"auc": auc(positive, predictions), "mse": float((errors**2).mean()), "mae": float(errors.mean())}
    return Scores({name: value for name, value in overall.items() if not math.isnan(value)}, per_user)


def auc(positive: Mask, predictions: Floats) -> float:
    """Pooled over users."""
    positives, negatives = np.sort(predictions[positive]), np.sort(predictions[~positive])
    if not len(positives) or not len(negatives):
        return math.nan
    below, not_above = np.searchsorted(negatives, positives), np.searchsorted(negatives, positives, "right")
    return float((below.sum() + not_above.sum()) / (2 * len(positives) * len(negatives)))


def mse(labels: Floats, predictions: Floats, label_range: tuple[float, float]) -> float:
    return float(((predictions.clip(*label_range) - labels) ** 2).mean())


def _top_of_ranking(
    scores: Floats, gains: Floats, positive: Mask, starts: Indices, sizes: Indices
) -> tuple[Floats, Floats]:
    """Each user's DCG and hits at K, without sorting: each round takes the best group of tied scores."""
    left, n_users = scores.copy(), len(starts)
    dcg, hits, ranked = np.zeros(n_users), np.zeros(n_users), np.zeros(n_users, dtype=np.int64)
    for _ in range(K):
        best = np.where(ranked < np.minimum(sizes, K), np.maximum.reduceat(left, starts), np.nan)
        tied = np.flatnonzero(left == np.repeat(best, sizes))
        left[tied] = -np.inf
        user = np.searchsorted(starts, tied, "right") - 1
        count = np.bincount(user, minlength=n_users)
        through = np.minimum(ranked + count, K)
        discounts = _DISCOUNT_SUMS[through] - _DISCOUNT_SUMS[ranked]
        dcg += np.bincount(user, gains[tied], n_users) / count.clip(1) * discounts
        hits += np.bincount(user, positive[tied], n_users) / count.clip(1) * (through - ranked)
        ranked = through
    return dcg, hits
