"""CDR (Song et al., 2023): doubly robust, keeping an imputed error only where dropout hardly changes it.

    mean_Q γ·ê + ρ·mean_B (e − γ·ê)/p̂,   γ = 1 if sd(ê) < η·mean(ê), and otherwise 0

    B, Q   a batch of the log, and pairs drawn uniformly from all pairs
    ρ, p̂   the log's density, and a row's propensity: `self.density`, `self.p`
    e, ê   a pair's error against its label, and against its imputed label
    γ      whether ê is kept: `gamma`. The mean and sd of ê are taken over ten draws of dropout in the imputer

The imputer is trained as in DR-JL, but on (e − ê)² where the labels are likes. As in the paper, we test the standard
deviation. The authors' code tests the variance. Our dropout acts on a pair's representation, and not on its embeddings.
"""

from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor
from torch.nn.functional import softplus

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
    eta: NonNegativeFloat = tune(1.0, choices=(0.1, 0.5, 1.0, 3.0, 50.0))  # η, the bound on sd(ê)/mean(ê)
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5  # the chance that a dimension of an embedding is dropped

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        """Return the imputer's squared loss on each row: how far its imputed error or rating is from the truth."""
        return self.imputer.error_misfit(scores, self.imputer.scores(batch, scores), batch.labels)

    def loss(self, batch: Batch) -> Tensor:
        """Return the doubly robust loss, keeping only the imputed errors that are steady under dropout.

        It first draws this step's dropout, which `gamma` reads.
        """
        # A dimension must survive in both embeddings. B and Q share the draws, so that a pair has one γ.
        survival = (1 - self.dropout) ** 2
        survives = torch.rand(_DROPOUT_DRAWS, self.dim, device=self.device) < survival
        # A score is head·representation, so masking the head is the same as masking the representation.
        self.dropped_heads = self.imputer.model.head.detach() * survives / survival
        return super().loss(batch)

    def imputed_error(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return each pair's error against its imputed label, or 0 where that error is unsteady under dropout."""
        return self.gamma(pairs, scores) * super().imputed_error(pairs, scores)

    @torch.no_grad()
    def gamma(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return 1 for each pair whose imputed error is steady under dropout, and 0 for every other pair."""
        model = self.imputer.model
        projections = torch.stack(model.project(pairs, *self.dropped_heads))  # draws × pairs
        imputer_scores = model.add_biases(pairs, projections)
        if self.imputes_residuals():
            imputer_scores = imputer_scores + scores
        if self.task.binary_labels:  # cross-entropy is linear in its label, so one softplus serves all the draws
            errors = softplus(scores).addcmul(imputer_scores.sigmoid(), scores, value=-1)
        else:
            errors = (imputer_scores - scores).square()
        mean = errors.mean(0)
        deviation = (errors - mean).square().mean(0).sqrt()
        gamma = (deviation < self.eta * mean).to(scores.dtype)
        self.log_terms(kept=gamma.mean())
        return gamma
