"""A row of scores that another system has made. A run makes a subclass for each of its files."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mnar.datasets.dataset import Floats, Indices
from mnar.datasets.readers.scores import PairScores
from mnar.methods.method import Method, Task


@dataclass
class GivenScores(Method):
    protocols = ("binary", "rating", "implicit")
    scores: ClassVar[PairScores]
    seeds_per_split: ClassVar[int]  # a fit knows its split only by its seed

    def fit(self, task: Task) -> None:
        assert task.user_ids is not None and task.item_ids is not None and task.own_label_range
        rows = self.scores.for_split(task.seed // self.seeds_per_split).among(task.user_ids, task.item_ids)
        (low, high), (lowest, highest) = task.own_label_range, task.label_range
        values = rows.labels
        if task.own_label_range != task.label_range:
            values = lowest + (values - low) * (highest - lowest) / (high - low)
        # A run has made sure that no pair which counts is missing. Others are asked about, and never scored.
        self._pairs = np.append(rows.users << 32 | rows.items, np.iinfo(np.int64).max)
        self._values, self._missing = np.append(values, 0), values.min()

    def predict(self, users: Indices, items: Indices) -> Floats:
        pairs = users << 32 | items
        places = np.searchsorted(self._pairs, pairs)
        return np.where(self._pairs[places] == pairs, self._values[places], self._missing)
