"""The probes of DIRL's paper, which measure the trained model itself.

They run only on final fits, after the best trial is chosen, so they never affect tuning.
"""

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

_MOST_ROWS = 50_000  # a probe uses at most so many rows of the log, test rows and random pairs
# A model's function from users and items to a vector for each pair. It returns None if the model has no such vectors.
Represent = Callable[[Indices, Indices], NDArray[Any] | None]
LabelledVectors = tuple[NDArray[Any], Mask]  # rows' representations and whether each is positive, in random order


@dataclass(frozen=True)
class Inspection:
    """The DIRL paper's diagnostics of one trained model: its prediction gap, label gap and discriminability.

    `inspect` measures them, and the probes then report them.
    """

    prediction_gap: float  # the mean prediction on the log, minus that on random pairs
    label_gap: float  # the mean label of the log, minus that of the test rows
    accuracy: float  # how well a classifier reads labels from the model's representations; NaN if it has none
    majority_accuracy: float  # how well always guessing the commonest label does; NaN if `accuracy` is


@dataclass(frozen=True, eq=False)
class Inspected(Predicted):
    """Test rows with their predictions, and with diagnostics of the trained model that made them."""

    inspection: Inspection


class Probe(Metric):
    """A metric that needs the trained model, and not only its predictions for the test rows."""

    follows_conventions = False
    baseline_for: ClassVar[str] = ""  # the name of the probe that this one is drawn beside, as its reference

    def value(self, rows: Predicted) -> float:
        """Raise TypeError, since this kind of metric needs the trained model and not only its predictions."""
        raise TypeError("a probe needs the trained model, and not only its predictions")


class Inspector(Probe):
    """A probe that is computed from test rows which carry an `Inspection` of the model."""

    @abstractmethod
    def of_model(self, rows: Inspected) -> float:
        """Return this diagnostic's value, from test rows that carry measurements of the trained model."""

    def value(self, rows: Predicted) -> float:
        """Return this diagnostic's value. Raise TypeError if the rows carry no measurements of the trained model."""
        return self.of_model(rows) if isinstance(rows, Inspected) else super().value(rows)


class Discriminability(Inspector):
    """A probe: how well one classifier tells labels from representations, on the log and on the test rows."""

    name = "discriminability"
    title = "Discriminability"

    def of_model(self, rows: Inspected) -> float:
        """Return a classifier's accuracy at predicting labels from the model's representations."""
        return rows.inspection.accuracy


class Majority(Inspector):
    """A probe: the discriminability of always answering the majority class."""

    name = "majority"
    title = "Majority class"
    higher_is_better = None
    baseline_for = Discriminability.name

    def of_model(self, rows: Inspected) -> float:
        """Return the accuracy of always guessing the commonest label."""
        return rows.inspection.majority_accuracy


class PredictionGap(Inspector):
    """A probe: the mean prediction on the log, minus that on uniform pairs."""

    name = "prediction-gap"
    title = "Prediction gap"
    higher_is_better = None

    def of_model(self, rows: Inspected) -> float:
        """Return the model's mean prediction on logged pairs, minus its mean on uniformly drawn pairs."""
        return rows.inspection.prediction_gap


class LabelGap(Inspector):
    """A probe: the log's mean label, minus the test rows'."""

    name = "label-gap"
    title = "Label gap"
    higher_is_better = None
    baseline_for = PredictionGap.name

    def of_model(self, rows: Inspected) -> float:
        """Return the mean label of the logged rows, minus that of the test rows."""
        return rows.inspection.label_gap


class ZeroOne(Inspector):
    """A probe: the share of test rows predicted on the wrong side of the threshold."""

    name = "zero-one"
    title = "0-1 error"
    higher_is_better = False

    def of_model(self, rows: Inspected) -> float:
        """Return the share of test rows whose prediction is on the wrong side of the threshold for a positive."""
        return float(((rows.predictions > rows.positive_above) != rows.positive).mean())


def inspect(predict: Callable[[Indices, Indices], Floats], represent: Represent, split: Split) -> Inspection:
    """Measure a trained model's bias towards logged pairs, and how well its representations predict the labels.

    The random draws are the same for every method and seed.
    """
    rng = np.random.default_rng(0)
    log = split.log.where(rng.permutation(len(split.log)) < _MOST_ROWS)
    test = split.test.where(rng.permutation(len(split.test)) < _MOST_ROWS)
    random_users = rng.integers(len(split.users), size=_MOST_ROWS)
    random_items = rng.integers(len(split.items), size=_MOST_ROWS)
    on_random_pairs = predict(random_users, random_items)
    prediction_gap = predict(log.users, log.items).mean() - on_random_pairs.mean()
    label_gap = split.log.labels.mean() - split.test.labels.mean()

    from_log = _shuffled_representations(represent, log, split.positive_above, rng)
    from_test = _shuffled_representations(represent, test, split.positive_above, rng)
    accuracy = majority_accuracy = math.nan
    if from_log and from_test:
        accuracy, majority_accuracy = discriminability(from_log, from_test)
    return Inspection(float(prediction_gap), float(label_gap), accuracy, majority_accuracy)


def discriminability(log: LabelledVectors, test: LabelledVectors) -> tuple[float, float]:
    """Return the accuracy of predicting labels from the vectors by logistic regression, and by the majority class.

    Each is 1 − λ*/2, where λ* is the 0-1 error on the log plus that on the test rows. Half of the rows train the
    classifier, with the log and the test rows weighted equally, and the other half score it.
    """
    from sklearn.linear_model import LogisticRegression  # it takes a second to import, and few workers need it
    from sklearn.preprocessing import StandardScaler

    fitted = [(vectors[::2], labels[::2]) for vectors, labels in (log, test)]
    held_out = [(vectors[1::2], labels[1::2]) for vectors, labels in (log, test)]
    vectors, labels = map(np.concatenate, zip(*fitted, strict=True))
    weights = np.concatenate([np.full(len(y), len(labels) / 2 / len(y)) for _, y in fitted])
    scaler = StandardScaler().fit(vectors)
    with warnings.catch_warnings(action="ignore"):  # a classifier that has not converged is still usable
        classifier = LogisticRegression(max_iter=300).fit(scaler.transform(vectors), labels, sample_weight=weights)
    majority = np.average(labels, weights=weights) > 0.5
    return (
        float(np.mean([classifier.score(scaler.transform(x), y) for x, y in held_out])),
        float(np.mean([(y == majority).mean() for _, y in held_out])),
    )


def _shuffled_representations(
    represent: Represent, rows: Interactions, positive_above: float, rng: np.random.Generator
) -> LabelledVectors | None:
    """Return the rows' representations and 0/1 labels in random order, or None if the model has no representations."""
    order = rng.permutation(len(rows))
    vectors = represent(rows.users[order], rows.items[order])
    if vectors is None:
        return None
    return np.asarray(vectors, dtype=np.float64), rows.labels[order] > positive_above
