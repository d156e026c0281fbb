"""Users or items in thirds: by their counts of rows, or by any number."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Mask

_NAMES = {1: ("some",), 2: ("low", "high"), 3: ("low", "middle", "high")}


@dataclass(frozen=True)
class Band:
    name: str
    above: float
    through: float

    def holds(self, values: Floats | Indices) -> Mask:
        return (self.above < values) & (values <= self.through)

    def in_words(self, noun: str) -> str:
        """Of counts, as in "3 to 9 rows"."""
        if self.through == 0:
            return f"no {noun}"
        least = f"{self.above + 1:,.0f}"
        if self.through == self.above + 1:
            return f"{least} {noun}{'s' * (self.through > 1)}"
        return f"{least} to {self.through:,.0f} {noun}s" if self.through < np.inf else f"{least} or more {noun}s"


def thirds_of(values: Floats | Indices) -> list[Band]:
    """Equal values stay together, so there may be fewer than three."""
    cuts = []
    if len(values) and np.ptp(values):
        highest_cut = values[values < values.max()].max()
        cuts = np.unique(np.quantile(values, [1 / 3, 2 / 3], method="lower").clip(max=highest_cut)).tolist()
    ends = pairwise([-np.inf, *cuts, np.inf])
    return [Band(name, *its_ends) for name, its_ends in zip(_NAMES[len(cuts) + 1], ends, strict=True)]


def bands_of(counts: Indices) -> list[Band]:
    """Those without a row, and thirds of the others."""
    lowest, *others = thirds_of(counts[counts > 0])
    return [Band("none", -1, 0), replace(lowest, above=0), *others]
