"""What the methods that weight by inverse propensities have in common."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat
from torch import Tensor

from mnar.methods.method import Task
from mnar.methods.propensities import require_estimable
from mnar.methods.space import tune
from mnar.methods.training.loop import GradientMethod


def self_normalised(errors: Tensor, p: Tensor) -> Tensor:
    """Σ(e/p̂) / Σ(1/p̂)."""
    return (errors / p).sum() / (1 / p).sum()


@dataclass
class Reweighted(GradientMethod):
    """A method with a frozen propensity `self.p` for each row of the log."""

    propensity: str = "item"
    power: float = tune(1.0, choices=(0.5, 1.0))
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        require_estimable(task, self.propensity)

    def setup(self) -> None:
        self.p = self.propensities(self.propensity, self.power, self.floor)
