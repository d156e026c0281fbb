"""CPU kernels that score a fixed set of pairs without gathering an n × d matrix per table."""

import warnings
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import pad

from mnar.datasets.dataset import Indices
from mnar.methods.training.large_tables import is_large, pick_rows

_VECTOR_WIDTH = 8  # torch multiplies narrower rows seven times more slowly


class PairIndex:
    """User-item pairs grouped by user and by item, for fast sparse kernels. They must come in user order.

    If the users' or the items' table is large, the index numbers only the rows that occur. So pass the tables through
    `narrowed` before giving them to a kernel.
    """

    def __init__(self, users: Indices, items: Indices, n_users: int, n_items: int) -> None:
        self._occurring_users, users, n_users = _renumbered_if_large(users, n_users)
        self._occurring_items, items, n_items = _renumbered_if_large(items, n_items)
        by_item = np.argsort(items.astype(np.min_scalar_type(n_items)), kind="stable")
        self.users, self.items = as_int32(users), as_int32(items)
        self.user_starts, self.item_starts = _group_starts(users, n_users), _group_starts(items, n_items)
        self.by_item = torch.from_numpy(by_item)  # the order that sorts the pairs by item
        self.users_by_item = as_int32(users[by_item])
        # `pattern` is a sparse matrix with an entry for each distinct pair. It has a row for each user if the pairs are
        # sorted and distinct, and the users are the fewer, since a few long rows are faster than many short ones.
        # Otherwise it has a row for each item, and `places` gives each pair's entry in it.
        self.places: Tensor | None = None
        are_sorted_and_distinct = ((items[1:] > items[:-1]) | (users[1:] > users[:-1])).all()
        if are_sorted_and_distinct and n_users <= n_items:
            self.pattern = _csr_pattern(self.user_starts, self.items, n_items)
        else:
            self.pattern, self.places = self._pattern_by_item(by_item, n_users)

    def _pattern_by_item(self, by_item: Indices, n_users: int) -> tuple[Tensor, Tensor]:
        """Return the distinct pairs as a sparse items × users matrix, and each pair's position in its entries.

        A sparse row's columns must be sorted and distinct. A user's sampled items are neither, but an item's users are
        sorted, so their repeats are easy to drop.
        """
        users, starts = self.users_by_item.numpy(), self.item_starts.numpy()
        is_new = np.ones(len(users) + 1, dtype=bool)
        is_new[1:-1] = users[1:] != users[:-1]
        is_new[starts] = True
        entries = is_new.cumsum(dtype=np.int32) - 1
        places = np.empty_like(by_item)
        places[by_item] = entries[:-1]
        pattern = _csr_pattern(as_int32(entries[starts]), as_int32(users[is_new[:-1]]), n_users)
        return pattern, torch.from_numpy(places)

    def narrowed(self, left: Tensor, right: Tensor) -> tuple[Tensor, Tensor]:
        """Return the user and item embedding tables, each cut down to these pairs' rows if it is large."""
        if self._occurring_users is not None:
            left = pick_rows(left, self._occurring_users, distinct=True)
        if self._occurring_items is not None:
            right = pick_rows(right, self._occurring_items, distinct=True)
        return left, right


class Dots(torch.autograd.Function):
    """The dot product left[u] · right[i] for each pair (u, i) of an index, with its gradient."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, index: PairIndex) -> Tensor:
        """Return the dot product of each indexed pair's user embedding in `left` and item embedding in `right`."""
        ctx.save_for_backward(left, right)
        ctx.index = index
        return sampled_dots(left, right, index)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        """Return the dot products' gradients with respect to the user and the item embedding table."""
        left, right = ctx.saved_tensors
        index, grad = ctx.index, grad.contiguous()
        by_user = bag_sums(right, index.items, index.user_starts, grad)
        by_item = bag_sums(left, index.users_by_item, index.item_starts, grad.index_select(0, index.by_item))
        return by_user, by_item, None


