"""A factorisation machine over ids and features, as in LightFM (Kula, 2015)."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from mnar.datasets.dataset import Floats
from mnar.methods.backbones.mf import MF
from mnar.methods.method import Task
from mnar.methods.space import tune


@dataclass
class FM(MF):
    """MF with features: each user's or item's embedding is added to those of its features."""

    name = "fm"
    title = "FM"
    needs_features = True
    scale: NonNegativeFloat = tune(0.3, low=0.01, high=3.0, log=True)  # of the features, where an id counts 1

    def setup(self, task: Task) -> None:
        self.of_users, self.of_items = (
            None if features is None else FeatureRows(features, self.dim, self.scale)
            for features in (task.user_features, task.item_features)
        )

    def embed(self) -> tuple[Tensor, Tensor]:
        users = self.of_users.added_to(self.users) if self.of_users else self.users
        items = self.of_items.added_to(self.items) if self.of_items else self.items
        return users, items

    def admit_items(self, features: Tensor) -> None:
        assert self.of_items, "new items come from a table of items"
        self.of_items.admit(features)


class FeatureRows(nn.Module):
    """A row for each feature. Features are centred, and scaled to a mean length, so one range suits every table."""

    mean: Tensor
    features: Tensor

    def __init__(self, features: Floats, dim: int, length: float) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(features.shape[1], dim))
        self.factor = length / (float(np.sqrt(features.var(0).sum())) or 1)
        given = self.rows.new_tensor(features)
        self.register_buffer("mean", given.mean(0), persistent=False)  # fixed, so checkpoints need not copy them
        self.register_buffer("features", given.sub_(self.mean), persistent=False)

    def added_to(self, own_rows: Tensor) -> Tensor:
        return torch.addmm(own_rows, self.features, self.rows, alpha=self.factor)

    def admit(self, features: Tensor) -> None:
        self.features = torch.cat([self.features, features - self.mean])
