"""Cutting a log into fixed batches."""

import math
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from mnar.datasets.dataset import Interactions
from mnar.methods.method import Task
from mnar.methods.training.kernels import PairIndex
from mnar.methods.training.pairs import Batch

_Shard = tuple[Tensor, Tensor, Tensor, PairIndex]  # rows of the log, with their users and items
# The cut depends on no seed, so all the fits that a worker runs on a log share it.
_latest_cut: WeakKeyDictionary[Interactions, list[_Shard]] = WeakKeyDictionary()


def batches_of(task: Task, most_rows: int) -> list[Batch]:
    """The log in equal random parts of at most `most_rows` rows, on the task's device."""
    count = math.ceil(len(task.log) / most_rows)
    if len(_latest_cut.get(task.log, ())) != count:
        _latest_cut.clear()
        _latest_cut[task.log] = _cut(task, count)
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
    """The unbiased sample, on the task's device. An `indexed` one is faster, but has no second derivatives."""
    if task.sample is None:
        raise ValueError("only a method with needs_sample = True is given random rows to train on")
    users, items = (torch.tensor(column, device=task.device) for column in (task.sample.users, task.sample.items))
    labels = torch.tensor(task.sample.labels, dtype=torch.get_default_dtype(), device=task.device)
    index = None
    if indexed and labels.is_cpu:
        index = PairIndex(task.sample.users, task.sample.items, task.n_users, task.n_items)
    return Batch(users, items, labels, torch.arange(len(labels), device=task.device), index)


def _cut(task: Task, count: int) -> list[_Shard]:
    log = task.log
    parts = map(np.sort, np.array_split(np.random.default_rng(0).permutation(len(log)), count))
    shards = []
    for part in parts:
        pairs = log.users[part], log.items[part]
        rows, users, items = (torch.from_numpy(each.astype(np.int32)) for each in (part, *pairs))
        shards.append((rows, users, items, PairIndex(*pairs, task.n_users, task.n_items)))
    return shards
