"""Labelled rows with a method's predictions for them: all that a metric is given."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.studies.scale import Scale

Gain = Literal["label", "positive", "exponential"]
UsersWithoutPositive = Literal["skip", "zero", "one"]
F1Rule = Literal["per-user", "of-means"]
_LARGEST_EXPONENT = 100


@dataclass(frozen=True)
class Conventions:
    """The points on which papers' ranking metrics differ. A protocol decides them."""

    gain: Gain = "label"
    users_without_positive: UsersWithoutPositive = "skip"
    f1: F1Rule = "per-user"


@dataclass(frozen=True, eq=False)
class Predicted:
    """Read-only arrays with an entry for each row. A user's rows stand together."""

    users: Indices
    items: Indices
    labels: Floats  # as the protocol sees them
    predictions: Floats
    label_range: tuple[float, float]
    positive_above: float
    n_users: int
    item_counts: Indices  # for each item of the dataset, its rows in the training log
    conventions: Conventions
    weights: Floats | None = field(default=None, kw_only=True)  # inverse propensities, for a metric that `weighs_rows`
    # For one that `reads_places`, where the rows are positives among their user's candidates in the whole catalogue.
    # A line for each row: the candidates that are predicted higher, those that tie (itself too), and all of them.
    places: Indices | None = field(default=None, kw_only=True)
    standard_range: tuple[float, float] | None = field(default=None, kw_only=True)  # of gains, if not `label_range`

    def __post_init__(self) -> None:
        for array in (self.users, self.items, self.labels, self.predictions, self.item_counts):
            array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def positive(self) -> Mask:
        return self.labels > self.positive_above

    @property
    def gains(self) -> Floats:
        """What each row is worth to NDCG."""
        if self.conventions.gain == "positive":
            return self.positive.astype(np.float64)
        gains = Scale(self.label_range, self.standard_range or self.label_range).to_standard(self.labels).clip(min=0)
        return np.exp2(gains.clip(max=_LARGEST_EXPONENT)) - 1 if self.conventions.gain == "exponential" else gains

    @cached_property
    def relative_weights(self) -> Floats:
        """Self-normalised for each user, whose rows then weigh 1 on average. Unweighted, all are 1."""
        if self.weights is None:
            return np.ones(len(self))
        return self.weights / np.repeat(self.sum_by_user(self.weights) / self.sizes, self.sizes)

    def top(self, k: int) -> "Predicted":
        """Each user's `k` highest predictions, the highest first. Ties fall in a fixed random order."""
        if k < 1:
            raise ValueError(f"top needs a k of 1 or more, not {k}")
        tie_break = np.random.default_rng(self.users[0]).random(len(self))
        order = np.lexsort((tie_break, -self.predictions, self.users))
        ranks = np.arange(len(self)) - np.repeat(self.starts, self.sizes)
        return self.take(order[ranks < k])

    def take(self, rows: Indices | Mask | slice) -> "Predicted":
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
        """The first row of each user who has any."""
        return np.flatnonzero(np.diff(self.users, prepend=-1))

    @cached_property
    def sizes(self) -> Indices:
        return np.diff(self.starts, append=len(self))

    def sum_by_user(self, values: Floats | Mask) -> Floats:
        return np.add.reduceat(values, self.starts, dtype=np.float64)
