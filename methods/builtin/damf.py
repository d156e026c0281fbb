"""Domain-adversarial matrix factorisation, alone and with DIRL's two terms."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from mnar.methods import Batch, GradientMethod, clustering, contrasting, sample_size, tune


def divergence(on_log: Tensor, on_uniform: Tensor) -> Tensor:
    """Δ, from the differences r̂ − r̂′ on each kind of pair."""
    return on_uniform.square().mean() - on_log.square().mean()


@dataclass
class Damf(GradientMethod):
    """The error plus β·Δ, a divergence between logged and uniform pairs that an adversary maximises."""

    name = "damf"
    title = "Domain-adversarial MF"
    citation = """@inproceedings{saito2022damf,
      author = {Saito, Y. and Nomura, M.},
      title = {Towards Resolving Propensity Contradiction in Offline Recommender Learning},
      booktitle = {IJCAI}, year = {2022}}"""
    beta: float = tune(0.05, low=0.01, high=1.0, log=True)
    adversary_decay: NonNegativeFloat = tune(0.1, low=0.01, high=1.0, log=True)  # absolute, as in the source

    def setup(self) -> None:
        self.adversary = self.new_model(decay=0, biases=False, centred=True)

    def loss(self, batch: Batch) -> Tensor:
        """The sum of both players' objectives. Each reaches only its own model."""
        uniform = self.uniform(len(batch))
        scores = self.model(batch)
        r_b, r_q = self.prediction(scores), self.prediction(self.model(uniform))
        rival_b, rival_q = self.adversary(batch), self.adversary(uniform)
        delta = divergence(r_b - rival_b.detach(), r_q - rival_q.detach())
        rival_delta = divergence(r_b.detach() - rival_b, r_q.detach() - rival_q)
        return self.supervised_loss(batch, scores) + self.beta * delta - rival_delta + self.rival_penalty()

    def rival_penalty(self) -> Tensor:
        """It holds r̂′ near 0, so that Δ pushes the predictions on uniform pairs down."""
        norms = torch.stack([weights.square().sum() for weights in self.adversary.parameters()])
        return self.adversary_decay / 2 * norms.sum()

    def supervised_loss(self, batch: Batch, scores: Tensor) -> Tensor:
        return self.error(scores, batch.labels).mean()


@dataclass
class DamfWithPL(Damf):
    """DAMF with DIRL's clustering and contrasting."""

    name = "damf-w-pl"
    title = "DAMF with clustering and contrastive losses"
    ablation_of = "damf"
    protocols = ("binary",)
    alpha1: float = tune(0.01, low=0.001, high=1.0, log=True)
    alpha2: float = tune(1.0, low=0.001, high=1.0, log=True)

    def supervised_loss(self, batch: Batch, scores: Tensor) -> Tensor:
        loss = super().supervised_loss(batch, scores)
        logged, uniform = batch.sample(sample_size(batch)), self.uniform(sample_size(batch))
        if self.alpha1:
            g_b, g_q = self.model.represent(logged), self.model.represent(uniform)
            loss = loss + self.alpha1 * clustering(g_b, logged.labels, g_q, self.model(uniform))
        if self.alpha2:
            loss = loss + self.alpha2 * contrasting(scores.mean(), self.model.mean_score(uniform))
        return loss


@dataclass
class DamfWithL(DamfWithPL):
    """DAMF with DIRL's clustering."""

    name = "damf-w-l"
    title = "DAMF with a clustering loss"
    ablation_of = "damf"
    alpha2: float = 0.0


@dataclass
class DamfWithP(DamfWithPL):
    """DAMF with DIRL's contrasting."""

    name = "damf-w-p"
    title = "DAMF with a contrastive loss"
    ablation_of = "damf"
    alpha1: float = 0.0
