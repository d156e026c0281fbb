"""Simple references, which show what a score means: chance, a constant, offsets without embeddings, and popularity.

`Bias` predicts r̂ = μ + a_u + b_i. It finds the offsets in three rounds of these two updates:

    b_i = Σ (y − μ − a_u) / (n_i + item_damping),  over the item's n_i rows
    a_u = Σ (y − μ − b_i) / (n_u + user_damping),  over the user's n_u rows

    y, μ       a row's label, and the mean label: `self.mean`
    a_u, b_i   the user's and the item's offset: `self.by_user`, `self.by_item`

On labels of 0 and 1, that sum can leave the range of a probability. `as_probability` then brings it back.

`Popularity` is the non-personalised baseline of Cremonesi et al. (2010).
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat
from torch.nn.functional import elu

from mnar.methods import Method, Task, tune

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
_MARGIN = 0.001  # a sum that is at least this far inside the range from 0 to 1 serves as a probability as it is


@dataclass
class Random(Method):
    """Uniform over the label range."""

    name = "random"
    title = "Random scores"
    protocols = ("binary", "rating", "implicit")

    def fit(self, task: Task) -> None:
        """Learn nothing, and keep the seed and the label range for drawing random predictions."""
        self.seed = task.seed
        self.label_range = task.label_range

    def predict(self, users: Indices, items: Indices) -> Floats:
        return np.random.default_rng(self.seed).uniform(*self.label_range, size=len(users))

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        return pairs.uniform(self.seed, *self.label_range)


@dataclass
class Constant(Method):
    """The log's mean label."""

    name = "constant"
    title = "The same score for every pair"
    protocols = ("binary", "rating", "implicit")

    def fit(self, task: Task) -> None:
        """Compute the log's mean label, which is the prediction for every pair."""
        self.mean = task.log.labels.mean()

    def predict(self, users: Indices, items: Indices) -> Floats:
        return np.full(len(users), self.mean)

    def formula(self, pairs: Any) -> Any:
        """Return the constant prediction, as the formula that a saved model file holds in place of code."""
        return self.mean


@dataclass
class Bias(Method):
    """The log's mean plus damped user and item offsets."""

    name = "bias"
    title = "User and item offsets only"
    # Shrinks a user's offset towards 0, as if the user had this many more rows with a residual of 0.
    user_damping: NonNegativeFloat = tune(5.0, low=0.1, high=1000.0, log=True)
    # Shrinks an item's offset towards 0 in the same way.
    item_damping: NonNegativeFloat = tune(5.0, low=0.1, high=1000.0, log=True)
    predicts_probabilities = False  # `fit` sets it on labels of 0 and 1

    def fit(self, task: Task) -> None:
        """Fit the log's mean label, and a user bias and an item bias that are shrunk towards 0."""
        log = task.log
        self.mean = log.labels.mean()
        self.predicts_probabilities = task.binary_labels
        residuals = log.labels - self.mean
        user_divisors = np.bincount(log.users, minlength=task.n_users) + self.user_damping
        item_divisors = np.bincount(log.items, minlength=task.n_items) + self.item_damping
        self.by_user = np.zeros(task.n_users)
        for _ in range(3):
            left_to_items = residuals - self.by_user[log.users]
            self.by_item = np.bincount(log.items, left_to_items, task.n_items) / item_divisors
            left_to_users = residuals - self.by_item[log.items]
            self.by_user = np.bincount(log.users, left_to_users, task.n_users) / user_divisors

    def predict(self, users: Indices, items: Indices) -> Floats:
        sums: Floats = self.mean + self.by_user[users] + self.by_item[items]
        return as_probability(sums) if self.predicts_probabilities else sums

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        sums = self.mean + pairs.sums(self.by_user, self.by_item)
        if not self.predicts_probabilities:
            return sums
        # This is `as_probability`, in the operations that a model file has: elu(x) − relu(x) is exp(min(x, 0)) − 1.
        above_low, below_high = sums - _MARGIN, sums * -1 + (1 - _MARGIN)
        low_tail, high_tail = (elu(gap) - gap.relu() for gap in (above_low, below_high))
        clipped = above_low.relu() - (below_high * -1).relu() + _MARGIN
        return clipped + _MARGIN * (low_tail - high_tail)


def as_probability(sums: Floats) -> Floats:
    """Return the sums as probabilities, in the same order. Only those near or beyond 0 and 1 change.

    These approach 0 or 1 and never reach it. Clipping would tie the best items, and call them certain to be liked.
    """
    clipped = sums.clip(_MARGIN, 1 - _MARGIN)
    excess = sums - clipped
    probabilities: Floats = clipped - _MARGIN * np.sign(excess) * np.expm1(-np.abs(excess))
    return probabilities


@dataclass
class RandomRowsOnly(Bias):
    """The unbiased sample's mean plus damped user and item offsets. It never reads the log."""

    name = "random-rows-only"
    title = "User and item offsets from random rows only"
    needs_sample = True

    def fit(self, task: Task) -> None:
        """Fit the mean label and the user and item biases to the randomly shown rows, ignoring the log."""
        assert task.sample is not None
        super().fit(replace(task, log=task.sample))


@dataclass
class Popularity(Method):
    """The share of users who liked or clicked the item in the log."""

    name = "popularity"
    title = "Most liked items first"
    protocols = ("binary", "implicit")
    citation = """@inproceedings{cremonesi2010topn,
      author = {Cremonesi, P. and Koren, Y. and Turrin, R.},
      title = {Performance of Recommender Algorithms on Top-N Recommendation Tasks},
      booktitle = {RecSys}, year = {2010}}"""

    def fit(self, task: Task) -> None:
        """Compute the share of all users who liked or clicked each item in the log."""
        self.shares = np.bincount(task.log.items, task.log.labels, task.n_items) / task.n_users

    def predict(self, users: Indices, items: Indices) -> Floats:
        return self.shares[items]

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        return pairs.of_items(self.shares)
