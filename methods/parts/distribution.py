"""A user's ratings as a smooth distribution function, which RDC introduced and CounterCLR borrows."""

from typing import Any

import torch
from torch import Tensor


def thresholds(label_range: tuple[float, float], count: int, device: torch.device) -> Tensor:
    """t_k = r_min + (k/K)·(r_max − r_min), for k from 1 to K."""
    return torch.linspace(*label_range, count + 1, device=device)[1:]


def smooth_distribution(ratings: Tensor, t: Tensor, tau: float) -> Tensor:
    """f_k(u) = mean over items of σ(τ·(t_k − r_ui)), from a row of ratings per user."""
    f: Tensor = _MeanSigmoid.apply(tau * ratings, tau * t)  # type: ignore[no-untyped-call]
    return f


def some_of(count: int, most: int, device: torch.device) -> Tensor:
    """All indices below `count`, or `most` distinct ones at random."""
    return torch.arange(count, device=device) if count <= most else torch.randperm(count, device=device)[:most]


class _MeanSigmoid(torch.autograd.Function):
    """The same as autograd would do, in one users × thresholds × items buffer instead of five."""

    @staticmethod
    def forward(ctx: Any, ratings: Tensor, t: Tensor) -> Tensor:
        below = (t[:, None] - ratings[:, None, :]).sigmoid_()
        f = below.mean(2)
        if ctx.needs_input_grad[0]:
            ctx.save_for_backward(below.addcmul_(below, below, value=-1))
        return f

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (slopes,) = ctx.saved_tensors
        return torch.bmm(grad[:, None, :] / -slopes.shape[2], slopes)[:, 0], None
