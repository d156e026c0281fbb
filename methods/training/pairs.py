"""Sets of user-item pairs. Each kind knows the cheapest way to combine two embedding tables over itself."""

import math

import torch
from torch import Tensor

from mnar.methods.training.kernels import BlockDots, Dots, PairIndex, Sums, sampled_dots
from mnar.methods.training.large_tables import is_large, pick_rows

_PAIRS_IN_CACHE = 2**11  # the embeddings of so many pairs stay in a CPU's cache
_MANY_BLOCKS = 100  # from here on, a gradient of our own saves more time than calling it costs


class Pairs:
    """A list of user-item pairs, as the two index tensors `users` and `items`.

    `products`, `dots` and `sums` combine a table `left`, with a row for each user, and a table `right`, with a row for
    each item. Prefer them to indexing the tables, since batches and grids compute them much faster.
    """

    def __init__(self, users: Tensor, items: Tensor) -> None:
        self._users, self._items = users, items

    @property
    def users(self) -> Tensor:
        """The index of each pair's user."""
        return self._users

    @property
    def items(self) -> Tensor:
        """The index of each pair's item."""
        return self._items

    def __len__(self) -> int:
        return len(self._users)

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the element-wise product of each pair's user (`left`) and item (`right`) embeddings."""
        return pick_rows(left, self._users) * pick_rows(right, self._items)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the dot product of each pair's user embedding in `left` and item embedding in `right`."""
        return self.products(left, right).sum(1)

    def weighted_dots(self, left: Tensor, right: Tensor, heads: Tensor) -> Tensor:
        """Return each pair's dot product with its dimensions weighted by each row of `heads`: heads × pairs."""
        chunks = map(Pairs, self.users.split(_PAIRS_IN_CACHE), self.items.split(_PAIRS_IN_CACHE))
        return torch.cat([heads @ chunk.products(left, right).T for chunk in chunks], dim=1)

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        """Return each pair's user entry in `left` plus its item entry in `right`, either numbers or vectors."""
        return pick_rows(left, self._users) + pick_rows(right, self._items)

    def narrowed(self, left: Tensor, right: Tensor) -> tuple["Pairs", Tensor, Tensor]:
        """Cut large user and item embedding tables down to the rows these pairs use, and renumber the pairs.

        Return the renumbered pairs and both tables.
        Call it before a computation on whole tables. A small table is returned as it is.
        """
        users, left = _narrow_table(self._users, left)
        items, right = _narrow_table(self._items, right)
        pairs = Blocks(users, items) if isinstance(self, Blocks) else Pairs(users, items)
        return pairs, left, right


class Batch(Pairs):
    """Some rows of the log: `Pairs` that also have `labels`, and `rows`, which are their positions in the log."""

    def __init__(
        self, users: Tensor, items: Tensor, labels: Tensor, rows: Tensor, index: PairIndex | None = None
    ) -> None:
        super().__init__(users, items)
        self.labels, self.rows, self._index = labels, rows, index

    @property
    def is_indexed(self) -> bool:
        """Whether the batch has a `PairIndex`, its pairs grouped by user and item, for the fast CPU kernels."""
        return self._index is not None

    def take(self, per_row: Tensor) -> Tensor:
        """Return this batch's part of a tensor that has an entry for each row of the log, such as the propensities."""
        return per_row.index_select(0, self.rows)

    def sample(self, size: int, weights: Tensor | None = None) -> "Batch":
        """Return a batch of `size` of these rows, drawn with replacement: uniformly, or in proportion to `weights`."""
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
        """Return the dot product of each pair's user embedding in `left` and item embedding in `right`."""
        if self._index is None:
            return super().dots(left, right)
        return _Indexed(self._index).dots(*self._index.narrowed(left, right))

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        """Return each pair's user entry in `left` plus its item entry in `right`."""
        if self._index is None:
            return super().sums(left, right)
        return _Indexed(self._index).sums(*self._index.narrowed(left, right))

    def narrowed(self, left: Tensor, right: Tensor) -> tuple[Pairs, Tensor, Tensor]:
        """Cut large user and item embedding tables down to the rows this batch uses, and renumber its pairs."""
        if self._index is None:
            return super().narrowed(left, right)
        return _Indexed(self._index), *self._index.narrowed(left, right)


