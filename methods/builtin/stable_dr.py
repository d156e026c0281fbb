"""StableDR: the imputer acts on the predictor only by moving the propensities."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from mnar.methods import Batch, GradientMethod, Imputer, Task, label_classes, self_normalised, tune, tune_decay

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

    def forward(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """p̂ for the batch's rows, and for a pair that was not logged."""
        rate = (self.n_logged + self.mu) / (self.n_pairs + 2 * self.mu)
        logged_shares = (self.counts + self.mu) / (self.n_logged + len(self.counts) * self.mu)
        p = (logged_shares * rate / self.unbiased_shares).clamp(self.floor, 1)
        return p.index_select(0, batch.take(self.classes)), p[0] if self.binary else rate


@dataclass
class SdrNb(GradientMethod):
    """Self-normalised weighting, with naive-Bayes propensities smoothed to balance the imputed errors."""

    name = "sdr-nb"
    needs_sample = True
    citation = """@inproceedings{li2023stabledr,
      author = {Li, H. and Zheng, C. and Wu, P.},
      title = {{StableDR}: Stabilized Doubly Robust Learning for Recommendation on Data
               Missing Not at Random},
      booktitle = {ICLR}, year = {2023}}"""
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))
    eta: float = tune(100.0, choices=(0.0, 1.0, 10.0, 100.0, 1000.0))
    mu_lr: NonNegativeFloat = tune(0.01, low=0.01, high=150.0, log=True)
    imputer_decay: NonNegativeFloat = tune_decay(0.1)

    def setup(self) -> None:
        self.imputer = Imputer(self, self.imputer_decay, residual=not self.task.binary_labels)
        self.exposure = self.add(SmoothedNaiveBayes(self.task, self.floor), lr=self.mu_lr)

    def step(self, batch: Batch) -> None:
        scores = self.model(batch)
        p, p_missing = self.exposure(batch)

        imputer_scores = self.imputer.scores(batch, scores)
        misfit = self.imputer.error_misfit(scores, imputer_scores, batch.labels)
        self.minimise(self_normalised(misfit, p.detach()), self.imputer.model)

        with torch.no_grad():
            uniform = self.uniform(max(len(batch) // 4, 1024))
            uniform_scores = self.model(uniform)
            on_log = self.error(scores, self.prediction(imputer_scores))
            on_all = self.error(uniform_scores, self.prediction(self.imputer.scores(uniform, uniform_scores)))
        self.minimise(self.exposure_loss(p, p_missing, on_log - on_all.mean()), self.exposure)

        with torch.no_grad():
            self.exposure.mu.clamp_(min=0)
            p, _ = self.exposure(batch)
        self.minimise(self_normalised(self.error(scores, batch.labels), p), self.model)

    def exposure_loss(self, p: Tensor, p_missing: Tensor, centred_errors: Tensor) -> Tensor:
        rho = self.density
        cross_entropy = -rho * p.log().mean() - (1 - rho) * (1 - p_missing).clamp_min(1e-6).log()
        imbalance = rho * (centred_errors / p).mean()
        return cross_entropy + self.eta * _SOURCE_PAIRS * imbalance.square()
