"""CausE (Bonner and Vasile, 2018) ties the item embeddings that the log trains to those that the random rows train.

    (1 − h)·mean_B e + h·mean_S e* + ζ·mean_B ‖b_i − sg(b*_i)‖₁,   h = |S| / (|S| + |O|)

    O, B, S     the log, a batch of it, and the random rows: `task.log`, `batch`, `self.sample`
    h           the random rows' share of all rows: `share`
    b_i, b*_i   an item's two embeddings: `self.model.items`, `self.unbiased_items`. Predictions use b_i
    e, e*       a row's error when it is scored with b_i, and with b*_i
    sg          stops the gradient

We use the shared backbone and Adam. The authors' code learns a scale for the dot product, and trains by SGD.
"""

from dataclasses import dataclass

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.func import functional_call

from mnar.methods import Batch, GradientMethod, sample_batch, tune


@dataclass
class Cause(GradientMethod):
    """The mean error over log and sample, plus ζ·mean_B ‖b_i − sg(b*_i)‖₁, where b* scores the sample's rows."""

    name = "cause"
    title = "Causal embeddings"
    needs_sample = True
    citation = """@inproceedings{bonner2018cause,
      author = {Bonner, S. and Vasile, F.},
      title = {Causal Embeddings for Recommendation},
      booktitle = {RecSys}, year = {2018}}"""
    # ζ weighs the discrepancy between an item's two embeddings.
    zeta: NonNegativeFloat = tune(0.01, choices=(1e-4, 1e-3, 0.01, 0.1, 1.0))

    def setup(self) -> None:
        """Batch the randomly shown rows, and create a second item embedding table for them to train."""
        self.sample = sample_batch(self.task, indexed=True)
        self.unbiased_items = self.new_model().items  # b*, with the decay of b

    def loss(self, batch: Batch) -> Tensor:
        """Return the mean error on logged and randomly shown rows, plus a penalty tying their item embeddings."""
        on_log = self.error(self.model(batch), batch.labels).mean()
        # The same model scores the random rows, with b* in place of its item table.
        sample_scores = functional_call(self.model, {"items": self.unbiased_items}, self.sample)
        on_sample = self.error(sample_scores, self.sample.labels).mean()
        share = len(self.sample) / (len(self.sample) + len(self.task.log))
        discrepancy = self.discrepancy(batch)
        self.log_terms(on_log=on_log, on_sample=on_sample, discrepancy=discrepancy)
        return (1 - share) * on_log + share * on_sample + self.zeta * discrepancy

    def discrepancy(self, batch: Batch) -> Tensor:
        """Return the mean L1 distance between the batch's item embeddings and their unbiased counterparts.

        Its gradient moves only b, which the log trains.
        """
        by_item = (self.model.items - self.unbiased_items.detach()).abs().sum(1)
        return by_item.index_select(0, batch.items).mean()
