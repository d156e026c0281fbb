"""What the methods that are written for clicks have in common."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import FiniteFloat
from torch import Tensor

from mnar.methods.training.loop import GradientMethod
from mnar.methods.training.pairs import Batch, Pairs


@dataclass
class ClickMethod(GradientMethod):
    """A batch holds clicks alone, and the loss draws whatever it sets against them."""

    protocols = ("implicit",)

    def step(self, batch: Batch) -> None:
        with self.model.embedding_once():
            loss = self.loss(batch)
        self.minimise(loss)

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError("a ClickMethod must define its own loss")

    def unclicked(self, batch: Batch) -> Batch:
        """For each click, its user with an item that the user has not clicked, drawn uniformly."""
        items = self._clicks.unclicked_items(batch.users, 1)
        return self._clicks.beside(batch, items, torch.zeros_like(batch.labels))

    def with_items(self, batch: Batch, items: Tensor) -> Batch:
        """Each click's user with an item, or with a row of items. A label says whether that pair is a click."""
        items = items.view(len(batch), -1)
        is_click = self._clicks.contains(Pairs(batch.users[:, None], items))
        return self._clicks.beside(batch, items, is_click.to(batch.labels.dtype))

    def item_clicks(self) -> Tensor:
        """n_i, for each item."""
        counts = np.bincount(self.task.log.items, minlength=self.task.n_items)
        return torch.tensor(counts, dtype=torch.get_default_dtype(), device=self.device)

    def exposure(self, power: float, floor: float) -> Tensor:
        """p̂_i = max((n_i / max n)^power, floor): the chance that an item was seen, judged by its popularity."""
        n = self.item_clicks()
        return ((n / n.max()) ** power).clamp_min(floor)

    def _as_given(self, batch: Batch) -> Batch:
        return batch


@dataclass
class PairwiseMethod(ClickMethod):
    """For a loss of differences between scores. A resting score cancels in those, so no suite searches it."""

    resting_score: FiniteFloat = 0.0
