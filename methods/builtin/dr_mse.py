"""DR-BIAS and DR-MSE: the imputer's weight follows the bias of the doubly robust loss, or its mean squared error."""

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
        return (1 - p).square() / p**3

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        return self.imputer.error_misfit(scores, self.imputer.scores(batch, scores), batch.labels)


@dataclass
class DrMse(DrBias):
    """Doubly robust, with an imputer that minimises ξ·bias + (1 − ξ)·variance."""

    name = "dr-mse"
    title = "Doubly robust, minimising bias and variance"
    xi: Annotated[float, Field(ge=0, le=1)] = tune(0.5, choices=(0.1, 0.25, 0.5, 0.75, 0.9))

    def imputer_weight(self, p: Tensor) -> Tensor:
        return self.xi * super().imputer_weight(p) + (1 - self.xi) * (1 - p) / p.square()
