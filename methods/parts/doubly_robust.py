"""The two bases of the doubly robust family."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from mnar.methods.parts.imputer import Imputer
from mnar.methods.parts.reweighting import Reweighted
from mnar.methods.space import tune_decay
from mnar.methods.training.pairs import Batch, Pairs


@dataclass
class DoublyRobust(Reweighted):
    """mean_Q ê + ρ·mean_B (e − ê)/p̂, where ê is the error against an imputed label m."""

    draws: PositiveInt = 2  # uniform pairs per logged row

    @abstractmethod
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """m, without gradient. `scores` are the predictor's."""

    def imputed_error(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """ê."""
        return self.error(scores, self.imputed(pairs, scores))

    def propensity_of(self, batch: Batch) -> Tensor:
        """p̂, without gradient."""
        return batch.take(self.p)

    def loss(self, batch: Batch) -> Tensor:
        scores, uniform = self.model(batch), self.uniform(self.draws * len(batch))
        direct = self.imputed_error(uniform, self.model(uniform)).mean()
        residuals = self.error(scores, batch.labels) - self.imputed_error(batch, scores)
        correction = self.density * (residuals / self.propensity_of(batch)).mean()
        self.log_terms(direct=direct, correction=correction)
        return direct + correction


@dataclass
class JointLearning(DoublyRobust):
    """A second backbone imputes m. It takes a step on its weighted misfit before each of the predictor's."""

    imputer_decay: NonNegativeFloat = tune_decay(0.1)

    def setup(self) -> None:
        super().setup()
        self.imputer = Imputer(self, self.imputer_decay, residual=self.imputes_residuals())

    def imputes_residuals(self) -> bool:
        return not self.task.binary_labels

    @torch.no_grad()
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return self.prediction(self.imputer.scores(pairs, scores))

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        """The imputer's loss on each row. `scores` are the predictor's, without gradient."""
        return self.error(self.imputer.scores(batch, scores), batch.labels)

    def imputer_weight(self, p: Tensor) -> Tensor:
        return 1 / p

    def step_imputer(self, batch: Batch) -> None:
        with torch.no_grad():
            scores, weights = self.model(batch), self.imputer_weight(self.propensity_of(batch))
        misfit = (weights / weights.mean().clamp_min(1e-12) * self.misfit(batch, scores)).mean()
        self.log_terms(misfit=misfit)
        self.minimise(misfit, self.imputer.model)

    def step(self, batch: Batch) -> None:
        self.step_imputer(batch)
        self.minimise(self.loss(batch), self.model)
