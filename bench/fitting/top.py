"""The highest few of each row of a matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Indices

_FEWEST_GROUPS = 256


def top_of_rows(scores: NDArray[Any], n: int) -> tuple[Indices, Indices]:
    """The rows and columns of each row's `n` highest, but for −∞. Of equal scores, the earlier column comes first.

    No row is sorted. Its columns are dealt into groups, and the n-th highest of their peaks leaves few candidates.
    """
    n_rows, width = scores.shape
    groups = min(max(8 * n, _FEWEST_GROUPS), width)
    peaks = scores[:, : width - width % groups].reshape(n_rows, width // groups, groups).max(1)
    lowest = np.partition(peaks, -min(n, groups))[:, -min(n, groups)].clip(min=np.finfo(scores.dtype).min)
    rows, columns = np.divmod(np.flatnonzero(scores >= lowest[:, None]), width)
    order = np.lexsort((-scores[rows, columns], rows))
    order = order[places_in(rows) < n]
    return rows[order], columns[order]


def places_in(rows: Indices) -> Indices:
    """Of each entry among those of its row, from 0. `rows` is sorted."""
    counts = np.bincount(rows)
    places: Indices = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    return places
