"""Rel-MF: a click is a relevant item that was also seen, and popular items are seen more."""

from dataclasses import dataclass

from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from mnar.methods import Batch, ClickMethod, tune


@dataclass
class RelMf(ClickMethod):
    """mean_D [(c/p̂)·(1 − r̂)² + (1 − c/p̂)·r̂²], where p̂ follows popularity."""

    name = "rel-mf"
    title = "Clicks weighted by inverse exposure"
    citation = """@inproceedings{saito2020relmf,
      author = {Saito, Y. and Yaginuma, S. and Nishino, Y. and Sakata, H. and Nakata, K.},
      title = {Unbiased Recommender Learning from Missing-Not-At-Random Implicit Feedback},
      booktitle = {WSDM}, year = {2020}}"""
    power: NonNegativeFloat = tune(0.5, low=0.0, high=1.0)
    floor: PositiveFloat = tune(0.1, low=0.003, high=0.5, log=True)

    def setup(self) -> None:
        self.p = self.exposure(self.power, self.floor)

    def loss(self, batch: Batch) -> Tensor:
        """Divided by the mean of c/p̂, so that the shared decays suit it at any density."""
        anywhere = self.prediction(self.model(self.uniform(self.negatives_per_click * len(batch))))
        r, weights = self.prediction(self.model(batch)), self.density / self.p[batch.items]
        return (anywhere.square().mean() + (weights * ((1 - r).square() - r.square())).mean()) / weights.mean()
