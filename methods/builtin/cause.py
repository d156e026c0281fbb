"""CausE: the log's item embeddings are tied to those that the unbiased sample trains."""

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
    zeta: NonNegativeFloat = tune(0.01, choices=(1e-4, 1e-3, 0.01, 0.1, 1.0))

    def setup(self) -> None:
        self.sample = sample_batch(self.task, indexed=True)
        self.unbiased_items = self.new_model().items  # b*, with the decay of b

    def loss(self, batch: Batch) -> Tensor:
        on_log = self.error(self.model(batch), batch.labels).mean()
        sample_scores = functional_call(self.model, {"items": self.unbiased_items}, self.sample)
        on_sample = self.error(sample_scores, self.sample.labels).mean()
        share = len(self.sample) / (len(self.sample) + len(self.task.log))
        discrepancy = self.discrepancy(batch)
        self.log_terms(on_log=on_log, on_sample=on_sample, discrepancy=discrepancy)
        return (1 - share) * on_log + share * on_sample + self.zeta * discrepancy

    def discrepancy(self, batch: Batch) -> Tensor:
        by_item = (self.model.items - self.unbiased_items.detach()).abs().sum(1)
        return by_item.index_select(0, batch.items).mean()
