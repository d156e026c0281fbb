"""The base class and the self-normalised mean of the methods that weight errors by inverse propensities."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat
from torch import Tensor

from mnar.methods.method import Task
from mnar.methods.propensities import require_estimable
from mnar.methods.space import tune
from mnar.methods.training.loop import GradientMethod


def self_normalised(errors: Tensor, p: Tensor) -> Tensor:
    """Return the self-normalised (SNIPS) mean of the errors, weighted by the inverses of the propensities `p`."""
    return (errors / p).sum() / (1 / p).sum()


@dataclass
class Reweighted(GradientMethod):
    """A method that estimates a propensity p̂ for each row of the log before training, and keeps it in `self.p`."""

    propensity: str = "item"  # the estimator of p̂. This one follows the item's number of rows
    power: float = tune(1.0, choices=(0.5, 1.0))  # the estimate's exponent. Below 1 it flattens the weights
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))  # the least p̂, as a multiple of the log's density

    def check_task(self, task: Task) -> None:
        """Raise an error if the backbone or the chosen propensity estimator cannot be used on this task."""
        super().check_task(task)
        require_estimable(task, self.propensity)

    def setup(self) -> None:
        """Estimate the propensity of each row of the log, and keep it in `self.p`."""
        self.p = self.propensities(self.propensity, self.power, self.floor)
