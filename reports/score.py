"""A score is one metric of one fit on one subset of the test rows. It may hold each user's value too."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
# Stores hold these bytes. After the mark come three compressed rows: the gaps between users, values and weights.
# Without it there are only the last two, with an entry for every user of the dataset.
_LISTS_USERS = b"U"


class ByUser(NamedTuple):
    """A metric's value and weight for each user who counts towards its mean, in the order of the users."""

    users: NDArray[np.integer]
    values: NDArray[np.floating]
    weights: NDArray[np.floating]

    def packed(self) -> bytes:
        """Serialise the users, values and weights to compressed bytes for storage, without users of weight 0."""
        counted = self.weights > 0
        gaps = np.diff(self.users[counted], prepend=0).astype("<u4")
        numbers = np.array([self.values[counted], self.weights[counted]], dtype="<f4")
        return _LISTS_USERS + zlib.compress(gaps.tobytes() + numbers.tobytes(), level=1)

    @staticmethod
    def unpacked(packed: bytes) -> "ByUser":
        """Deserialise the bytes that `packed` writes, or the older format that has an entry for every user."""
        numbers = np.frombuffer(zlib.decompress(packed.removeprefix(_LISTS_USERS)), "<f4")
        if packed.startswith(_LISTS_USERS):
            gaps, values, weights = numbers.reshape(3, -1)
            return ByUser(gaps.view("<u4").cumsum(dtype=np.uint32), values, weights)
        values, weights = numbers.reshape(2, -1)
        users = np.flatnonzero(weights)
        return ByUser(users, values[users], weights[users])


@dataclass(frozen=True)
class Score:
    """A metric's value, with each user's contribution to it if it is a mean over users."""

    value: float | None  # None where the rows leave it undefined
    per_user: bytes = b""  # a packed ByUser, if the value is a weighted mean over users

    def by_user(self) -> ByUser | None:
        """Return each user's value and weight, or None if the metric is not a mean over users."""
        return ByUser.unpacked(self.per_user) if self.per_user else None


@dataclass(frozen=True, kw_only=True)
class StoredScore(Score):
    """A score whose per-user values are fetched on demand, since those of a whole report may not fit in memory."""

    fetch: Callable[[], bytes]

    def by_user(self) -> ByUser | None:
        """Fetch each user's value and weight from storage."""
        return ByUser.unpacked(self.fetch())
