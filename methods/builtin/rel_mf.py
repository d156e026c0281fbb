"""Rel-MF (Saito et al., 2020): a click needs an item to be both relevant and seen, and popular items are seen more.

    mean_D [(c/p̂)·(1 − r̂)² + (1 − c/p̂)·r̂²]  ≈  mean_Q r̂² + mean_B (ρ/p̂)·[(1 − r̂)² − r̂²]

    D, B, Q   all pairs, a batch of clicks, and pairs drawn uniformly from D
    c, ρ      1 if a pair is a click, and otherwise 0; the share of all pairs that are clicks: `self.density`
    r̂         the predicted relevance: `r` on B, and `r_q` on Q
    p̂         the chance that an item was seen, max((n_i / max n)^power, floor) for n_i clicks: `self.p`

The source fixes `power` at 0.5, and fills half of each batch with clicks. We estimate the mean over D without bias,
and divide it by the mean of c/p̂.
"""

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
    power: NonNegativeFloat = tune(0.5, low=0.0, high=1.0)  # the exponent of popularity in p̂
    floor: PositiveFloat = tune(0.1, low=0.003, high=0.5, log=True)  # the least p̂

    def setup(self) -> None:
        """Estimate each item's chance of being seen from its popularity."""
        self.p = self.exposure(self.power, self.floor)

    def loss(self, batch: Batch) -> Tensor:
        """Return the squared error over all pairs, with each click weighted by its inverse chance of being seen.

        It is divided by the mean of c/p̂, so that the shared range of decays suits it at any density.
        """
        r_q = self.prediction(self.model(self.uniform(self.negatives_per_click * len(batch))))
        r = self.prediction(self.model(batch))
        weights = self.density / self.p[batch.items]
        return (r_q.square().mean() + (weights * ((1 - r).square() - r.square())).mean()) / weights.mean()
