"""AutoDebias: weights and imputed labels are meta-learned, so that a step on the log helps the unbiased sample."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.func import functional_call

from mnar.methods import Batch, GradientMethod, Pairs, label_classes, sample_batch, tune

Weights = dict[str, Tensor]  # of the predictor, by name
Objective = Callable[[Tensor, Tensor], Tensor]  # of the predictor's scores on B and on Q
_IMPUTATION_LR = 0.1
_PROBE_LENGTH = 0.05


class Weighting(nn.Module):
    """w = exp((φ_u + φ_i + φ_c)/5), where c is a class of pairs."""

    def __init__(self, n_users: int, n_items: int, n_classes: int) -> None:
        super().__init__()
        self.users, self.items, self.classes = (nn.Parameter(torch.zeros(n)) for n in (n_users, n_items, n_classes))

    def forward(self, pairs: Pairs, classes: Tensor) -> Tensor:
        return ((pairs.sums(self.users, self.items) + self.classes.index_select(0, classes)) / 5).exp()


class Imputation(nn.Module):
    """m = tanh(φ_c), stretched over the labels' range. The last class is that of the missing pairs."""

    def __init__(self, n_classes: int, label_range: tuple[float, float]) -> None:
        super().__init__()
        self.classes, (self.low, self.high) = nn.Parameter(torch.zeros(n_classes + 1)), label_range

    def forward(self) -> Tensor:
        return self.low + (self.high - self.low) * (1 + self.classes.tanh()) / 2


@dataclass
class AutoDebias(GradientMethod):
    """[Σ_O w₁·ℓ(r̂, y) + κ·Σ_D w₂·ℓ(r̂, m)] / |O|, where w₁, w₂ and m learn from the sample's error one step ahead."""

    name = "autodebias"
    title = "Meta-learned weights and labels"
    needs_sample = True
    citation = """@inproceedings{chen2021autodebias,
      author = {Chen, J. and Dong, H. and Qiu, Y. and He, X. and Xin, X. and Chen, L. and Lin, G. and Yang, K.},
      title = {{AutoDebias}: Learning to Debias for Recommendation},
      booktitle = {SIGIR}, year = {2021}}"""
    kappa: NonNegativeFloat = tune(0.05, low=0.001, high=1.0, log=True)
    weight_lr: NonNegativeFloat = tune(0.025, low=0.001, high=0.25, log=True)
    lookahead: PositiveFloat = 0.3  # the learning rate of the assumed step
    frozen_steps: NonNegativeInt = 20  # before w₁ and w₂ start to learn

    def setup(self) -> None:
        task, (classes, shares) = self.task, label_classes(self.task)
        self.sample, self.classes = sample_batch(task, indexed=True), torch.tensor(classes, device=self.device)
        self.missing, self.logged = torch.arange(2, device=self.device).split(1)  # the classes of w₂
        self.w1 = self.add(Weighting(task.n_users, task.n_items, len(shares)), lr=self.weight_lr)
        self.w2 = self.add(Weighting(task.n_users, task.n_items, 2), lr=self.weight_lr)
        self.m = self.add(Imputation(len(shares), task.label_range), lr=_IMPUTATION_LR)
        self.steps_taken = 0

    def objective(self, batch: Batch, uniform: Pairs) -> Objective:
        """L_T under the present φ. The sum over D takes Q as missing pairs, and B corrects it for the logged ones."""
        classes, m = batch.take(self.classes), self.m.forward()
        w = torch.cat([
            self.w1.forward(batch, classes),
            self.kappa * self.w2.forward(batch, self.logged),
            -self.kappa * self.w2.forward(batch, self.missing),
            self.kappa / self.density * len(batch) / len(uniform) * self.w2.forward(uniform, self.missing),
        ])  # fmt: skip
        labels = torch.cat([batch.labels, m.index_select(0, classes), m[-1].expand(len(batch) + len(uniform))])
        return lambda on_b, on_q: w @ self.error(torch.cat([on_b, on_b, on_b, on_q]), labels) / len(batch)

    def meta_loss(self, batch: Batch, uniform: Pairs, scores: Tensor, uniform_scores: Tensor) -> Tensor:
        """Its gradient in φ is that of L_S(θ′), where θ′ = θ − lookahead·∇L_T(θ, φ).

        By the chain rule that is −lookahead times the slope of L_T along ∇L_S(θ′). A central difference gives the
        slope, since the fast kernels have no second derivatives.
        """
        training_loss = self.objective(batch, uniform)
        theta: Weights = {name: each for name, each in self.model.named_parameters() if each.requires_grad}
        descent = gradient(training_loss(scores, uniform_scores), theta)
        ahead = {name: each.requires_grad_() for name, each in moved(theta, descent, -self.lookahead).items()}
        on_sample = self.error(functional_call(self.model, ahead, self.sample), self.sample.labels).mean()
        self.log_terms(on_sample=on_sample)

        direction = gradient(on_sample, ahead)
        epsilon = _PROBE_LENGTH / torch.stack([each.norm() for each in direction.values()]).norm().clamp_min(1e-12)
        after, before = (
            training_loss(*self.scores_at(moved(theta, direction, size), batch, uniform))
            for size in (epsilon, -epsilon)
        )
        slope: Tensor = (after - before) / (2 * epsilon)
        return -self.lookahead * slope

    @torch.no_grad()
    def scores_at(self, theta: Weights, *pairs: Pairs) -> list[Tensor]:
        return [functional_call(self.model, theta, each) for each in pairs]

    def step(self, batch: Batch) -> None:
        uniform = self.uniform(len(batch))
        scores = self.model(batch), self.model(uniform)
        learners = [self.m] if self.steps_taken < self.frozen_steps else [self.m, self.w1, self.w2]
        # Summed over the sample, as in the source: a mean would leave gradients as small as Adam's ε.
        self.minimise(len(self.sample) * self.meta_loss(batch, uniform, *scores), *learners)
        with torch.no_grad():
            training_loss = self.objective(batch, uniform)
        self.minimise(training_loss(*scores), self.model)
        self.steps_taken += 1


def gradient(loss: Tensor, theta: Weights) -> Weights:
    gradients = torch.autograd.grad(loss, list(theta.values()), retain_graph=True, materialize_grads=True)
    return dict(zip(theta, gradients, strict=True))


@torch.no_grad()
def moved(theta: Weights, direction: Weights, size: Tensor | float) -> Weights:
    return {name: each + size * direction[name] for name, each in theta.items()}
