"""Reading a few rows of a large table, at a cost that follows those rows and not the table."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.sparse import check_sparse_tensor_invariants

_SMALL = 2**16  # rows
_COST_OF_PICKING = 3  # a row out of a table, in rows of one fused update of it all
_taking_sparse_gradients: set[int] = set()


def is_large(n_rows: int, n_pairs: int) -> bool:
    return n_rows > _SMALL and n_rows > _COST_OF_PICKING * n_pairs


def pick_rows(table: Tensor, rows: Tensor, *, distinct: bool = False) -> Tensor:
    """table[rows]. `distinct` promises that they ascend. A GPU has no use for sparsity: it would have to wait."""
    if is_large(table.shape[0], rows.shape[0]) and isinstance(table, nn.Parameter) and table.is_cpu:
        picked: Tensor = _Rows.apply(table, rows, distinct)  # type: ignore[no-untyped-call]
        return picked
    return table.index_select(0, rows)


@contextmanager
def sparse_gradients(parameters: Iterable[Tensor]) -> Iterator[None]:
    """Only our own optimiser can take them. A method that calls autograd itself gets dense ones."""
    ids = set(map(id, parameters))
    _taking_sparse_gradients.update(ids)
    try:
        yield
    finally:
        _taking_sparse_gradients.difference_update(ids)


class _Rows(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, distinct: bool) -> Tensor:
        ctx.table, ctx.rows, ctx.distinct = table, rows, distinct
        return table.index_select(0, rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        if id(ctx.table) not in _taking_sparse_gradients:
            return torch.zeros_like(ctx.table).index_add(0, ctx.rows, grad), None, None
        options = {"is_coalesced": ctx.distinct, "check_invariants": check_sparse_tensor_invariants.is_enabled()}
        return torch.sparse_coo_tensor(ctx.rows.long()[None], grad, ctx.table.shape, **options), None, None
