"""Negative sampling for a log of clicks: looks up what a user has clicked, and draws from what they have not."""

import numpy as np
import torch
from torch import Tensor

from mnar.methods.method import Task
from mnar.methods.training.kernels import PairIndex
from mnar.methods.training.pairs import Batch, Pairs


class Clicks:
    """The set of a log's clicks, held on the task's device."""

    def __init__(self, task: Task) -> None:
        log = task.log
        self._n_users, self._n_items = task.n_users, task.n_items
        starts = np.searchsorted(log.users, np.arange(task.n_users + 1))
        cells = log.users * task.n_items + log.items
        clicks_before = np.arange(len(log)) - starts[log.users]  # counted among the same user's clicks
        # Each click's position in the flattened user-item matrix, in ascending order.
        self._cells = torch.tensor(cells, device=task.device)
        # For each click, the number of unclicked items before it, plus user × n_items so that the array ascends.
        self._unclicked_before = torch.tensor(cells - clicks_before, device=task.device)
        self._starts = torch.tensor(starts, device=task.device)  # where each user's clicks start in the log
        self._choices = torch.tensor(task.n_items - np.diff(starts), device=task.device)  # unclicked items per user

    def contains(self, pairs: Pairs) -> Tensor:
        """Return whether each pair is a click."""
        cells = pairs.users.long() * self._n_items + pairs.items
        places = torch.searchsorted(self._cells, cells).clamp_max(len(self._cells) - 1)
        return self._cells[places] == cells

    def unclicked_items(self, users: Tensor, draws: int) -> Tensor:
        """Return a row of `draws` items for each of `users`, drawn uniformly from those that the user has not clicked.

        No draw is rejected: the r-th unclicked item is r plus the number of the user's clicks that have at most r
        unclicked items before them.
        """
        users = users.long()[:, None]
        r = (torch.rand(len(users), draws, dtype=torch.float64, device=users.device) * self._choices[users]).long()
        skipped = torch.searchsorted(self._unclicked_before, users * self._n_items + r, right=True)
        return (r + skipped - self._starts[users]).clamp_max(self._n_items - 1)  # for a user who clicked them all

    def pair_users_with(self, batch: Batch, items: Tensor, labels: Tensor) -> Batch:
        """Return a batch that pairs the user of row j of `batch` with each item in row j of `items`.

        The new pairs get `labels`, and keep the position in the log of the row that they came from.
        """
        users = batch.users.repeat_interleave(items.shape[1])
        rows = batch.rows.repeat_interleave(items.shape[1])
        items = items.flatten()
        index = None
        if batch.is_indexed:
            index = PairIndex(users.numpy(), items.numpy(), self._n_users, self._n_items)
        return Batch(users, items, labels.flatten(), rows, index)

    def with_negatives(self, batch: Batch, draws: int) -> Batch:
        """Return a batch in which each click, labelled 1, is followed by `draws` unclicked items, labelled 0."""
        items = torch.cat([batch.items.long()[:, None], self.unclicked_items(batch.users, draws)], dim=1)
        labels = torch.cat([batch.labels[:, None], batch.labels.new_zeros(len(batch), draws)], dim=1)
        return self.pair_users_with(batch, items, labels)
