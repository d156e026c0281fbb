"""Inverse-propensity weighting, plain and self-normalised."""

from dataclasses import dataclass

from torch import Tensor

from mnar.methods import Batch, GradientMethod, tune


def self_normalised(errors: Tensor, p: Tensor) -> Tensor:
    return (errors / p).sum() / (1 / p).sum()


@dataclass
class Reweighted(GradientMethod):
    """A method with a frozen propensity `self.p` for each row of the log."""

    propensity: str = "item"
    power: float = tune(1.0, choices=(0.5, 1.0))
    floor: float = tune(0.1, choices=(0.01, 0.1, 0.5))

    def setup(self) -> None:
        self.p = self.propensities(self.propensity, self.power, self.floor)


@dataclass
class Ips(Reweighted):
    """Errors weighted by inverse item popularity."""

    name = "ips"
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
    needs_sample = True
    propensity: str = "naive-bayes"
    power: float = 1.0
