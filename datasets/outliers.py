"""Caps outliers: the few labels that lie far from all others, such as a watch ratio of 573 among ratios near 1.

Methods train on labels that are rescaled by their range, so one such label would squeeze all the others together.
"""

from typing import NamedTuple

import numpy as np

from mnar.datasets.dataset import Floats, are_stars
from mnar.datasets.description import OwnData
from mnar.datasets.scales import Labelled

# Each key is a share of the labels to cut from both ends. An outlier lies beyond the rest by so many times their range.
_RANGES_BY_SHARE = {0.01: 2, 0.05: 10}
_FEWEST_LABELS = 20  # among fewer labels, none counts as an outlier
_RATINGS = np.arange(0, 10.5, 0.5)  # on such a scale no label is an outlier, however rare


class Fences(NamedTuple):
    """The values beyond which a label is an outlier."""

    low: float = -np.inf
    high: float = np.inf

    def widened(self, other: "Fences") -> "Fences":
        """Return the narrowest fences that enclose both these and `other`."""
        return Fences(min(self.low, other.low), max(self.high, other.high))


def with_outliers_capped(files: list[Labelled], data: OwnData) -> list[Labelled]:
    """Return the files with their outlying labels capped (winsorised), and a warning for each file that changed.

    The log's fences count for the other files too, since a short file may not show how far labels usually go. Ratings,
    and labels on a scale that the user has stated, are left as they are.
    """
    are_ratings = all(are_stars(file.labels) or np.isin(file.values, _RATINGS).all() for file in files)
    if data.label_range or are_ratings or data.positive_above is None:  # other labels are refused without a threshold
        return files
    fences_of_log = fences_of(files[0].labels)
    capped_files = []
    for file in files:
        fences = fences_of(file.labels).widened(fences_of_log)
        labels = capped(file.labels, fences, data.positive_above)
        table = file.table
        if count := np.count_nonzero(labels != file.labels):
            row = int(np.abs(labels - file.labels).argmax())
            table = table.with_warning(
                f"{table.source}: {count:,} label(s) lie far from the others, and are capped so that they do not set "
                f"the scale. For example, on {table.unit} {table.cells.index[row]}, {file.labels[row]:g} counts as "
                f"{labels[row]:g}. To keep them as they are, state the scale with --label-range."
            )
        capped_files.append(Labelled(table, labels))
    return capped_files


def fences_of(labels: Floats) -> Fences:
    """Return the lower and upper bounds beyond which a label counts as an outlier.

    A label that most rows share is set aside first. Otherwise, among prices that are mostly 0, all others would be far.
    """
    middle = np.quantile(labels, 0.5, method="lower")
    others = np.sort(labels[labels != middle] if np.mean(labels == middle) > 0.5 else labels)
    if len(others) < _FEWEST_LABELS:
        return Fences()
    lowest, highest = -np.inf, np.inf
    for share, ranges in _RANGES_BY_SHARE.items():
        cut = max(round(share * len(others)), 1)
        low, high = min(others[cut], middle), max(others[-1 - cut], middle)
        lowest = max(lowest, low - ranges * (high - low))
        highest = min(highest, high + ranges * (high - low))
    return Fences(float(lowest), float(highest))


def capped(labels: Floats, fences: Fences, positive_above: float) -> Floats:
    """Clip outlying labels to the nearest label within the fences, unless that would flip positive and negative."""
    usual = labels[(labels >= fences.low) & (labels <= fences.high)]
    if not len(usual):
        return labels
    nearest = labels.clip(usual.min(), usual.max())
    return np.where((nearest > positive_above) == (labels > positive_above), nearest, labels)
