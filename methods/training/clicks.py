"""A log of clicks as a set: what a user has clicked, and draws from what they have not."""

import numpy as np
import torch
from torch import Tensor

from mnar.methods.method import Task
from mnar.methods.training.kernels import PairIndex
from mnar.methods.training.pairs import Batch, Pairs


class Clicks:
    def __init__(self, task: Task) -> None:
        log, self._n_users, self._n_items = task.log, task.n_users, task.n_items
        starts = np.searchsorted(log.users, np.arange(task.n_users + 1))
        cells = log.users * task.n_items + log.items
        clicks_before = np.arange(len(log)) - starts[log.users]  # of the same user
        self._cells, self._unclicked_before, self._starts, self._choices = (
            torch.tensor(array, device=task.device)
            for array in (cells, cells - clicks_before, starts, task.n_items - np.diff(starts))
        )

    def contains(self, pairs: Pairs) -> Tensor:
        cells = pairs.users.long() * self._n_items + pairs.items
        return self._cells[torch.searchsorted(self._cells, cells).clamp_max(len(self._cells) - 1)] == cells

    def unclicked_items(self, users: Tensor, draws: int) -> Tensor:
        """A row of items for each entry, uniform over those that its user has not clicked. No draw is rejected:
        the r-th such item is r plus the number of clicks that have at most r unclicked items before them."""
        users = users.long()[:, None]
        r = (torch.rand(len(users), draws, dtype=torch.float64, device=users.device) * self._choices[users]).long()
        skipped = torch.searchsorted(self._unclicked_before, users * self._n_items + r, right=True)
        return (r + skipped - self._starts[users]).clamp_max(self._n_items - 1)  # for a user who clicked them all

    def beside(self, batch: Batch, items: Tensor, labels: Tensor) -> Batch:
        """Each row's user with a row of `items`. The pairs keep that row's place in the log."""
        users, rows = (column.repeat_interleave(items.shape[1]) for column in (batch.users, batch.rows))
        items, index = items.flatten(), None
        if batch.is_indexed:
            index = PairIndex(users.numpy(), items.numpy(), self._n_users, self._n_items)
        return Batch(users, items, labels.flatten(), rows, index)

    def with_negatives(self, batch: Batch, draws: int) -> Batch:
        """Each click, labelled 1, followed by unclicked items, labelled 0."""
        items = torch.cat([batch.items.long()[:, None], self.unclicked_items(batch.users, draws)], dim=1)
        labels = torch.cat([batch.labels[:, None], batch.labels.new_zeros(len(batch), draws)], dim=1)
        return self.beside(batch, items, labels)
