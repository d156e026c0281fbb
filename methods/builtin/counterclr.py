"""CounterCLR (Wang et al., 2023) predicts each rating both with and without exposure, and contrasts the two by user.

The contrast pulls a user's two distributions of ratings together, and pushes those of different users apart. The loss
is the paper's Eq. 5 divided by the number of all pairs, so that the paper's ranges for α and β still apply:

    ρ·mean_B (r̂¹ − y)²/ô + α·mean_D CE(ô, o) + (β/M)·mean_u ℓ(u)

    D, B, M   all pairs, a batch of the log, and the number of items
    o, ρ, y   1 if a pair is in the log, and otherwise 0; the log's density; a logged rating
    z         a pair's representation, which the backbone gives
    r̂¹, r̂⁰    the rating with and without exposure: `r1`, `r0`. Their heads W₂ and W₃ are `exposed` and `unexposed`
    ô         the propensity σ(h·z), where `self.h` is a random vector that is never trained: `propensities`
    f¹, f⁰    a user's smooth distribution of r̂¹ and of r̂⁰, by Eq. 3, at the thresholds `self.t`: `f1`, `f0`
    ℓ(u)      the user's contrastive loss in Eq. 4, −ln [exp(f¹_u·f⁰_u/T) / Σ_v exp(f¹_u·f⁰_v/T)], at the temperature T

We found no code for it, so this is a reconstruction. Unlike the paper, we use the backbone as the encoder and linear
heads by default, clip ô from below, search the momentum, and estimate f from a sample of the items.
"""

import copy
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from mnar.methods import Batch, GradientMethod, Pairs, smooth_distribution, some_of, thresholds, tune, tune_decay

_TEMPERATURE = 0.07  # T, which the paper calls t
_PROPENSITY_FLOOR = 0.1  # the least ô in the weight 1/ô, as a multiple of ρ


class LinearHead(nn.Module):
    """An output layer that predicts a rating linearly from a pair's representation and whether it was shown.

    With the representation z and the exposure o, the rating is (v + w)·z + w_o·o + b.
    v is the backbone's own head, w is `on_z` and w_o is `on_exposure`. So decay draws it towards the plain backbone.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.on_z = nn.Parameter(torch.zeros(dim))
        self.on_exposure = nn.Parameter(torch.zeros(1))
        self.b = nn.Parameter(torch.zeros(1))

    def directions(self, v: Tensor) -> list[Tensor]:
        """Return this layer's weights on a pair's representation: the backbone's `v` plus a learned shift.

        `forward` needs z projected on each vector of the list.
        """
        return [v + self.on_z]

    def forward(self, projections: list[Tensor], o: int) -> Tensor:
        """Return each pair's predicted rating if it is shown (`o` is 1) or not shown (`o` is 0).

        `projections` are those of z on `directions`.
        """
        return projections[0] + (o * self.on_exposure + self.b)


class NetworkHead(nn.Module):
    """A one-hidden-layer network that predicts a rating from a pair's representation and whether it was shown.

    This is the paper's form of the rating head.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(dim + 1, dim), nn.Linear(dim, 1)

    def directions(self, v: Tensor) -> list[Tensor]:
        """Return each hidden unit's weights on a pair's representation. The backbone's head `v` is not used."""
        return list(self.hidden.weight[:, :-1])

    def forward(self, projections: list[Tensor], o: int) -> Tensor:
        """Return each pair's predicted rating if it is shown (`o` is 1) or not shown (`o` is 0).

        `projections` are those of z on `directions`.
        """
        hidden = torch.stack(projections, 1) + (o * self.hidden.weight[:, -1] + self.hidden.bias)
        return self.out.forward(hidden.relu())[:, 0]


