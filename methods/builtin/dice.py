"""DICE (Zheng et al., 2021): a click comes from interest or from conformity, and each cause has its own embeddings.

A pair's score is the sum of the two backbones' scores. With BPR's loss R(x) = softplus(−x), the loss is

    mean [R(Δ_I + Δ_C) + f·α·(z·(R(Δ_I) + R(−Δ_C)) + (1 − z)·R(Δ_C))] + β·dCor

    mean       runs over each click on an item i, and those of its sampled items j that its user has not clicked
    Δ_I, Δ_C   how far i outscores j in interest, and in conformity: `d_interest`, `d_conformity`
    z          1 if j has more clicks than i, so that interest must explain the click: `z`. The counts are `self.n`
    f          a factor that shrinks α and the margin as training goes on: `self.fading`
    dCor       the distance correlation between the two causes' embeddings, of users plus of items: `discrepancy`

The source's margin is 40 clicks, and ours is a share of the most clicks of an item. We estimate dCor from a sample of
the batch.
"""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import softplus

from mnar.methods import Batch, Pairs, PairwiseMethod, tune

_FEWEST_STEPS_AN_EPOCH = 25  # a shorter epoch counts as only a part of one in the fading
_ROWS_COMPARED = 128  # the rows of a batch that dCor is estimated from


@dataclass
class Dice(PairwiseMethod):
    """BPR on interest plus conformity, and on each alone where the items' popularity tells them apart."""

    name = "dice"
    title = "Separates interest from following the crowd"
    citation = """@inproceedings{zheng2021dice,
      author = {Zheng, Y. and Gao, C. and Li, X. and He, X. and Li, Y. and Jin, D.},
      title = {Disentangling User Interest and Conformity for Recommendation with Causal Embedding},
      booktitle = {WWW}, year = {2021}}"""
    alpha: NonNegativeFloat = tune(0.1, low=0.01, high=1.0, log=True)  # α weighs the losses of the single causes
    beta: NonNegativeFloat = tune(0.01, low=1e-4, high=0.1, log=True)  # β weighs dCor, which keeps the causes apart
    # How many more clicks a far more popular item has, as a share of the most clicks of an item.
    margin: NonNegativeFloat = tune(0.1, low=0.01, high=0.5, log=True)
    draws: PositiveInt = 4  # the sampled items j for each click

    def setup(self) -> None:
        """Build a second backbone for conformity beside the one for interest, and sort the items by clicks."""
        self.interest, self.conformity = self.model, self.new_model()
        self.n = self.item_clicks()
        self.sorted_n, self.by_popularity = self.n.sort(stable=True)
        self.fading = 1.0

    def start_epoch(self, epoch: int) -> None:
        """Shrink the interest and conformity losses' weight, and the sampling margin, by 10% for each epoch.

        If an epoch is shorter than 25 steps, this factor f shrinks by 10% for each 25 steps instead.
        """
        self.fading = 0.9 ** (epoch * min(len(self.batches) / _FEWEST_STEPS_AN_EPOCH, 1))

    def loss(self, batch: Batch) -> Tensor:
        """Return BPR losses on interest, conformity and their sum, plus a penalty on their correlation."""
        others = self.with_items(batch, self.unlike_items(batch))
        with self.conformity.embedding_once():
            d_interest = self.interest(batch).repeat_interleave(self.draws) - self.interest(others)
            d_conformity = self.conformity(batch).repeat_interleave(self.draws) - self.conformity(others)
            discrepancy = self.discrepancy(batch.sample(_ROWS_COMPARED))
        z = self.n[others.items] > self.n[batch.items].repeat_interleave(self.draws)  # the other is more popular
        causes = torch.where(z, softplus(-d_interest) + softplus(d_conformity), softplus(-d_conformity))
        losses = softplus(-d_interest - d_conformity) + self.fading * self.alpha * causes
        is_unclicked = 1 - others.labels
        return (is_unclicked * losses).sum() / is_unclicked.sum().clamp_min(1) + self.beta * discrepancy

    def unlike_items(self, batch: Batch) -> Tensor:
        """Return `draws` items for each click, each far more or far less popular than the clicked item.

        Far more is by over the margin, and far less is under half the clicks. The two kinds are equally likely where
        both exist. Where neither does, any item may be drawn.
        """
        n_items = self.task.n_items
        n_i = self.n[batch.items][:, None]
        margin = self.fading * self.margin * self.sorted_n[-1]
        n_less = torch.searchsorted(self.sorted_n, n_i / 2)
        n_more = n_items - torch.searchsorted(self.sorted_n, n_i + margin, right=True)
        side, place = torch.rand(2, len(batch), self.draws, device=self.device)
        from_top = (n_more > 0) & ((side < 0.5) | (n_less == 0))
        n_from_bottom = torch.where(n_less > 0, n_less, n_items)
        drawn = (place * torch.where(from_top, n_more, n_from_bottom)).long()  # a rank, counted from its own end
        return self.by_popularity[torch.where(from_top, n_items - 1 - drawn, drawn).clamp(0, n_items - 1)]

    def discrepancy(self, rows: Batch) -> Tensor:
        """Return the distance correlation between the interest embeddings and the conformity embeddings.

        It is that of these rows' users plus that of their items, with repeats kept.
        """
        interest_users, interest_items = self.interest.embeddings()
        conformity_users, conformity_items = self.conformity.embeddings()
        users, items = rows.users, rows.items
        of_users = distance_correlation(interest_users.index_select(0, users), conformity_users.index_select(0, users))
        of_items = distance_correlation(interest_items.index_select(0, items), conformity_items.index_select(0, items))
        return of_users + of_items

    def score(self, pairs: Pairs) -> Tensor:
        """Return each pair's interest score plus its conformity score."""
        return self.interest.forward(pairs) + self.conformity.forward(pairs)


def distance_correlation(x: Tensor, y: Tensor) -> Tensor:
    """Return Székely's distance correlation between the paired rows of two matrices: 0 if they are independent."""
    a, b = _centred_distances(x), _centred_distances(y)
    covariance, x_variance, y_variance = (product.mean() + 1e-12 for product in (a * b, a * a, b * b))
    return (covariance.clamp_min(1e-12) / (x_variance.sqrt() * y_variance.sqrt())).sqrt()


def _centred_distances(x: Tensor) -> Tensor:
    """Return the Euclidean distances between all rows of x, centred so that each row and column has a mean of 0."""
    squared_norms = x.square().sum(1)
    distances = (squared_norms[:, None] + squared_norms - 2 * x @ x.T).clamp_min(1e-12).sqrt()
    return distances - distances.mean(0) - distances.mean(1, keepdim=True) + distances.mean()
