"""ESCM²: exposure and label learned together over the entire space of pairs."""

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
    form: Literal["ips", "dr"] = tune("dr", choices=("ips", "dr"))
    lambda_g: float = tune(1.0, low=0.01, high=1.0, log=True)
    lambda_m: float = tune(1.0, low=1e-4, high=1.0, log=True)
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))

    def setup(self) -> None:
        base = float(logit(min(self.density, 0.999)))
        self.exposure = self.add(Offsets(self.task.n_users, self.task.n_items, base))
        if self.form == "dr":
            self.imputer = Imputer(self, self.decay, residual=not self.task.binary_labels)

    def loss(self, batch: Batch) -> Tensor:
        rho, uniform = self.density, self.uniform(len(batch))
        scores, uniform_scores = self.model(batch), self.model(uniform)
        logits, uniform_logits = self.exposure.forward(batch), self.exposure.forward(uniform)
        p = logits.sigmoid()

        exposure = softplus(uniform_logits).mean() - rho * logits.mean()
        joint = self.entire_space(
            p * self.prediction(scores), batch.labels, uniform_logits.sigmoid() * self.prediction(uniform_scores)
        )
        risk = self.risk(batch, scores, uniform, uniform_scores, 1 / p.detach().clamp_min(self.floor * rho))
        return exposure + self.lambda_g * joint + risk

    def entire_space(self, logged: Tensor, y: Tensor, anywhere: Tensor) -> Tensor:
        """mean_D ℓ(p̂·r̂, o·y): every pair as if its label were 0, corrected on the log."""
        if not self.task.binary_labels:
            return anywhere.square().mean() + self.density * (y * (y - 2 * logged)).mean()
        as_zero = -(1 - anywhere).clamp_min(1e-6).log()
        return as_zero.mean() - self.density * (y * logged.logit(1e-6)).mean()

    def risk(self, batch: Batch, scores: Tensor, uniform: Pairs, uniform_scores: Tensor, w: Tensor) -> Tensor:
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
