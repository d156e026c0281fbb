"""MACR: learn what popularity and conformity add to a click, and take that away when ranking."""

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
    alpha: NonNegativeFloat = tune(0.001, low=1e-5, high=0.1, log=True)
    beta: NonNegativeFloat = tune(0.001, low=1e-5, high=0.1, log=True)

    def setup(self) -> None:
        self.v, self.w = (self.add(nn.Linear(self.dim, 1, bias=False)) for _ in range(2))
        self.c0 = 0.0

    def loss(self, batch: Batch) -> Tensor:
        with self.model.embedding_once():
            s, (of_user, of_item) = self.model(batch), self.branches(batch)
        return (
            cross_entropy(s * of_item.sigmoid() * of_user.sigmoid(), batch.labels)
            + self.alpha * cross_entropy(of_item, batch.labels)
            + self.beta * cross_entropy(of_user, batch.labels)
        )

    def branches(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """The logits of g_u and g_i."""
        a, b = self.model.embeddings()
        return self.v(a)[:, 0].index_select(0, pairs.users), self.w(b)[:, 0].index_select(0, pairs.items)

    def score(self, pairs: Pairs) -> Tensor:
        g_u, g_i = map(torch.sigmoid, self.branches(pairs))
        return (self.model.forward(pairs) - self.c0) * g_i * g_u

    def fit(self, task: Task) -> None:
        super().fit(task)
        self.c0 = max(COUNTERFACTUALS, key=self.validated_with)

    def validated_with(self, c0: float) -> float:
        self.c0 = c0
        return self.task.validate(self.predict)
