"""The labels' own scale, and the standard one on which methods train, so that no result depends on a unit."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import STARS, Dataset, Floats, Interactions, are_stars


@dataclass(frozen=True)
class Scale:
    """By default, labels are 0 and 1 and stay so."""

    own: tuple[float, float] = (0.0, 1.0)
    standard: tuple[float, float] = (0.0, 1.0)

    @staticmethod
    def of(dataset: Dataset, log: Interactions) -> "Scale":
        """`log` has the training rows. No other label has a say."""
        own = dataset.label_range
        if dataset.range_is_inferred and log and np.ptp(log.labels):
            is_stars = dataset.may_be_stars and dataset.standard_range == STARS and are_stars(log.labels)
            own = STARS if is_stars else (float(log.labels.min()), float(log.labels.max()))
        return Scale(own, dataset.standard_range or own)

    def to_standard(self, labels: Floats) -> Floats:
        """Rounded, so that a label falls on the same side of a threshold whatever its unit was."""
        return labels if self.own == self.standard else _mapped(labels, self.own, self.standard).round(10)

    def to_own(self, predictions: Floats) -> Floats:
        return predictions if self.own == self.standard else _mapped(predictions, self.standard, self.own)

    def standardised(self, rows: Interactions) -> Interactions:
        return replace(rows, labels=self.to_standard(rows.labels))


def _mapped(values: Floats, source: tuple[float, float], target: tuple[float, float]) -> Floats:
    return target[0] + (values - source[0]) * ((target[1] - target[0]) / (source[1] - source[0]))
