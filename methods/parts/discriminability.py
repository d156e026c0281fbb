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
    """Return how many pairs a term on representations is estimated from: a 16th of the batch, from 256 to 4,096."""
    return min(max(len(batch) // 16, 256), 4096)


def clustering(logged: Tensor, labels: Tensor, uniform: Tensor, uniform_scores: Tensor) -> Tensor:
    """Return L (Eq. 12), which gathers representations of one label and moves the two labels apart.

    `logged` and `uniform` are representations. A uniform pair has no label, so a score above 0 counts as a like.
    """
    return _cluster_loss(logged, labels) + _cluster_loss(uniform, (uniform_scores > 0).to(uniform.dtype))


def contrasting(logged_mean: Tensor, uniform_mean: Tensor) -> Tensor:
    """Return P (Eq. 13), which pushes the mean raw score of uniform pairs below that of logged pairs."""
    return softplus(uniform_mean - logged_mean.detach())


def _cluster_loss(g: Tensor, y: Tensor) -> Tensor:
    """Return Eq. 10: the spread of g around its label's centroid, less the squared distance between the centroids.

    It is 0 if either label is absent.
    """
    members = torch.stack([1 - y, y])
    counts = members.sum(1, keepdim=True)
    c = members @ g / counts.clamp_min(1)  # the centroids of labels 0 and 1, Eq. 11
    within = (g - members.T @ c.detach()).square().sum() / len(g)
    between = (c[0] - c[1].detach()).square().sum()
    return (within - between) * (counts.min() > 0)
