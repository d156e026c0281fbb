"""From the rows of several files, under their own ids, to interactions under shared indices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError

MOST_IDS = 5_000_000


@dataclass(frozen=True)
class Ids:
    """A column of ids: the distinct names, and which of them each row has."""

    names: Sequence[str]
    codes: Indices

    @staticmethod
    def of(column: "NDArray[Any] | pd.Series[Any]") -> "Ids":
        codes, values = pd.factorize(column)
        return Ids([str(value) for value in values], codes)


@dataclass(frozen=True)
class Rows:
    source: str  # the file's name, for messages
    users: Ids
    items: Ids
    labels: Floats


@dataclass(frozen=True)
class Indexed:
    parts: list[Interactions]
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    notes: list[str]


def index(*files: Rows) -> Indexed:
    """Map ids once over all files, and average each file's repeated pairs. Row order has no effect."""
    user_ids = _ordered((rows.users for rows in files), "users")
    item_ids = _ordered((rows.items for rows in files), "items")
    parts, notes = [], []
    for rows in files:
        cells = _positions(rows.users, user_ids) * len(item_ids) + _positions(rows.items, item_ids)
        distinct, labels = _averaged(cells, rows.labels)
        parts.append(Interactions(distinct // len(item_ids), distinct % len(item_ids), labels))
        if merged := len(cells) - len(distinct):
            notes.append(f"{rows.source}: {merged:,} repeated rows merged; a pair gets the mean of its labels")
    return Indexed(parts, np.array(user_ids, dtype=np.str_), np.array(item_ids, dtype=np.str_), notes)


def _ordered(columns: Iterable[Ids], kind: str) -> list[str]:
    names = {name for column in columns for name in column.names}
    if len(names) > MOST_IDS:
        raise InputError(f"The files hold {len(names):,} {kind}; the limit is {MOST_IDS:,}.")
    return sorted(names, key=lambda name: (len(name), name))  # whole numbers come out in numeric order


def _positions(column: Ids, ordered: list[str]) -> Indices:
    return pd.Index(ordered).get_indexer(pd.Index(column.names)).astype(np.int64)[column.codes]


def _averaged(cells: Indices, labels: Floats) -> tuple[Indices, Floats]:
    order = np.lexsort((labels, cells))  # by label too: a float sum depends on its order
    cells = cells[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    return cells[starts], np.add.reduceat(labels[order], starts) / np.diff(starts, append=len(cells))
