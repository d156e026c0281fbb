"""The two plainest uses of unbiased rows. A method that trains on them has shown nothing until it beats both."""

from dataclasses import dataclass

import torch
from pydantic import PositiveFloat
from torch import Tensor, nn

from mnar.methods import Batch, GradientMethod, Task, sample_batch, tune
from mnar.methods.builtin.naive import Naive
from mnar.methods.builtin.reference import Bias


@dataclass
class RandomRowsOnly(Bias):
    """The sample's mean plus damped user and item offsets. It never reads the log."""

    name = "random-rows-only"
    title = "Offsets from the unbiased rows alone"
    needs_sample = True

    def fit(self, task: Task) -> None:
        assert task.sample is not None
        self.fit_offsets(task.sample, task)


@dataclass
class Pooled(GradientMethod):
    """[Σ_O ℓ(s + δ, y) + w·Σ_S ℓ(s, y)] / (|O| + w·|S|): the plain model on the log and the sample S together."""

    name = "pooled"
    title = "Plain model on log and unbiased rows"
    needs_sample = True
    citation = Naive.citation
    sample_weight: PositiveFloat = tune(3.0, low=0.1, high=100.0, log=True)  # w

    def setup(self) -> None:
        self.sample = sample_batch(self.task, indexed=True)
        assert self.task.sample is not None
        of_log, of_sample = (
            self.task.feedback.score_for(rows.labels.mean()) for rows in (self.task.log, self.task.sample)
        )
        self.delta = self.add(nn.ParameterList([torch.tensor(of_log - of_sample)]))  # it starts at the gap in means

    def loss(self, batch: Batch) -> Tensor:
        on_log = self.error(self.model(batch) + self.delta[0], batch.labels).mean()
        on_sample = self.error(self.model(self.sample), self.sample.labels).mean()
        share = self.sample_weight * len(self.sample) / (self.sample_weight * len(self.sample) + len(self.task.log))
        self.log_terms(on_log=on_log, on_sample=on_sample)
        return (1 - share) * on_log + share * on_sample
