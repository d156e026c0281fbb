"""StableDR: the imputer acts on the predictor only by moving the propensities."""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from mnar.methods import (
    Batch,
    GradientMethod,
    Imputer,
    Pairs,
    PropensityModel,
    Task,
    label_classes,
    self_normalised,
    tune,
    tune_decay,
)

# The source sums over this many pairs where we take means, so η keeps its published range.
_SOURCE_PAIRS = 384


class SmoothedNaiveBayes(nn.Module):
    """p̂_μ(y) = (n_y + μ)/(|O| + V·μ) · (|O| + μ)/(|D| + 2μ) / P_S(y)."""

    def __init__(self, task: Task, floor: float) -> None:
        super().__init__()
        classes, unbiased_shares = label_classes(task)
        self.n_logged, self.n_pairs = len(task.log), task.n_users * task.n_items
        self.floor = floor * self.n_logged / self.n_pairs
        self.binary = task.binary_labels
        self.classes = torch.tensor(classes, dtype=torch.int32, device=task.device)
        self.counts, self.unbiased_shares = (
            torch.tensor(values, dtype=torch.get_default_dtype(), device=task.device)
            for values in (np.bincount(classes, minlength=len(unbiased_shares)), unbiased_shares)
        )
        self.mu = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        return self.by_class().index_select(0, batch.take(self.classes))

    def of_missing_pair(self) -> Tensor:
        return self.by_class()[0] if self.binary else self.rate()

    def by_class(self) -> Tensor:
        logged_shares = (self.counts + self.mu) / (self.n_logged + len(self.counts) * self.mu)
        return (logged_shares * self.rate() / self.unbiased_shares).clamp(self.floor, 1)

    def rate(self) -> Tensor:
        return (self.n_logged + self.mu) / (self.n_pairs + 2 * self.mu)


@dataclass
class StableDr(GradientMethod):
    """Σ(e/p̂) / Σ(1/p̂), where p̂ learns from mean_D CE(p̂, o) + η·[mean_D (o/p̂)·(ê − mean_D ê)]²."""

    citation = """@inproceedings{li2023stabledr,
      author = {Li, H. and Zheng, C. and Wu, P.},
      title = {{StableDR}: Stabilized Doubly Robust Learning for Recommendation on Data
               Missing Not at Random},
      booktitle = {ICLR}, year = {2023}}"""
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))
    eta: float = tune(100.0, choices=(0.0, 1.0, 10.0, 100.0, 1000.0))

    def build(self, exposure: nn.Module, lr: float, imputer_decay: float) -> None:
        self.imputer = Imputer(self, imputer_decay, residual=not self.task.binary_labels)
        self.exposure = self.add(exposure, lr=lr)

    @abstractmethod
    def cross_entropy(self, p: Tensor, uniform: Pairs) -> Tensor:
        """mean_D CE(p̂, o), given the batch's p̂."""

    def step(self, batch: Batch) -> None:
        scores, p = self.model(batch), self.exposure(batch)

        imputer_scores = self.imputer.scores(batch, scores)
        misfit = self.imputer.error_misfit(scores, imputer_scores, batch.labels)
        self.minimise(self_normalised(misfit, p.detach()), self.imputer.model)

        with torch.no_grad():
            uniform = self.uniform(max(len(batch) // 4, 1024))
            uniform_scores = self.model(uniform)
            on_log = self.error(scores, self.prediction(imputer_scores))
            on_all = self.error(uniform_scores, self.prediction(self.imputer.scores(uniform, uniform_scores)))
        imbalance = self.density * ((on_log - on_all.mean()) / p).mean()
        self.minimise(self.cross_entropy(p, uniform) + self.eta * _SOURCE_PAIRS * imbalance.square(), self.exposure)
        self.log_terms(imbalance=imbalance)

        with torch.no_grad():
            self.constrain_exposure()
            p = self.exposure(batch)
        self.minimise(self_normalised(self.error(scores, batch.labels), p), self.model)

    def constrain_exposure(self) -> None:
        """Called after each of its steps."""


@dataclass
class SdrNb(StableDr):
    """Self-normalised weighting, with naive-Bayes propensities smoothed to balance the imputed errors."""

    name = "sdr-nb"
    title = "Stabilised doubly robust, naive-Bayes weights"
    needs_sample = True
    mu_lr: NonNegativeFloat = tune(0.01, low=0.01, high=150.0, log=True)
    imputer_decay: NonNegativeFloat = tune_decay(0.1)

    def setup(self) -> None:
        self.smoothed = SmoothedNaiveBayes(self.task, self.floor)
        self.build(self.smoothed, self.mu_lr, self.imputer_decay)

    def cross_entropy(self, p: Tensor, uniform: Pairs) -> Tensor:
        missing = (1 - self.smoothed.of_missing_pair()).clamp_min(1e-6)
        return -self.density * p.log().mean() - (1 - self.density) * missing.log()

    def constrain_exposure(self) -> None:
        self.smoothed.mu.clamp_(min=0)


@dataclass
class Sdr(StableDr):
    """Self-normalised weighting, with logistic propensities trained to balance the imputed errors."""

    name = "sdr"
    title = "Stabilised doubly robust"
    exposure_lr: NonNegativeFloat = tune(0.01, low=0.001, high=0.1, log=True)
    imputer_decay: NonNegativeFloat = tune_decay(0.1)

    def setup(self) -> None:
        logistic = PropensityModel(self.task, "logistic", floor=self.floor).requires_grad_()
        self.build(logistic, self.exposure_lr, self.imputer_decay)

    def cross_entropy(self, p: Tensor, uniform: Pairs) -> Tensor:
        """Every pair as if it were missing, corrected on the log."""
        as_missing = -(1 - self.exposure(uniform)).clamp_min(1e-6).log()
        cross_entropy: Tensor = as_missing.mean() - self.density * p.logit(1e-6).mean()
        return cross_entropy
