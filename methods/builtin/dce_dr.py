"""DCE-DR (Kweon and Yu, 2024): DR-JL, whose propensities and imputed labels are calibrated on held-out rows.

Each step trains the imputer, then the two calibrators, and then the predictor:

    the calibrators on   mean_D CE(c(p̂), o) + Σ_H [CE(c(m), y)/c(p̂)] / Σ_H [1/c(p̂)]
    the predictor on     the doubly robust loss, with c(p̂) as the propensity and c(m) as the imputed label

    D, H   all pairs, and the tenth of the log that only the calibrators train on: `self.held_out`
    o, y   1 if a pair is in the log, and otherwise 0; its label
    p̂, m   the uncalibrated propensity and imputed label, from `self.exposure` and `self.imputer`
    c      a calibrator, which is a mixture of `Experts`: `propensity_experts` for p̂, and `label_experts` for m

We calibrate p̂ at every step, and the authors do so once, before training. Both of our calibrators choose a user's
expert by the imputer's user embedding, because our p̂ has no embeddings.
"""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy

from mnar.methods import Batch, JointLearning, Pairs, PropensityModel, Task, tune

_HELD_OUT = 0.1  # the share of the log that is held out
_LAST_TEMPERATURE = 0.001  # the Gumbel-softmax's temperature falls from 1 to this over `max_steps`
_EPSILON = 1e-6
_LEAST_DRAW = 1e-20  # a uniform draw of exactly 0 would give infinite noise


@dataclass
class DceDr(JointLearning):
    """DR-JL, with p̂ and m each passed through a mixture of calibration experts."""

    name = "dce-dr"
    title = "Doubly robust, calibrated"
    protocols = ("binary",)
    citation = """@inproceedings{kweon2024dce,
      author = {Kweon, W. and Yu, H.},
      title = {Doubly Calibrated Estimator for Recommendation on Data Missing Not At Random},
      booktitle = {WWW}, year = {2024}}"""
    propensity: str = "logistic"  # before calibration, p̂ is the sigmoid of a user's offset plus an item's
    power: float = 1.0  # not searched, since calibration would undo it
    experts: PositiveInt = tune(5, choices=(5, 10, 20))  # the number of experts in each calibrator
    experts_lr: NonNegativeFloat = tune(0.01, low=0.001, high=0.1, log=True)  # the calibrators' learning rate

    def check_task(self, task: Task) -> None:
        """Raise an error unless the chosen estimator can give a propensity for every pair, logged or not."""
        super().check_task(task)
        PropensityModel(task, self.propensity)  # refuses an estimator that has no value outside the log

    def setup(self) -> None:
        """Hold out a tenth of the log, and build the imputer, the propensity model and a calibrator for each."""
        super().setup()
        is_held_out = np.random.default_rng(self.task.seed).permutation(len(self.p)) < _HELD_OUT * len(self.p)
        self.held_out = self.p.new_tensor(is_held_out)
        self.exposure = PropensityModel(self.task, self.propensity, self.power, self.floor, rows=~is_held_out)
        self.propensity_experts = self.add(Experts(self.dim, self.experts), lr=self.experts_lr)
        self.label_experts = self.add(Experts(self.dim, self.experts), lr=self.experts_lr)
        self.temperature = 1.0
        self.assign_experts()

    def calibrated_propensity(self, pairs: Pairs) -> Tensor:
        """Return each pair's propensity after calibration by the mixture of experts."""
        return self.propensity_experts.forward(pairs, self.exposure.forward(pairs).logit(_EPSILON))

    def calibrated_label(self, pairs: Pairs) -> Tensor:
        """Return each pair's imputed label after calibration. Its gradient reaches only the calibrator."""
        with torch.no_grad():
            logits = self.imputer.model(pairs)
        return self.label_experts.forward(pairs, logits)

    @torch.no_grad()
    def propensity_of(self, batch: Batch) -> Tensor:
        """Return each row's calibrated chance of being logged and not held out for calibration.

        For a held-out row it is infinite, which gives that row no weight in the imputer's and the predictor's losses.
        """
        p = self.calibrated_propensity(batch).clamp_min(self.floor * self.density)
        return p * (1 - _HELD_OUT) / (1 - batch.take(self.held_out))

    @torch.no_grad()
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """Return each pair's calibrated imputed label, without gradient."""
        return self.calibrated_label(pairs)

    def assign_experts(self) -> None:
        """Redraw each user's mixture weights over the calibration experts, by Gumbel-softmax.

        It does so for both calibrators, at the present temperature.
        """
        with torch.no_grad():
            users, _ = self.imputer.model.embeddings()
        for experts in (self.propensity_experts, self.label_experts):
            experts.assign(users.detach(), self.temperature)

    def calibration_loss(self, held_out: Batch, uniform: Pairs) -> Tensor:
        """Return the summed cross-entropies of the calibrated propensities and the calibrated imputed labels.

        They are mean_D CE(c(p̂), o), and CE(c(m), y) weighted by 1/c(p̂).
        """
        p = self.calibrated_propensity(held_out)
        propensity_loss = -(1 - self.calibrated_propensity(uniform)).log().mean() - self.density * p.logit().mean()
        errors = binary_cross_entropy(self.calibrated_label(held_out), held_out.labels, reduction="none")
        weights = 1 / p.detach().clamp_min(self.floor * self.density)
        return propensity_loss + (weights * errors).sum() / weights.sum()

    def step(self, batch: Batch) -> None:
        """Train the imputer for one step, then the propensity and label calibrators, and then the predictor."""
        self.step_imputer(batch)

        self.temperature *= _LAST_TEMPERATURE ** (1 / self.max_steps)
        self.assign_experts()
        size = max(round(_HELD_OUT * len(batch)), 256)
        held_out = batch.sample(size, weights=batch.take(self.held_out))
        calibration = self.calibration_loss(held_out, self.uniform(size))
        self.log_terms(calibration=calibration)
        self.minimise(calibration, self.propensity_experts, self.label_experts)

        self.minimise(self.loss(batch), self.model)


class Experts(nn.Module):
    """A calibrator of probabilities that mixes several Platt scalings (experts), with weights for each user.

    It turns a probability x into c(x) = Σ_k β_uk·σ(a_k·logit(x) + b_k).
    β_u, the user's weights on the experts, is a Gumbel-softmax of a linear function of the user's embedding.
    """

    def __init__(self, dim: int, count: int) -> None:
        super().__init__()
        self.assignment = nn.Linear(dim, count)
        self.a, self.b = nn.Parameter(torch.ones(count)), nn.Parameter(torch.zeros(count))

    def assign(self, user_embeddings: Tensor, temperature: float) -> None:
        """Draw every user's mixture weights over the calibration experts by Gumbel-softmax, for `forward`."""
        logits = torch.addmm(self.assignment.bias[:, None], self.assignment.weight, user_embeddings.T)
        # Torch's own gumbel_softmax draws its noise four times more slowly.
        noise = -(-torch.rand_like(logits).clamp_min(_LEAST_DRAW).log()).log()
        self.beta = ((logits + noise) / temperature).softmax(0)

    def forward(self, pairs: Pairs, logits: Tensor) -> Tensor:
        """Return each pair's calibrated probability, given the logit of its uncalibrated one."""
        by_expert = torch.addcmul(self.b[:, None], self.a[:, None], logits).sigmoid()
        return (self.beta.index_select(1, pairs.users) * by_expert).sum(0).clamp(_EPSILON, 1 - _EPSILON)
