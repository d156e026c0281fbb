"""Views: cheap scores of every pair, each the dot product of a user's row and an item's."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices

Table = NDArray[Any]  # a row for each user, or for each item
_NUMBERS_AT_ONCE = 2**17


class _SideBySide:
    """Tables that read as one wide table. Joining those of a million users would double their memory."""

    def __init__(self, tables: list[Table]) -> None:
        self._tables = tables

    def __len__(self) -> int:
        return len(self._tables[0])

    def __getitem__(self, rows: Indices | slice) -> Table:
        return np.hstack([table[rows] for table in self._tables], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class View:
    name: str
    users: Any  # a table
    items: Table

    def at(self, users: Indices, items: Indices) -> Floats:
        """Its score for each of these pairs."""
        chunks = 1 + len(users) * self.items.shape[1] // _NUMBERS_AT_ONCE
        pairs = zip(np.array_split(users, chunks), np.array_split(items, chunks), strict=True)
        return np.concatenate([np.vecdot(self.users[u], self.items[i]) for u, i in pairs], dtype=np.float64)

    @staticmethod
    def of_sum(weighted: Sequence[tuple[float, "View"]]) -> "View":
        """Views that hold the very same table share its columns, which stand in the order of their first use."""
        uses = Counter(id(table) for _, view in weighted for table in (view.users, view.items))
        groups = defaultdict(list)
        for weight, view in weighted:
            shares_items = uses[id(view.items)] > uses[id(view.users)]
            groups[shares_items, id(view.items if shares_items else view.users)].append((np.float32(weight), view))
        users: list[Any] = []
        items: list[Any] = []
        for (shares_items, _), group in groups.items():
            first = group[0][1]
            users.append(sum(weight * view.users for weight, view in group) if shares_items else first.users)
            items.append(first.items if shares_items else sum(weight * view.items for weight, view in group))
        return View("sum", _SideBySide(users), np.hstack(items, dtype=np.float32))
