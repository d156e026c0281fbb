"""Paired differences between rows: their uncertainty over users and runs, and Holm's correction."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, stdtr, stdtrit

from mnar.reports.score import Floats

LEVEL = 0.05
# Both were set by simulation, on other designs than those whose error rates the manual gives.
_MOST_BORROWED = 6  # degrees of freedom
_CAUTION = 6
_COLUMNS_AT_ONCE = 2**15
Users = NDArray[np.integer]


@dataclass(frozen=True)
class Sample:
    """One row's scores on one split, reduced to what their uncertainty rests on."""

    fits: Floats  # one for each seed
    users: Users  # who count, in order
    shares: NDArray[np.float32]  # of each of them in the row's mean
    influence: NDArray[np.float32]  # how far each pulls it

    @staticmethod
    def of(users: Users, values: Floats, weights: Floats) -> "Sample":
        """`values` is seeds × users."""
        shares = weights / weights.sum()
        fits = values @ shares
        # A heavy user draws the mean near, and so hides its own pull. As in a jackknife, the others' mean counts.
        leverage = (1 - 1 / len(shares)) / (1 - shares).clip(min=1e-12)
        influence = shares * leverage * (values.mean(0) - fits.mean())
        return Sample(fits, users, shares.astype(np.float32), influence.astype(np.float32))


@dataclass(frozen=True)
class Differences:
    """Entry [a, b] of each matrix is about row a minus row b."""

    estimate: Floats
    error: Floats  # the standard one
    df: Floats

    @cached_property
    def p(self) -> Floats:
        """Two-sided."""
        return 2 * stdtr(self.df, -np.abs(self.estimate) / self.error)

    @cached_property
    def half_width(self) -> Floats:
        """Of the 95% interval, before any correction."""
        return np.asarray(stdtrit(self.df, 1 - LEVEL / 2) * self.error, np.float64)


def compare(
    splits: Iterable[Sequence[Sample]], alike: NDArray[np.bool_], *, splits_share_seeds: bool = False
) -> Differences:
    """t tests with Satterthwaite's degrees of freedom, from each row's sample on each of two or more splits.

    The rows that are `alike` inform each other's variance between splits.
    """
    users: Users = np.empty(0, np.uint32)
    shares = np.empty(0, np.float32)
    of_splits, total, apart = [], np.empty((len(alike), 0), np.float32), np.zeros((len(alike), len(alike)))
    for samples in splits:  # one at a time, since a million users' influences are large
        of_splits.append([sample.fits for sample in samples])
        known, users = users, reduce(_union, (sample.users for sample in samples), users)
        influences = np.array([_placed(sample.influence, sample.users, users) for sample in samples])
        total, apart = _placed(total, known, users) + influences, apart + _squared_distances(influences)
        shares = _placed(shares, known, users) + _placed(samples[0].shares, samples[0].users, users)
    fits, n_splits, n_users = np.array(of_splits), len(of_splits), max(len(users), 2)  # splits × rows × seeds
    means = fits.mean((0, 2))
    estimate, rounding = np.subtract.outer(means, means), 1e-7 * (np.abs(means).max() or 1)  # that of float32

    # What a split does to single users shows both between users and between splits, and must count once.
    together = _squared_distances(total) / n_splits**2
    from_both = (apart / n_splits - together).clip(min=0) / (n_splits - 1) * n_users / (n_users - 1)
    from_users = (together * n_users / (n_users - 1) - from_both).clip(min=0)
    from_runs, run_df = _moderated(fits.mean(2).T, alike)
    from_runs = np.maximum(from_runs, from_both)
    if splits_share_seeds:  # a lucky seed then lifts every split, and their spread does not show it
        from_seeds, seed_df = _moderated(fits.mean(0), alike)
        from_runs, run_df = from_runs + from_seeds, np.minimum(run_df, seed_df)

    variance = (from_users + from_runs).clip(min=rounding**2)  # so that two copies never differ
    # A variance from few runs is too small more often than not, and would then also claim too many degrees
    # of freedom. So its share is taken at a cautious value.
    cautious = from_runs * (1 + _CAUTION / run_df**2)
    share = cautious / (cautious + variance - from_runs)
    df = 1 / (share**2 / run_df + (1 - share) ** 2 / _user_df(shares))
    return Differences(estimate, np.sqrt(variance), df)


