"""Doubly robust (DR) methods, which train on imputed labels for all pairs and correct that with the log's real labels.

All four minimise the same loss, `DoublyRobust.loss`:

    mean_Q ê + ρ·mean_B (e − ê)/p̂

    B, Q   a batch of the log, and pairs drawn uniformly from all pairs
    ρ, p̂   the log's density, and a row's propensity: `self.density`, `self.p`
    e, ê   a pair's error against its label y, and against its imputed label m: `error`, `imputed_error`

They differ in m, which `imputed` returns:

- DR-UI and DR-NB (Saito et al., 2019) impute one constant, `self.m`. Their paper defines no recommender, so we chose
  it: Σ(y/p̂) / Σ(1/p̂) over the log for DR-UI, and the random rows' mean label for DR-NB.
- DR-JL (Wang et al., 2019) learns m with a second backbone, whose error on each logged row has the weight 1/p̂.
- MRDR (Guo et al., 2021) uses the weight (1 − p̂)/p̂², and resets the imputer to the predictor before each epoch.

In DR-JL and MRDR the two models take turns batch by batch, and not in whole passes over the log.
"""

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
    propensity: str = "user-item"  # p̂ follows the product of the user's and the item's numbers of rows

    def setup(self) -> None:
        """Estimate the propensities, and set the imputed label to the self-normalised IPS mean of the labels."""
        super().setup()
        self.m = self_normalised(self.p.new_tensor(self.task.log.labels), self.p)

    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return the one constant label that is imputed for every pair."""
        return self.m


@dataclass
class DrNb(DrUi):
    """Doubly robust with naive-Bayes propensities, imputing the unbiased sample's mean label."""

    name = "dr-nb"
    title = "Doubly robust, naive-Bayes weights"
    needs_sample = True
    propensity: str = "naive-bayes"  # p̂ compares a label's share of the log with its share of the random rows
    power: float = 1.0  # not searched, so p̂ is not flattened

    def setup(self) -> None:
        """Estimate the propensities, and set the imputed label to the mean label of the randomly shown rows."""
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
        """Return False: the imputer predicts whole scores, since it starts each epoch as the predictor's copy."""
        return False

    def imputer_weight(self, p: Tensor) -> Tensor:
        """Return each row's weight in the imputer's loss, chosen to minimise the doubly robust loss's variance.

        For the propensity p̂ it is (1 − p̂)/p̂².
        """
        return (1 - p) / p.square()

    @torch.no_grad()
    def start_epoch(self, epoch: int) -> None:
        """Copy the predictor's parameters into the imputer."""
        for imputer_weights, weights in zip(self.imputer.model.parameters(), self.model.parameters(), strict=True):
            imputer_weights.copy_(weights)
