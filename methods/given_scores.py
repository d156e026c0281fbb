"""A method that learns nothing, and predicts the scores that another system has written to a file."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from mnar.datasets.dataset import Floats, Indices
from mnar.datasets.readers.scores import PairScores
from mnar.methods.method import Method, Task


@dataclass
class GivenScores(Method):
    """The base of the methods that look their predictions up in `scores`. A run makes a subclass for each file."""

    protocols = ("binary", "rating", "implicit")
    scores: ClassVar[PairScores]
    seeds_per_split: ClassVar[int]  # lets a fit work out its split's number, since a task gives only the seed

    def fit(self, task: Task) -> None:
        """Learn nothing, and keep the supplied file's scores for this split, rescaled to the task's labels."""
        assert task.user_ids is not None and task.item_ids is not None and task.own_label_range
        rows = self.scores.for_split(task.seed // self.seeds_per_split).among(task.user_ids, task.item_ids)
        values = rows.labels
        if task.own_label_range != task.label_range:
            own_low, own_high = task.own_label_range
            low, high = task.label_range
            values = low + (values - own_low) * (high - low) / (own_high - own_low)
        # One more entry at the end keeps every binary search within the arrays.
        self._pairs = np.append(rows.users << 32 | rows.items, np.iinfo(np.int64).max)
        self._values = np.append(values, 0)
        # The run has checked that the file has every pair that is scored. Other pairs get the lowest score.
        self._missing = values.min()

    def predict(self, users: Indices, items: Indices) -> Floats:
        """Look up each pair's score from the supplied file. A pair that it lacks gets the lowest score."""
        pairs = users << 32 | items
        places = np.searchsorted(self._pairs, pairs)
        return np.where(self._pairs[places] == pairs, self._values[places], self._missing)
