"""A model that gives a propensity for every pair, for the methods that need one outside the log too."""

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
    """The propensity p̂ of any pair, from one offset for its user and one for its item.

    The offsets' sum gives a raw estimate, through a sigmoid for `logistic` and through exp otherwise. That is raised to
    `power`, scaled so that Σ 1/p̂ over the log is the number of all pairs, and clipped to [floor·density, 1]. So on the
    log it agrees with `GradientMethod.propensities`.

    It is fitted on the `rows` of the log, or on all of them, and is frozen until `requires_grad_()` is called.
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
        log = task.log if rows is None else task.log.where(rows)
        n_pairs = task.n_users * task.n_items
        by_user, by_item = _fit_offsets(estimator, log, task.n_users, task.n_items)
        dtype = torch.get_default_dtype()
        self.users = nn.Parameter(torch.tensor(by_user, dtype=dtype, device=task.device), requires_grad=False)
        self.items = nn.Parameter(torch.tensor(by_item, dtype=dtype, device=task.device), requires_grad=False)
        self._is_logistic = estimator == "logistic"
        self._power = power
        self._floor = floor * len(log) / n_pairs
        sums = by_user[log.users] + by_item[log.items]
        log_estimates = log_expit(sums) if self._is_logistic else sums
        self._scale = float(np.exp(-power * log_estimates).sum() / n_pairs)

    def forward(self, pairs: Pairs) -> Tensor:
        """Return each pair's estimated chance of being logged."""
        sums = pairs.sums(self.users, self.items)
        log_estimates = logsigmoid(sums) if self._is_logistic else sums
        relative = (self._power * log_estimates).exp()
        return (self._scale * relative).clamp(max(self._floor, 1e-12), 1)


def _fit_offsets(estimator: str, log: Interactions, n_users: int, n_items: int) -> tuple[Floats, Floats]:
    """Return each user's and each item's additive term in the propensity model that `estimator` names.

    They are logits for `logistic`, and otherwise the logarithms of their counts.
    A count of 0 is taken as 1. A side that the estimator does not name gets zeros.
    """
    if estimator == "logistic":
        return logistic_offsets(log, n_users, n_items)
    by_user, by_item = np.zeros(n_users), np.zeros(n_items)
    if "user" in estimator:
        by_user = np.log(np.bincount(log.users, minlength=n_users).clip(1))
    if "item" in estimator:
        by_item = np.log(np.bincount(log.items, minlength=n_items).clip(1))
    return by_user, by_item
