"""Finds the highest few entries in each row of a matrix, without sorting the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Indices

_FEWEST_GROUPS = 256


def top_of_rows(scores: NDArray[Any], n: int) -> tuple[Indices, Indices]:
    """Return the row and column indices of each row's `n` highest scores, row by row and the highest first.

    A score of −∞ is never returned, and of equal scores the earlier column comes first. No row is sorted: its
    columns are dealt into groups, and only the scores that reach the n-th highest of the groups' peaks are candidates.
    """
    n_rows, width = scores.shape
    groups = min(max(8 * n, _FEWEST_GROUPS), width)
    peaks = scores[:, : width - width % groups].reshape(n_rows, width // groups, groups).max(1)
    nth = min(n, groups)
    lowest = np.partition(peaks, -nth)[:, -nth].clip(min=np.finfo(scores.dtype).min)  # the clip keeps −∞ out
    rows, columns = np.divmod(np.flatnonzero(scores >= lowest[:, None]), width)
    order = np.lexsort((-scores[rows, columns], rows))
    order = order[positions_within_rows(rows) < n]
    return rows[order], columns[order]


def positions_within_rows(rows: Indices) -> Indices:
    """Number the repeats of each value in the sorted `rows` from 0, so that [0, 0, 2, 2, 2] gives [0, 1, 0, 1, 2]."""
    counts = np.bincount(rows)
    places: Indices = np.arange(len(rows)) - (counts.cumsum() - counts)[rows]
    return places
