"""What a method is written against. Every name that is not listed here is private."""

from mnar.methods.method import Method, Task
from mnar.methods.space import tune
from mnar.methods.training.loop import GradientMethod
from mnar.methods.training.pairs import Batch, Pairs

__all__ = ["Batch", "GradientMethod", "Method", "Pairs", "Task", "tune"]
