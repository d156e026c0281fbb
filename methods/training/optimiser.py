"""Adam as one fused call. On small data, torch.optim's bookkeeping costs more than the update."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Adam:
    """torch.optim.Adam with its default constants. Scalars, such as a global offset, are never decayed."""

    def __init__(self, module: nn.Module, lr: float, weight_decay: float) -> None:
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.row_decays: dict[Tensor, Tensor] = {}  # for a table, a column of further decays: one for each row
        self._lr = lr
        self._decays = [weight_decay if parameter.ndim else 0.0 for parameter in self.parameters]
        self._states = [
            (torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(()).float())
            for parameter in self.parameters
        ]

    @torch.no_grad()
    def step(self, gradients: Sequence[Tensor | None]) -> None:
        for decay in set(self._decays):
            group = [
                (parameter, self._with_row_decay(parameter, gradient).contiguous(), *state)
                for parameter, gradient, state, its_decay in zip(
                    self.parameters, gradients, self._states, self._decays, strict=True
                )
                if gradient is not None and its_decay == decay
            ]
            if not group:
                continue
            parameters, grads, means, squares, counts = map(list, zip(*group, strict=True))
            torch._foreach_add_(counts, 1)
            torch._fused_adam_(
                parameters, grads, means, squares, [], counts,
                lr=self._lr, beta1=0.9, beta2=0.999, weight_decay=decay, eps=1e-8,
                amsgrad=False, maximize=False,
            )  # fmt: skip

    def _with_row_decay(self, parameter: Tensor, gradient: Tensor) -> Tensor:
        return gradient.addcmul(parameter, self.row_decays[parameter]) if parameter in self.row_decays else gradient
