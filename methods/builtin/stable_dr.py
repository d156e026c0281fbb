"""StableDR (Li et al., 2023): self-normalised weighting, with propensities that learn to balance the imputed errors.

The imputer acts on the predictor only by moving the propensities. Each step trains three models in turn:

    1. the imputer on        Σ_B (δ/p̂) / Σ_B (1/p̂)
    2. the propensities on   mean_D CE(p̂, o) + 384·η·[ρ·mean_B (ê − mean_Q ê)/p̂]²
    3. the predictor on      Σ_B (e/p̂) / Σ_B (1/p̂)

    D, B, Q   all pairs, a batch of the log, and pairs drawn uniformly from D: `batch`, `uniform`
    o, ρ      1 if a pair is in the log, and otherwise 0; the log's density: `self.density`
    p̂         a row's propensity: `p`, from the model `self.exposure`
    e, ê      the predictor's error against the label, and against the imputed label: `self.error`, `imputed_errors`
    δ         the imputer's loss on a row: `misfit`

The authors' code is our `sdr-nb`. Our `sdr` has a logistic propensity in place of naive Bayes. Unlike that code, we
take means in step 2 and not sums, and keep the smoothing μ at 0 or above.
"""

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


@dataclass
class StableDr(GradientMethod):
    """The three steps that both forms of StableDR share. A subclass supplies the propensity model."""

    citation = """@inproceedings{li2023stabledr,
      author = {Li, H. and Zheng, C. and Wu, P.},
      title = {{StableDR}: Stabilized Doubly Robust Learning for Recommendation on Data
               Missing Not at Random},
      booktitle = {ICLR}, year = {2023}}"""
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))  # the least p̂, as a multiple of ρ
    eta: float = tune(100.0, choices=(0.0, 1.0, 10.0, 100.0, 1000.0))  # η weighs the squared imbalance in step 2

    def build(self, exposure: nn.Module, lr: float, imputer_decay: float) -> None:
        """Create the imputer, and register the propensity model `exposure` with the learning rate `lr`."""
        self.imputer = Imputer(self, imputer_decay, residual=not self.task.binary_labels)
        self.exposure = self.add(exposure, lr=lr)

    @abstractmethod
    def cross_entropy(self, p: Tensor, uniform: Pairs) -> Tensor:
        """Return the propensity model's cross-entropy on which pairs are logged, averaged over all pairs.

        That is mean_D CE(p̂, o). `p` is p̂ on the batch.
        """

    def step(self, batch: Batch) -> None:
        """Train the imputer, then the propensities to balance imputed errors, then the predictor by SNIPS."""
        scores = self.model(batch)
        p = self.exposure(batch)

        # 1. The imputer.
        imputer_scores = self.imputer.scores(batch, scores)
        misfit = self.imputer.error_misfit(scores, imputer_scores, batch.labels)
        self.minimise(self_normalised(misfit, p.detach()), self.imputer.model)

        # 2. The propensities.
        with torch.no_grad():
            uniform = self.uniform(max(len(batch) // 4, 1024))
            uniform_scores = self.model(uniform)
            imputed_errors = self.error(scores, self.prediction(imputer_scores))
            uniform_labels = self.prediction(self.imputer.scores(uniform, uniform_scores))
            mean_imputed_error = self.error(uniform_scores, uniform_labels).mean()
        imbalance = self.density * ((imputed_errors - mean_imputed_error) / p).mean()
        self.minimise(self.cross_entropy(p, uniform) + self.eta * _SOURCE_PAIRS * imbalance.square(), self.exposure)
        self.log_terms(imbalance=imbalance)

        # 3. The predictor, with the new propensities.
        with torch.no_grad():
            self.constrain_exposure()
            p = self.exposure(batch)
        self.minimise(self_normalised(self.error(scores, batch.labels), p), self.model)

    def constrain_exposure(self) -> None:
        """Put the propensity model's parameters back into their range after its step. By default they are free."""


@dataclass
class SdrNb(StableDr):
    """Self-normalised weighting, with naive-Bayes propensities smoothed to balance the imputed errors."""

    name = "sdr-nb"
    title = "Stabilised doubly robust, naive-Bayes weights"
    needs_sample = True
    mu_lr: NonNegativeFloat = tune(0.01, low=0.01, high=150.0, log=True)  # the learning rate of the smoothing μ
    imputer_decay: NonNegativeFloat = tune_decay(0.1)  # the imputer's weight decay

    def setup(self) -> None:
        """Build the imputer, and naive-Bayes propensities with a learned smoothing."""
        self.smoothed = SmoothedNaiveBayes(self.task, self.floor)
        self.build(self.smoothed, self.mu_lr, self.imputer_decay)

    def cross_entropy(self, p: Tensor, uniform: Pairs) -> Tensor:
        """Return the naive-Bayes propensities' cross-entropy on which pairs are logged, over all pairs."""
        missing = (1 - self.smoothed.of_missing_pair()).clamp_min(1e-6)
        return -self.density * p.log().mean() - (1 - self.density) * missing.log()

    def constrain_exposure(self) -> None:
        """Keep the propensities' learned smoothing at 0 or above."""
        self.smoothed.mu.clamp_(min=0)


@dataclass
class Sdr(StableDr):
    """Self-normalised weighting, with logistic propensities trained to balance the imputed errors."""

    name = "sdr"
    title = "Stabilised doubly robust"
    exposure_lr: NonNegativeFloat = tune(0.01, low=0.001, high=0.1, log=True)  # the propensity model's learning rate
    imputer_decay: NonNegativeFloat = tune_decay(0.1)  # the imputer's weight decay

    def setup(self) -> None:
        """Build the imputer, and a trainable logistic model of the propensities."""
        logistic = PropensityModel(self.task, "logistic", floor=self.floor).requires_grad_()
        self.build(logistic, self.exposure_lr, self.imputer_decay)

    def cross_entropy(self, p: Tensor, uniform: Pairs) -> Tensor:
        """Return the logistic propensities' cross-entropy on which pairs are logged, over all pairs.

        Every pair counts as missing, and the logged rows correct that.
        """
        as_missing = -(1 - self.exposure(uniform)).clamp_min(1e-6).log()
        cross_entropy: Tensor = as_missing.mean() - self.density * p.logit(1e-6).mean()
        return cross_entropy


class SmoothedNaiveBayes(nn.Module):
    """Naive-Bayes propensities, which depend only on the label y, with a learned smoothing μ.

        p̂_μ(y) = (n_y + μ)/(|O| + V·μ) · (|O| + μ)/(|D| + 2μ) / P_S(y)

    n_y is the number of logged rows in y's class (`counts`), and V the number of classes. |O| is `n_logged`, |D| is
    `n_pairs`, and P_S(y) is the class's share of the random rows (`unbiased_shares`).
    """

    def __init__(self, task: Task, floor: float) -> None:
        super().__init__()
        classes, unbiased_shares = label_classes(task)
        self.n_logged, self.n_pairs = len(task.log), task.n_users * task.n_items
        self.floor = floor * self.n_logged / self.n_pairs
        self.binary = task.binary_labels
        self.classes = torch.tensor(classes, dtype=torch.int32, device=task.device)
        counts = np.bincount(classes, minlength=len(unbiased_shares))
        self.counts = torch.tensor(counts, dtype=torch.get_default_dtype(), device=task.device)
        self.unbiased_shares = torch.tensor(unbiased_shares, dtype=torch.get_default_dtype(), device=task.device)
        self.mu = nn.Parameter(torch.zeros(()))

    def forward(self, batch: Batch) -> Tensor:
        """Return the propensity of each row of the batch, which depends only on its label."""
        return self.by_class().index_select(0, batch.take(self.classes))

    def of_missing_pair(self) -> Tensor:
        """Return an unlogged pair's propensity: label 0's on binary labels, or else the log's smoothed density."""
        return self.by_class()[0] if self.binary else self.rate()

    def by_class(self) -> Tensor:
        """Return the propensity of each class of label, clipped to lie between the floor and 1."""
        logged_shares = (self.counts + self.mu) / (self.n_logged + len(self.counts) * self.mu)
        return (logged_shares * self.rate() / self.unbiased_shares).clamp(self.floor, 1)

    def rate(self) -> Tensor:
        """Return the smoothed share of all user-item pairs that are logged: (|O| + μ)/(|D| + 2μ)."""
        return (self.n_logged + self.mu) / (self.n_pairs + 2 * self.mu)
