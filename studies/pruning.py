"""The one rule by which a hopeless trial is stopped early, whatever its method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# Both were set on the validation curves of searches that stopped nothing.
_FEWEST_CHECKS = 4
_OPTIMISM = 2  # what a trial may yet gain, in units of its gain over the latter half of its checks


@dataclass(frozen=True)
class Pruner:
    """What a search's earlier batches have reached. Its own batch has no say, so the workers' timing has none."""

    median: tuple[float, ...]  # of the trials' best scores so far, at each check
    best: float

    @staticmethod
    def of(curves: Sequence[Sequence[float]]) -> "Pruner | None":
        if not (curves := [curve for curve in curves if curve]):
            return None
        checks = max(map(len, curves))
        so_far = np.array([np.pad(np.maximum.accumulate(curve), (0, checks - len(curve)), "edge") for curve in curves])
        return Pruner(tuple(np.median(so_far, axis=0).tolist()), float(so_far.max()))

    def should_prune(self, curve: Sequence[float]) -> bool:
        """It trails the median trial, and gains too slowly to reach the best."""
        if len(curve) < _FEWEST_CHECKS:
            return False
        now, halfway = max(curve), max(curve[: (len(curve) + 1) // 2])
        trails = now < self.median[min(len(curve), len(self.median)) - 1]
        return trails and now + _OPTIMISM * (now - halfway) < self.best
