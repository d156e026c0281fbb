"""DIRL's probes. They look at the trained model itself, after selection, and never feed back into it."""

import math
import warnings
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Interactions, Mask
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Predicted
from mnar.studies.splitters.split import Split

_MOST_ROWS = 50_000
Represent = Callable[[Indices, Indices], NDArray[Any] | None]
Source = tuple[NDArray[Any], Mask]  # representations and labels, in random order


@dataclass(frozen=True)
class Inspection:
    """What one look at a trained model finds."""

    prediction_gap: float
    label_gap: float
    accuracy: float  # of a classifier on its representations; NaN if it has none
    majority_accuracy: float


@dataclass(frozen=True, eq=False)
class Inspected(Predicted):
    inspection: Inspection


class Probe(Metric):
    """A metric that needs the trained model, and not only its predictions for the test rows."""

    follows_conventions = False
    baseline_for: ClassVar[str] = ""  # the probe that this one is drawn beside

    def value(self, rows: Predicted) -> float:
        raise TypeError("a probe needs the trained model, and not only its predictions")


class Inspector(Probe):
    @abstractmethod
    def of_model(self, rows: Inspected) -> float: ...

    def value(self, rows: Predicted) -> float:
        return self.of_model(rows) if isinstance(rows, Inspected) else super().value(rows)


class Discriminability(Inspector):
    """A probe: how well one classifier tells labels from representations, on the log and on the test rows."""

    name = "discriminability"
    title = "Discriminability"

    def of_model(self, rows: Inspected) -> float:
        return rows.inspection.accuracy


class Majority(Inspector):
    """A probe: the discriminability of always answering the majority class."""

    name = "majority"
    title = "Majority class"
    higher_is_better = None
    baseline_for = Discriminability.name

    def of_model(self, rows: Inspected) -> float:
        return rows.inspection.majority_accuracy


class PredictionGap(Inspector):
    """A probe: the mean prediction on the log, minus that on uniform pairs."""

    name = "prediction-gap"
    title = "Prediction gap"
    higher_is_better = None

    def of_model(self, rows: Inspected) -> float:
        return rows.inspection.prediction_gap


class LabelGap(Inspector):
    """A probe: the log's mean label, minus the test rows'."""

    name = "label-gap"
    title = "Label gap"
    higher_is_better = None
    baseline_for = PredictionGap.name

    def of_model(self, rows: Inspected) -> float:
        return rows.inspection.label_gap


class ZeroOne(Inspector):
    """A probe: the share of test rows predicted on the wrong side of the threshold."""

    name = "zero-one"
    title = "0-1 error"
    higher_is_better = False

    def of_model(self, rows: Inspected) -> float:
        return float(((rows.predictions > rows.positive_above) != rows.positive).mean())


def inspect(predict: Callable[[Indices, Indices], Floats], represent: Represent, split: Split) -> Inspection:
    """Every draw is the same for all methods and seeds."""
    rng = np.random.default_rng(0)
    log, test = (rows.where(rng.permutation(len(rows)) < _MOST_ROWS) for rows in (split.log, split.test))
    anywhere = predict(*(rng.integers(len(each), size=_MOST_ROWS) for each in (split.users, split.items)))
    prediction_gap = predict(log.users, log.items).mean() - anywhere.mean()
    label_gap = split.log.labels.mean() - split.test.labels.mean()
    from_log, from_test = (_represented(represent, rows, split.positive_above, rng) for rows in (log, test))
    accuracy, majority = discriminability(from_log, from_test) if from_log and from_test else (math.nan, math.nan)
    return Inspection(float(prediction_gap), float(label_gap), accuracy, majority)


def discriminability(log: Source, test: Source) -> tuple[float, float]:
    """1 − λ*/2, where λ* is the 0-1 error on the log plus that on the test rows: of a classifier, and the majority."""
    from sklearn.linear_model import LogisticRegression  # a second to import, and few workers need it
    from sklearn.preprocessing import StandardScaler

    fitted = [(vectors[::2], labels[::2]) for vectors, labels in (log, test)]
    held_out = [(vectors[1::2], labels[1::2]) for vectors, labels in (log, test)]
    vectors, labels = map(np.concatenate, zip(*fitted, strict=True))
    weights = np.concatenate([np.full(len(each), len(labels) / 2 / len(each)) for _, each in fitted])
    scaler = StandardScaler().fit(vectors)
    with warnings.catch_warnings(action="ignore"):  # a fit that stops short is still a classifier
        classifier = LogisticRegression(max_iter=300).fit(scaler.transform(vectors), labels, sample_weight=weights)
    majority = np.average(labels, weights=weights) > 0.5
    return (
        float(np.mean([classifier.score(scaler.transform(x), y) for x, y in held_out])),
        float(np.mean([(y == majority).mean() for _, y in held_out])),
    )


def _represented(represent: Represent, rows: Interactions, above: float, rng: np.random.Generator) -> Source | None:
    order = rng.permutation(len(rows))
    vectors = represent(rows.users[order], rows.items[order])
    return None if vectors is None else (np.asarray(vectors, dtype=np.float64), rows.labels[order] > above)
