"""DICE: a click comes from interest or from conformity, and each has embeddings of its own."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from mnar.methods import Batch, Pairs, PairwiseMethod, tune

_FEWEST_STEPS_AN_EPOCH = 25
_ROWS_COMPARED = 128


@dataclass
class Dice(PairwiseMethod):
    """BPR on interest plus conformity, and on each alone where the items' popularity tells them apart."""

    name = "dice"
    title = "Separates interest from following the crowd"
    citation = """@inproceedings{zheng2021dice,
      author = {Zheng, Y. and Gao, C. and Li, X. and He, X. and Li, Y. and Jin, D.},
      title = {Disentangling User Interest and Conformity for Recommendation with Causal Embedding},
      booktitle = {WWW}, year = {2021}}"""
    alpha: NonNegativeFloat = tune(0.1, low=0.01, high=1.0, log=True)
    beta: NonNegativeFloat = tune(0.01, low=1e-4, high=0.1, log=True)
    margin: NonNegativeFloat = tune(0.1, low=0.01, high=0.5, log=True)  # as a share of the most clicks of an item
    draws: PositiveInt = 4

    def setup(self) -> None:
        self.interest, self.conformity = self.model, self.new_model()
        self.n = self.item_clicks()
        self.sorted_n, self.by_popularity = self.n.sort(stable=True)
        self.fading = 1.0

    def start_epoch(self, epoch: int) -> None:
        self.fading = 0.9 ** (epoch * min(len(self.batches) / _FEWEST_STEPS_AN_EPOCH, 1))

    def loss(self, batch: Batch) -> Tensor:
        others = self.with_items(batch, self.unlike_items(batch))
        with self.conformity.embedding_once():
            d_interest, d_conformity = (
                model(batch).repeat_interleave(self.draws) - model(others) for model in (self.interest, self.conformity)
            )
            discrepancy = self.discrepancy(batch.sample(_ROWS_COMPARED))
        z = self.n[others.items] > self.n[batch.items].repeat_interleave(self.draws)  # the other is more popular
        causes = torch.where(z, softplus(-d_interest) + softplus(d_conformity), softplus(-d_conformity))
        losses = softplus(-d_interest - d_conformity) + self.fading * self.alpha * causes
        is_unclicked = 1 - others.labels
        return (is_unclicked * losses).sum() / is_unclicked.sum().clamp_min(1) + self.beta * discrepancy

    def unlike_items(self, batch: Batch) -> Tensor:
        """For each click, items that are far more popular or far less, evenly; or any, if it has neither kind."""
        n_i, n_items = self.n[batch.items][:, None], self.task.n_items
        margin = self.fading * self.margin * self.sorted_n[-1]
        less = torch.searchsorted(self.sorted_n, n_i / 2)
        more = n_items - torch.searchsorted(self.sorted_n, n_i + margin, right=True)
        side, place = torch.rand(2, len(batch), self.draws, device=self.device)
        from_top = (more > 0) & ((side < 0.5) | (less == 0))
        drawn = (place * torch.where(from_top, more, torch.where(less > 0, less, n_items))).long()
        return self.by_popularity[torch.where(from_top, n_items - 1 - drawn, drawn).clamp(0, n_items - 1)]

    def discrepancy(self, rows: Batch) -> Tensor:
        (a, b), (a_c, b_c) = self.interest.embeddings(), self.conformity.embeddings()
        of_users = distance_correlation(a.index_select(0, rows.users), a_c.index_select(0, rows.users))
        return of_users + distance_correlation(b.index_select(0, rows.items), b_c.index_select(0, rows.items))

    def score(self, pairs: Pairs) -> Tensor:
        return self.interest.forward(pairs) + self.conformity.forward(pairs)


def distance_correlation(x: Tensor, y: Tensor) -> Tensor:
    """Székely's dCor between two descriptions of the same rows: 0 if they are independent."""
    a, b = _centred_distances(x), _centred_distances(y)
    covariance, x_variance, y_variance = ((each.mean() + 1e-12) for each in (a * b, a * a, b * b))
    return (covariance.clamp_min(1e-12) / (x_variance.sqrt() * y_variance.sqrt())).sqrt()


def _centred_distances(x: Tensor) -> Tensor:
    lengths = x.square().sum(1)
    distances = (lengths[:, None] + lengths - 2 * x @ x.T).clamp_min(1e-12).sqrt()
    return distances - distances.mean(0) - distances.mean(1, keepdim=True) + distances.mean()
