"""An average is an ensemble: it predicts the mean of the predictions of several trained models."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices
from mnar.methods.method import Method, Task


@dataclass
class Average(Method):
    """The mean prediction of some models that have been trained already. `--average` makes one in each final fit."""

    members: list[Method]

    @staticmethod
    def of(models: list[Method]) -> Method:
        """Return the average of these models, or the model itself if there is only one."""
        return Average(models) if len(models) > 1 else models[0]

    def fit(self, task: Task) -> None:
        """Raise TypeError, since each member is trained on a task of its own before it joins an average."""
        raise TypeError("an average is made from trained models")

    def predict(self, users: Indices, items: Indices) -> NDArray[Any]:
        return self._mean(member.predict(users, items) for member in self.members)

    def predict_catalogue(self, users: Indices, n_items: int) -> NDArray[Any]:
        return self._mean(member.predict_catalogue(users, n_items) for member in self.members)

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        first, *others = (member.formula(pairs) for member in self.members)
        return sum(others, start=first) * (1 / len(self.members))

    def admit_items(self, features: Floats) -> None:
        """Extend every member to new items, given a row of `features` for each."""
        for member in self.members:
            member.admit_items(features)

    def _predict_grid(self, users: Indices, items: Indices) -> NDArray[Any]:
        return self._mean(member._predict_grid(users, items) for member in self.members)

    def _mean(self, predictions: Iterable[NDArray[Any]]) -> Floats:
        """Return the mean of the members' predictions, in double precision. Only two arrays are in memory at once."""
        total = reduce(np.add, (np.asarray(values, dtype=np.float64) for values in predictions))
        return np.divide(total, len(self.members))
