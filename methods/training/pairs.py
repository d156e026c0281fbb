"""Sets of user-item pairs. Each kind knows the cheapest way to combine two embedding tables over itself."""

import math

import torch
from torch import Tensor

from mnar.methods.training.kernels import Dots, PairIndex, Sums, sampled_dots
from mnar.methods.training.large_tables import is_large, pick_rows


class Pairs:
    """Any list of pairs, as two tensors of indices."""

    def __init__(self, users: Tensor, items: Tensor) -> None:
        self._users, self._items = users, items

    @property
    def users(self) -> Tensor:
        return self._users

    @property
    def items(self) -> Tensor:
        return self._items

    def __len__(self) -> int:
        return len(self._users)

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """left[u] ⊙ right[i], a row per pair."""
        return pick_rows(left, self._users) * pick_rows(right, self._items)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """left[u] · right[i], a number per pair."""
        return self.products(left, right).sum(1)

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        """left[u] + right[i], for tables of numbers or of rows."""
        return pick_rows(left, self._users) + pick_rows(right, self._items)

    def narrowed(self, left: Tensor, right: Tensor) -> tuple["Pairs", Tensor, Tensor]:
        """The same pairs in tables that are no longer than they need, for work that is done on whole tables."""
        (users, left), (items, right) = _narrowed(self._users, left), _narrowed(self._items, right)
        return (Blocks if isinstance(self, Blocks) else Pairs)(users, items), left, right


class _Indexed(Pairs):
    """The pairs of an index, for tables that it has narrowed."""

    def __init__(self, index: PairIndex) -> None:
        super().__init__(index.users, index.items)
        self._index = index

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return sampled_dots(left, right, self._index)
        dots: Tensor = Dots.apply(left, right, self._index)  # type: ignore[no-untyped-call]
        return dots

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        if left.ndim == 1:
            return super().sums(left, right)
        sums: Tensor = Sums.apply(left, right, self._index)  # type: ignore[no-untyped-call]
        return sums


class Batch(Pairs):
    """Rows of the log: their pairs, their `labels`, and their positions `rows` in the log."""

    def __init__(
        self, users: Tensor, items: Tensor, labels: Tensor, rows: Tensor, index: PairIndex | None = None
    ) -> None:
        super().__init__(users, items)
        self.labels, self.rows, self._index = labels, rows, index

    @property
    def is_indexed(self) -> bool:
        return self._index is not None

    def take(self, per_row: Tensor) -> Tensor:
        """This batch's part of a tensor that has an entry for each row of the log."""
        return per_row.index_select(0, self.rows)

    def sample(self, size: int, weights: Tensor | None = None) -> "Batch":
        """`size` of these rows, drawn with replacement: uniformly, or in proportion to `weights`."""
        if weights is None:
            drawn = torch.randint(len(self), (size,), device=self.labels.device)
        else:
            ends = weights.cumsum(0)
            points = torch.rand(size, device=self.labels.device) * ends[-1]
            drawn = torch.searchsorted(ends, points, right=True).clamp_max(len(self) - 1)
        columns = (self._users, self._items, self.labels, self.rows)
        users, items, labels, rows = (column.index_select(0, drawn) for column in columns)
        return Batch(users, items, labels, rows)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        if self._index is None:
            return super().dots(left, right)
        return _Indexed(self._index).dots(*self._index.narrowed(left, right))

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        if self._index is None:
            return super().sums(left, right)
        return _Indexed(self._index).sums(*self._index.narrowed(left, right))

    def narrowed(self, left: Tensor, right: Tensor) -> tuple[Pairs, Tensor, Tensor]:
        if self._index is None:
            return super().narrowed(left, right)
        return _Indexed(self._index), *self._index.narrowed(left, right)


class Blocks(Pairs):
    """For each block g, every pair of a user in `users[g]` and an item in `items[g]`, user by user."""

    @property
    def users(self) -> Tensor:
        return self._users[:, :, None].expand(-1, -1, self._items.shape[1]).flatten()

    @property
    def items(self) -> Tensor:
        return self._items[:, None, :].expand(-1, self._users.shape[1], -1).flatten()

    def __len__(self) -> int:
        return self._users.numel() * self._items.shape[1]

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = self._gather(left, right)
        return (left[:, :, None] * right[:, None]).flatten(0, 2)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = self._gather(left, right)
        return torch.bmm(left, right.mT).flatten()

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        left, right = self._gather(left, right)
        return (left[:, :, None] + right[:, None]).flatten(0, 2)

    def _gather(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        return (
            pick_rows(left, self._users.flatten()).unflatten(0, self._users.shape),
            pick_rows(right, self._items.flatten()).unflatten(0, self._items.shape),
        )


def _narrowed(indices: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    if not is_large(len(table), indices.numel()):
        return indices, table
    return torch.arange(indices.numel(), device=table.device).view(indices.shape), pick_rows(table, indices.flatten())


def uniform_pairs(n_users: int, n_items: int, size: int, device: torch.device) -> Pairs:
    """About `size` pairs, each of them uniform over all pairs.

    Users and items are shuffled and dealt into matching blocks. That costs a batched matrix product,
    and reaches nearly every user and item at every step, which one large block would not.
    """
    if size < 2 * max(n_users, n_items):  # blocks would be too thin to pay
        users, items = (torch.randint(count, (size,), device=device) for count in (n_users, n_items))
        return Pairs(users, items)
    blocks = math.ceil(n_users * n_items / size)
    users, items = (
        torch.randperm(count, device=device)[: count - count % blocks].view(blocks, -1) for count in (n_users, n_items)
    )
    return Blocks(users, items)
