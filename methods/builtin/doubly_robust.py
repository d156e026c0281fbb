"""The doubly robust loss, with a constant imputed label or a learned one."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from mnar.methods import Batch, Imputer, Pairs, Reweighted, self_normalised, tune_decay


@dataclass
class DoublyRobust(Reweighted):
    """mean_Q ê + ρ·mean_B (e − ê)/p̂, where ê is the error against an imputed label m."""

    draws: PositiveInt = 2  # uniform pairs per logged row

    @abstractmethod
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """m, without gradient."""

    def loss(self, batch: Batch) -> Tensor:
        return self.doubly_robust(batch, self.model(batch))

    def doubly_robust(self, batch: Batch, scores: Tensor) -> Tensor:
        uniform = self.uniform(self.draws * len(batch))
        uniform_scores = self.model(uniform)
        direct = self.error(uniform_scores, self.imputed(uniform, uniform_scores))
        correction = self.error(scores, batch.labels) - self.error(scores, self.imputed(batch, scores))
        return direct.mean() + self.density * (correction / batch.take(self.p)).mean()


@dataclass
class DrUi(DoublyRobust):
    """Doubly robust, imputing the log's reweighted mean label."""

    name = "dr-ui"
    citation = """@inproceedings{saito2019dr,
      author = {Saito, Y. and Sakata, H. and Nakata, K.},
      title = {Doubly Robust Prediction and Evaluation Methods Improve Uplift Modeling
               for Observational Data},
      booktitle = {SDM}, year = {2019}}"""
    propensity: str = "user-item"

    def setup(self) -> None:
        super().setup()
        self.m = self_normalised(self.p.new_tensor(self.task.log.labels), self.p)

    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return self.m


@dataclass
class DrNb(DrUi):
    """Doubly robust with naive-Bayes propensities, imputing the unbiased sample's mean label."""

    name = "dr-nb"
    needs_sample = True
    propensity: str = "naive-bayes"
    power: float = 1.0

    def setup(self) -> None:
        super().setup()
        assert self.task.sample is not None
        self.m = self.p.new_tensor(self.task.sample.labels.mean())


@dataclass
class DrJl(DoublyRobust):
    """Doubly robust, with an imputer that is learned jointly."""

    name = "dr-jl"
    citation = """@inproceedings{wang2019drjl,
      author = {Wang, X. and Zhang, R. and Sun, Y. and Qi, J.},
      title = {Doubly Robust Joint Learning for Recommendation on Data Missing Not at Random},
      booktitle = {ICML}, year = {2019}}"""
    imputer_decay: NonNegativeFloat = tune_decay(0.1)

    def setup(self) -> None:
        super().setup()
        self.imputer = Imputer(self, self.imputer_decay, residual=self.imputes_residuals())
        weights = self.imputer_weight(self.p)
        self.w = weights / weights.mean().clamp_min(1e-12)

    def imputes_residuals(self) -> bool:
        return not self.task.binary_labels

    def imputer_weight(self, p: Tensor) -> Tensor:
        return 1 / p

    @torch.no_grad()
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return self.prediction(self.imputer.scores(pairs, scores))

    def step(self, batch: Batch) -> None:
        scores = self.model(batch)
        misfit = self.error(self.imputer.scores(batch, scores), batch.labels)
        self.minimise((batch.take(self.w) * misfit).mean(), self.imputer.model)
        self.minimise(self.doubly_robust(batch, scores), self.model)


@dataclass
class Mrdr(DrJl):
    """Doubly robust, with an imputer that restarts from the predictor and minimises the variance."""

    name = "mrdr"
    citation = """@inproceedings{guo2021mrdr,
      author = {Guo, S. and Zou, L. and Liu, Y. and Ye, W. and Cheng, S. and Wang, S. and Chen, H.
                and Yin, D. and Chang, Y.},
      title = {Enhanced Doubly Robust Learning for Debiasing Post-click Conversion Rate Estimation},
      booktitle = {SIGIR}, year = {2021}}"""

    def imputes_residuals(self) -> bool:
        return False

    def imputer_weight(self, p: Tensor) -> Tensor:
        return (1 - p) / p.square()

    @torch.no_grad()
    def start_epoch(self, epoch: int) -> None:
        for phi, theta in zip(self.imputer.model.parameters(), self.model.parameters(), strict=True):
            phi.copy_(theta)
