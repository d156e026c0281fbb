"""The doubly robust loss, with a constant imputed label or a learned one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mnar.methods import DoublyRobust, JointLearning, Pairs, self_normalised


@dataclass
class DrUi(DoublyRobust):
    """Doubly robust, imputing the log's reweighted mean label."""

    name = "dr-ui"
    title = "Doubly robust, user-item weights"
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
    title = "Doubly robust, naive-Bayes weights"
    needs_sample = True
    propensity: str = "naive-bayes"
    power: float = 1.0

    def setup(self) -> None:
        super().setup()
        assert self.task.sample is not None
        self.m = self.p.new_tensor(self.task.sample.labels.mean())


@dataclass
class DrJl(JointLearning):
    """Doubly robust, with an imputer that is learned jointly."""

    name = "dr-jl"
    title = "Doubly robust, jointly learned imputation"
    citation = """@inproceedings{wang2019drjl,
      author = {Wang, X. and Zhang, R. and Sun, Y. and Qi, J.},
      title = {Doubly Robust Joint Learning for Recommendation on Data Missing Not at Random},
      booktitle = {ICML}, year = {2019}}"""


@dataclass
class Mrdr(JointLearning):
    """Doubly robust, with an imputer that restarts from the predictor and minimises the variance."""

    name = "mrdr"
    title = "Doubly robust, minimising variance"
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
