"""CounterCLR: ratings under exposure and under no exposure, contrasted user by user."""

import copy
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from mnar.methods import Batch, GradientMethod, Pairs, smooth_distribution, some_of, thresholds, tune, tune_decay

_TEMPERATURE = 0.07
_PROPENSITY_FLOOR = 0.1


class LinearHead(nn.Module):
    """(v + w)·z + w_o·o + b, where v is the backbone's own head. So decay draws it towards the plain backbone."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.on_z = nn.Parameter(torch.zeros(dim))
        self.on_exposure = nn.Parameter(torch.zeros(1))
        self.b = nn.Parameter(torch.zeros(1))

    def directions(self, v: Tensor) -> list[Tensor]:
        """The vectors on which `forward` needs z projected."""
        return [v + self.on_z]

    def forward(self, projections: list[Tensor], o: int) -> Tensor:
        return projections[0] + (o * self.on_exposure + self.b)


class NetworkHead(nn.Module):
    """The paper's form: a hidden layer on [z ; o]."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.hidden, self.out = nn.Linear(dim + 1, dim), nn.Linear(dim, 1)

    def directions(self, v: Tensor) -> list[Tensor]:
        return list(self.hidden.weight[:, :-1])

    def forward(self, projections: list[Tensor], o: int) -> Tensor:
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
    dim: int = tune(10, choices=(5, 10, 20, 30, 40, 64))
    decay: float = tune_decay(0.04)
    alpha: float = tune(5.0, low=0.1, high=200.0, log=True)
    beta: float = tune(0.5, low=0.01, high=10.0, log=True)
    momentum: Annotated[float, Field(ge=0, le=1)] = tune(0.999, choices=(0.9, 0.99, 0.999))
    contrast_users: PositiveInt = 32
    contrast_items: PositiveInt = 512
    head_decay: NonNegativeFloat = tune(0.01, low=0.001, high=1.0, log=True)  # absolute
    heads: Literal["linear", "network"] = "linear"

    def setup(self) -> None:
        head: LinearHead | NetworkHead = LinearHead(self.dim) if self.heads == "linear" else NetworkHead(self.dim)
        self.exposed = self.add(head, weight_decay=self.head_decay)
        self.unexposed = copy.deepcopy(self.exposed).requires_grad_(False)
        self.h = torch.randn(self.dim, device=self.device)
        self.t = thresholds(self.task.label_range, self.dim, self.device)
        log = self.task.log
        self.logged_cells = torch.tensor(log.users * self.task.n_items + log.items, device=self.device)
        self.logged_labels = self.h.new_tensor(log.labels)

    def score(self, pairs: Pairs) -> Tensor:
        return self.rating(pairs, self.exposed, 1)[0]

    def rating(self, pairs: Pairs, head: LinearHead | NetworkHead, o: int, *others: Tensor) -> list[Tensor]:
        """r̂ᵒ, followed by z's projection on each of `others`."""
        directions = head.directions(self.model.head)
        projections = self.model.project(pairs, *directions, *others)
        rating = self.model.add_biases(pairs, head(projections[: len(directions)], o))
        return [rating, *projections[len(directions) :]]

    def step(self, batch: Batch) -> None:
        super().step(batch)
        for w3, w2 in zip(self.unexposed.parameters(), self.exposed.parameters(), strict=True):
            w3.lerp_(w2.detach(), 1 - self.momentum)

    def loss(self, batch: Batch) -> Tensor:
        """Eq. 5, divided by the number of all pairs."""
        loss = self.causal_loss(batch)
        return loss + self.beta / self.task.n_items * self.contrast() if self.beta else loss

    def causal_loss(self, batch: Batch) -> Tensor:
        """Eq. 2: ρ·mean_B (r̂¹ − y)²/ô + α·mean_D CE(ô, o)."""
        rho = self.density
        r1, logits = self.rating(batch, self.exposed, 1, self.h)
        errors = self.error(r1, batch.labels)
        base = rho * (errors / logits.sigmoid().clamp_min(_PROPENSITY_FLOOR * rho)).mean()
        (uniform_logits,) = self.model.project(self.uniform(len(batch)), self.h)
        return base + self.alpha * (softplus(uniform_logits).mean() - rho * logits.mean())

    def contrast(self) -> Tensor:
        """Eq. 4, as a mean over a batch of users."""
        users = some_of(self.task.n_users, self.contrast_users, self.device)
        items = some_of(self.task.n_items, self.contrast_items, self.device).sort().values
        pairs = self.grid(users, items)
        r1 = self.labels_where_logged(pairs, otherwise=self.score(pairs))
        (r0,) = self.rating(pairs, self.unexposed, 0)
        f1, f0 = (smooth_distribution(r.view(len(users), -1), self.t, tau=1.0) for r in (r1, r0))
        return cross_entropy(f1 @ f0.T / _TEMPERATURE, torch.arange(len(users), device=self.device))

    def labels_where_logged(self, pairs: Pairs, otherwise: Tensor) -> Tensor:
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
    momentum: float = 0.999


@dataclass
class CounterClrWithoutPropensity(CounterClr):
    """CounterCLR with an unweighted error and no propensity head."""

    name = "counterclr-wo-propensity"
    title = "CounterCLR without propensities"
    ablation_of = "counterclr"
    alpha: float = 0.0
    head_decay: float = tune(10.0, low=0.001, high=100.0, log=True)  # it starts as the plain backbone

    def causal_loss(self, batch: Batch) -> Tensor:
        return self.error(self.score(batch), batch.labels).mean()
