"""Asymmetric tri-training (Saito, 2020): two models label the pairs that they agree on, and a third learns from them.

The three models are pre-trained on the first of these losses, and then trained on the sum of both:

    real labels:     Σ_B ((e₁ + e₂)/p̂) / Σ_B (1/p̂) + mean_B e₃
    pseudo-labels:   mean_P [ℓ(s₁, ỹ) + ℓ(s₂, ỹ) + ℓ(s₃, ỹ)]

    1, 2, 3   the two labellers and the predictor, `self.models`: `first`, `second`, `final`
    B, p̂      a batch of the log, and a row's propensity: `batch`, `self.p`
    e, ℓ      a row's error against its label, and the error of a raw score s against any label: `self.error`
    ỹ         the first labeller's prediction, without gradient: `pseudo_labels`
    P         the uniformly drawn pairs on which the labellers' predictions differ by at most ε: `agreed`

The authors' code drops the real labels after pre-training. We keep them, since the model otherwise soon gets worse.
"""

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
    propensity: str = "user-item"  # p̂ follows the product of the user's and the item's numbers of rows
    epsilon: float = tune(0.04, low=0.00025, high=0.25, log=True)  # ε, as a share of the label range
    pretraining: NonNegativeInt = tune(150, choices=(25, 75, 150))  # the steps on real labels alone

    def setup(self) -> None:
        """Build the two models that give pseudo-labels, and pre-train them and the predictor on the log."""
        super().setup()
        self.models = (self.new_model(), self.new_model(), self.model)
        for batch in itertools.islice(itertools.cycle(self.batches), self.pretraining):
            self.minimise(self.real_label_loss(batch))

    def loss(self, batch: Batch) -> Tensor:
        """Return the three models' loss on logged labels, plus their loss on pseudo-labels for random pairs."""
        return self.real_label_loss(batch) + self.pseudo_label_loss(max(len(batch) // 4, 1024))

    def real_label_loss(self, batch: Batch) -> Tensor:
        """Return the loss on logged labels: SNIPS for the two pseudo-labelling models, plain for the predictor."""
        first, second, final = (self.error(model(batch), batch.labels) for model in self.models)
        return self_normalised(first + second, batch.take(self.p)) + final.mean()

    def pseudo_label_loss(self, size: int) -> Tensor:
        """Return the three models' loss on pseudo-labels, for random pairs where the two labelling models agree.

        It draws about `size` uniform pairs, and sums the models' mean errors.
        """
        uniform = self.uniform(size)
        scores = [model(uniform) for model in self.models]
        pseudo_labels = self.prediction(scores[0].detach())
        agreed = self.agree(pseudo_labels, self.prediction(scores[1].detach()))
        first, second, final = (self.error(model_scores, pseudo_labels) for model_scores in scores)
        return (agreed * (first + second + final)).sum() / agreed.sum().clamp_min(1)

    def agree(self, first: Tensor, second: Tensor) -> Tensor:
        """Return 1 where two predictions differ by at most `epsilon` times the label range, and 0 elsewhere."""
        low, high = self.task.label_range
        return ((first - second).abs() <= self.epsilon * (high - low)).to(first.dtype)
