"""A view is a cheap score of every pair, held as the dot product of a user's row and an item's. `blend` mixes views."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices

Table = NDArray[Any]  # a row for each user, or for each item
_NUMBERS_AT_ONCE = 2**17  # about the most entries of a table that are gathered at once


@dataclass(frozen=True, eq=False)
class View:
    """A scorer of every user-item pair, held as two factor tables: the score of (u, i) is users[u]·items[i]."""

    name: str  # what the report calls it
    users: Any  # a table, or several that are read as one
    items: Table

    def at(self, users: Indices, items: Indices) -> Floats:
        """Return the score of each pair of `users[j]` and `items[j]`."""
        chunks = 1 + len(users) * self.items.shape[1] // _NUMBERS_AT_ONCE
        pairs = zip(np.array_split(users, chunks), np.array_split(items, chunks), strict=True)
        return np.concatenate([np.vecdot(self.users[u], self.items[i]) for u, i in pairs], dtype=np.float64)

    @staticmethod
    def of_sum(weighted: Sequence[tuple[float, "View"]]) -> "View":
        """Merge several dot-product scorers (views) into one, whose score is the weighted sum of theirs.

        Views that hold the very same table share its columns, which keeps the sum narrow. The columns appear in the
        order of their first use.
        """
        uses = Counter(id(table) for _, view in weighted for table in (view.users, view.items))
        groups = defaultdict(list)  # a view is grouped by whichever of its two tables more views use
        for weight, view in weighted:
            shares_items = uses[id(view.items)] > uses[id(view.users)]
            shared_table = view.items if shares_items else view.users
            groups[shares_items, id(shared_table)].append((np.float32(weight), view))
        users: list[Any] = []
        items: list[Any] = []
        for (shares_items, _), group in groups.items():
            first = group[0][1]
            if shares_items:
                users.append(sum(weight * view.users for weight, view in group))
                items.append(first.items)
            else:
                users.append(first.users)
                items.append(sum(weight * view.items for weight, view in group))
        return View("sum", _SideBySide(users), np.hstack(items, dtype=np.float32))


class _SideBySide:
    """Several tables that are read as one wide table. Joining those of a million users would double their memory."""

    def __init__(self, tables: list[Table]) -> None:
        self._tables = tables

    def __len__(self) -> int:
        return len(self._tables[0])

    def __getitem__(self, rows: Indices | slice) -> Table:
        return np.hstack([table[rows] for table in self._tables], dtype=np.float32)
