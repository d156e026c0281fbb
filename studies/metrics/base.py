"""A metric owns its name, its direction, and how users are weighted in it."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.studies.metrics.predicted import Predicted

CUTOFF = "@K"


@dataclass(frozen=True)
class Measurement:
    value: float  # NaN where these rows leave it undefined
    # For each user who has rows, if the value is a weighted mean over users. Only then can differences be tested.
    by_user: Floats | None = None
    weights: Floats | None = None  # 0 for a user who is left out


class Metric(ABC):
    """One number from all the test rows together."""

    name: ClassVar[str]  # one that ends in @K stands for any cutoff, which is then `self.k`
    title: ClassVar[str] = ""  # in tables; by default the name
    higher_is_better: ClassVar[bool | None] = True  # None for a figure that is neither good nor bad
    follows_conventions: ClassVar[bool] = True  # otherwise, protocols that differ only in those share its results
    weighs_rows: ClassVar[bool] = False  # it heeds `rows.weights`; otherwise it has no weighted score
    reads_places: ClassVar[bool] = False  # it heeds `rows.places`; otherwise a catalogue is listed for it as rows
    reads_top_lists: ClassVar[bool] = False  # its rows are each user's top K of the whole catalogue, without labels
    reads_sampled_items: ClassVar[bool] = False  # it is given `AmongSampledItems`, which only validation rows can be

    def __init__(self, cutoff: int | None = None) -> None:
        """A name such as hit@5 brings its own cutoff. A metric whose name has none has no `k`."""
        suffix = self.name.partition("@")[2]
        self.cutoff = int(suffix) if suffix.isdigit() else cutoff
        if suffix and self.cutoff is not None:
            self.k = self.cutoff

    @abstractmethod
    def value(self, rows: Predicted) -> float:
        """NaN if these rows leave it undefined."""

    def measure(self, rows: Predicted) -> Measurement:
        return Measurement(_number(self.value(rows)))

    @property
    def full_name(self) -> str:
        return self.name.replace(CUTOFF, f"@{self.cutoff}")

    @property
    def full_title(self) -> str:
        title: str = vars(type(self)).get("title") or self.name  # a subclass is another metric, so inherits none
        return title.replace(CUTOFF, f"@{self.cutoff}")

    @property
    def direction(self) -> int:
        if self.higher_is_better is None:
            return 0
        return 1 if self.higher_is_better else -1


class MeanOverUsers(Metric):
    """Every user counts alike."""

    @abstractmethod
    def of_users(self, rows: Predicted) -> Floats:
        """A value for each user who has rows, or NaN to leave that user out."""

    def value(self, rows: Predicted) -> float:
        return self.measure(rows).value

    def measure(self, rows: Predicted) -> Measurement:
        by_user = np.asarray(self.of_users(rows), dtype=np.float64)
        counted = ~np.isnan(by_user)
        value = float(np.nanmean(by_user)) if counted.any() else math.nan
        return Measurement(value, np.where(counted, by_user, 0), counted.astype(np.float64))


class UserMetric(MeanOverUsers):
    """The mean of a value that is worked out for one user at a time."""

    @abstractmethod
    def of_user(self, rows: Predicted) -> float | None:
        """From one user's rows. None or NaN leaves the user out."""

    def of_users(self, rows: Predicted) -> Floats:
        own_rows = (rows.take(slice(start, start + size)) for start, size in zip(rows.starts, rows.sizes, strict=True))
        return np.array([_number(self.of_user(each)) for each in own_rows])


class RowMetric(Metric):
    """The mean of a value for each row, so that a user counts once for each."""

    weighs_rows = True

    @abstractmethod
    def of_rows(self, rows: Predicted) -> Floats:
        """An array with a value for each row."""

    def value(self, rows: Predicted) -> float:
        return float(np.average(self.of_rows(rows), weights=rows.weights))

    def measure(self, rows: Predicted) -> Measurement:
        values = np.asarray(self.of_rows(rows), dtype=np.float64)
        if values.shape != rows.labels.shape:
            raise ValueError(f"of_rows returned the shape {values.shape} instead of {rows.labels.shape}")
        weights = np.ones(len(rows)) if rows.weights is None else rows.weights / rows.weights.mean()
        of_users = rows.sum_by_user(weights)
        value = float(np.average(values, weights=rows.weights))
        return Measurement(value, rows.sum_by_user(weights * values) / of_users, of_users)


def _number(value: Any) -> float:
    if value is not None and np.ndim(value):
        raise TypeError(f"the metric must return one number, not an array of shape {np.shape(value)}")
    return math.nan if value is None else float(value)
