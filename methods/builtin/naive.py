"""Training on the rows as they are."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from mnar.methods import Batch, GradientMethod, Pairs, sample_batch, tune, tune_resting_score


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
    title = "Plain MF plus a tuned constant"
    protocols = ("binary", "rating")
    only_backbone = "mf"
    resting_score: float = tune_resting_score()


@dataclass
class Pooled(Naive):
    """[Σ_O ℓ(s, y) + w·Σ_S ℓ(s + δ, y)] / (|O| + w·|S|): the plain model on the log and the sample S together."""

    name = "pooled"
    title = "Plain model on the log plus random rows"
    needs_sample = True
    protocols = ("binary", "rating")
    sample_weight: PositiveFloat = tune(3.0, low=0.1, high=100.0, log=True)  # w

    def setup(self) -> None:
        self.sample = sample_batch(self.task, indexed=True)
        assert self.task.sample is not None
        of_log, of_sample = (
            self.task.feedback.score_for(rows.labels.mean()) for rows in (self.task.log, self.task.sample)
        )
        self.delta = self.add(nn.ParameterList([torch.tensor(of_sample - of_log)]))  # it starts at the gap in means

    def score(self, pairs: Pairs) -> Tensor:
        """On the log's side, δ would learn to cancel the resting score."""
        scores: Tensor = self.model(pairs) + self.delta[0]
        return scores

    def loss(self, batch: Batch) -> Tensor:
        on_log = self.error(self.model(batch), batch.labels).mean()
        on_sample = self.error(self.score(self.sample), self.sample.labels).mean()
        share = self.sample_weight * len(self.sample) / (self.sample_weight * len(self.sample) + len(self.task.log))
        self.log_terms(on_log=on_log, on_sample=on_sample)
        return (1 - share) * on_log + share * on_sample
