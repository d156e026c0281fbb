"""Reads a few rows of a large table of embeddings, so that a step's cost depends on those rows and not on the table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.sparse import check_sparse_tensor_invariants

_SMALL = 2**16  # a table with at most this many rows is never large
_COST_OF_PICKING = 3  # updating one picked row costs as much as this many rows of a fused update of the whole table
_taking_sparse_gradients: set[int] = set()  # the `id` of each parameter that may now get a sparse gradient


def is_large(n_rows: int, n_pairs: int) -> bool:
    """Whether an embedding table is so large that updating only the rows that `n_pairs` pairs use is cheaper."""
    return n_rows > _SMALL and n_rows > _COST_OF_PICKING * n_pairs


def pick_rows(table: Tensor, rows: Tensor, *, distinct: bool = False) -> Tensor:
    """Look up rows of an embedding table, in a way that can give a large table on a CPU a sparse gradient.

    `distinct` promises that the rows ascend without repeats. A GPU gets dense gradients, since it would have to wait
    for sparse ones.
    """
    if is_large(table.shape[0], rows.shape[0]) and isinstance(table, nn.Parameter) and table.is_cpu:
        picked: Tensor = _Rows.apply(table, rows, distinct)  # type: ignore[no-untyped-call]
        return picked
    return table.index_select(0, rows)


@contextmanager
def sparse_gradients(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Let the large embedding tables among these parameters get sparse gradients until the `with` block ends.

    Only our own optimiser can take such gradients. So a method that calls autograd itself gets dense ones.
    """
    ids = set(map(id, parameters))
    _taking_sparse_gradients.update(ids)
    try:
        yield
    finally:
        _taking_sparse_gradients.difference_update(ids)


class _Rows(torch.autograd.Function):
    """The lookup table[rows], whose gradient is sparse inside `sparse_gradients` and dense elsewhere."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, distinct: bool) -> Tensor:
        """Look up rows of an embedding table. `distinct` promises that they ascend without repeats."""
        ctx.table, ctx.rows, ctx.distinct = table, rows, distinct
        return table.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        """Return the embedding table's gradient: sparse inside `sparse_gradients`, and dense elsewhere."""
        if id(ctx.table) not in _taking_sparse_gradients:
            return torch.zeros_like(ctx.table).index_add(0, ctx.rows, grad), None, None
        options = {"is_coalesced": ctx.distinct, "check_invariants": check_sparse_tensor_invariants.is_enabled()}
        return torch.sparse_coo_tensor(ctx.rows.long()[None], grad, ctx.table.shape, **options), None, None
