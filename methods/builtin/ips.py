"""Inverse-propensity weighting, plain and self-normalised."""

from dataclasses import dataclass

from torch import Tensor

from mnar.methods import Batch, Reweighted, self_normalised


@dataclass
class Ips(Reweighted):
    """Errors weighted by inverse item popularity."""

    name = "ips"
    title = "Inverse propensity scoring"
    citation = """@inproceedings{schnabel2016treatments,
      author = {Schnabel, T. and Swaminathan, A. and Singh, A. and Chandak, N. and Joachims, T.},
      title = {Recommendations as Treatments: Debiasing Learning and Evaluation},
      booktitle = {ICML}, year = {2016}}"""

    def loss(self, batch: Batch) -> Tensor:
        return self.density * (self.error(self.model(batch), batch.labels) / batch.take(self.p)).mean()


@dataclass
class SnipsUi(Reweighted):
    """Self-normalised weighting by user and item counts."""

    name = "snips-ui"
    title = "Self-normalised IPS, user-item weights"
    citation = """@inproceedings{swaminathan2015snips,
      author = {Swaminathan, A. and Joachims, T.},
      title = {The Self-Normalized Estimator for Counterfactual Learning},
      booktitle = {NeurIPS}, year = {2015}}"""
    propensity: str = "user-item"

    def loss(self, batch: Batch) -> Tensor:
        return self_normalised(self.error(self.model(batch), batch.labels), batch.take(self.p))


@dataclass
class SnipsNb(SnipsUi):
    """Self-normalised weighting by naive-Bayes propensities."""

    name = "snips-nb"
    title = "Self-normalised IPS, naive-Bayes weights"
    needs_sample = True
    propensity: str = "naive-bayes"
    power: float = 1.0
