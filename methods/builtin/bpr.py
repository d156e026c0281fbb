"""BPR, in which a clicked item should outscore an unclicked one, and two methods that correct it for popularity.

    BPR (Rendle et al., 2009):   mean_B softplus(s_uj − s_ui)
    UBPR (Saito, 2020):          Σ_B (1/p̂_i)·mean_j [max(0, 1 − c_uj/p̂_j)·softplus(s_uj − s_ui)] / Σ_B (1/p̂_i)
    PDA (Zhang et al., 2021):    mean_B softplus(s′_uj − s′_ui),   s′_ui = (ELU(s_ui) + 1)·m_i^γ

    B, u, i   a batch of clicks, each by a user u on an item i: `batch`
    j         a sampled item: one that u has not clicked, `unclicked`; or in UBPR any item, `any_items`
    s, c      a pair's raw score; and 1 if the pair is a click, and otherwise 0: `others.labels`
    n_i       an item's number of clicks
    p̂_i       the chance that an item was seen, max((n_i / max n)^power, floor): `self.p`
    m_i, s′   an item's popularity, (n_i + 1) / (max n + 1), and the score with it: `self.m`, `with_popularity`

UBPR's source fixes `power` at 0.5, and does not divide by the sum of the weights. PDA's source measures popularity in
each period of time, and we measure it over the whole log.
"""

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
        """Return the BPR loss, which pushes each clicked item's score above that of a sampled unclicked item."""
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
    power: NonNegativeFloat = tune(0.5, low=0.0, high=1.0)  # the exponent of popularity in p̂
    floor: PositiveFloat = tune(0.1, low=0.003, high=0.5, log=True)  # the least p̂
    draws: PositiveInt = 10  # the sampled items j for each click

    def setup(self) -> None:
        """Estimate each item's chance of being seen from its popularity."""
        self.p = self.exposure(self.power, self.floor)

    def loss(self, batch: Batch) -> Tensor:
        """Return the BPR loss of each click against sampled items, weighted by inverse chances of being seen."""
        others = self.with_items(batch, self.any_items(batch))
        negative_weights = (1 - others.labels / self.p[others.items]).clamp_min(0).view(len(batch), -1)
        margins = self.model(batch)[:, None] - self.model(others).view(len(batch), -1)
        weights = 1 / self.p[batch.items]
        return (weights * (negative_weights * softplus(-margins)).mean(1)).sum() / weights.sum()

    def any_items(self, batch: Batch) -> Tensor:
        """Return a row of `draws` items for each click, drawn uniformly from all items, clicked or not."""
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
    gamma: NonNegativeFloat = tune(0.16, low=0.02, high=1.0, log=True)  # γ, the exponent of popularity in s′
    # True ranks by s′, which is PDA. False ranks by s, which the paper calls PD.
    ranks_with_popularity: bool = tune(True, choices=(True, False))

    def setup(self) -> None:
        """Compute each item's popularity, as its smoothed click count relative to the most clicked item's."""
        n = self.item_clicks() + 1  # so that the scores of an item without a click are not all 0
        self.m = n / n.max()

    def loss(self, batch: Batch) -> Tensor:
        """Return the BPR loss on scores that are multiplied by a power of the item's popularity."""
        return softplus(self.with_popularity(self.unclicked(batch)) - self.with_popularity(batch)).mean()

    def with_popularity(self, pairs: Pairs) -> Tensor:
        """Return each pair's raw score, made positive, times its item's popularity to the power `gamma`."""
        return (elu(self.model(pairs)) + 1) * (self.m**self.gamma)[pairs.items]

    def score(self, pairs: Pairs) -> Tensor:
        """Return each pair's ranking score, which includes item popularity if `ranks_with_popularity` is set."""
        return self.with_popularity(pairs) if self.ranks_with_popularity else self.model.forward(pairs)
