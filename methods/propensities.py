"""Estimates of the chance that each row of the log had of being logged."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError, unknown
from mnar.methods.method import Task

_MOST_LABEL_VALUES = 10
_NOISE = 1.0  # the sd of the logarithm of a noisy propensity's error


def estimate(task: Task, estimator: str, power: float = 1.0, floor: float = 0.1) -> Floats:
    """p̂: raised to `power`, scaled so that Σ 1/p̂ is the number of all pairs, clipped to [floor·ρ, 1].

    The dataset's own propensities are probabilities already, so they keep their own Σ 1/p̂.
    """
    if estimator not in ESTIMATORS:
        raise unknown("propensity estimator", estimator, ESTIMATORS)
    n_pairs = task.n_users * task.n_items
    raw = ESTIMATORS[estimator](task)
    total = (1 / raw).sum() if estimator == "logged" else n_pairs
    relative = raw**power
    scaled: Floats = relative * (1 / relative).sum() / total
    return scaled.clip(floor * len(task.log) / n_pairs, 1)


def require_estimable(task: Task, estimator: str) -> None:
    """Raises what `estimate` would, without its work on the whole log."""
    if estimator not in ESTIMATORS:
        raise unknown("propensity estimator", estimator, ESTIMATORS)
    if estimator == "naive-bayes":
        _sample_of(task)
    if estimator in ("logged", "noisy"):
        _logged(task)


def label_classes(task: Task) -> tuple[Indices, Floats]:
    """Each logged row's class of label, and the smoothed share of each class in the unbiased sample."""
    sample = _sample_of(task)
    values = np.union1d(task.log.labels, sample.labels)
    if len(values) > _MOST_LABEL_VALUES:
        cuts = np.unique(np.quantile(task.log.labels, [0.2, 0.4, 0.6, 0.8]))
    else:
        cuts = values[:-1]
    counts = 1 + np.bincount(np.searchsorted(cuts, sample.labels), minlength=len(cuts) + 1)
    return np.searchsorted(cuts, task.log.labels), counts / counts.sum()


def _sample_of(task: Task) -> Interactions:
    if task.sample is None:
        raise InputError(
            "naive-Bayes propensities are estimated from random rows, so they need a method with needs_sample = True"
        )
    return task.sample


def _logged(task: Task) -> Floats:
    if task.propensities is None:
        raise InputError(
            "the estimators 'logged' and 'noisy' read the dataset's own propensities, but this dataset has none"
        )
    return task.propensities


def _noisy(task: Task) -> Floats:
    """The errors are the same in every fit on one log, as those of an estimate would be."""
    return _logged(task) * np.random.default_rng(len(task.log)).lognormal(sigma=_NOISE, size=len(task.log))


def _uniform(task: Task) -> Floats:
    return np.ones(len(task.log))


def _user(task: Task) -> Floats:
    return np.bincount(task.log.users)[task.log.users].astype(np.float64)


def _item(task: Task) -> Floats:
    return np.bincount(task.log.items)[task.log.items].astype(np.float64)


def _user_item(task: Task) -> Floats:
    return _user(task) * _item(task)


def _naive_bayes(task: Task) -> Floats:
    """P_O(y)·ρ / P_S(y)."""
    classes, unbiased_shares = label_classes(task)
    logged_shares = np.bincount(classes, minlength=len(unbiased_shares)) / (task.n_users * task.n_items)
    return (logged_shares / unbiased_shares)[classes]


def _logistic(task: Task) -> Floats:
    by_user, by_item = logistic_offsets(task.log, task.n_users, task.n_items)
    fitted: Floats = expit(by_user[task.log.users] + by_item[task.log.items])
    return fitted


def logistic_offsets(log: Interactions, n_users: int, n_items: int) -> tuple[Floats, Floats]:
    """β_u and β_i of σ(β_u + β_i), by maximum likelihood over all pairs.

    Equal counts have equal offsets at the optimum, so Newton steps run on the distinct counts alone.
    """
    user_counts, user_group, users_in = np.unique(
        np.bincount(log.users, minlength=n_users), return_inverse=True, return_counts=True
    )
    item_counts, item_group, items_in = np.unique(
        np.bincount(log.items, minlength=n_items), return_inverse=True, return_counts=True
    )
    by_user, by_item = logit((user_counts + 0.5) / (n_items + 1)), np.zeros(len(item_counts))
    for _ in range(25):
        p = expit(by_item[:, None] + by_user)
        by_item += ((item_counts - p @ users_in) / (p * (1 - p) @ users_in + 1e-9)).clip(-1, 1)
        p = expit(by_user[:, None] + by_item)
        by_user += ((user_counts - p @ items_in) / (p * (1 - p) @ items_in + 1e-9)).clip(-1, 1)
    return by_user[user_group], by_item[item_group]


ESTIMATORS: dict[str, Callable[[Task], Floats]] = {
    "uniform": _uniform,
    "user": _user,
    "item": _item,
    "user-item": _user_item,
    "naive-bayes": _naive_bayes,
    "logistic": _logistic,
    "logged": _logged,
    "noisy": _noisy,
}
