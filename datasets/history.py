"""A file's rows before its repeated pairs are merged. A split by time merges only those that its window may know."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]


class Merged(NamedTuple):
    """An entry for each pair."""

    users: NDArray[np.int64]
    items: NDArray[np.int64]
    labels: _Floats
    highest: _Floats  # of its rows' labels
    propensities: _Floats | None


@dataclass(frozen=True, eq=False)
class History:
    pairs: NDArray[np.int64]  # the user's index in the upper 32 bits, and the item's in the lower
    labels: _Floats
    times: _Floats | None
    propensities: _Floats | None
    repeats: str  # a pair gets the mean of its labels, their max, or the last

    def sorted(self) -> "History":
        """Sort the rows by pair. Under `last`, a pair's rows go by their times, and then by the file's order.

        Otherwise they go by their values, so that not even the rounding of a sum depends on the file's order.
        """
        keys = [self.labels, self.times, self.propensities]
        if self.repeats == "last":
            keys = [self.times, np.arange(len(self.pairs), dtype=np.float64)]
        order = np.argsort(self.pairs)
        is_repeat = np.diff(self.pairs[order], prepend=-1) == 0
        repeated = is_repeat | np.roll(is_repeat, -1)
        rows = order[repeated]
        order[repeated] = rows[np.lexsort([key[rows] for key in reversed([self.pairs, *keys]) if key is not None])]
        return self._take(order)

    def before(self, time: float) -> "History":
        assert self.times is not None
        return self._take(np.flatnonzero(self.times < time))

    def merged(self) -> Merged:
        """It must be sorted."""
        starts = np.flatnonzero(np.diff(self.pairs, prepend=-1))
        sizes, pairs = np.diff(starts, append=len(self.pairs)), self.pairs[starts]

        def by_pair(values: _Floats, rule: str) -> _Floats:
            if rule == "last" or len(starts) == len(values):
                return values[starts + sizes - 1]
            highest: _Floats = np.maximum.reduceat(values, starts)
            if rule == "max":
                return highest
            mean: _Floats = np.add.reduceat(values, starts) / sizes
            return mean.clip(np.minimum.reduceat(values, starts), highest)  # rounding must not lift equal values

        propensities = self.propensities
        if propensities is not None:
            propensities = by_pair(propensities, "last" if self.repeats == "last" else "mean")
        labels, highest = by_pair(self.labels, self.repeats), by_pair(self.labels, "max")
        return Merged(pairs >> 32, pairs & 0xFFFFFFFF, labels, highest, propensities)

    def _take(self, rows: NDArray[np.int64]) -> "History":
        times, propensities = (None if each is None else each[rows] for each in (self.times, self.propensities))
        return replace(self, pairs=self.pairs[rows], labels=self.labels[rows], times=times, propensities=propensities)
