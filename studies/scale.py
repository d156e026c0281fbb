"""Converts labels to the standard scale on which methods train, so that no result depends on the labels' unit."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import STARS, Dataset, Floats, Interactions, are_stars


@dataclass(frozen=True)
class Scale:
    """A linear map between the labels' own range and the standard range that methods train on.

    The default leaves 0/1 labels as they are.
    """

    own: tuple[float, float] = (0.0, 1.0)  # the lowest and highest label, in the dataset's unit
    standard: tuple[float, float] = (0.0, 1.0)  # the range that methods train on

    @staticmethod
    def of(dataset: Dataset, log: Interactions) -> "Scale":
        """Return the map from the labels' own range to the range that methods train on, given the training rows `log`.

        If the dataset states no range, it is taken from those rows alone, so that no held-out label affects it.
        """
        own = dataset.label_range
        if dataset.range_is_inferred and log and np.ptp(log.labels):
            is_stars = dataset.may_be_stars and dataset.standard_range == STARS and are_stars(log.labels)
            own = STARS if is_stars else (float(log.labels.min()), float(log.labels.max()))
        return Scale(own, dataset.standard_range or own)

    def to_standard(self, labels: Floats) -> Floats:
        """Rescale labels from the dataset's own range to the standard range that methods train on.

        They are rounded, so that a label falls on the same side of a threshold whatever its unit was.
        """
        return labels if self.own == self.standard else _rescale(labels, self.own, self.standard).round(10)

    def to_own(self, predictions: Floats) -> Floats:
        """Convert predictions from the standard scale back to the labels' own unit."""
        return predictions if self.own == self.standard else _rescale(predictions, self.standard, self.own)

    def standardised(self, rows: Interactions) -> Interactions:
        """Return the rows with their labels rescaled to the standard range that methods train on."""
        return replace(rows, labels=self.to_standard(rows.labels))


def _rescale(values: Floats, source: tuple[float, float], target: tuple[float, float]) -> Floats:
    """Map the values linearly from the range `source` to the range `target`."""
    return target[0] + (values - source[0]) * ((target[1] - target[0]) / (source[1] - source[0]))
