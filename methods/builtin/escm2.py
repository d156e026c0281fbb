"""ESCM² (Wang et al., 2022) learns a pair's propensity and its label together, over the entire space of pairs.

    mean_D CE(p̂, o) + λ_g·mean_D ℓ(p̂·r̂, o·y) + R

    R in the IPS form:   ρ·mean_B w·e
    R in the DR form:    mean_Q ê + ρ·mean_B w·(e − ê + λ_m·δ)

    D, B, Q   all pairs, a batch of the log, and pairs drawn uniformly from D: `batch`, `uniform`
    o, y      the paper's click and conversion: 1 if a pair is in the log, and otherwise 0; its label
    r̂, ℓ, ρ   the prediction; cross-entropy on likes and squared error on ratings; the log's density
    p̂, w      the propensity, from `self.exposure`, and the weight 1/max(p̂, floor·ρ), without gradient: `p`, `w`
    e, ê      the error against the label, and against the imputed label `m`
    δ         the imputer's loss on a row: `misfit`

Our p̂ is the sigmoid of a user's, an item's and a global offset, because an MF model would memorise the log. R has the
weight 1.
"""

from dataclasses import dataclass
from typing import Literal

import torch
from pydantic import NonNegativeFloat
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import softplus

from mnar.methods import Batch, GradientMethod, Imputer, Offsets, Pairs, tune


@dataclass
class Escm2(GradientMethod):
    """mean_D CE(p̂, o) + λ_g·mean_D ℓ(p̂·r̂, o·y) + R, where R is an IPS or a doubly robust risk."""

    name = "escm2"
    title = "Exposure and label, learned together"
    citation = """@inproceedings{wang2022escm2,
      author = {Wang, H. and Chang, T.-W. and Liu, T. and Huang, J. and Chen, Z. and Yu, C. and Li, R.
                and Chu, W.},
      title = {{ESCM2}: Entire Space Counterfactual Multi-Task Model for Post-Click Conversion Rate
               Estimation},
      booktitle = {SIGIR}, year = {2022}}"""
    form: Literal["ips", "dr"] = tune("dr", choices=("ips", "dr"))  # the form of the risk R
    lambda_g: float = tune(1.0, low=0.01, high=1.0, log=True)  # λ_g weighs the entire-space term
    lambda_m: float = tune(1.0, low=1e-4, high=1.0, log=True)  # λ_m weighs the imputer's loss, in the DR form
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))  # the least p̂ in w, as a multiple of ρ

    def setup(self) -> None:
        """Build the propensity model from user and item biases and, in the doubly robust form, the imputer."""
        base = float(logit(min(self.density, 0.999)))
        self.exposure = self.add(Offsets(self.task.n_users, self.task.n_items, base))
        if self.form == "dr":
            self.imputer = Imputer(self, self.decay, residual=not self.task.binary_labels)

    def loss(self, batch: Batch) -> Tensor:
        """Return the propensities' cross-entropy, plus the entire-space loss and the IPS or doubly robust risk."""
        rho = self.density
        uniform = self.uniform(len(batch))
        scores, uniform_scores = self.model(batch), self.model(uniform)
        logits, uniform_logits = self.exposure.forward(batch), self.exposure.forward(uniform)
        p = logits.sigmoid()

        exposure = softplus(uniform_logits).mean() - rho * logits.mean()  # mean_D CE(p̂, o)
        joint = self.entire_space(
            p * self.prediction(scores), batch.labels, uniform_logits.sigmoid() * self.prediction(uniform_scores)
        )
        w = 1 / p.detach().clamp_min(self.floor * rho)
        risk = self.risk(batch, scores, uniform, uniform_scores, w)
        return exposure + self.lambda_g * joint + risk

    def entire_space(self, logged: Tensor, y: Tensor, anywhere: Tensor) -> Tensor:
        """Return the mean error of propensity times prediction over all pairs, with label 0 for unlogged pairs.

        That is mean_D ℓ(p̂·r̂, o·y), given p̂·r̂ on the batch (`logged`) and on uniform pairs (`anywhere`).
        Every pair counts as if its label were 0, and the batch's labels y correct that.
        """
        if not self.task.binary_labels:
            return anywhere.square().mean() + self.density * (y * (y - 2 * logged)).mean()
        as_zero = -(1 - anywhere).clamp_min(1e-6).log()
        return as_zero.mean() - self.density * (y * logged.logit(1e-6)).mean()

    def risk(self, batch: Batch, scores: Tensor, uniform: Pairs, uniform_scores: Tensor, w: Tensor) -> Tensor:
        """Return the IPS or the doubly robust estimate of the mean error, given the inverse propensities `w`.

        This is R, whose doubly robust form includes the imputer's loss.
        """
        errors = self.error(scores, batch.labels)
        if self.form == "ips":
            return self.density * (w * errors).mean()
        imputer_scores = self.imputer.scores(batch, scores)
        with torch.no_grad():
            m = self.prediction(imputer_scores.detach())
            uniform_m = self.prediction(self.imputer.scores(uniform, uniform_scores))
        misfit = self.imputer.error_misfit(scores, imputer_scores, batch.labels)
        on_log = errors - self.error(scores, m) + self.lambda_m * misfit
        return self.error(uniform_scores, uniform_m).mean() + self.density * (w * on_log).mean()
