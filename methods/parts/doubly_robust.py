"""The base classes of the doubly robust family, which train on imputed labels and correct that with the log's labels.

    the predictor minimises                    mean_Q ê + ρ·mean_B (e − ê)/p̂
    an imputer, if there is one, minimises     Σ_B w·δ / Σ_B w

    B, Q   a batch of the log, and pairs drawn uniformly from all pairs: `batch`, `uniform`
    ρ, p̂   the log's density, and a row's propensity: `self.density`, `propensity_of`
    m      a pair's imputed label: `imputed`
    e, ê   the predictor's error against the label, and against m: `error`, `imputed_error`
    δ, w   the imputer's loss on a row, and that row's weight: `misfit`, `imputer_weight`

The loss estimates the mean error over all pairs without bias if either p̂ or ê is right.
"""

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
    """A method with the doubly robust loss. A subclass supplies the imputed labels."""

    draws: PositiveInt = 2  # uniform pairs per logged row

    @abstractmethod
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return each pair's imputed label, without gradient. `scores` are the predictor's raw scores."""

    def imputed_error(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return the error of each of the predictor's `scores` against the pair's imputed label."""
        return self.error(scores, self.imputed(pairs, scores))

    def propensity_of(self, batch: Batch) -> Tensor:
        """Return the estimated propensity of each row of the batch, without gradient."""
        return batch.take(self.p)

    def loss(self, batch: Batch) -> Tensor:
        """Return the doubly robust loss: the mean imputed error, plus an IPS correction from the logged rows."""
        scores = self.model(batch)
        uniform = self.uniform(self.draws * len(batch))
        direct = self.imputed_error(uniform, self.model(uniform)).mean()
        residuals = self.error(scores, batch.labels) - self.imputed_error(batch, scores)
        correction = self.density * (residuals / self.propensity_of(batch)).mean()
        self.log_terms(direct=direct, correction=correction)
        return direct + correction


@dataclass
class JointLearning(DoublyRobust):
    """A doubly robust method whose labels a second backbone imputes. The imputer steps before the predictor does."""

    imputer_decay: NonNegativeFloat = tune_decay(0.1)  # the imputer's weight decay

    def setup(self) -> None:
        """Estimate the propensities, and build the second backbone that imputes labels."""
        super().setup()
        self.imputer = Imputer(self, self.imputer_decay, residual=self.imputes_residuals())

    def imputes_residuals(self) -> bool:
        """Whether the imputer learns a correction to the predictor's score: by default, only on ratings."""
        return not self.task.binary_labels

    @torch.no_grad()
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return the label that the imputation model predicts for each pair, without gradient."""
        return self.prediction(self.imputer.scores(pairs, scores))

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        """Return the imputation model's loss on each logged row, given the predictor's detached `scores`."""
        return self.error(self.imputer.scores(batch, scores), batch.labels)

    def imputer_weight(self, p: Tensor) -> Tensor:
        """Return each row's weight in the imputer's loss, by default the inverse of its propensity `p`."""
        return 1 / p

    def step_imputer(self, batch: Batch) -> None:
        """Train the imputation model for one step on its propensity-weighted loss over the batch."""
        with torch.no_grad():
            scores = self.model(batch)
            weights = self.imputer_weight(self.propensity_of(batch))
        misfit = (weights / weights.mean().clamp_min(1e-12) * self.misfit(batch, scores)).mean()
        self.log_terms(misfit=misfit)
        self.minimise(misfit, self.imputer.model)

    def step(self, batch: Batch) -> None:
        """Train the imputation model for one step, and then the predictor on the doubly robust loss."""
        self.step_imputer(batch)
        self.minimise(self.loss(batch), self.model)