class _Indexed(Pairs):
    """The pairs of a `PairIndex`, which use its fast kernels. The tables must have been narrowed by that index."""

    def __init__(self, index: PairIndex) -> None:
        super().__init__(index.users, index.items)
        self._index = index

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the dot product of each pair's user embedding in `left` and item embedding in `right`."""
        if not torch.is_grad_enabled():
            return sampled_dots(left, right, self._index)
        dots: Tensor = Dots.apply(left, right, self._index)  # type: ignore[no-untyped-call]
        return dots

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        """Return each pair's user entry in `left` plus its item entry in `right`."""
        if left.ndim == 1:
            return super().sums(left, right)
        sums: Tensor = Sums.apply(left, right, self._index)  # type: ignore[no-untyped-call]
        return sums


class Blocks(Pairs):
    """Pairs that form full grids, so that `dots` is one batched matrix product.

    It is built from two matrices with a row for each block. Block g holds every pair of a user in `users[g]` and an
    item in `items[g]`, user by user.
    """

    @property
    def users(self) -> Tensor:
        """The index of each pair's user."""
        return self._users[:, :, None].expand(-1, -1, self._items.shape[1]).flatten()

    @property
    def items(self) -> Tensor:
        """The index of each pair's item."""
        return self._items[:, None, :].expand(-1, self._users.shape[1], -1).flatten()

    def __len__(self) -> int:
        return self._users.numel() * self._items.shape[1]

    def products(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the element-wise product of each pair's user (`left`) and item (`right`) embeddings."""
        left, right = self._gather(left, right)
        return (left[:, :, None] * right[:, None]).flatten(0, 2)

    def dots(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the dot product of each pair's user embedding in `left` and item embedding in `right`."""
        left, right = self._gather(left, right)
        if len(left) < _MANY_BLOCKS:
            return torch.bmm(left, right.mT).flatten()
        dots: Tensor = BlockDots.apply(left, right)  # type: ignore[no-untyped-call]
        return dots.flatten()

    def weighted_dots(self, left: Tensor, right: Tensor, heads: Tensor) -> Tensor:
        """Return each pair's dot product with its dimensions weighted by each row of `heads`: heads × pairs."""
        left, right = self._gather(left, right)
        weighted_items = (right[:, :, None] * heads).flatten(1, 2)  # blocks × (items · heads) × dimensions
        return torch.bmm(left, weighted_items.mT).view(-1, len(heads)).T

    def sums(self, left: Tensor, right: Tensor) -> Tensor:
        """Return each pair's user entry in `left` plus its item entry in `right`."""
        left, right = self._gather(left, right)
        return (left[:, :, None] + right[:, None]).flatten(0, 2)

    def _gather(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """Look up the user (`left`) and item (`right`) embeddings of each users × items block of pairs.

        Their shapes are (blocks, users, …) and (blocks, items, …).
        """
        return (
            pick_rows(left, self._users.flatten()).unflatten(0, self._users.shape),
            pick_rows(right, self._items.flatten()).unflatten(0, self._items.shape),
        )


def _narrow_table(indices: Tensor, table: Tensor) -> tuple[Tensor, Tensor]:
    """Cut a large embedding table down to one row for each index, and return the new indices and table.

    They give the same rows as before. A small table is returned as it is.
    """
    if not is_large(len(table), indices.numel()):
        return indices, table
    return torch.arange(indices.numel(), device=table.device).view(indices.shape), pick_rows(table, indices.flatten())


def uniform_pairs(n_users: int, n_items: int, size: int, device: torch.device) -> Pairs:
    """Draw about `size` user-item pairs, each of them uniformly from all pairs.

    Users and items are shuffled and dealt into matching blocks. Scoring those costs one batched matrix product, and
    reaches nearly every user and item at every step, which one large block would not.
    """
    if size < 2 * max(n_users, n_items):  # blocks would be too thin to save time
        users = torch.randint(n_users, (size,), device=device)
        items = torch.randint(n_items, (size,), device=device)
        return Pairs(users, items)
    blocks = math.ceil(n_users * n_items / size)
    users = torch.randperm(n_users, device=device)[: n_users - n_users % blocks].view(blocks, -1)
    items = torch.randperm(n_items, device=device)[: n_items - n_items % blocks].view(blocks, -1)
    return Blocks(users, items)
