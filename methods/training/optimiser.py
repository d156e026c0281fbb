"""The Adam optimiser of the training loop, which updates large tables only in the rows that a batch uses.

It calls torch's kernels directly, because on small data an optimiser's bookkeeping costs more than the update.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

_BETA1, _BETA2, _EPSILON = 0.9, 0.999, 1e-8
_CONSTANTS: dict[str, Any] = {"beta1": _BETA1, "beta2": _BETA2, "eps": _EPSILON, "amsgrad": False, "maximize": False}


class Adam:
    """An optimiser of one module, equal to torch.optim.Adam with its default constants.

    Scalars, such as a global offset, are never decayed. A sparse gradient is passed on to `_RowwiseAdam`.
    """

    def __init__(self, module: nn.Module, lr: float, weight_decay: float) -> None:
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.row_decays: dict[Tensor, Tensor] = {}  # for a table, a column with each row's extra weight decay
        self._lr, self._decay = lr, weight_decay
        self._moments: dict[Tensor, tuple[Tensor, Tensor, Tensor]] = {}  # means, squares and the count of steps
        self._by_row: dict[Tensor, _RowwiseAdam] = {}  # for the tables whose gradients are sparse

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None]) -> None:
        """Update the parameters, given a gradient for each of `self.parameters`. None leaves a parameter as it is."""
        groups = defaultdict(list)  # parameters with the same decay, kernel and type are updated in one call
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            if gradient is None:
                continue
            row_decay = self.row_decays.get(parameter)
            if gradient.is_sparse:
                if parameter not in self._by_row:
                    self._by_row[parameter] = _RowwiseAdam(parameter, self._lr, self._decay, row_decay)
                self._by_row[parameter].step(gradient.coalesce())
                continue
            if row_decay is not None:
                gradient = gradient.addcmul(parameter, row_decay)
            means, squares, count = self._moments_of(parameter)
            # The fused kernel pairs entries by their place in memory, whatever their strides say.
            fused = parameter.is_contiguous() and means.is_contiguous() and parameter.is_floating_point()
            decay = self._decay if parameter.ndim else 0.0
            groups[decay, fused, parameter.dtype].append((parameter, gradient.contiguous(), means, squares, count))
        for (decay, fused, _), group in groups.items():
            parameters, grads, all_means, all_squares, counts = map(list, zip(*group, strict=True))
            settings = {"lr": self._lr, "weight_decay": decay, **_CONSTANTS}
            if fused:
                torch._foreach_add_(counts, 1)
                torch._fused_adam_(parameters, grads, all_means, all_squares, [], counts, **settings)
            else:
                adam(parameters, grads, all_means, all_squares, [], counts, foreach=False, **settings)

    @torch.no_grad()
    def clear_unmoved_rows(self) -> None:
        """Zero the embeddings that no step has updated, as weight decay would have done with dense gradients.

        It acts only on the decayed tables that have had nothing but sparse gradients.
        Decay would have brought those rows to zero, had every step updated every row.
        """
        for table, by_row in self._by_row.items():
            if self._decay and table not in self._moments:
                table[by_row.moves == 0] = 0

    def _moments_of(self, parameter: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the parameter's running means, running mean squares and count of steps. They start at zero."""
        if parameter not in self._moments:
            means, squares = torch.zeros_like(parameter), torch.zeros_like(parameter)
            self._moments[parameter] = means, squares, parameter.new_zeros((), dtype=torch.float32)
        return self._moments[parameter]


class _RowwiseAdam:
    """A variant of Adam for one large table, which updates only the rows that have a gradient.

    Each such row gets the decay of all the steps since its last update. Fetching rows is what costs, so a row has no
    momentum, and one mean square for all its entries.
    """

    def __init__(self, table: Tensor, lr: float, decay: float, row_decay: Tensor | None) -> None:
        self._table, self._lr, self._steps = table.detach(), lr, 0
        precise = torch.promote_types(table.dtype, torch.float32)  # half precision cannot count steps
        # For each row: the number of its updates, the step of the latest one, and its gradient's running mean square.
        self.moves, self._last_step, self._squares = table.new_zeros(3, len(table), dtype=precise)
        self._decays = torch.full_like(self.moves, decay) + (0 if row_decay is None else row_decay[:, 0])

    def step(self, gradient: Tensor) -> None:
        """Take an Adam step on only the embeddings that occur in a coalesced sparse gradient.

        θ, g and v are named as in Adam's paper.
        """
        rows = gradient.indices()[0]
        picked = self._table.index_select(0, rows)
        decay = self._decays.index_select(0, rows)
        moves = self.moves.index_select(0, rows)
        last_step = self._last_step.index_select(0, rows)
        v = self._squares.index_select(0, rows)
        theta = picked.reshape(len(rows), -1).to(v.dtype)

        self._steps += 1
        moves += 1
        owed_decay = decay * (self._steps - last_step)
        g = gradient.values().reshape_as(theta).addcmul(theta, owed_decay[:, None])
        v.lerp_(g.norm(dim=1).square() / g.shape[1], 1 - _BETA2)
        v_hat = v / (1 - _BETA2**moves)
        theta.addcmul_(g, (-self._lr / (v_hat.sqrt() + _EPSILON))[:, None])

        self._table.index_copy_(0, rows, theta.view_as(picked).to(picked))
        self.moves.index_copy_(0, rows, moves)
        self._squares.index_copy_(0, rows, v)
        self._last_step.index_fill_(0, rows, self._steps)
