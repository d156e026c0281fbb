"""Propensities for pairs that were not logged, too."""

import numpy as np
import torch
from scipy.special import log_expit
from torch import Tensor, nn
from torch.nn.functional import logsigmoid

from mnar.datasets.dataset import Floats, Interactions, Mask
from mnar.datasets.errors import InputError
from mnar.methods.method import Task
from mnar.methods.propensities import logistic_offsets
from mnar.methods.training.pairs import Pairs

_ESTIMATORS = ("uniform", "user", "item", "user-item", "logistic")


class PropensityModel(nn.Module):
    """p̂ for any pair, from one number for its user and one for its item. On the log it is `propensities`' own p̂.

    It is fitted on the `rows` of the log, or on all, and is frozen until `requires_grad_()`.
    """

    def __init__(
        self, task: Task, estimator: str, power: float = 1.0, floor: float = 0.1, rows: Mask | None = None
    ) -> None:
        super().__init__()
        if estimator not in _ESTIMATORS:
            raise InputError(
                "this method needs a propensity for every pair, so the estimator must be one of "
                f"{', '.join(_ESTIMATORS)}, not {estimator}"
            )
        log, n_pairs = task.log if rows is None else task.log.where(rows), task.n_users * task.n_items
        by_user, by_item = _offsets(estimator, log, task.n_users, task.n_items)
        self.users, self.items = (
            nn.Parameter(torch.tensor(each, dtype=torch.get_default_dtype(), device=task.device), requires_grad=False)
            for each in (by_user, by_item)
        )
        self._is_logistic, self._power, self._floor = estimator == "logistic", power, floor * len(log) / n_pairs
        sums = by_user[log.users] + by_item[log.items]
        self._scale = float(np.exp(-power * (log_expit(sums) if self._is_logistic else sums)).sum() / n_pairs)

    def forward(self, pairs: Pairs) -> Tensor:
        sums = pairs.sums(self.users, self.items)
        relative = (self._power * (logsigmoid(sums) if self._is_logistic else sums)).exp()
        return (self._scale * relative).clamp(max(self._floor, 1e-12), 1)


def _offsets(estimator: str, log: Interactions, n_users: int, n_items: int) -> tuple[Floats, Floats]:
    """Logits, or the logarithms of counts. A count of 0 is taken as 1."""
    if estimator == "logistic":
        return logistic_offsets(log, n_users, n_items)
    by_user, by_item = np.zeros(n_users), np.zeros(n_items)
    if "user" in estimator:
        by_user = np.log(np.bincount(log.users, minlength=n_users).clip(1))
    if "item" in estimator:
        by_item = np.log(np.bincount(log.items, minlength=n_items).clip(1))
    return by_user, by_item
