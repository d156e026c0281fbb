"""Computes the unit in which weight decay is given, so that one search range suits logs of any size."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from mnar.datasets.dataset import Interactions
from mnar.methods.method import Task

_collapse_points: WeakKeyDictionary[Interactions, dict[str, float]] = WeakKeyDictionary()  # by log, then by protocol


def collapse_point(task: Task) -> float:
    """Return the weight decay past which MF without biases learns nothing but zeros on this task.

    It is the top singular value of the loss's gradient at zero scores, found by power iteration.
    """
    by_protocol = _collapse_points.setdefault(task.log, {})
    if task.protocol not in by_protocol:
        log = task.log
        slopes = task.feedback.slope_at_zero(log.labels) / len(log)
        starts = np.searchsorted(log.users, np.arange(task.n_users + 1))
        gradient: Any = csr_array((slopes, log.items, starts), shape=(task.n_users, task.n_items))
        direction = np.random.default_rng(0).random(task.n_items)
        for _ in range(20):
            direction = gradient.T @ (gradient @ direction)
            direction /= np.linalg.norm(direction) or 1
        by_protocol[task.protocol] = float(np.linalg.norm(gradient @ direction))
    return by_protocol[task.protocol]
