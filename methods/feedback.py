"""The kinds of label that methods learn from. Each has its loss, and its link from raw scores to predictions."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy.special import expit, logit
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from mnar.datasets.dataset import Floats
from mnar.methods.space import Range, RestingScores


class Feedback(ABC):
    name: ClassVar[str]  # of the built-in protocol that gives it, which is what a method's `protocols` lists
    binary_labels: ClassVar[bool]
    clicks_only: ClassVar[bool] = False  # the log is cut to its positives
    wording: ClassVar[str]  # printed under tables, with the threshold filled in

    @abstractmethod
    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        """The loss of each raw score."""

    @abstractmethod
    def slope_at_zero(self, labels: Floats) -> Floats:
        """The derivative of each loss at a raw score of 0."""

    @abstractmethod
    def prediction(self, scores: Tensor) -> Tensor:
        """Raw scores on the label's scale."""

    @abstractmethod
    def reported(self, scores: Floats) -> Floats:
        """`prediction` in double precision, where close scores stay apart."""

    @abstractmethod
    def score_for(self, prediction: float) -> float:
        """The raw score that gives this prediction."""

    @abstractmethod
    def resting_scores(self, label_range: tuple[float, float]) -> Range:
        """The raw scores at which a pair that the log knows nothing of might best rest."""


class BinaryFeedback(Feedback):
    name = "binary"
    binary_labels = True
    wording = "the label is 1 if above {threshold}, else 0; the loss is cross-entropy"

    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        return binary_cross_entropy_with_logits(scores, labels, reduction="none")

    def slope_at_zero(self, labels: Floats) -> Floats:
        return 0.5 - labels

    def prediction(self, scores: Tensor) -> Tensor:
        return scores.sigmoid()

    def reported(self, scores: Floats) -> Floats:
        # An infinite score must fail the fit, not pass as a probability of 0 or 1.
        return np.where(np.isfinite(scores), expit(scores), np.nan)

    def score_for(self, prediction: float) -> float:
        return float(logit(np.clip(prediction, 1e-6, 1 - 1e-6)))

    def resting_scores(self, label_range: tuple[float, float]) -> Range:
        return RestingScores()


class ImplicitFeedback(BinaryFeedback):
    name = "implicit"
    clicks_only = True
    wording = "a label above {threshold} is a click, and methods see the log's clicks and nothing else"


class RatingFeedback(Feedback):
    name = "rating"
    binary_labels = False
    wording = "labels keep their values, and are positive if above {threshold}; the loss is the squared error"

    def error(self, scores: Tensor, labels: Tensor) -> Tensor:
        return mse_loss(scores, labels, reduction="none")

    def slope_at_zero(self, labels: Floats) -> Floats:
        return -2 * labels

    def prediction(self, scores: Tensor) -> Tensor:
        return scores

    def reported(self, scores: Floats) -> Floats:
        return scores

    def score_for(self, prediction: float) -> float:
        return float(prediction)

    def resting_scores(self, label_range: tuple[float, float]) -> Range:
        low, high = label_range
        return Range(low - (high - low) / 2, high - (high - low) / 4)


FEEDBACK: dict[str, Feedback] = {each.name: each for each in (BinaryFeedback(), RatingFeedback(), ImplicitFeedback())}
