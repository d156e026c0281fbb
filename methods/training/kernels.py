"""CPU kernels that score a fixed set of pairs without gathering an n × d matrix per table."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from mnar.datasets.dataset import Indices
from mnar.methods.training.large_tables import is_large, pick_rows

_VECTOR_WIDTH = 8  # torch multiplies narrower rows seven times more slowly


class PairIndex:
    """Pairs in user order, indexed by user and by item. Of a large table, it numbers only the rows that occur."""

    def __init__(self, users: Indices, items: Indices, n_users: int, n_items: int) -> None:
        self._occurring_users, users, n_users = _renumbered(users, n_users)
        self._occurring_items, items, n_items = _renumbered(items, n_items)
        by_item = np.argsort(items.astype(np.min_scalar_type(n_items)), kind="stable")
        self.users, self.items = _int32(users), _int32(items)
        self.user_starts, self.item_starts = _starts(users, n_users), _starts(items, n_items)
        self.by_item, self.users_by_item = _int32(by_item), _int32(users[by_item])
        self.places: Tensor | None = None  # of the pairs in `pattern`, if that has a row for each item
        if ((items[1:] > items[:-1]) | (users[1:] > users[:-1])).all():
            self.pattern = _pattern(self.user_starts, self.items, n_items)
        else:
            self.pattern, self.places = self._pattern_by_item(by_item, n_users)

    def _pattern_by_item(self, by_item: Indices, n_users: int) -> tuple[Tensor, Tensor]:
        """A sparse row's columns must be sorted and distinct. Sampled items are neither; an item's users are sorted."""
        users, starts = self.users_by_item.numpy(), self.item_starts.numpy()
        is_new = np.ones(len(users) + 1, dtype=bool)
        is_new[1:-1] = users[1:] != users[:-1]
        is_new[starts] = True
        numbers, places = is_new.cumsum(dtype=np.int32) - 1, np.empty_like(users)
        places[by_item] = numbers[:-1]
        return _pattern(_int32(numbers[starts]), _int32(users[is_new[:-1]]), n_users), torch.from_numpy(places)

    def narrowed(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """The two tables, with their rows as this index numbers them."""
        if self._occurring_users is not None:
            left = pick_rows(left, self._occurring_users, distinct=True)
        if self._occurring_items is not None:
            right = pick_rows(right, self._occurring_items, distinct=True)
        return left, right


class Dots(torch.autograd.Function):
    """left[u] · right[i] for each pair."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, index: PairIndex) -> Tensor:
        ctx.save_for_backward(left, right)
        ctx.index = index
        return sampled_dots(left, right, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        index, grad = ctx.index, grad.contiguous()
        by_user = bag_sums(right, index.items, index.user_starts, grad)
        by_item = bag_sums(left, index.users_by_item, index.item_starts, grad.index_select(0, index.by_item))
        return by_user, by_item, None


class Sums(torch.autograd.Function):
    """left[u] + right[i] for each pair."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, index: PairIndex) -> Tensor:
        ctx.index = index
        return left.index_select(0, index.users).add_(right.index_select(0, index.items))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        index, grad = ctx.index, grad.contiguous()
        in_order = torch.arange(len(grad), dtype=torch.int32)
        by_user = bag_sums(grad, in_order, index.user_starts)
        return by_user, bag_sums(grad, index.by_item, index.item_starts), None


def sampled_dots(left: Tensor, right: Tensor, index: PairIndex) -> Tensor:
    """`Dots`, without gradient."""
    if left.shape[1] < _VECTOR_WIDTH:
        left, right = (pad(table, (0, _VECTOR_WIDTH - table.shape[1])) for table in (left, right))
    rows, columns = (left, right) if index.places is None else (right, left)
    dots: Tensor = torch.sparse.sampled_addmm(index.pattern.to(left.dtype), rows, columns.T, beta=0).values().detach()
    return dots if index.places is None else dots.index_select(0, index.places)


def bag_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None = None) -> Tensor:
    """For each stretch of `rows` between two `starts`, the weighted sum of those rows of the table."""
    # Detached, the table takes embedding_bag's forward-only path.
    return embedding_bag(rows, table.detach(), starts, mode="sum", per_sample_weights=weights, include_last_offset=True)


def _renumbered(indices: Indices, size: int) -> tuple[Tensor | None, Indices, int]:
    if not is_large(size, len(indices)):
        return None, indices, size
    occurring, numbers = np.unique(indices, return_inverse=True)
    return torch.from_numpy(occurring), numbers, len(occurring)


def _pattern(starts: Tensor, columns: Tensor, n_columns: int) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors beta
        return torch.sparse_csr_tensor(starts, columns, torch.zeros(len(columns)), (len(starts) - 1, n_columns))


def _starts(indices: Indices, size: int) -> Tensor:
    return _int32(np.concatenate([[0], np.bincount(indices, minlength=size).cumsum()]))


def _int32(values: NDArray[np.integer]) -> Tensor:
    return torch.from_numpy(values.astype(np.int32))
