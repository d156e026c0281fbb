"""Groups users or items into thirds (low, middle and high), by their numbers of rows or by any other number."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Mask

_NAMES_BY_COUNT = {1: ("some",), 2: ("low", "high"), 3: ("low", "middle", "high")}


@dataclass(frozen=True)
class Band:
    """A named range of values. It excludes its lower end `above`, and includes its upper end `through`."""

    name: str
    above: float
    through: float

    def holds(self, values: Floats | Indices) -> Mask:
        """Return whether each value lies in this band."""
        return (self.above < values) & (values <= self.through)

    def in_words(self, noun: str) -> str:
        """Describe this range of counts in words, as in "3 to 9 rows" for the noun "row"."""
        if self.through == 0:
            return f"no {noun}"
        least = f"{self.above + 1:,.0f}"
        if self.through == self.above + 1:
            return f"{least} {noun}s" if self.through > 1 else f"{least} {noun}"
        if self.through < np.inf:
            return f"{least} to {self.through:,.0f} {noun}s"
        return f"{least} or more {noun}s"


def thirds_of(values: Floats | Indices) -> list[Band]:
    """Return the ranges that cut the values into terciles: low, middle and high.

    Equal values stay together, so there may be fewer ranges.
    """
    cuts = []
    if len(values) and np.ptp(values):
        highest_cut = values[values < values.max()].max()  # so that the top band is never empty
        cuts = np.unique(np.quantile(values, [1 / 3, 2 / 3], method="lower").clip(max=highest_cut)).tolist()
    names = _NAMES_BY_COUNT[len(cuts) + 1]
    ranges = pairwise([-np.inf, *cuts, np.inf])
    return [Band(name, above, through) for name, (above, through) in zip(names, ranges, strict=True)]


def bands_of_counts(counts: Indices) -> list[Band]:
    """Return ranges that group the counts: "none" for a count of 0, and then the terciles of the positive counts."""
    lowest, *others = thirds_of(counts[counts > 0])
    return [Band("none", -1, 0), replace(lowest, above=0), *others]
