"""DR-BIAS and DR-MSE (Dai et al., 2022): DR-JL, with an imputer that lowers the loss's bias, or its variance too.

The predictor minimises the usual doubly robust loss, `DoublyRobust.loss`. The imputer minimises Σ_B w·δ / Σ_B w:

    DR-BIAS:   w = (1 − p̂)²/p̂³
    DR-MSE:    w = ξ·(1 − p̂)²/p̂³ + (1 − ξ)·(1 − p̂)/p̂²

    B, p̂   a batch of the log, and a row's propensity: `batch`, `p`
    w      a row's weight in the imputer's loss: `imputer_weight`
    δ      the imputer's loss on a row: `misfit`. On likes it is (e − ê)², the squared gap between the predictor's
           errors against the label y and against the imputed label m. On ratings it is (m − y)²

Our ξ is one searched number, while the paper can learn one for each pair.
"""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from torch import Tensor

from mnar.methods import Batch, JointLearning, tune


@dataclass
class DrBias(JointLearning):
    """Doubly robust, with an imputer that minimises the bias."""

    name = "dr-bias"
    title = "Doubly robust, minimising bias"
    citation = """@inproceedings{dai2022generalized,
      author = {Dai, Q. and Li, H. and Wu, P. and Dong, Z. and Zhou, X.-H. and Zhang, R. and Zhang, R. and Sun, J.},
      title = {A Generalized Doubly Robust Learning Framework for Debiasing Post-click Conversion Rate Prediction},
      booktitle = {KDD}, year = {2022}}"""

    def imputer_weight(self, p: Tensor) -> Tensor:
        """Return each row's weight in the imputer's loss, chosen to minimise the doubly robust loss's bias."""
        return (1 - p).square() / p**3

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        """Return the imputer's squared loss on each row: how far its imputed error or rating is from the truth."""
        return self.imputer.error_misfit(scores, self.imputer.scores(batch, scores), batch.labels)


@dataclass
class DrMse(DrBias):
    """Doubly robust, with an imputer that minimises ξ·bias + (1 − ξ)·variance."""

    name = "dr-mse"
    title = "Doubly robust, minimising bias and variance"
    # ξ, the share of the weight that lowers the bias. The rest lowers the variance.
    xi: Annotated[float, Field(ge=0, le=1)] = tune(0.5, choices=(0.1, 0.25, 0.5, 0.75, 0.9))

    def imputer_weight(self, p: Tensor) -> Tensor:
        """Return each row's weight in the imputer's loss: a mix of the bias- and variance-minimising weights."""
        return self.xi * super().imputer_weight(p) + (1 - self.xi) * (1 - p) / p.square()
