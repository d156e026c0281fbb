"""A user's ratings as a smooth distribution function. RDC introduced it, and it is Eq. 3 of CounterCLR's paper.

    f_k(u) = mean_i σ(τ·(t_k − r_ui)),   t_k = r_min + (k/K)·(r_max − r_min),   for k from 1 to K

f_k(u) is about the share of the user's ratings r_ui that lie below the threshold t_k. It gets closer to that share as τ
grows, and unlike the share it has a gradient.
"""

from typing import Any

import torch
from torch import Tensor


def thresholds(label_range: tuple[float, float], count: int, device: torch.device) -> Tensor:
    """Return `count` evenly spaced rating thresholds, from one step above the lowest label to the highest."""
    return torch.linspace(*label_range, count + 1, device=device)[1:]


def smooth_distribution(ratings: Tensor, t: Tensor, tau: float) -> Tensor:
    """Return a differentiable CDF of each user's ratings: about the share below each threshold in `t`.

    That is f_k(u). `ratings` has a row for each user.
    """
    f: Tensor = _MeanSigmoid.apply(tau * ratings, tau * t)  # type: ignore[no-untyped-call]
    return f


def some_of(count: int, most: int, device: torch.device) -> Tensor:
    """Return all indices below `count`, or `most` distinct ones at random if there are more than that."""
    return torch.arange(count, device=device) if count <= most else torch.randperm(count, device=device)[:most]


class _MeanSigmoid(torch.autograd.Function):
    """The mean over items of σ(t − rating). It needs one users × thresholds × items buffer, and autograd five."""

    @staticmethod
    def forward(ctx: Any, ratings: Tensor, t: Tensor) -> Tensor:
        """Return each user's smoothed share of ratings below each threshold in `t`, as a mean of sigmoids."""
        below = (t[:, None] - ratings[:, None, :]).sigmoid_()
        f = below.mean(2)
        if ctx.needs_input_grad[0]:
            ctx.save_for_backward(below.addcmul_(below, below, value=-1))  # the sigmoid's slope, σ − σ²
        return f

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        """Return the gradient of the smoothed rating distribution with respect to the ratings."""
        (slopes,) = ctx.saved_tensors
        return torch.bmm(grad[:, None, :] / -slopes.shape[2], slopes)[:, 0], None
