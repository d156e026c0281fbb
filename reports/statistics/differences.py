"""These tests find the uncertainty of paired differences between rows, over users and runs.

`compare` is the entry point. Holm's correction of its p-values is at the end.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri, stdtr, stdtrit

from mnar.reports.score import Floats

SIGNIFICANCE_LEVEL = 0.05
# The next two were set by simulation, on other designs than those whose error rates the manual gives.
_MOST_PRIOR_DF = 6  # the most degrees of freedom that a variance gains by being shrunk towards its column's
_CAUTION = 6  # how much a variance from few runs is inflated when the degrees of freedom are worked out
_COLUMNS_AT_ONCE = 2**15
Users = NDArray[np.integer]


@dataclass(frozen=True)
class Sample:
    """One method's test scores on one split, reduced to each seed's mean and each user's influence on the mean."""

    fits: Floats  # the mean score of each seed's fit
    users: Users  # the users who count, in order
    shares: NDArray[np.float32]  # each user's share of the weight in the row's mean
    influence: NDArray[np.float32]  # how far each user pulls the row's mean

    @staticmethod
    def of(users: Users, values: Floats, weights: Floats) -> "Sample":
        """Reduce one method's per-user scores to each seed's weighted mean and each user's influence on the mean.

        `values` is seeds × users, and `weights` has one for each user.
        """
        shares = weights / weights.sum()
        fits = values @ shares
        # A heavy user draws the mean near, and so hides its own pull. As in a jackknife, the others' mean counts.
        leverage = (1 - 1 / len(shares)) / (1 - shares).clip(min=1e-12)
        influence = shares * leverage * (values.mean(0) - fits.mean())
        return Sample(fits, users, shares.astype(np.float32), influence.astype(np.float32))


@dataclass(frozen=True)
class Differences:
    """Differences between methods' scores, with their uncertainty.

    Where they are between all pairs of methods, entry [a, b] of each matrix is for method a minus b.
    """

    estimate: Floats
    error: Floats  # the standard error
    df: Floats  # the degrees of freedom

    @cached_property
    def p(self) -> Floats:
        """The two-sided p-value of each pair of methods, before any correction for multiple comparisons."""
        return 2 * stdtr(self.df, -np.abs(self.estimate) / self.error)

    @cached_property
    def half_width(self) -> Floats:
        """The half width of each difference's 95% interval, before any correction for multiple comparisons."""
        return np.asarray(stdtrit(self.df, 1 - SIGNIFICANCE_LEVEL / 2) * self.error, np.float64)


def compare(
    splits: Iterable[Sequence[Sample]], alike: NDArray[np.bool_], *, splits_share_seeds: bool = False
) -> Differences:
    """Run a paired test between every two methods, from each method's scores on each of two or more splits.

    These are t tests with Satterthwaite's degrees of freedom. The methods that are marked in `alike` inform each
    other's variance between splits.
    """
    sums = _sum_over_splits(splits, n_rows=len(alike))
    fits = sums.fits
    n_splits, n_users = len(fits), max(len(sums.shares), 2)
    means = fits.mean((0, 2))
    estimate = np.subtract.outer(means, means)
    rounding = 1e-7 * (np.abs(means).max() or 1)  # the rounding error of float32

    # What a split does to single users shows both between users and between splits, and must count once.
    together = _squared_distances(sums.influences) / n_splits**2
    from_both = (sums.squared_distances / n_splits - together).clip(min=0) / (n_splits - 1) * n_users / (n_users - 1)
    from_users = (together * n_users / (n_users - 1) - from_both).clip(min=0)
    from_runs, run_df = _moderated_variance(fits.mean(2).T, alike)
    from_runs = np.maximum(from_runs, from_both)
    if splits_share_seeds:  # a lucky seed then lifts every split, and their spread does not show it
        from_seeds, seed_df = _moderated_variance(fits.mean(0), alike)
        from_runs = from_runs + from_seeds
        run_df = np.minimum(run_df, seed_df)

    variance = (from_users + from_runs).clip(min=rounding**2)  # so that two copies never differ
    # A variance from few runs is too small more often than not, and would then also claim too many degrees
    # of freedom. So its share is taken at a cautious value.
    cautious = from_runs * (1 + _CAUTION / run_df**2)
    share = cautious / (cautious + variance - from_runs)
    df = 1 / (share**2 / run_df + (1 - share) ** 2 / _user_degrees_of_freedom(sums.shares))
    return Differences(estimate, np.sqrt(variance), df)


def mean_of_independent(parts: Sequence[Differences]) -> Differences:
    """Return the mean of differences that were measured independently, such as one from each of k datasets.

    Its variance is the sum of theirs over k², and its degrees of freedom are Satterthwaite's.
    """
    variances = np.array([part.error**2 for part in parts]) / len(parts) ** 2
    variance = variances.sum(0)
    df = variance**2 / (variances**2 / np.array([part.df for part in parts])).sum(0)
    return Differences(np.mean([part.estimate for part in parts], axis=0), np.sqrt(variance), df)


@dataclass(frozen=True)
class _SplitSums:
    """Each user's weight and influence on each method's mean score, summed over the splits in which they count."""

    fits: Floats  # splits × rows × seeds; these alone are not summed
    shares: NDArray[np.float32]  # each user's share of the first row's mean
    influences: NDArray[np.float32]  # rows × users
    squared_distances: Floats  # rows × rows: between two rows' influences within a split


