"""MACR (Wei et al., 2021) learns what popularity and conformity add to a click, and takes that away when it ranks.

    loss:      mean_B [CE(σ(s·g_i·g_u), c) + α·CE(g_i, c) + β·CE(g_u, c)]
    ranking:   (s − c₀)·g_i·g_u

    B, c   a batch of clicks and sampled negatives, and their labels of 1 and 0: `batch.labels`
    s      the backbone's raw score, which says how well the item matches the user
    g_i    the item's branch σ(w·b_i), for its popularity. b_i is its embedding, and w is `self.w`
    g_u    the user's branch σ(v·a_u), for their conformity. a_u is their embedding, and v is `self.v`
    c₀     the counterfactual score, which a pair would have if the match played no part: `self.c0`

We choose c₀ on the validation rows after training. The checkpoint is chosen with c₀ = 0.
"""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from mnar.methods import Batch, GradientMethod, Pairs, Task, tune

COUNTERFACTUALS = (0.0, 0.25, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 30.0, 40.0, 50.0)  # the values of c₀ that are tried


@dataclass
class Macr(GradientMethod):
    """CE(s·g_i·g_u) + α·CE(g_i) + β·CE(g_u), with g_i = σ(w·b_i) and g_u = σ(v·a_u). It ranks by (s − c₀)·g_i·g_u."""

    name = "macr"
    title = "Subtracts the effect of popularity"
    protocols = ("implicit",)
    citation = """@inproceedings{wei2021macr,
      author = {Wei, T. and Feng, F. and Chen, J. and Wu, Z. and Yi, J. and He, X.},
      title = {Model-Agnostic Counterfactual Reasoning for Eliminating Popularity Bias in Recommender System},
      booktitle = {KDD}, year = {2021}}"""
    alpha: NonNegativeFloat = tune(0.001, low=1e-5, high=0.1, log=True)  # α weighs the item branch's own loss
    beta: NonNegativeFloat = tune(0.001, low=1e-5, high=0.1, log=True)  # β weighs the user branch's own loss

    def setup(self) -> None:
        """Build the two linear branches that predict a click from the user alone and from the item alone."""
        self.v = self.add(nn.Linear(self.dim, 1, bias=False))
        self.w = self.add(nn.Linear(self.dim, 1, bias=False))
        self.c0 = 0.0

    def loss(self, batch: Batch) -> Tensor:
        """Return the weighted sum of the cross-entropies of the combined, user-only and item-only predictions."""
        with self.model.embedding_once():
            s = self.model(batch)
            user_logits, item_logits = self.branches(batch)
        return (
            cross_entropy(s * item_logits.sigmoid() * user_logits.sigmoid(), batch.labels)
            + self.alpha * cross_entropy(item_logits, batch.labels)
            + self.beta * cross_entropy(user_logits, batch.labels)
        )

    def branches(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """Return each pair's click logits from its user alone (conformity) and its item alone (popularity)."""
        a, b = self.model.embeddings()
        return self.v(a)[:, 0].index_select(0, pairs.users), self.w(b)[:, 0].index_select(0, pairs.items)

    def score(self, pairs: Pairs) -> Tensor:
        """Return each pair's ranking score, with the direct effect of popularity and conformity subtracted."""
        g_u, g_i = map(torch.sigmoid, self.branches(pairs))
        return (self.model.forward(pairs) - self.c0) * g_i * g_u

    def fit(self, task: Task) -> None:
        """Train, and then choose on the validation rows how much of popularity's effect to subtract (c₀)."""
        super().fit(task)
        self.c0 = max(COUNTERFACTUALS, key=self.validated_with)

    def validated_with(self, c0: float) -> float:
        """Set how much of popularity's effect is subtracted from scores, and return the validation score."""
        self.c0 = c0
        return self.task.validate(self.predict)