def _user_df(shares: NDArray[np.float32]) -> float:
    """One less than their number if users weigh alike, and far fewer if a few of them decide the variance."""
    squares = shares.astype(np.float64) ** 2
    return max(float(squares.sum() ** 2 / (squares**2).sum()) - 1, 1)


def _moderated(runs: Floats, alike: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """The variance of each pair's mean difference over runs, and its degrees of freedom.

    Taking differences removes whatever a run does to all rows. A variance that is low for its column is drawn
    towards the column's (Smyth, 2004); one that is high is believed, and borrows less.
    """
    n_runs = runs.shape[1]
    own_df = max(n_runs - 1, 1)
    own = _squared_distances(runs - runs.mean(1, keepdims=True)) / (own_df * n_runs)
    # A row that ignores its seed says nothing of those that do not.
    varies = np.ptp(runs, axis=1) > 1e-9 * np.abs(runs).max()
    pool = np.flatnonzero(alike & varies)
    if len(pool) < 3:
        return own, np.full_like(own, own_df)

    pairs = own[np.ix_(pool, pool)][np.triu_indices(len(pool), 1)]
    from_median = np.median(pairs) * own_df / chdtri(own_df, 0.5)
    typical = min(pairs.mean(), 2 * from_median)  # one erratic row must not blur all the others
    prior = typical * np.add.outer(varies / 2, varies / 2)
    prior[own <= 1e-12 * typical] = 0  # two copies of one method
    # Of the column's (m − 1)·df degrees of freedom, df are the pair's own, and already part of `typical`.
    borrowed = min(_MOST_BORROWED, (len(pool) - 2) * own_df / 2)
    weight = borrowed / (own_df + borrowed) * (len(pool) - 1) / (len(pool) - 2)
    fits_in = 2 * prior / np.maximum(own, 2 * prior).clip(min=1e-300)
    return own + weight * (prior - own).clip(min=0), own_df + borrowed * fits_in


def _union(first: Users, second: Users) -> Users:
    return first if np.array_equal(first, second) else np.union1d(first, second)


def _placed(influences: NDArray[np.float32], users: Users, among: Users) -> NDArray[np.float32]:
    """With a 0 for each user who is left out."""
    if len(users) == len(among):
        return influences
    placed = np.zeros((*influences.shape[:-1], len(among)), np.float32)
    placed[..., np.searchsorted(among, users)] = influences
    return placed


def _squared_distances(rows: NDArray[np.floating]) -> Floats:
    products = np.zeros((len(rows), len(rows)))
    for part in np.array_split(rows, rows.shape[1] // _COLUMNS_AT_ONCE + 1, axis=1):
        centred = part.astype(np.float64) - part[0]  # what the rows share would only cost precision
        products += centred @ centred.T
    lengths = products.diagonal()
    distances: Floats = (np.add.outer(lengths, lengths) - 2 * products).clip(min=0)
    return distances


def holm(p: Floats) -> Floats:
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def over_all_pairs(p: Floats) -> Floats:
    """Correct a symmetric matrix of p-values for the number of its pairs."""
    pairs = np.triu_indices(len(p), 1)
    adjusted = np.ones_like(p)
    adjusted[pairs] = adjusted.T[pairs] = holm(p[pairs])
    return adjusted


def against_one(p: Floats, baseline: int) -> Floats:
    """Return each row's p-value against the baseline, corrected for the number of rows. The baseline's own is 1."""
    others = np.arange(len(p)) != baseline
    adjusted = np.ones(len(p))
    adjusted[others] = holm(p[others, baseline])
    return adjusted
