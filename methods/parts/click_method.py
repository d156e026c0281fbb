"""The base classes of methods that are written for clicks, with their ways to sample items and measure popularity."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import FiniteFloat
from torch import Tensor

from mnar.methods.training.loop import GradientMethod
from mnar.methods.training.pairs import Batch, Pairs


@dataclass
class ClickMethod(GradientMethod):
    """A gradient method whose batches hold only clicks. Its loss draws its own negatives."""

    protocols = ("implicit",)

    def step(self, batch: Batch) -> None:
        """Take one gradient step on the loss, computing the backbone's embeddings only once."""
        with self.model.embedding_once():
            loss = self.loss(batch)
        self.minimise(loss)

    def loss(self, batch: Batch) -> Tensor:
        """Return the loss on a batch of clicks. A subclass must define it, and draw its own negatives."""
        raise NotImplementedError("a ClickMethod must define its own loss")

    def unclicked(self, batch: Batch) -> Batch:
        """Return a negative for each click: its user, with an item drawn uniformly from those they have not clicked."""
        items = self._clicks.unclicked_items(batch.users, 1)
        return self._clicks.pair_users_with(batch, items, torch.zeros_like(batch.labels))

    def with_items(self, batch: Batch, items: Tensor) -> Batch:
        """Return a batch that pairs each click's user with the given items, labelled 1 if clicked and else 0.

        `items` holds an item, or a row of items, for each click.
        """
        items = items.view(len(batch), -1)
        is_click = self._clicks.contains(Pairs(batch.users[:, None], items))
        return self._clicks.pair_users_with(batch, items, is_click.to(batch.labels.dtype))

    def item_clicks(self) -> Tensor:
        """Return each item's number of clicks, n_i."""
        counts = np.bincount(self.task.log.items, minlength=self.task.n_items)
        return torch.tensor(counts, dtype=torch.get_default_dtype(), device=self.device)

    def exposure(self, power: float, floor: float) -> Tensor:
        """Return each item's chance of being seen, estimated as a power of its relative number of clicks.

        That is p̂_i = max((n_i / max n)^power, floor).
        """
        n = self.item_clicks()
        return ((n / n.max()) ** power).clamp_min(floor)

    def _ready_for_step(self, batch: Batch) -> Batch:
        """Return the batch of clicks unchanged, without the sampled negatives that the base class adds."""
        return batch


@dataclass
class PairwiseMethod(ClickMethod):
    """A click method whose loss depends on differences between scores.

    A resting score cancels in those differences, so no suite searches it.
    """

    resting_score: FiniteFloat = 0.0
