"""The base classes of metrics. A user's own metric subclasses `UserMetric`, `RowMetric` or `Metric`."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.predicted import Predicted

CUTOFF = "@K"  # the ending of a metric's name that accepts any cutoff


@dataclass(frozen=True)
class Measurement:
    """A metric's score, with each user's contribution if the score is a weighted mean over users.

    Intervals and tests of differences between methods need those contributions.
    """

    value: float  # NaN if the score is undefined on these rows
    by_user: Floats | None = None  # a score for each user who has rows
    weights: Floats | None = None  # each user's weight in the mean, which is 0 for a user who is left out


class Metric(ABC):
    """The base class of every metric, which turns test rows and their predictions into one score.

    A direct subclass sets `name` and implements `value`. Its scores get no intervals and no verdicts, so subclass
    `UserMetric` or `RowMetric` instead if the score is a mean over users or over rows.
    """

    name: ClassVar[str]  # as typed in --metrics. A name that ends in @K accepts any cutoff, which is then `self.k`
    title: ClassVar[str] = ""  # the heading of its column; by default the name
    higher_is_better: ClassVar[bool | None] = True  # False for an error, and None if neither direction is better
    # False if the score ignores `rows.conventions`. Protocols that differ only in those then share its results.
    follows_conventions: ClassVar[bool] = True
    # True if it takes `rows.weights` into account. Otherwise it gives no score on weighted rows.
    weighs_rows: ClassVar[bool] = False
    # True if it can read a ranking of the whole catalogue from `rows.places`. Otherwise it gets that ranking as rows.
    reads_places: ClassVar[bool] = False
    # True if it wants each user's top K of the whole catalogue as its rows, without labels, in place of the test rows.
    reads_top_lists: ClassVar[bool] = False
    # True if it reads predictions as probabilities. It is then left out of any table whose labels are ratings.
    reads_probabilities: ClassVar[bool] = False
    # True if its rows must be `AmongSampledItems`. Only validation rows can be, so it serves only for tuning.
    reads_sampled_items: ClassVar[bool] = False

    def __init__(self, cutoff: int | None = None) -> None:
        """Set `self.k` to `cutoff`, or to the number in a name such as hit@5. A name without an @ gives no `k`."""
        suffix = self.name.partition("@")[2]
        self.cutoff = int(suffix) if suffix.isdigit() else cutoff
        if suffix and self.cutoff is not None:
            self.k = self.cutoff

    @abstractmethod
    def value(self, rows: Predicted) -> float:
        """Return the score of all the rows together, or NaN if it is undefined on them."""

    def measure(self, rows: Predicted) -> Measurement:
        """Return the score as a `Measurement`. Subclasses that average also include each user's contribution to it."""
        return Measurement(_as_float(self.value(rows)))

    @property
    def full_name(self) -> str:
        """The name with its cutoff filled in, such as ndcg@5."""
        return self.name.replace(CUTOFF, f"@{self.cutoff}")

    @property
    def full_title(self) -> str:
        """The title with its cutoff filled in, such as NDCG@5."""
        title: str = vars(type(self)).get("title") or self.name  # a subclass is another metric, so it inherits no title
        return title.replace(CUTOFF, f"@{self.cutoff}")

    @property
    def direction(self) -> int:
        """The sign of a better score: 1 if higher is better, −1 if lower is better, and 0 if neither is."""
        if self.higher_is_better is None:
            return 0
        return 1 if self.higher_is_better else -1


class MeanOverUsers(Metric):
    """The base class of a metric that averages users' scores, which it computes all at once. Users count equally."""

    @abstractmethod
    def of_users(self, rows: Predicted) -> Floats:
        """Return a score for each user who has rows, in the order of the rows. NaN leaves a user out."""

    def value(self, rows: Predicted) -> float:
        return self.measure(rows).value

    def measure(self, rows: Predicted) -> Measurement:
        """Return the mean of the users' scores, with each user's own score. Users who score NaN are left out."""
        by_user = np.asarray(self.of_users(rows), dtype=np.float64)
        is_counted = ~np.isnan(by_user)
        value = float(np.nanmean(by_user)) if is_counted.any() else math.nan
        return Measurement(value, np.where(is_counted, by_user, 0), is_counted.astype(np.float64))


class UserMetric(MeanOverUsers):
    """The base class of a metric that scores one user at a time. The result is the mean over users.

    Set `name` and implement `of_user`:

        class Hit(UserMetric):
            name = "hit@K"

            def of_user(self, rows):
                return rows.top(self.k).positive.any() if rows.positive.any() else None
    """

    @abstractmethod
    def of_user(self, rows: Predicted) -> float | None:
        """Return the score of one user, given only that user's rows. None or NaN leaves the user out of the mean."""

    def of_users(self, rows: Predicted) -> Floats:
        scores = []
        for start, size in zip(rows.starts, rows.sizes, strict=True):
            user_rows = rows.take(slice(start, start + size))
            scores.append(_as_float(self.of_user(user_rows)))
        return np.array(scores)


class RowMetric(Metric):
    """The base class of a metric that gives each row a value, as MSE does. The result is the mean over rows.

    Set `name` and implement `of_rows`. A user with more rows counts for more. If the rows have weights, the mean is
    weighted for you.
    """

    weighs_rows = True

    @abstractmethod
    def of_rows(self, rows: Predicted) -> Floats:
        """Return the metric's value for each test row, such as its squared error."""

    def value(self, rows: Predicted) -> float:
        return float(np.average(self.of_rows(rows), weights=rows.weights))

    def measure(self, rows: Predicted) -> Measurement:
        """Return the mean of the rows' values, with each user's own mean and weight."""
        values = np.asarray(self.of_rows(rows), dtype=np.float64)
        if values.shape != rows.labels.shape:
            raise ValueError(f"of_rows returned the shape {values.shape} instead of {rows.labels.shape}")
        row_weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
        user_weights = rows.sum_by_user(row_weights)
        value = float(np.average(values, weights=rows.weights))
        return Measurement(value, rows.sum_by_user(row_weights * values) / user_weights, user_weights)


def _as_float(value: Any) -> float:
    """Return a metric's result as a float, with NaN for None. Refuse an array."""
    if value is not None and np.ndim(value):
        raise TypeError(f"the metric must return one number, not an array of shape {np.shape(value)}")
    return math.nan if value is None else float(value)
