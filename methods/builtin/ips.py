"""Inverse propensity scoring, which gives more weight to the rows that were unlikely to be logged.

    IPS (Schnabel et al., 2016):               ρ·mean_B e/p̂
    SNIPS (Swaminathan and Joachims, 2015):    Σ_B (e/p̂) / Σ_B (1/p̂)

    B, ρ   a batch of the log, and the share of all pairs that are in the log: `batch`, `self.density`
    e      a row's error against its label: `self.error`
    p̂      a row's propensity, which is estimated before training: `batch.take(self.p)`

Much published code leaves ρ out of IPS. We keep it, so that the loss estimates the mean error over all pairs.
"""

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
        """Return the inverse-propensity-weighted estimate of the mean error over all user-item pairs."""
        errors = self.error(self.model(batch), batch.labels)
        return self.density * (errors / batch.take(self.p)).mean()


@dataclass
class SnipsUi(Reweighted):
    """Self-normalised weighting by user and item counts."""

    name = "snips-ui"
    title = "Self-normalised IPS, user-item weights"
    citation = """@inproceedings{swaminathan2015snips,
      author = {Swaminathan, A. and Joachims, T.},
      title = {The Self-Normalized Estimator for Counterfactual Learning},
      booktitle = {NeurIPS}, year = {2015}}"""
    propensity: str = "user-item"  # p̂ follows the product of the user's and the item's numbers of rows

    def loss(self, batch: Batch) -> Tensor:
        """Return the batch's self-normalised mean error, weighted by inverse propensities."""
        return self_normalised(self.error(self.model(batch), batch.labels), batch.take(self.p))


@dataclass
class SnipsNb(SnipsUi):
    """Self-normalised weighting by naive-Bayes propensities."""

    name = "snips-nb"
    title = "Self-normalised IPS, naive-Bayes weights"
    needs_sample = True
    propensity: str = "naive-bayes"  # p̂ compares a label's share of the log with its share of the random rows
    power: float = 1.0  # not searched, so p̂ is not flattened
