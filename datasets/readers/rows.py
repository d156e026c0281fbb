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
MERGED_LABEL = {
    "mean": "the mean of its labels",
    "max": "the highest of its labels",
    "last": "the label of its last row",
}


@dataclass(frozen=True)
class Ids:
    """A column of ids: the names, and which of them each row has."""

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
    propensities: Floats | None = None


@dataclass(frozen=True)
class Indexed:
    parts: list[Interactions]
    highest: list[Floats]  # for each pair of each part, the highest label among its rows
    propensities: Floats | None  # for each pair of the first part
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    notes: list[str]


def index(*files: Rows, repeats: str = "mean") -> Indexed:
    """Map ids once over all files, and merge each file's repeated pairs. Row order has no effect but on `last`."""
    user_ids = _ordered((rows.users for rows in files), "users")
    item_ids = _ordered((rows.items for rows in files), "items")
    parts, highest, propensities, notes = [], [], None, []
    for rows in files:
        cells = _positions(rows.users, user_ids) * len(item_ids) + _positions(rows.items, item_ids)
        distinct, merged = _merged(cells, rows.labels)
        parts.append(Interactions(distinct // len(item_ids), distinct % len(item_ids), merged[repeats]))
        highest.append(merged["max"])
        if rows is files[0] and rows.propensities is not None:
            propensities = _merged(cells, rows.propensities)[1]["last" if repeats == "last" else "mean"]
        if count := len(cells) - len(distinct):
            notes.append(f"{rows.source}: {count:,} repeated rows merged; a pair gets {MERGED_LABEL[repeats]}")
    ids = np.array(user_ids, dtype=np.str_), np.array(item_ids, dtype=np.str_)
    return Indexed(parts, highest, propensities, *ids, notes)


def _ordered(columns: Iterable[Ids], kind: str) -> list[str]:
    names = {name for column in columns for name in column.names}
    if len(names) > MOST_IDS:
        raise InputError(f"The files hold {len(names):,} {kind}; the limit is {MOST_IDS:,}.")
    return sorted(names, key=lambda name: (len(name), name))  # whole numbers come out in numeric order


def _positions(column: Ids, ordered: list[str]) -> Indices:
    return pd.Index(ordered).get_indexer(pd.Index(column.names)).astype(np.int64)[column.codes]


def _merged(cells: Indices, values: Floats) -> tuple[Indices, dict[str, Floats]]:
    """The distinct cells, and their values under each rule."""
    order = np.lexsort((values, cells))  # by value too: a float sum depends on its order
    cells, ordered = cells[order], values[order]
    starts = np.flatnonzero(np.diff(cells, prepend=-1))
    if len(starts) == len(cells):
        return cells, dict.fromkeys(MERGED_LABEL, ordered)
    sizes = np.diff(starts, append=len(cells))
    lowest, highest = ordered[starts], ordered[starts + sizes - 1]
    mean = (np.add.reduceat(ordered, starts) / sizes).clip(lowest, highest)  # rounding must not lift equal values
    return cells[starts], {"mean": mean, "max": highest, "last": values[np.maximum.reduceat(order, starts)]}
