"""The plain model without any debiasing (Koren et al., 2009), and two references that are built on it.

    naive, mf-offset:   mean_B e
    pooled:             (1 − h)·mean_B e + h·mean_S ℓ(s + δ, y),   h = w·|S| / (w·|S| + |O|)

    O, B, S   the log, a batch of it, and the random rows: `task.log`, `batch`, `self.sample`
    e         the error ℓ(s, y) of a raw score s against its label y: `self.error`
    w, h      a random row's weight, and the random rows' share of all weight: `sample_weight`, `share`
    δ         a learned shift of the score from the log to the random rows: `self.delta`

The first loss is `GradientMethod`'s default, so `Naive` overrides nothing.
"""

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
    resting_score: float = tune_resting_score()  # c, which is added to every raw score


@dataclass
class Pooled(Naive):
    """[Σ_O ℓ(s, y) + w·Σ_S ℓ(s + δ, y)] / (|O| + w·|S|): the plain model on the log and the sample S together."""

    name = "pooled"
    title = "Plain model on the log plus random rows"
    needs_sample = True
    protocols = ("binary", "rating")
    # This is w, a random row's weight. A logged row has the weight 1.
    sample_weight: PositiveFloat = tune(3.0, low=0.1, high=100.0, log=True)

    def setup(self) -> None:
        """Batch the randomly shown rows, and create a learned shift from the log's scores to theirs."""
        self.sample = sample_batch(self.task, indexed=True)
        assert self.task.sample is not None
        # δ starts at the gap between the raw scores that would predict the two mean labels.
        log_score = self.task.feedback.score_for(self.task.log.labels.mean())
        sample_score = self.task.feedback.score_for(self.task.sample.labels.mean())
        self.delta = self.add(nn.ParameterList([torch.tensor(sample_score - log_score)]))

    def score(self, pairs: Pairs) -> Tensor:
        """Return each pair's score as if it were shown at random: the backbone's score plus a learned shift.

        δ shifts the random rows and not the log, because there it would learn to cancel the resting score.
        """
        scores: Tensor = self.model(pairs) + self.delta[0]
        return scores

    def loss(self, batch: Batch) -> Tensor:
        """Return the weighted mean error over the logged rows and the randomly shown rows together."""
        on_log = self.error(self.model(batch), batch.labels).mean()
        on_sample = self.error(self.score(self.sample), self.sample.labels).mean()
        share = self.sample_weight * len(self.sample) / (self.sample_weight * len(self.sample) + len(self.task.log))
        self.log_terms(on_log=on_log, on_sample=on_sample)
        return (1 - share) * on_log + share * on_sample
