"""What a metric is given: held-out rows with their labels and a method's predictions."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.studies.scale import Scale

Gain = Literal["label", "positive", "exponential"]
UsersWithoutPositive = Literal["skip", "zero", "one"]
F1Rule = Literal["per-user", "of-means"]
_LARGEST_EXPONENT = 100  # keeps the exponential gain of a huge label finite


@dataclass(frozen=True)
class Conventions:
    """The choices on which papers' ranking metrics differ: NDCG's gain, users without a positive, and F1's average.

    A protocol decides them.
    """

    gain: Gain = "label"  # the gain in NDCG: the label, 1 for a positive, or 2^label − 1
    users_without_positive: UsersWithoutPositive = "skip"  # they are left out, score 0, or score 1 in NDCG alone
    f1: F1Rule = "per-user"  # the mean of users' F1 scores, or the F1 of the mean precision and the mean recall


@dataclass(frozen=True, eq=False)
class Predicted:
    """Held-out rows with a method's predictions for them. This is the `rows` that a metric is given.

    `users`, `items`, `labels` and `predictions` are read-only arrays with one entry for each row. A user's rows are
    next to each other, and are not sorted by prediction: use `top` for that.
    """

    users: Indices  # indices from 0, and not the ids in the data's files
    items: Indices  # indices from 0, which also index `item_counts`
    labels: Floats  # 0 and 1 if the protocol binarises them, and otherwise in the dataset's own unit
    predictions: Floats  # in the unit of the labels, but not clipped to their range
    label_range: tuple[float, float]  # the lowest and the highest label
    positive_above: float  # a label above this is a positive
    n_users: int  # the number of all users, including those who have no row here
    item_counts: Indices  # each item's number of rows in the training log
    conventions: Conventions  # the protocol's rules for ranking metrics
    # Each row's inverse propensity, if the rows are weighted. Only a metric that sets `weighs_rows` gets such rows.
    weights: Floats | None = field(default=None, kw_only=True)
    # Only a metric that sets `reads_places` gets these, when the rows are positives that are ranked in the catalogue.
    # Each row has three counts of its user's candidate items: those predicted higher, those that tie with it (itself
    # included), and all of them.
    places: Indices | None = field(default=None, kw_only=True)
    # The range to which labels are rescaled to give the gains. None leaves them as they are.
    standard_range: tuple[float, float] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        for array in (self.users, self.items, self.labels, self.predictions, self.item_counts):
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def positive(self) -> Mask:
        """Whether each row is a positive, which means that its label is above `positive_above`."""
        return self.labels > self.positive_above

    @property
    def gains(self) -> Floats:
        """Each row's gain in NDCG, as `conventions.gain` defines it. It is never negative."""
        if self.conventions.gain == "positive":
            return self.positive.astype(np.float64)
        scale = Scale(self.label_range, self.standard_range or self.label_range)
        gains = scale.to_standard(self.labels).clip(min=0)
        if self.conventions.gain == "exponential":
            gains = np.exp2(gains.clip(max=_LARGEST_EXPONENT)) - 1
        return gains

    @cached_property
    def relative_weights(self) -> Floats:
        """The rows' inverse-propensity weights, scaled to a mean of 1 within each user; all 1 if there are none."""
        if self.weights is None:
            return np.ones(len(self))
        return self.weights / np.repeat(self.sum_by_user(self.weights) / self.sizes, self.sizes)

    def top(self, k: int) -> "Predicted":
        """Return each user's `k` rows with the highest predictions, the highest first.

        A user with fewer rows keeps them all. Ties are broken in a random order, which is the same on every call.
        """
        if k < 1:
            raise ValueError(f"top needs a k of 1 or more, not {k}")
        tie_break = np.random.default_rng(self.users[0]).random(len(self))
        order = np.lexsort((tie_break, -self.predictions, self.users))
        ranks = np.arange(len(self)) - np.repeat(self.starts, self.sizes)
        return self.take(order[ranks < k])

    def take(self, rows: Indices | Mask | slice) -> "Predicted":
        """Return only these rows, chosen by indices, a mask or a slice. Each user's rows must stay together."""
        return replace(
            self,
            users=self.users[rows],
            items=self.items[rows],
            labels=self.labels[rows],
            predictions=self.predictions[rows],
            weights=None if self.weights is None else self.weights[rows],
            places=None if self.places is None else self.places[rows],
        )

    @cached_property
    def starts(self) -> Indices:
        """The index of each user's first row, for the users who have rows."""
        return np.flatnonzero(np.diff(self.users, prepend=-1))

    @cached_property
    def sizes(self) -> Indices:
        """Each user's number of rows, for the users who have rows."""
        return np.diff(self.starts, append=len(self))

    def sum_by_user(self, values: Floats | Mask) -> Floats:
        """Return the sum of `values` over each user's rows, for the users who have rows."""
        return np.add.reduceat(values, self.starts, dtype=np.float64)
