"""Training on the log as it is."""

from dataclasses import dataclass
from typing import ClassVar

from mnar.methods import GradientMethod, tune_resting_score


@dataclass
class Naive(GradientMethod):
    """The backbone alone, on the mean error over the log; among clicks, with sampled negatives."""

    name = "naive"
    title = "Plain model, no debiasing"
    protocols: ClassVar[tuple[str, ...]] = ("binary", "rating", "implicit")
    citation = """@article{koren2009mf,
      author = {Koren, Y. and Bell, R. and Volinsky, C.},
      title = {Matrix Factorization Techniques for Recommender Systems},
      journal = {Computer}, year = {2009}}"""


@dataclass
class MfOffset(Naive):
    """Plain MF plus one searched constant: a·b + c."""

    name = "mf-offset"
    title = "Plain MF plus a searched constant"
    protocols = ("binary", "rating")
    only_backbone = "mf"
    resting_score: float = tune_resting_score()
