"""DIRL's two terms for discriminability, L and P, which DAMF's variants borrow."""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mnar.methods.training.pairs import Batch


def sample_size(batch: Batch) -> int:
    """How many pairs a term on representations is estimated from."""
    return min(max(len(batch) // 16, 256), 4096)


def clustering(logged: Tensor, labels: Tensor, uniform: Tensor, uniform_scores: Tensor) -> Tensor:
    """L (Eq. 12), from representations: by label on the log, and by pseudo-label on uniform pairs."""
    return _cluster(logged, labels) + _cluster(uniform, (uniform_scores > 0).to(uniform.dtype))


def contrasting(logged_mean: Tensor, uniform_mean: Tensor) -> Tensor:
    """P (Eq. 13), from mean scores: −ln σ(sg(m_B) − m_U)."""
    return softplus(uniform_mean - logged_mean.detach())


def _cluster(g: Tensor, y: Tensor) -> Tensor:
    """mean ‖g − sg(c_y)‖² − ‖c₀ − sg(c₁)‖², or 0 if a label is absent."""
    members = torch.stack([1 - y, y])
    counts = members.sum(1, keepdim=True)
    c = members @ g / counts.clamp_min(1)
    within = (g - members.T @ c.detach()).square().sum() / len(g)
    between = (c[0] - c[1].detach()).square().sum()
    return (within - between) * (counts.min() > 0)
