"""The unit of weight decay, which lets one search range suit logs of any size."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from mnar.datasets.dataset import Interactions
from mnar.methods.method import Task

_known: WeakKeyDictionary[Interactions, dict[str, float]] = WeakKeyDictionary()


def collapse_point(task: Task) -> float:
    """The weight decay past which bias-free MF learns nothing but zeros.

    It is the top singular value of the loss's gradient at zero scores, found by power iteration.
    """
    known = _known.setdefault(task.log, {})
    if task.protocol not in known:
        log = task.log
        slopes = task.feedback.slope_at_zero(log.labels) / len(log)
        starts = np.searchsorted(log.users, np.arange(task.n_users + 1))
        gradient: Any = csr_array((slopes, log.items, starts), shape=(task.n_users, task.n_items))
        direction = np.random.default_rng(0).random(task.n_items)
        for _ in range(20):
            direction = gradient.T @ (gradient @ direction)
            direction /= np.linalg.norm(direction) or 1
        known[task.protocol] = float(np.linalg.norm(gradient @ direction))
    return known[task.protocol]
