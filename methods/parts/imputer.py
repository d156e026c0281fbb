"""The imputer is the second model of the doubly robust family. It guesses the labels of pairs that were not logged."""

from torch import Tensor, nn

from mnar.methods.training.loop import GradientMethod
from mnar.methods.training.pairs import Pairs


class Imputer:
    """A backbone that gives an imputed label's raw score: outright, or as a `residual` added to the predictor's."""

    def __init__(self, method: GradientMethod, decay: float, *, residual: bool) -> None:
        self.method, self.residual = method, residual
        self.model = method.new_model(decay=decay, centred=residual)
        if residual and self.model.offsets is not None:
            nn.init.zeros_(self.model.offsets.base)

    def scores(self, pairs: Pairs, predictor_scores: Tensor) -> Tensor:
        """Return the raw score of each pair's imputed label. No gradient reaches the predictor."""
        model_scores = self.model.forward(pairs)
        return predictor_scores.detach() + model_scores if self.residual else model_scores

    def error_misfit(self, predictor_scores: Tensor, imputer_scores: Tensor, labels: Tensor) -> Tensor:
        """Return the imputer's squared loss on each row: how far its imputed error or rating is from the truth.

        It compares errors on likes, (e − ê)², and labels on ratings, (m − y)².
        e and ê are the errors of the predictor's score s against the label y and against the imputed label m.
        On ratings (e − ê)² will not do, because it is also 0 at the mirror image m = 2s − y.
        """
        if not self.method.task.binary_labels:
            return self.method.error(imputer_scores, labels)
        # Cross-entropy is linear in its label: e − ê = (m − y)·s.
        return ((imputer_scores.sigmoid() - labels) * predictor_scores.detach()).square()
