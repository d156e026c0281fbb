"""Heuristic error imputation, or AllRank (Steck, 2010): every missing pair counts as a low label with a small weight.

    mean_B ℓ(s, y) + w_m·[mean_Q ℓ(s, r_m)/ρ − mean_B ℓ(s, r_m)]

    B, Q, ρ   a batch of the log, pairs drawn uniformly from all pairs, and the log's density: `self.density`
    ℓ(s, y)   the error of a raw score s against a label y: `self.error`
    r_m, w_m  the label and the weight of a missing pair: `r_m`, `missing_weight`

The bracket estimates the sum of the errors on all missing pairs, divided by the log's size. We train the shared
backbone with Adam, and the paper uses alternating least squares.
"""

from dataclasses import dataclass

from torch import Tensor

from mnar.methods import Batch, GradientMethod, tune


@dataclass
class Hei(GradientMethod):
    """Every missing pair counts as a low label with a small weight."""

    name = "hei"
    title = "Missing pairs count as low labels"
    citation = """@inproceedings{steck2010mnar,
      author = {Steck, H.},
      title = {Training and Testing of Recommender Systems on Data Missing Not at Random},
      booktitle = {KDD}, year = {2010}}"""
    missing_weight: float = tune(0.01, low=0.001, high=0.1, log=True)  # w_m. A logged pair has the weight 1
    missing_level: float = tune(0.25, choices=(0.0, 0.1, 0.25, 0.5))  # r_m, as a share of the label range

    def loss(self, batch: Batch) -> Tensor:
        """Return the mean error on logged rows, plus a lightly weighted error of missing pairs as low labels."""
        low, high = self.task.label_range
        r_m = batch.labels.new_full((), low + self.missing_level * (high - low))
        scores = self.model(batch)
        on_all_pairs = self.error(self.model(self.uniform(len(batch))), r_m).mean() / self.density
        on_missing_pairs = on_all_pairs - self.error(scores, r_m).mean()
        return self.error(scores, batch.labels).mean() + self.missing_weight * on_missing_pairs
