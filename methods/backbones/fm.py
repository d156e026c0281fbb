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
    scale: NonNegativeFloat = tune(0.3, low=0.01, high=3.0, log=True)  # the features' weight, where an id's is 1

    def setup(self, task: Task) -> None:
        """Create a learned embedding for each user feature and each item feature that the task has."""
        self.of_users = None if task.user_features is None else FeatureRows(task.user_features, self.dim, self.scale)
        self.of_items = None if task.item_features is None else FeatureRows(task.item_features, self.dim, self.scale)

    def embed(self) -> tuple[Tensor, Tensor]:
        """Return every user's and every item's embedding, with those of its features added."""
        users = self.of_users.added_to(self.users) if self.of_users else self.users
        items = self.of_items.added_to(self.items) if self.of_items else self.items
        return users, items

    def admit_items(self, features: Tensor) -> None:
        """Store the features of items that are added after training, so that those items can be embedded."""
        assert self.of_items, "new items come from a table of items"
        self.of_items.admit(features)


class FeatureRows(nn.Module):
    """The users' or the items' features, with a learned embedding for each feature.

    The features are centred, and scaled so that their vectors' root-mean-square length is `length`. So one search
    range suits every table of features.
    """

    mean: Tensor
    features: Tensor

    def __init__(self, features: Floats, dim: int, length: float) -> None:
        super().__init__()
        self.rows = nn.Parameter(torch.zeros(features.shape[1], dim))
        self.factor = length / (float(np.sqrt(features.var(0).sum())) or 1)
        values = self.rows.new_tensor(features)
        self.register_buffer("mean", values.mean(0), persistent=False)  # fixed, so checkpoints need not copy them
        self.register_buffer("features", values.sub_(self.mean), persistent=False)

    def added_to(self, own_rows: Tensor) -> Tensor:
        """Return each user's or item's own embedding plus its features' embeddings, weighted by their values."""
        return torch.addmm(own_rows, self.features, self.rows, alpha=self.factor)

    def admit(self, features: Tensor) -> None:
        """Append the features of new items, centred by the mean of the old ones."""
        self.features = torch.cat([self.features, features - self.mean])
