"""Cuts a log into fixed batches, and turns a task's random rows into a batch."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from mnar.datasets.dataset import Interactions
from mnar.methods.method import Task
from mnar.methods.training.kernels import PairIndex, as_int32
from mnar.methods.training.pairs import Batch

# A shard is a batch without its labels: its positions in the log, its users, its items, and their index.
_Shard = tuple[Tensor, Tensor, Tensor, PairIndex]
# The cut does not depend on the task's seed, so all the fits that a worker runs on a log share it.
_latest_cut: WeakKeyDictionary[Interactions, list[_Shard]] = WeakKeyDictionary()


def batches_of(task: Task, most_rows: int) -> list[Batch]:
    """Return the log as random batches of equal size, with at most `most_rows` rows each, on the task's device."""
    count = math.ceil(len(task.log) / most_rows)
    if len(_latest_cut.get(task.log, ())) != count:
        _latest_cut.clear()
        _latest_cut[task.log] = _cut_into_shards(task, count)
    device = torch.device(task.device)
    labels = torch.tensor(task.log.labels, dtype=torch.get_default_dtype())
    return [
        Batch(
            users.to(device),
            items.to(device),
            labels.index_select(0, rows).to(device),
            rows.to(device),
            index if device.type == "cpu" else None,
        )
        for rows, users, items, index in _latest_cut[task.log]
    ]


def sample_batch(task: Task, *, indexed: bool = False) -> Batch:
    """Return the randomly shown training rows, `task.sample`, as one `Batch` on the task's device.

    The method must set `needs_sample`. An `indexed` batch is faster on a CPU, but has no second derivatives.
    """
    if task.sample is None:
        raise ValueError("only a method with needs_sample = True is given random rows to train on")
    users = torch.tensor(task.sample.users, device=task.device)
    items = torch.tensor(task.sample.items, device=task.device)
    labels = torch.tensor(task.sample.labels, dtype=torch.get_default_dtype(), device=task.device)
    index = None
    if indexed and labels.is_cpu:
        index = PairIndex(task.sample.users, task.sample.items, task.n_users, task.n_items)
    return Batch(users, items, labels, torch.arange(len(labels), device=task.device), index)


def _cut_into_shards(task: Task, count: int) -> list[_Shard]:
    """Divide the log at random into `count` parts of equal size. Each part keeps its rows in the log's order."""
    log = task.log
    shuffled = np.random.default_rng(0).permutation(len(log))
    shards = []
    for part in np.array_split(shuffled, count):
        rows = np.sort(part)
        users, items = log.users[rows], log.items[rows]
        index = PairIndex(users, items, task.n_users, task.n_items)
        shards.append((as_int32(rows), as_int32(users), as_int32(items), index))
    return shards
