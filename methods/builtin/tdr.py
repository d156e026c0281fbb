"""TDR, as its authors' code has it: DR-JL with a logistic propensity, whose imputed error is then targeted."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat

from mnar.methods import JointLearning, Task, tune


@dataclass
class Tdr(JointLearning):
    """DR-JL, and then ẽ = ê + η·h, where h = 1/p̂ − 1. That corrects the estimated risk, and moves no prediction."""

    name = "tdr"
    title = "Targeted doubly robust"
    citation = """@inproceedings{li2023tdr,
      author = {Li, H. and Lyu, Y. and Zheng, C. and Wu, P.},
      title = {{TDR-CL}: Targeted Doubly Robust Collaborative Learning for Debiased Recommendations},
      booktitle = {ICLR}, year = {2023}}"""
    propensity: str = "logistic"
    floor: NonNegativeFloat = tune(1.25, choices=(0.01, 0.1, 0.5, 1.25))  # the last is the authors' 0.1 on Coat

    def fit(self, task: Task) -> None:
        super().fit(task)
        task.log_terms(0, eta=self.eta())

    @torch.no_grad()
    def eta(self) -> float:
        """Σ_O h·(e − ê) / Σ_O h²."""
        along, length = 0.0, 0.0
        for batch in self.batches:
            scores, h = self.model(batch), 1 / self.propensity_of(batch) - 1
            along += float(h @ (self.error(scores, batch.labels) - self.imputed_error(batch, scores)))
            length += float(h @ h)
        return along / length if length else 0.0
