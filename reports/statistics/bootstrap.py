"""A paired bootstrap over users, splits and seeds together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtr, stdtrit

from mnar.reports.score import Floats

REPLICATES = 2000
LEVEL = 0.05
_CAUTION = 6  # set by simulation: it brings false alarms at two and three splits down to the level


@dataclass(frozen=True)
class Sample:
    """One method's scores. A user who is left out has weight 0."""

    values: Floats  # splits × seeds × users
    weights: Floats  # splits × users


@dataclass(frozen=True)
class Differences:
    """Entry [a, b] of each matrix is about method a minus method b."""

    estimate: Floats
    half_width: Floats  # of the 95% interval, before any correction
    p: Floats
    p_holm: Floats  # corrected over all pairs


def compare(samples: Sequence[Sample]) -> Differences:
    """The replicates give each difference a standard error, which is referred to a t distribution.

    Percentiles would not do: Holm needs far smaller p-values than 2,000 replicates resolve, and a
    variance that rests on three splits is itself uncertain. Satterthwaite's degrees of freedom carry that.
    """
    n_splits, n_seeds, n_users = samples[0].values.shape
    rng = np.random.default_rng(1)
    # Drawing n − 1 of n units makes the bootstrap variance of a mean unbiased.
    splits = rng.integers(n_splits, size=(REPLICATES, max(n_splits - 1, 1), 1))
    seeds = rng.integers(n_seeds, size=(REPLICATES, splits.shape[1], max(n_seeds - 1, 1)))
    replicate = np.arange(REPLICATES)[:, None, None]

    means, over_runs, over_all = [], [], []
    for sample in samples:
        observed = _weighted_means(sample, np.ones((1, n_users)))[0]
        means.append(observed.mean())
        over_runs.append(observed[splits, seeds].mean((1, 2)))
        over_all.append(_weighted_means(sample, _user_weights(n_users))[replicate, splits, seeds].mean((1, 2)))
    estimate = np.subtract.outer(means, means)
    variance = _pair_variances(np.array(over_all))
    from_runs = np.minimum(_pair_variances(np.array(over_runs)), variance)

    run_df = max((n_splits if n_splits > 1 else n_seeds) - 1, 1)
    user_df = max(int(np.count_nonzero(samples[0].weights.any(0))) - 1, 1)
    # A variance from few runs is too small more often than not, and would then also claim too many degrees
    # of freedom. So its share is taken at a cautious value.
    cautious = from_runs * (1 + _CAUTION / run_df**2)
    share = cautious / (cautious + variance - from_runs)
    df = 1 / (share**2 / run_df + (1 - share) ** 2 / user_df)
    error = np.sqrt(variance)
    p = 2 * stdtr(df, -np.abs(estimate) / error)
    half_width = np.asarray(stdtrit(df, 1 - LEVEL / 2) * error, np.float64)
    return Differences(estimate, half_width, p, _corrected(p))


def holm(p: Floats) -> Floats:
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def _corrected(p: Floats) -> Floats:
    pairs = np.triu_indices(len(p), 1)
    adjusted = np.ones_like(p)
    adjusted[pairs] = adjusted.T[pairs] = holm(p[pairs])
    return adjusted


@lru_cache(maxsize=1)
def _user_weights(n_users: int) -> NDArray[np.float32]:
    """Shared by all methods and splits. Exponential weights never leave a replicate without users."""
    return np.random.default_rng(0).standard_exponential((REPLICATES, n_users), dtype=np.float32)


def _weighted_means(sample: Sample, user_weights: NDArray[np.floating]) -> Floats:
    """Replicates × splits × seeds."""
    weights = sample.weights[:, None, :]
    columns = np.concatenate([weights, sample.values * weights], axis=1).astype(user_weights.dtype)
    sums = np.tensordot(user_weights, columns, axes=(1, 2)).astype(np.float64)
    return sums[:, :, 1:] / sums[:, :, :1]


def _pair_variances(replicates: Floats) -> Floats:
    # The floor is float32's rounding, so that two copies of a method never differ.
    return np.array([(replicates - each).var(1) for each in replicates]).clip(min=1e-14)