class Sums(torch.autograd.Function):
    """The sum of rows left[u] + right[i] for each pair (u, i) of an index, with its gradient."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, index: PairIndex) -> Tensor:
        """Return each indexed pair's user embedding in `left` plus its item embedding in `right`."""
        ctx.index = index
        return left.index_select(0, index.users).add_(right.index_select(0, index.items))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        """Return the pairwise sums' gradients with respect to the user and the item embedding table."""
        index, grad = ctx.index, grad.contiguous()
        in_order = torch.arange(len(grad), dtype=torch.int32)
        by_user = bag_sums(grad, in_order, index.user_starts)
        return by_user, bag_sums(grad, index.by_item, index.item_starts), None


class BlockDots(torch.autograd.Function):
    """The batched matrix product left · rightᵀ, with its gradient, for many small blocks.

    Autograd would compute the gradient of `right` transposed, which takes three times as long for such blocks.
    """

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        """Return each block's users × items matrix of dot products, given its users' and its items' embeddings."""
        ctx.save_for_backward(left, right)
        return torch.bmm(left, right.mT)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        """Return the dot products' gradients with respect to the blocks' user and item embeddings."""
        left, right = ctx.saved_tensors
        grad = grad.contiguous()
        return torch.bmm(grad, right), torch.bmm(grad.mT, left)


def sampled_dots(left: Tensor, right: Tensor, index: PairIndex) -> Tensor:
    """Return the dot product of each indexed pair's user (`left`) and item (`right`) embeddings, detached."""
    if left.shape[1] < _VECTOR_WIDTH:
        left = pad(left, (0, _VECTOR_WIDTH - left.shape[1]))
        right = pad(right, (0, _VECTOR_WIDTH - right.shape[1]))
    rows, columns = (left, right) if index.places is None else (right, left)
    dots: Tensor = torch.sparse.sampled_addmm(index.pattern.to(left.dtype), rows, columns.T, beta=0).values().detach()
    return dots if index.places is None else dots.index_select(0, index.places)


def bag_sums(table: Tensor, rows: Tensor, starts: Tensor, weights: Tensor | None = None) -> Tensor:
    """Sum groups of a table's rows, weighted by any `weights`, as an embedding bag does.

    Group k holds the rows `rows[starts[k]:starts[k + 1]]`.
    """
    # Detached, the table takes the forward-only path. The wrapper in torch.nn.functional costs as much as a small sum.
    return torch.embedding_bag(table.detach(), rows, starts, per_sample_weights=weights, include_last_offset=True)[0]


def _renumbered_if_large(indices: Indices, size: int) -> tuple[Tensor | None, Indices, int]:
    """Renumber from 0 the user or item indices that occur, if their embedding table of `size` rows is large.

    Return those rows, the new indices and the new size. For a small table, return None, `indices` and `size`.
    """
    if not is_large(size, len(indices)):
        return None, indices, size
    occurring, numbers = np.unique(indices, return_inverse=True)
    return torch.from_numpy(occurring), numbers, len(occurring)


def _csr_pattern(starts: Tensor, columns: Tensor, n_columns: int) -> Tensor:
    """Return a sparse CSR matrix of zeros, whose row k has entries in `columns[starts[k]:starts[k + 1]]`."""
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors beta
        return torch.sparse_csr_tensor(starts, columns, torch.zeros(len(columns)), (len(starts) - 1, n_columns))


def _group_starts(indices: Indices, size: int) -> Tensor:
    """Return CSR row pointers for `indices`: where each value would start once sorted, and then their count."""
    return as_int32(np.concatenate([[0], np.bincount(indices, minlength=size).cumsum()]))


def as_int32(values: NDArray[np.integer]) -> Tensor:
    """Return the integers as a tensor of 32-bit integers."""
    return torch.from_numpy(values.astype(np.int32))
