"""Turns the checked rows of several files, which hold ids, into interactions that share their indices."""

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
MERGED_LABEL = {  # for each value of `repeats`, the label that a repeated pair gets, in words
    "mean": "the mean of its labels",
    "max": "the highest of its labels",
    "last": "the label of its last row",
}


@dataclass(frozen=True)
class Ids:
    """A column of user or item ids, stored as its distinct ids and a code for each row."""

    names: Sequence[str]
    codes: Indices  # for each row, the position of its id in `names`

    @staticmethod
    def of(column: "NDArray[Any] | pd.Series[Any]") -> "Ids":
        """Return the ids in a column of any type, as text and without checking them."""
        codes, values = pd.factorize(column)
        return Ids([str(value) for value in values], codes)


@dataclass(frozen=True)
class Rows:
    """The checked rows of one file, in which a user-item pair may still be repeated."""

    source: str  # the file's name, for messages
    users: Ids
    items: Ids
    labels: Floats
    propensities: Floats | None = None
    times: Floats | None = None


@dataclass(frozen=True)
class IndexedFiles:
    """The rows of several files, whose users and items are now positions in `user_ids` and `item_ids`."""

    merged: list[Merged]  # each file's rows, with one entry for each pair
    history: History  # the first file's rows before its repeated pairs were merged
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    notes: list[str]  # a sentence for each file that had repeated pairs

    @property
    def parts(self) -> list[Interactions]:
        """The interactions of each input file, in the files' order, with repeated user-item pairs merged."""
        return [Interactions(file.users, file.items, file.labels) for file in self.merged]


def index(*files: Rows, repeats: str = "mean") -> IndexedFiles:
    """Map the user and item ids of all files to shared integer indices, and merge each file's repeated pairs.

    `repeats` says which label a repeated pair gets: "mean", "max" or "last".
    """
    user_ids = _sorted_distinct_ids((rows.users for rows in files), "users")
    item_ids = _sorted_distinct_ids((rows.items for rows in files), "items")
    histories, merged, notes = [], [], []
    for rows in files:
        pairs = _indices_of_rows(rows.users, user_ids) << 32 | _indices_of_rows(rows.items, item_ids)
        histories.append(History(pairs, rows.labels, rows.times, rows.propensities, repeats).sorted())
        merged.append(histories[-1].merged())
        if count := len(pairs) - len(merged[-1].labels):
            rule = MERGED_LABEL[repeats] + (" in time" if repeats == "last" and rows.times is not None else "")
            notes.append(f"{rows.source}: {count:,} repeated rows merged, so that each user-item pair gets {rule}")
    return IndexedFiles(
        merged, histories[0], np.array(user_ids, dtype=np.str_), np.array(item_ids, dtype=np.str_), notes
    )


def _sorted_distinct_ids(columns: Iterable[Ids], kind: str) -> list[str]:
    """Return the distinct ids in all the columns, sorted by length and then as text. Refuse too many.

    `kind` is "users" or "items".
    """
    names = {name for column in columns for name in column.names}
    if len(names) > MOST_IDS:
        raise InputError(f"The files hold {len(names):,} {kind}; the limit is {MOST_IDS:,}.")
    return sorted(names, key=lambda name: (len(name), name))  # whole numbers come out in numeric order


def _indices_of_rows(column: Ids, all_ids: list[str]) -> Indices:
    """Return, for each row of the column, the position of its id in `all_ids`."""
    return pd.Index(all_ids).get_indexer(pd.Index(column.names)).astype(np.int64)[column.codes]
