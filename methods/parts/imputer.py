"""The second model of the doubly robust family, which guesses labels that were not logged."""

from torch import Tensor, nn

from mnar.methods.training.loop import GradientMethod
from mnar.methods.training.pairs import Pairs


class Imputer:
    """A backbone that gives the imputed label's raw score: outright, or as a residual of the predictor's."""

    def __init__(self, method: GradientMethod, decay: float, *, residual: bool) -> None:
        self.method, self.residual = method, residual
        self.model = method.new_model(decay=decay, centred=residual)
        if residual and self.model.offsets is not None:
            nn.init.zeros_(self.model.offsets.base)

    def scores(self, pairs: Pairs, predictor_scores: Tensor) -> Tensor:
        own = self.model.forward(pairs)
        return predictor_scores.detach() + own if self.residual else own

    def error_misfit(self, predictor_scores: Tensor, imputer_scores: Tensor, labels: Tensor) -> Tensor:
        """(e − ê)² on binary labels. On ratings that has a second, mirrored zero, so it is (m − y)²."""
        if not self.method.task.binary_labels:
            return self.method.error(imputer_scores, labels)
        # Cross-entropy is linear in its label: e − ê = (m − y)·s.
        return ((imputer_scores.sigmoid() - labels) * predictor_scores.detach()).square()
