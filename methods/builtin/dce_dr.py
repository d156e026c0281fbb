"""DCE-DR: the propensity and the imputed label are each calibrated on held-out rows."""

from dataclasses import dataclass

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, gumbel_softmax

from mnar.methods import Batch, JointLearning, Pairs, PropensityModel, Task, tune

_HELD_OUT = 0.1
_LAST_TEMPERATURE = 0.001
_EPSILON = 1e-6


class Experts(nn.Module):
    """c(x) = Σ_k β_uk·σ(a_k·logit(x) + b_k), where β_u is a Gumbel-softmax of the user's embedding."""

    def __init__(self, dim: int, count: int) -> None:
        super().__init__()
        self.assignment = nn.Linear(dim, count)
        self.a, self.b = nn.Parameter(torch.ones(count)), nn.Parameter(torch.zeros(count))

    def assign(self, user_embeddings: Tensor, temperature: float) -> None:
        """Draws the β that `forward` then uses."""
        self.beta = gumbel_softmax(self.assignment(user_embeddings).T.contiguous(), temperature, dim=0)

    def forward(self, pairs: Pairs, logits: Tensor) -> Tensor:
        by_expert = torch.addcmul(self.b[:, None], self.a[:, None], logits).sigmoid()
        return (self.beta.index_select(1, pairs.users) * by_expert).sum(0).clamp(_EPSILON, 1 - _EPSILON)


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
    propensity: str = "logistic"
    power: float = 1.0  # calibration would undo it
    experts: PositiveInt = tune(5, choices=(5, 10, 20))
    experts_lr: NonNegativeFloat = tune(0.01, low=0.001, high=0.1, log=True)

    def check_task(self, task: Task) -> None:
        super().check_task(task)
        PropensityModel(task, self.propensity)

    def setup(self) -> None:
        super().setup()
        is_held_out = np.random.default_rng(self.task.seed).permutation(len(self.p)) < _HELD_OUT * len(self.p)
        self.held_out = self.p.new_tensor(is_held_out)
        self.exposure = PropensityModel(self.task, self.propensity, self.power, self.floor, rows=~is_held_out)
        self.propensity_experts, self.label_experts = (
            self.add(Experts(self.dim, self.experts), lr=self.experts_lr) for _ in range(2)
        )
        self.temperature = 1.0
        self.assign_experts()

    def calibrated_propensity(self, pairs: Pairs) -> Tensor:
        return self.propensity_experts.forward(pairs, self.exposure.forward(pairs).logit(_EPSILON))

    def calibrated_label(self, pairs: Pairs) -> Tensor:
        with torch.no_grad():
            logits = self.imputer.model(pairs)
        return self.label_experts.forward(pairs, logits)

    @torch.no_grad()
    def propensity_of(self, batch: Batch) -> Tensor:
        """The chance of being logged and not held out. Infinite for a held-out row, which so has no weight."""
        p = self.calibrated_propensity(batch).clamp_min(self.floor * self.density)
        return p * (1 - _HELD_OUT) / (1 - batch.take(self.held_out))

    @torch.no_grad()
    def imputed(self, pairs: Pairs, scores: Tensor) -> Tensor:
        return self.calibrated_label(pairs)

    def assign_experts(self) -> None:
        with torch.no_grad():
            users, _ = self.imputer.model.embeddings()
        for experts in (self.propensity_experts, self.label_experts):
            experts.assign(users.detach().clone(), self.temperature)

    def calibration_loss(self, held_out: Batch, uniform: Pairs) -> Tensor:
        """mean_D CE(c(p̂), o), and CE(c(m), y) weighted by 1/c(p̂)."""
        p = self.calibrated_propensity(held_out)
        of_propensity = -(1 - self.calibrated_propensity(uniform)).log().mean() - self.density * p.logit().mean()
        errors = binary_cross_entropy(self.calibrated_label(held_out), held_out.labels, reduction="none")
        weights = 1 / p.detach().clamp_min(self.floor * self.density)
        return of_propensity + (weights * errors).sum() / weights.sum()

    def step(self, batch: Batch) -> None:
        self.step_imputer(batch)

        self.temperature *= _LAST_TEMPERATURE ** (1 / self.max_steps)
        self.assign_experts()
        size = max(round(_HELD_OUT * len(batch)), 256)
        calibration = self.calibration_loss(batch.sample(size, batch.take(self.held_out)), self.uniform(size))
        self.log_terms(calibration=calibration)
        self.minimise(calibration, self.propensity_experts, self.label_experts)

        self.minimise(self.loss(batch), self.model)
