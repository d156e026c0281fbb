"""TDR: the imputed label is moved along 1/p̂ − 1 until the doubly robust correction vanishes."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mnar.methods import Batch, JointLearning, Pairs, PropensityModel, Task


@dataclass
class Tdr(JointLearning):
    """Doubly robust, with the targeted label m̃ = sg(r̂) + g + ω·h, where h = 1/p̂ − 1."""

    name = "tdr"
    title = "Targeted doubly robust"
    reconstructed = True
    citation = """@inproceedings{li2023tdr,
      author = {Li, H. and Lyu, Y. and Zheng, C. and Wu, P.},
      title = {{TDR-CL}: Targeted Doubly Robust Collaborative Learning for Debiased Recommendations},
      booktitle = {ICLR}, year = {2023}}"""
    propensity: str = "logistic"

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        PropensityModel(task, self.propensity)

    def setup(self) -> None:
        super().setup()
        self.exposure = PropensityModel(self.task, self.propensity, self.power, self.floor)
        self.omega = self.p.new_zeros(())

    def imputes_residuals(self) -> bool:
        return True

    def h(self, pairs: Pairs) -> Tensor:
        return 1 / self.exposure.forward(pairs) - 1

    def targeted(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """m̃."""
        return self.prediction(scores.detach()) + self.imputer.model.forward(pairs) + self.omega * self.h(pairs)

    @torch.no_grad()
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return self.targeted(pairs, scores)

    def misfit(self, batch: Batch, scores: Tensor) -> Tensor:
        # Halved, it has cross-entropy's slope, which is the unit of `imputer_decay` on binary labels.
        return (self.targeted(batch, scores) - batch.labels).square() / 2

    @torch.no_grad()
    def target(self, batch: Batch) -> None:
        """ω ← ω + η*, with η* = Σ h·(y − m̃) / Σ h²."""
        h, residuals = self.h(batch), batch.labels - self.targeted(batch, self.model(batch))
        self.omega = self.omega + (h * residuals).sum() / h.square().sum().clamp_min(1e-12)
        self.log_terms(omega=self.omega)

    def step(self, batch: Batch) -> None:
        self.step_imputer(batch)
        self.target(batch)
        self.minimise(self.loss(batch), self.model)
