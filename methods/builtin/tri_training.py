"""Asymmetric tri-training."""

import itertools
from dataclasses import dataclass

from pydantic import NonNegativeInt
from torch import Tensor

from mnar.methods import Batch, Reweighted, self_normalised, tune


@dataclass
class TriTraining(Reweighted):
    """Two reweighted labellers teach the predictor on the uniform pairs where they agree."""

    name = "at"
    title = "Asymmetric tri-training"
    citation = """@inproceedings{saito2020tritraining,
      author = {Saito, Y.},
      title = {Asymmetric Tri-training for Debiasing Missing-Not-At-Random Explicit Feedback},
      booktitle = {SIGIR}, year = {2020}}"""
    propensity: str = "user-item"
    epsilon: float = tune(0.04, low=0.00025, high=0.25, log=True)  # as a share of the label range
    pretraining: NonNegativeInt = tune(150, choices=(25, 75, 150))  # steps

    def setup(self) -> None:
        super().setup()
        self.models = (self.new_model(), self.new_model(), self.model)
        for batch in itertools.islice(itertools.cycle(self.batches), self.pretraining):
            self.minimise(self.real_label_loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        return self.real_label_loss(batch) + self.pseudo_label_loss(max(len(batch) // 4, 1024))

    def real_label_loss(self, batch: Batch) -> Tensor:
        first, second, final = (self.error(model(batch), batch.labels) for model in self.models)
        return self_normalised(first + second, batch.take(self.p)) + final.mean()

    def pseudo_label_loss(self, size: int) -> Tensor:
        uniform = self.uniform(size)
        scores = [model(uniform) for model in self.models]
        pseudo_labels = self.prediction(scores[0].detach())
        agreed = self.agree(pseudo_labels, self.prediction(scores[1].detach()))
        first, second, final = (self.error(each, pseudo_labels) for each in scores)
        return (agreed * (first + second + final)).sum() / agreed.sum().clamp_min(1)

    def agree(self, first: Tensor, second: Tensor) -> Tensor:
        low, high = self.task.label_range
        return ((first - second).abs() <= self.epsilon * (high - low)).to(first.dtype)
