"""Each question has its own family of comparisons, and is corrected for that family alone."""

import numpy as np
from numpy.typing import NDArray

from mnar.reports.score import Floats


def holm(p: Floats) -> Floats:
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted


def over_all_pairs(p: Floats) -> Floats:
    pairs = np.triu_indices(len(p), 1)
    adjusted = np.ones_like(p)
    adjusted[pairs] = adjusted.T[pairs] = holm(p[pairs])
    return adjusted


def against_one(p: Floats, baseline: int, family: NDArray[np.bool_]) -> Floats:
    """For each row of the family but the baseline itself: does it differ from the baseline? NaN for the others."""
    others = family & (np.arange(len(p)) != baseline)
    adjusted = np.full(len(p), np.nan)
    adjusted[others] = holm(p[others, baseline])
    return adjusted


def for_the_best(gain: Floats, p: Floats, family: NDArray[np.bool_]) -> Floats:
    """Entry [a, b]: does a rule out that b is the best? One-sided, for b's m − 1 comparisons (Hsu, 1984).

    `gain` is positive where a did better. NaN unless both are of the family.
    """
    one_sided = np.where(gain > 0, p / 2, 1 - p / 2)
    adjusted = (one_sided * max(family.sum() - 1, 1)).clip(max=1)
    return np.where(np.outer(family, family), adjusted, np.nan)
