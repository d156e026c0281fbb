"""What a method is written against. Every name that is not listed here is private."""

from mnar.methods._gradient import GradientMethod
from mnar.methods._method import Method, Task
from mnar.methods._pairs import Batch, Pairs
from mnar.methods._space import tune

__all__ = ["Batch", "GradientMethod", "Method", "Pairs", "Task", "tune"]