@dataclass
class CounterClr(GradientMethod):
    """A weighted error, a propensity read from the same representation, and a contrast between users."""

    name = "counterclr"
    title = "Counterfactual contrastive learning"
    protocols = ("rating",)
    reconstructed = True
    citation = """@misc{wang2023counterclr,
      author = {Wang, J. and Li, H. and Zhang, C. and Liang, D. and Yu, E. and Ou, W. and Wang, W.},
      title = {{CounterCLR}: Counterfactual Contrastive Learning with Non-random Missing Data
               in Recommendation},
      year = {2023}}"""
    dim: int = tune(10, choices=(5, 10, 20, 30, 40, 64))  # K, both the embedding size and the number of thresholds
    decay: float = tune_decay(0.04)  # the weight decay, with a weaker first trial than most methods have
    alpha: float = tune(5.0, low=0.1, high=200.0, log=True)  # α weighs the propensity's cross-entropy
    beta: float = tune(0.5, low=0.01, high=10.0, log=True)  # β weighs the contrast
    # The momentum m in the update W₃ ← m·W₃ + (1 − m)·W₂.
    momentum: Annotated[float, Field(ge=0, le=1)] = tune(0.999, choices=(0.9, 0.99, 0.999))
    contrast_users: PositiveInt = 32  # the most users that a step contrasts
    contrast_items: PositiveInt = 512  # the most items that a step estimates f from
    # The weight decay of W₂. Unlike `decay`, it is not scaled to the log.
    head_decay: NonNegativeFloat = tune(0.01, low=0.001, high=1.0, log=True)
    heads: Literal["linear", "network"] = "linear"  # the form of W₂ and W₃. The paper's is "network"

    def setup(self) -> None:
        """Build the rating heads for shown and unshown pairs, a fixed propensity head, and a lookup of labels."""
        head: LinearHead | NetworkHead = LinearHead(self.dim) if self.heads == "linear" else NetworkHead(self.dim)
        self.exposed = self.add(head, weight_decay=self.head_decay)
        self.unexposed = copy.deepcopy(self.exposed).requires_grad_(False)
        self.h = torch.randn(self.dim, device=self.device)
        self.t = thresholds(self.task.label_range, self.dim, self.device)
        log = self.task.log
        # Each logged pair as one number. These are in order, as the log is, so `labels_where_logged` can search them.
        self.logged_cells = torch.tensor(log.users * self.task.n_items + log.items, device=self.device)
        self.logged_labels = self.h.new_tensor(log.labels)

    def score(self, pairs: Pairs) -> Tensor:
        """Return the rating that each pair would get if it were shown, which is the method's prediction r̂¹."""
        return self.rating(pairs, self.exposed, 1)[0]

    def rating(self, pairs: Pairs, head: LinearHead | NetworkHead, o: int, *others: Tensor) -> list[Tensor]:
        """Predict each pair's rating with `head`, as if it were shown (`o` is 1) or not shown (`o` is 0).

        Return a list: those ratings, and then z's projection on each of `others`.
        """
        directions = head.directions(self.model.head)
        projections = self.model.project(pairs, *directions, *others)
        rating = self.model.add_biases(pairs, head(projections[: len(directions)], o))
        return [rating, *projections[len(directions) :]]

    def step(self, batch: Batch) -> None:
        """Take a gradient step, and then move the unexposed rating head towards the exposed one by momentum.

        That head, W₃, has no gradient (Section IV-A).
        """
        super().step(batch)
        for w3, w2 in zip(self.unexposed.parameters(), self.exposed.parameters(), strict=True):
            w3.lerp_(w2.detach(), 1 - self.momentum)

    def loss(self, batch: Batch) -> Tensor:
        """Return the inverse-propensity-weighted error, plus the propensity loss and the contrastive loss.

        That is Eq. 5, L_cau + β·L_con, divided by the number of all pairs.
        """
        loss = self.causal_loss(batch)
        return loss + self.beta / self.task.n_items * self.contrast() if self.beta else loss

    def causal_loss(self, batch: Batch) -> Tensor:
        """Return the inverse-propensity-weighted rating error, plus the propensities' weighted cross-entropy.

        That is Eq. 2, L_base + α·L_pro, divided by the number of all pairs.
        """
        rho = self.density
        r1, logits = self.rating(batch, self.exposed, 1, self.h)
        errors = self.error(r1, batch.labels)
        propensities = logits.sigmoid().clamp_min(_PROPENSITY_FLOOR * rho)
        base_loss = rho * (errors / propensities).mean()
        (uniform_logits,) = self.model.project(self.uniform(len(batch)), self.h)
        # CE(ô, o) = softplus(logit) − o·logit, whose second term is 0 outside the log.
        propensity_loss = softplus(uniform_logits).mean() - rho * logits.mean()
        return base_loss + self.alpha * propensity_loss

    def contrast(self) -> Tensor:
        """Return the contrastive loss that matches each user's rating distributions with and without exposure.

        That is Eq. 4, as the mean of ℓ(u) over a random batch of users.
        """
        users = some_of(self.task.n_users, self.contrast_users, self.device)
        items = some_of(self.task.n_items, self.contrast_items, self.device).sort().values
        pairs = self.grid(users, items)
        r1 = self.labels_where_logged(pairs, otherwise=self.score(pairs))
        (r0,) = self.rating(pairs, self.unexposed, 0)
        f1 = smooth_distribution(r1.view(len(users), -1), self.t, tau=1.0)  # Eq. 3
        f0 = smooth_distribution(r0.view(len(users), -1), self.t, tau=1.0)
        return cross_entropy(f1 @ f0.T / _TEMPERATURE, torch.arange(len(users), device=self.device))

    def labels_where_logged(self, pairs: Pairs, otherwise: Tensor) -> Tensor:
        """Return each pair's label if the pair is in the log, and its entry of `otherwise` if not."""
        cells = pairs.users * self.task.n_items + pairs.items
        rows = torch.searchsorted(self.logged_cells, cells).clamp_max(len(self.logged_cells) - 1)
        logged = self.logged_cells.index_select(0, rows) == cells
        return torch.where(logged, self.logged_labels.index_select(0, rows), otherwise)


@dataclass
class CounterClrWithoutContrast(CounterClr):
    """CounterCLR without its contrastive term."""

    name = "counterclr-wo-contrast"
    title = "CounterCLR without its contrastive loss"
    ablation_of = "counterclr"
    beta: float = 0.0
    momentum: float = 0.999  # not searched, since only the contrast uses W₃


@dataclass
class CounterClrWithoutPropensity(CounterClr):
    """CounterCLR with an unweighted error and no propensity head."""

    name = "counterclr-wo-propensity"
    title = "CounterCLR without propensities"
    ablation_of = "counterclr"
    alpha: float = 0.0
    # A strong first decay, so that the search starts from the plain backbone.
    head_decay: float = tune(10.0, low=0.001, high=100.0, log=True)

    def causal_loss(self, batch: Batch) -> Tensor:
        """Return the plain mean error of the predicted ratings, without propensities, in place of Eq. 2."""
        return self.error(self.score(batch), batch.labels).mean()
