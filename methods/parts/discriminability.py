"""DIRL's two terms that keep likes apart from dislikes, L and P (Pan et al., 2023). DAMF's ablations use them too.

    L = cluster(B, y) + cluster(Q, 1[s > 0])                   label-conditional clustering, Eq. 12
    cluster(X, y) = mean_X ‖g − sg(c_y)‖² − ‖c₀ − sg(c₁)‖²     Eq. 10
    P = −ln σ(sg(mean_B s) − mean_Q s)                         prior-guided contrasting, Eq. 13

    B, Q      logged pairs, and pairs drawn uniformly from all pairs
    g, s, y   a pair's representation, its raw score and its label
    c_y       the centroid of the representations in X with the label y, Eq. 11
    sg        stops the gradient

The paper shows no stopped gradients, so these follow the authors' code.
"""

import torch
from torch import Tensor
from torch.nn.functional import softplus

from mnar.methods.training.pairs import Batch


def sample_size(batch: Batch) -> int:
    """Return how many pairs to sample for a loss on representations: a 16th of the batch, from 256 to 4,096."""
    return min(max(len(batch) // 16, 256), 4096)


def clustering(logged: Tensor, labels: Tensor, uniform: Tensor, uniform_scores: Tensor) -> Tensor:
    """Return DIRL's loss that clusters pairs' representations by label, and moves likes and dislikes apart.

    That is L (Eq. 12).
    `logged` and `uniform` are representations. A uniform pair has no label, so a score above 0 counts as a like.
    """
    return _cluster_loss(logged, labels) + _cluster_loss(uniform, (uniform_scores > 0).to(uniform.dtype))


def contrasting(logged_mean: Tensor, uniform_mean: Tensor) -> Tensor:
    """Return DIRL's loss that pushes the mean score of uniformly drawn pairs below that of logged pairs.

    That is P (Eq. 13), on raw scores.
    """
    return softplus(uniform_mean - logged_mean.detach())


def _cluster_loss(g: Tensor, y: Tensor) -> Tensor:
    """Return the spread of the vectors `g` within each binary label, less the gap between the two centroids.

    That is Eq. 10, in which both are squared distances. It is 0 if either label is absent.
    """
    members = torch.stack([1 - y, y])
    counts = members.sum(1, keepdim=True)
    c = members @ g / counts.clamp_min(1)  # the centroids of labels 0 and 1, Eq. 11
    within = (g - members.T @ c.detach()).square().sum() / len(g)
    between = (c[0] - c[1].detach()).square().sum()
    return (within - between) * (counts.min() > 0)
