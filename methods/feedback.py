"""The kinds of label that methods learn from. Each has its loss, and its link from raw scores to predictions."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from mnar.datasets.dataset import Floats
from mnar.methods.space import Range, RestingScores


class Feedback(ABC):
    """A kind of label, with its loss and its way of turning a model's raw scores into predictions."""

    name: ClassVar[str]  # the built-in protocol that gives such labels, as a method's `protocols` lists it
    binary_labels: ClassVar[bool]
    clicks_only: ClassVar[bool] = False  # whether the log keeps only its positive rows
    wording: ClassVar[str]  # describes the labels under tables, with the threshold filled in

    @abstractmethod
    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of each raw score against its label."""

    @abstractmethod
    def slope_at_zero(self, labels: Floats) -> Floats:
        """Return the derivative of each label's loss with respect to the raw score, at a raw score of 0."""

    @abstractmethod
    def prediction(self, scores: Tensor) -> Tensor:
        """Turn raw scores into predictions on the labels' scale: probabilities, or ratings."""

    @abstractmethod
    def reported(self, scores: Floats) -> Floats:
        """Turn raw scores into final predictions in NumPy's double precision, in which close scores stay apart."""

    @abstractmethod
    def score_for(self, prediction: float) -> float:
        """Return the raw score that gives this prediction."""

    @abstractmethod
    def resting_scores(self, label_range: tuple[float, float]) -> Range:
        """Return the range to search for the constant raw score of a pair that the log says nothing about."""


class BinaryFeedback(Feedback):
    """Labels of 0 and 1. A raw score is a logit, and the loss is cross-entropy."""

    name = "binary"
    binary_labels = True
    wording = "the label is 1 if above {threshold}, else 0; the loss is cross-entropy"

    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Return the cross-entropy of each logit against its label."""
        return binary_cross_entropy_with_logits(scores, labels, reduction="none")

    def slope_at_zero(self, labels: Floats) -> Floats:
        """Return the derivative of each label's cross-entropy with respect to the logit, at a logit of 0."""
        return 0.5 - labels

    def prediction(self, scores: Tensor) -> Tensor:
        """Turn logits into probabilities."""
        return scores.sigmoid()

    def reported(self, scores: Floats) -> Floats:
        """Turn logits into the final probabilities in NumPy, with NaN for a logit that is not finite."""
        with np.errstate(over="ignore"):
            probabilities = 1 / (1 + np.exp(-scores))  # this is SciPy's expit, and three times as fast
        # An infinite score must fail the fit, not pass as a probability of 0 or 1.
        return np.where(np.isfinite(scores), probabilities, np.nan)

    def score_for(self, prediction: float) -> float:
        """Return the logit of a probability, which is first kept away from 0 and 1."""
        return float(logit(np.clip(prediction, 1e-6, 1 - 1e-6)))

    def resting_scores(self, label_range: tuple[float, float]) -> Range:
        """Return the range to search for the constant logit of a pair that the log says nothing about."""
        return RestingScores()


class ImplicitFeedback(BinaryFeedback):
    """Clicks: binary labels, of which the log holds only the ones."""

    name = "implicit"
    clicks_only = True
    wording = "a label above {threshold} is a click, and methods see the log's clicks and nothing else"


class RatingFeedback(Feedback):
    """Graded labels. A raw score is the predicted rating itself, and the loss is the squared error."""

    name = "rating"
    binary_labels = False
    wording = "labels keep their values, and are positive if above {threshold}; the loss is the squared error"

    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        """Return the squared error of each predicted rating."""
        return mse_loss(scores, labels, reduction="none")

    def slope_at_zero(self, labels: Floats) -> Floats:
        """Return the derivative of each label's squared error with respect to the score, at a score of 0."""
        return -2 * labels

    def prediction(self, scores: Tensor) -> Tensor:
        """Return the raw scores unchanged, since they are the predicted ratings."""
        return scores

    def reported(self, scores: Floats) -> Floats:
        """Return the raw scores unchanged, since they are the final predicted ratings."""
        return scores

    def score_for(self, prediction: float) -> float:
        """Return the raw score that predicts this rating, which is the rating itself."""
        return float(prediction)

    def resting_scores(self, label_range: tuple[float, float]) -> Range:
        """Return the range to search for the constant rating of a pair that the log says nothing about."""
        low, high = label_range
        return Range(low - (high - low) / 2, high - (high - low) / 4)


FEEDBACK: dict[str, Feedback] = {kind.name: kind for kind in (BinaryFeedback(), RatingFeedback(), ImplicitFeedback())}
