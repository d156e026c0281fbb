"""DAMF, domain-adversarial matrix factorisation (Saito and Nomura, 2022), alone and with two of DIRL's terms.

An adversary measures how differently the model predicts on logged and on uniform pairs, and the model lowers that:

    Δ = mean_Q (r̂ − r̂′)² − mean_B (r̂ − r̂′)²
    the model minimises       mean_B e + β·Δ
    the adversary minimises   −Δ + (adversary_decay/2)·‖its parameters‖²

    B, Q   a batch of the log, and as many pairs drawn uniformly from all pairs: `batch`, `uniform`
    r̂, e   the model's prediction, and its error against the label: `r_b` on B and `r_q` on Q; `self.error`
    r̂′     the adversary's raw score: `adversary_b`, `adversary_q`
    Δ      the divergence between the two kinds of pair: `divergence`

The ablations add α₁·L and α₂·P to the model's loss, which are Eqs. 12 and 13 of DIRL's paper (see dirl.py). Our two
players take their steps together, and those of the authors' code in runs of 20.
"""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from mnar.methods import Batch, GradientMethod, clustering, contrasting, sample_size, tune


def divergence(on_log: Tensor, on_uniform: Tensor) -> Tensor:
    """Return how much more the model and its adversary disagree on uniformly drawn pairs than on logged pairs.

    That is Δ. The arguments are the differences r̂ − r̂′ on each kind of pair.
    """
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
    beta: float = tune(0.05, low=0.01, high=1.0, log=True)  # β weighs the divergence Δ in the model's loss
    # The adversary's weight decay. As in the source, and unlike `decay`, it is not scaled to the log.
    adversary_decay: NonNegativeFloat = tune(0.1, low=0.01, high=1.0, log=True)

    def setup(self) -> None:
        """Build the adversary, a second backbone that maximises the divergence of logged from uniform pairs."""
        self.adversary = self.new_model(decay=0, biases=False, centred=True)

    def loss(self, batch: Batch) -> Tensor:
        """Sum the losses of the predictor, which lowers error and divergence, and of its adversary.

        The adversary maximises the divergence Δ alone. The gradient of each loss reaches only its own model.
        """
        uniform = self.uniform(len(batch))
        scores = self.model(batch)
        r_b, r_q = self.prediction(scores), self.prediction(self.model(uniform))
        adversary_b, adversary_q = self.adversary(batch), self.adversary(uniform)
        delta = divergence(r_b - adversary_b.detach(), r_q - adversary_q.detach())
        adversary_delta = divergence(r_b.detach() - adversary_b, r_q.detach() - adversary_q)
        return self.supervised_loss(batch, scores) + self.beta * delta - adversary_delta + self.adversary_penalty()

    def adversary_penalty(self) -> Tensor:
        """Return the L2 penalty on the adversary's parameters.

        It holds r̂′ near 0, so Δ pushes the predictions on uniform pairs down.
        """
        norms = torch.stack([weights.square().sum() for weights in self.adversary.parameters()])
        return self.adversary_decay / 2 * norms.sum()

    def supervised_loss(self, batch: Batch, scores: Tensor) -> Tensor:
        """Return the predictor's loss without the adversarial term: the mean error of its scores on the batch.

        The ablations add to it.
        """
        return self.error(scores, batch.labels).mean()


@dataclass
class DamfWithPL(Damf):
    """DAMF with DIRL's clustering and contrasting."""

    name = "damf-w-pl"
    title = "DAMF with clustering and contrastive losses"
    ablation_of = "damf"
    protocols = ("binary",)
    alpha1: float = tune(0.01, low=0.001, high=1.0, log=True)  # α₁ weighs the clustering L
    alpha2: float = tune(1.0, low=0.001, high=1.0, log=True)  # α₂ weighs the contrasting P

    def supervised_loss(self, batch: Batch, scores: Tensor) -> Tensor:
        """Return the batch's mean error, plus DIRL's label-clustering and score-contrasting losses."""
        loss = super().supervised_loss(batch, scores)
        logged = batch.sample(sample_size(batch))
        uniform = self.uniform(sample_size(batch))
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
