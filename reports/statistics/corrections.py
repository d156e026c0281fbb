"""Holm's correction, which keeps the chance of any false verdict among several comparisons at the level of one."""

import numpy as np

from mnar.reports.score import Floats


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