def _sum_over_splits(splits: Iterable[Sequence[Sample]], n_rows: int) -> _SplitSums:
    """Sum each user's influence on each method's mean score over the splits, one split at a time to save memory."""
    users: Users = np.empty(0, np.uint32)
    fits = []
    shares = np.empty(0, np.float32)
    total = np.empty((n_rows, 0), np.float32)
    distances = np.zeros((n_rows, n_rows))
    for samples in splits:
        fits.append([sample.fits for sample in samples])
        earlier_users = users
        users = reduce(_union, (sample.users for sample in samples), users)
        influences = np.array([_pad_to_users(sample.influence, sample.users, users) for sample in samples])
        total = _pad_to_users(total, earlier_users, users) + influences
        distances = distances + _squared_distances(influences)
        shares = _pad_to_users(shares, earlier_users, users) + _pad_to_users(samples[0].shares, samples[0].users, users)
    return _SplitSums(np.array(fits), shares, total, distances)


def _user_degrees_of_freedom(shares: NDArray[np.float32]) -> float:
    """Return the degrees of freedom of a weighted mean over users: the effective number of users minus one.

    That is one less than the number of users if they weigh alike, and far fewer if a few of them decide the variance.
    """
    squares = shares.astype(np.float64) ** 2
    return max(float(squares.sum() ** 2 / (squares**2).sum()) - 1, 1)


def _moderated_variance(runs: Floats, alike: NDArray[np.bool_]) -> tuple[Floats, Floats]:
    """Estimate the between-run variance of every two methods' mean difference, with its degrees of freedom.

    `runs` is methods × runs. Taking differences removes whatever a run does to all methods. A low variance is shrunk
    up towards the typical variance among the methods marked in `alike` (Smyth, 2004). A high one is kept, and gains
    fewer degrees of freedom.
    """
    n_runs = runs.shape[1]
    pair_df = max(n_runs - 1, 1)
    pair_variance = _squared_distances(runs - runs.mean(1, keepdims=True)) / (pair_df * n_runs)
    # A row that ignores its seed says nothing of those that do not.
    varies = np.ptp(runs, axis=1) > 1e-9 * np.abs(runs).max()
    pool = np.flatnonzero(alike & varies)
    if len(pool) < 3:
        return pair_variance, np.full_like(pair_variance, pair_df)

    pairs = pair_variance[np.ix_(pool, pool)][np.triu_indices(len(pool), 1)]
    from_median = np.median(pairs) * pair_df / chdtri(pair_df, 0.5)
    typical = min(pairs.mean(), 2 * from_median)  # one erratic row must not blur all the others
    prior = typical * np.add.outer(varies / 2, varies / 2)
    prior[pair_variance <= 1e-12 * typical] = 0  # two copies of one method
    # Of the column's (m − 1)·df degrees of freedom, df are the pair's own, and already part of `typical`.
    prior_df = min(_MOST_PRIOR_DF, (len(pool) - 2) * pair_df / 2)
    weight = prior_df / (pair_df + prior_df) * (len(pool) - 1) / (len(pool) - 2)
    agreement_with_prior = 2 * prior / np.maximum(pair_variance, 2 * prior).clip(min=1e-300)
    return pair_variance + weight * (prior - pair_variance).clip(min=0), pair_df + prior_df * agreement_with_prior


def _union(first: Users, second: Users) -> Users:
    return first if np.array_equal(first, second) else np.union1d(first, second)


def _pad_to_users(values: NDArray[np.float32], users: Users, all_users: Users) -> NDArray[np.float32]:
    """Expand the last axis of `values` from `users` to `all_users`, filling in 0 for the users who are added."""
    if len(users) == len(all_users):
        return values
    padded = np.zeros((*values.shape[:-1], len(all_users)), np.float32)
    padded[..., np.searchsorted(all_users, users)] = values
    return padded


def _squared_distances(rows: NDArray[np.floating]) -> Floats:
    """Return the squared Euclidean distance between every two rows of a matrix."""
    products = np.zeros((len(rows), len(rows)))
    for part in np.array_split(rows, rows.shape[1] // _COLUMNS_AT_ONCE + 1, axis=1):
        centred = part.astype(np.float64) - part[0]  # what the rows share would only cost precision
        products += centred @ centred.T
    lengths = products.diagonal()
    distances: Floats = (np.add.outer(lengths, lengths) - 2 * products).clip(min=0)
    return distances


def holm(p: Floats) -> Floats:
    """Return the p-values after Holm's correction for multiple comparisons."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def holm_over_all_pairs(p: Floats) -> Floats:
    """Apply Holm's correction to a symmetric matrix of pairwise p-values, counting each pair once."""
    pairs = np.triu_indices(len(p), 1)
    adjusted = np.ones_like(p)
    adjusted[pairs] = adjusted.T[pairs] = holm(p[pairs])
    return adjusted


def holm_against_baseline(p: Floats, baseline: int) -> Floats:
    """Return each method's p-value against the baseline, Holm-corrected over the methods. The baseline's is 1."""
    others = np.arange(len(p)) != baseline
    adjusted = np.ones(len(p))
    adjusted[others] = holm(p[others, baseline])
    return adjusted
