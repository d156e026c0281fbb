"""Keeps a file's rows as they were before its repeated pairs are merged, and merges those pairs.

A split by time needs the unmerged rows, because it may merge only those that came before its cutoff.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]


class Merged(NamedTuple):
    """A file's interactions after repeated user-item pairs are merged, with one entry for each pair."""

    users: NDArray[np.int64]
    items: NDArray[np.int64]
    labels: _Floats
    highest: _Floats  # the highest label among the pair's rows
    propensities: _Floats | None


@dataclass(frozen=True, eq=False)
class History:
    """A file's interactions as they were read, in which a user-item pair may occur several times."""

    pairs: NDArray[np.int64]  # the user's index in the upper 32 bits, and the item's in the lower
    labels: _Floats
    times: _Floats | None
    propensities: _Floats | None
    repeats: str  # which label a repeated pair gets: the "mean" of its labels, their "max", or the "last" one

    def sorted(self) -> "History":
        """Return the rows sorted by user and item, with a repeated pair's rows in a fixed order for merging.

        If `repeats` is "last", a pair's rows go by their times, and then by the file's order. Otherwise they go by
        their values, so that not even the rounding of a sum depends on the file's order.
        """
        tie_breaks = [self.labels, self.times, self.propensities]
        if self.repeats == "last":
            tie_breaks = [self.times, np.arange(len(self.pairs), dtype=np.float64)]
        order = np.argsort(self.pairs)
        is_repeat = np.diff(self.pairs[order], prepend=-1) == 0
        is_tied = is_repeat | np.roll(is_repeat, -1)  # only the rows of repeated pairs need the slower sort
        rows = order[is_tied]
        keys = [key[rows] for key in (self.pairs, *tie_breaks) if key is not None]
        order[is_tied] = rows[np.lexsort(keys[::-1])]  # lexsort sorts by its last key first
        return self._take(order)

    def before(self, time: float) -> "History":
        """Return the rows that came before `time`. The history must have times."""
        assert self.times is not None
        return self._take(np.flatnonzero(self.times < time))

    def merged(self) -> Merged:
        """Merge the rows of each user-item pair into one, with their mean, highest or last label, as `repeats` says.

        The history must be sorted first.
        """
        starts = np.flatnonzero(np.diff(self.pairs, prepend=-1))
        sizes = np.diff(starts, append=len(self.pairs))
        pairs = self.pairs[starts]

        def merge_by_pair(values: _Floats, rule: str) -> _Floats:
            if rule == "last" or len(starts) == len(values):
                return values[starts + sizes - 1]
            highest: _Floats = np.maximum.reduceat(values, starts)
            if rule == "max":
                return highest
            mean: _Floats = np.add.reduceat(values, starts) / sizes
            return mean.clip(np.minimum.reduceat(values, starts), highest)  # rounding must not lift equal values

        propensities = self.propensities
        if propensities is not None:
            propensities = merge_by_pair(propensities, "last" if self.repeats == "last" else "mean")
        labels, highest = merge_by_pair(self.labels, self.repeats), merge_by_pair(self.labels, "max")
        return Merged(pairs >> 32, pairs & 0xFFFFFFFF, labels, highest, propensities)

    def _take(self, rows: NDArray[np.int64]) -> "History":
        """Return a copy that holds only the rows at these positions, in this order."""
        times = None if self.times is None else self.times[rows]
        propensities = None if self.propensities is None else self.propensities[rows]
        return replace(self, pairs=self.pairs[rows], labels=self.labels[rows], times=times, propensities=propensities)
