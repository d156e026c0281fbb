"""Two measures of how far a weighted mean can be trusted, which are computed from its weights alone."""

import numpy as np

from mnar.datasets.dataset import Floats

_ENOUGH_AT_THE_TOP = 30  # if so many rows have at least half the largest weight, the weights are taken to end there


def effective_sample_size(weights: Floats) -> float:
    """Return Kish's (1965) effective sample size: how many equally weighted rows would give as precise a mean."""
    return float(1 / ((weights / weights.sum()) ** 2).sum())


def tail_index(weights: Floats) -> float:
    """Estimate how heavy the tail of the weights is (Hill, 1975). It is 1/α for a Pareto distribution.

    From 0.5 upwards, their variance is infinite, and much of the mean lies in rows that a sample seldom holds.
    It is 0 for weights that end at a bound which many rows reach, as clipped propensities do.
    """
    largest_first = np.sort(weights)[::-1]
    in_tail = int(min(len(weights) / 5, 3 * np.sqrt(len(weights))))
    if not in_tail or np.count_nonzero(weights >= largest_first[0] / 2) >= _ENOUGH_AT_THE_TOP:
        return 0.0
    return float(np.log(largest_first[:in_tail] / largest_first[in_tail]).mean())
