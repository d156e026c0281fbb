"""BPR: a click should outscore an item that its user did not click. UBPR and PDA correct it for popularity."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import elu, softplus

from mnar.methods import Batch, Pairs, PairwiseMethod, tune


@dataclass
class Bpr(PairwiseMethod):
    """The mean of softplus(s_uj − s_ui), where i is clicked and j is not."""

    name = "bpr"
    title = "Bayesian personalised ranking"
    citation = """@inproceedings{rendle2009bpr,
      author = {Rendle, S. and Freudenthaler, C. and Gantner, Z. and Schmidt-Thieme, L.},
      title = {{BPR}: Bayesian Personalized Ranking from Implicit Feedback},
      booktitle = {UAI}, year = {2009}}"""

    def loss(self, batch: Batch) -> Tensor:
        return softplus(self.model(self.unclicked(batch)) - self.model(batch)).mean()


@dataclass
class Ubpr(PairwiseMethod):
    """BPR with the weights max(0, 1 − c_uj/p̂_j) / p̂_i, where j is any item and p̂ follows popularity."""

    name = "ubpr"
    title = "BPR weighted by inverse exposure"
    citation = """@inproceedings{saito2020ubpr,
      author = {Saito, Y.},
      title = {Unbiased Pairwise Learning from Biased Implicit Feedback},
      booktitle = {ICTIR}, year = {2020}}"""
    power: NonNegativeFloat = tune(0.5, low=0.0, high=1.0)
    floor: PositiveFloat = tune(0.1, low=0.003, high=0.5, log=True)
    draws: PositiveInt = 10

    def setup(self) -> None:
        self.p = self.exposure(self.power, self.floor)

    def loss(self, batch: Batch) -> Tensor:
        others = self.with_items(batch, self.any_items(batch))
        is_negative = (1 - others.labels / self.p[others.items]).clamp_min(0).view(len(batch), -1)
        margins = self.model(batch)[:, None] - self.model(others).view(len(batch), -1)
        weights = 1 / self.p[batch.items]
        return (weights * (is_negative * softplus(-margins)).mean(1)).sum() / weights.sum()

    def any_items(self, batch: Batch) -> Tensor:
        return torch.randint(self.task.n_items, (len(batch), self.draws), device=self.device)


@dataclass
class Pda(PairwiseMethod):
    """BPR on (ELU(s) + 1)·m_i^γ, where m is popularity. It ranks by that, or by s alone, as validation prefers."""

    name = "pda"
    title = "BPR adjusted for item popularity"
    citation = """@inproceedings{zhang2021pda,
      author = {Zhang, Y. and Feng, F. and He, X. and Wei, T. and Song, C. and Ling, G. and Zhang, Y.},
      title = {Causal Intervention for Leveraging Popularity Bias in Recommendation},
      booktitle = {SIGIR}, year = {2021}}"""
    gamma: NonNegativeFloat = tune(0.16, low=0.02, high=1.0, log=True)
    ranks_with_popularity: bool = tune(True, choices=(True, False))  # PDA, or else PD

    def setup(self) -> None:
        n = self.item_clicks() + 1  # so that the scores of an item without a click are not all 0
        self.m = n / n.max()

    def loss(self, batch: Batch) -> Tensor:
        return softplus(self.with_popularity(self.unclicked(batch)) - self.with_popularity(batch)).mean()

    def with_popularity(self, pairs: Pairs) -> Tensor:
        return (elu(self.model(pairs)) + 1) * (self.m**self.gamma)[pairs.items]

    def score(self, pairs: Pairs) -> Tensor:
        return self.with_popularity(pairs) if self.ranks_with_popularity else self.model.forward(pairs)
