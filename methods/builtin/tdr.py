"""TDR (Li et al., 2023): DR-JL with a logistic propensity, whose imputed errors are then corrected by targeting.

    ẽ = ê + η·h,   h = 1/p̂ − 1,   η = Σ_O h·(e − ê) / Σ_O h²

    O, p̂   the log, and a row's propensity: `propensity_of`
    e, ê   a row's error against its label, and against its imputed label: `error`, `imputed_error`
    ẽ, η   the targeted error, and the least-squares coefficient of e − ê on h: `eta`

As in the authors' code, targeting comes once training has stopped. It changes no prediction, so `fit` only logs η.
"""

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
    propensity: str = "logistic"  # p̂ is the sigmoid of a user's offset plus an item's
    # The least p̂, as a multiple of the log's density. On Coat, 1.25 is the authors' floor of 0.1.
    floor: NonNegativeFloat = tune(1.25, choices=(0.01, 0.1, 0.5, 1.25))

    def fit(self, task: Task) -> None:
        """Train as doubly robust joint learning does, and then record TDR's targeting coefficient."""
        super().fit(task)
        task.log_terms(0, eta=self.eta())

    @torch.no_grad()
    def eta(self) -> float:
        """Return the least-squares slope of real minus imputed errors on the odds against being logged.

        That is the targeting coefficient η = Σ_O h·(e − ê) / Σ_O h², or 0 if every p̂ is 1.
        """
        numerator, denominator = 0.0, 0.0
        for batch in self.batches:
            scores = self.model(batch)
            h = 1 / self.propensity_of(batch) - 1
            numerator += float(h @ (self.error(scores, batch.labels) - self.imputed_error(batch, scores)))
            denominator += float(h @ h)
        return numerator / denominator if denominator else 0.0
