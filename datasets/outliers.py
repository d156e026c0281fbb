"""Capping the few labels that lie far from all others, such as a watch ratio of 573 among ratios near 1.

Methods train on labels that are rescaled by their range, so one such label would squeeze all the others together.
"""

from typing import NamedTuple

import numpy as np

from mnar.datasets.dataset import Floats

# A label is far if it lies this many spreads beyond the labels that remain once this share is cut from each end.
_SPREADS_BY_SHARE = {0.01: 2, 0.05: 10}
_FEWEST_LABELS = 20


class Fences(NamedTuple):
    """The values beyond which a label is far."""

    low: float = -np.inf
    high: float = np.inf

    def widened(self, other: "Fences") -> "Fences":
        return Fences(min(self.low, other.low), max(self.high, other.high))


def fences_of(labels: Floats) -> Fences:
    """Find the fences of a file's labels.

    A label that most rows share is set aside first. Among prices that are mostly 0, every other one would be far.
    """
    middle = np.quantile(labels, 0.5, method="lower")
    others = np.sort(labels[labels != middle] if np.mean(labels == middle) > 0.5 else labels)
    if len(others) < _FEWEST_LABELS:
        return Fences()
    lowest, highest = Fences()
    for share, spreads in _SPREADS_BY_SHARE.items():
        cut = max(round(share * len(others)), 1)
        low, high = min(others[cut], middle), max(others[-1 - cut], middle)
        lowest, highest = max(lowest, low - spreads * (high - low)), min(highest, high + spreads * (high - low))
    return Fences(float(lowest), float(highest))


def capped(labels: Floats, fences: Fences, positive_above: float) -> Floats:
    """Give each far label the value of the nearest one that is not far, unless it would then cross the threshold."""
    usual = labels[(labels >= fences.low) & (labels <= fences.high)]
    if not len(usual):
        return labels
    nearest = labels.clip(usual.min(), usual.max())
    return np.where((nearest > positive_above) == (labels > positive_above), nearest, labels)
