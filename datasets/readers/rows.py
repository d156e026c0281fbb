"""From the rows of several files, under their own ids, to interactions under shared indices."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.datasets.history import History, Merged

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
    times: Floats | None = None


@dataclass(frozen=True)
class Indexed:
    merged: list[Merged]  # for each file
    history: History  # of the first
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    notes: list[str]

    @property
    def parts(self) -> list[Interactions]:
        return [Interactions(each.users, each.items, each.labels) for each in self.merged]


def index(*files: Rows, repeats: str = "mean") -> Indexed:
    """Map ids once over all files, and merge each file's repeated pairs."""
    user_ids = _ordered((rows.users for rows in files), "users")
    item_ids = _ordered((rows.items for rows in files), "items")
    histories, merged, notes = [], [], []
    for rows in files:
        pairs = _positions(rows.users, user_ids) << 32 | _positions(rows.items, item_ids)
        histories.append(History(pairs, rows.labels, rows.times, rows.propensities, repeats).sorted())
        merged.append(histories[-1].merged())
        if count := len(pairs) - len(merged[-1].labels):
            rule = MERGED_LABEL[repeats] + (" in time" if repeats == "last" and rows.times is not None else "")
            notes.append(f"{rows.source}: {count:,} repeated rows merged, so that each user-item pair gets {rule}")
    return Indexed(merged, histories[0], np.array(user_ids, dtype=np.str_), np.array(item_ids, dtype=np.str_), notes)


def _ordered(columns: Iterable[Ids], kind: str) -> list[str]:
    names = {name for column in columns for name in column.names}
    if len(names) > MOST_IDS:
        raise InputError(f"The files hold {len(names):,} {kind}; the limit is {MOST_IDS:,}.")
    return sorted(names, key=lambda name: (len(name), name))  # whole numbers come out in numeric order


def _positions(column: Ids, ordered: list[str]) -> Indices:
    return pd.Index(ordered).get_indexer(pd.Index(column.names)).astype(np.int64)[column.codes]
