"""The rules that keep trials short, above all the pruning of a poor trial. They are the same for every method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

# These three were chosen from the validation curves of searches that lacked them.
_FEWEST_CHECKS = 4  # no trial is pruned before it has been validated so many times
_OPTIMISM = 2  # a trial may yet gain this multiple of what it gained over the latter half of its checks
# A trial only has to rank its parameters, so it waits less long for a better score than a final fit does.
TRIALS_SHARE_OF_PATIENCE = 0.6


@dataclass(frozen=True)
class Pruner:
    """The rule that stops a poor hyperparameter trial early, by comparing it with earlier trials' validation scores.

    Only earlier batches of trials count, so the result never depends on which worker finishes first.
    """

    median: tuple[float, ...]  # at each check, the median over trials of their best validation score so far
    best: float  # the best validation score of any earlier trial

    @staticmethod
    def of(curves: Sequence[Sequence[float]]) -> "Pruner | None":
        """Build the rule that stops poor trials from earlier trials' validation curves; None if all are empty."""
        curves = [curve for curve in curves if curve]
        if not curves:
            return None
        checks = max(map(len, curves))
        # A trial that ended early keeps its best score at the later checks.
        best_so_far = np.array(
            [np.pad(np.maximum.accumulate(curve), (0, checks - len(curve)), "edge") for curve in curves]
        )
        return Pruner(tuple(np.median(best_so_far, axis=0).tolist()), float(best_so_far.max()))

    def should_prune(self, curve: Sequence[float]) -> bool:
        """Whether to stop a trial early: it trails the median trial, and improves too slowly to catch the best."""
        if len(curve) < _FEWEST_CHECKS:
            return False
        best_now = max(curve)
        best_halfway = max(curve[: (len(curve) + 1) // 2])
        trails = best_now < self.median[min(len(curve), len(self.median)) - 1]
        return trails and best_now + _OPTIMISM * (best_now - best_halfway) < self.best
