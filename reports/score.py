"""One metric of one fit on one subset of the test rows."""

import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Score:
    value: float | None  # None where the rows leave it undefined
    per_user: bytes = b""  # empty unless the value is a weighted mean over users. Stores hold these bytes

    @staticmethod
    def over_users(value: float | None, by_user: Floats, weights: Floats) -> "Score":
        return Score(value, zlib.compress(np.array([by_user, weights], dtype="<f4").tobytes()))

    def by_user(self) -> tuple[Floats, Floats]:
        """Each user's value and weight. A user who is left out has 0 for both."""
        values, weights = np.frombuffer(zlib.decompress(self.per_user), "<f4").reshape(2, -1).astype(np.float64)
        return values, weights
