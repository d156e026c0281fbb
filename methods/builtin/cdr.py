"""CDR: an imputed error is kept only where dropout hardly moves it."""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from mnar.methods import Batch, JointLearning, Pairs, tune

_DROPOUT_DRAWS = 10


@dataclass
class Cdr(JointLearning):
    """Doubly robust with γ·ê for ê, where γ is 1 if ê's deviation under dropout is below η times its mean."""

    name = "cdr"
    title = "Conservative doubly robust"
    citation = """@inproceedings{song2023cdr,
      author = {Song, Z. and Chen, J. and Zhou, S. and Shi, Q. and Feng, Y. and Chen, C. and Wang, C.},
      title = {{CDR}: Conservative Doubly Robust Learning for Debiased Recommendation},
      booktitle = {CIKM}, year = {2023}}"""
    eta: NonNegativeFloat = tune(1.0, choices=(0.1, 0.5, 1.0, 3.0, 50.0))
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        return self.imputer.error_misfit(scores, self.imputer.scores(batch, scores), batch.labels)

    def loss(self, batch: Batch) -> Tensor:
        # A dimension must survive in both embeddings. B and Q share the draws, so that a pair has one γ.
        survival, head = (1 - self.dropout) ** 2, self.imputer.model.head.detach()
        self.dropped_heads = head * (torch.rand(_DROPOUT_DRAWS, self.dim, device=self.device) < survival) / survival
        return super().loss(batch)

    def imputed_error(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return self.gamma(pairs, scores) * super().imputed_error(pairs, scores)

    @torch.no_grad()
    def gamma(self, pairs: Pairs, scores: Tensor) -> Tensor:
        model = self.imputer.model
        drawn = model.add_biases(pairs, torch.stack(model.project(pairs, *self.dropped_heads)))
        if self.imputes_residuals():
            drawn = drawn + scores
        errors = self.error(scores.expand_as(drawn), self.prediction(drawn))
        mean = errors.mean(0)
        deviation = (errors - mean).square().mean(0).sqrt()
        gamma = (deviation < self.eta * mean).to(scores.dtype)
        self.log_terms(kept=gamma.mean())
        return gamma
