"""AutoDebias (Chen et al., 2021) meta-learns weights and imputed labels, so that training helps on the random rows.

Each step first trains the meta-parameters φ on L_S(θ′), and then the predictor's parameters θ on L_T:

    L_T(θ, φ) = [Σ_O w₁·ℓ(s, y) + κ·Σ_D w₂·ℓ(s, m)] / |O|
    L_S(θ′)   = mean_S ℓ(s, y) under θ′ = θ − lookahead·∇_θ L_T(θ, φ)

    D, O, S   all pairs, the log, and the random rows: `self.sample`
    B, Q      a batch of the log, and pairs drawn uniformly from D, which estimate the two sums: `batch`, `uniform`
    ℓ(s, y)   the error of a raw score s against a label y: `self.error`
    w₁        a logged row's weight, from its user, its item and its class of label: `self.w1`
    w₂        any pair's weight, from its user, its item and whether it is logged: `self.w2`
    m         the imputed label, one for each class of label and one for missing pairs: `self.m`
    φ, θ, θ′  the parameters of w₁, w₂ and m; the predictor's, `theta`; and those one step later, `ahead`

The authors' code trains θ by SGD on blocks of the matrix, and differentiates the look-ahead exactly. We use Adam on B
and Q, and a central difference. On likes we use cross-entropy, where they use squared errors on labels of ±1.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat
from torch import Tensor, nn
from torch.func import functional_call

from mnar.methods import Batch, GradientMethod, Pairs, label_classes, sample_batch, tune

Weights = dict[str, Tensor]  # the predictor's parameters, or a direction for each, by name
Objective = Callable[[Tensor, Tensor], Tensor]  # a loss, as a function of the predictor's scores on B and on Q
_IMPUTATION_LR = 0.1
_PROBE_LENGTH = 0.05  # how far the central difference moves θ to each side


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
    kappa: NonNegativeFloat = tune(0.05, low=0.001, high=1.0, log=True)  # κ weighs the errors against imputed labels
    weight_lr: NonNegativeFloat = tune(0.025, low=0.001, high=0.25, log=True)  # the learning rate of w₁ and w₂
    lookahead: PositiveFloat = 0.3  # the learning rate of the assumed step from θ to θ′
    frozen_steps: NonNegativeInt = 20  # the steps before w₁ and w₂ start to learn

    def setup(self) -> None:
        """Build the meta-learned models of the pairs' weights and imputed labels, and batch the unbiased sample."""
        task = self.task
        classes, shares = label_classes(task)
        self.sample = sample_batch(task, indexed=True)
        self.classes = torch.tensor(classes, device=self.device)  # each logged row's class of label
        self.missing, self.logged = torch.arange(2, device=self.device).split(1)  # the classes of w₂
        self.w1 = self.add(Weighting(task.n_users, task.n_items, len(shares)), lr=self.weight_lr)
        self.w2 = self.add(Weighting(task.n_users, task.n_items, 2), lr=self.weight_lr)
        self.m = self.add(Imputation(len(shares), task.label_range), lr=_IMPUTATION_LR)
        self.steps_taken = 0

    def objective(self, batch: Batch, uniform: Pairs) -> Objective:
        """Return the weighted training loss, as a function of the scores on the batch and on uniform pairs.

        That is L_T under the present φ.
        The sum over D takes Q as missing pairs, and B corrects it for the logged ones. That makes four groups of terms.
        """
        classes = batch.take(self.classes)
        m = self.m.forward()
        w = torch.cat([
            self.w1.forward(batch, classes),  # B against its labels
            self.kappa * self.w2.forward(batch, self.logged),  # B against its imputed labels
            -self.kappa * self.w2.forward(batch, self.missing),  # B as missing pairs, which Q wrongly counts
            self.kappa / self.density * len(batch) / len(uniform) * self.w2.forward(uniform, self.missing),  # Q
        ])  # fmt: skip
        labels = torch.cat([batch.labels, m.index_select(0, classes), m[-1].expand(len(batch) + len(uniform))])
        return lambda on_b, on_q: w @ self.error(torch.cat([on_b, on_b, on_b, on_q]), labels) / len(batch)

    def meta_loss(self, batch: Batch, uniform: Pairs, scores: Tensor, uniform_scores: Tensor) -> Tensor:
        """Return the loss that trains the weights and imputed labels to lower the unbiased sample's error.

        It is a stand-in for L_S(θ′), the random rows' error one step ahead, that has the same gradient in φ.
        By the chain rule it is −lookahead times the slope of L_T along ∇L_S(θ′). A central difference gives the slope,
        since the fast kernels have no second derivatives.
        """
        training_loss = self.objective(batch, uniform)
        theta: Weights = {name: tensor for name, tensor in self.model.named_parameters() if tensor.requires_grad}
        descent = gradient(training_loss(scores, uniform_scores), theta)
        ahead = {name: tensor.requires_grad_() for name, tensor in moved(theta, descent, -self.lookahead).items()}
        on_sample = self.error(functional_call(self.model, ahead, self.sample), self.sample.labels).mean()
        self.log_terms(on_sample=on_sample)

        direction = gradient(on_sample, ahead)
        epsilon = _PROBE_LENGTH / torch.stack([tensor.norm() for tensor in direction.values()]).norm().clamp_min(1e-12)
        after = training_loss(*self.scores_at(moved(theta, direction, epsilon), batch, uniform))
        before = training_loss(*self.scores_at(moved(theta, direction, -epsilon), batch, uniform))
        slope: Tensor = (after - before) / (2 * epsilon)
        return -self.lookahead * slope

    @torch.no_grad()
    def scores_at(self, theta: Weights, *pairs: Pairs) -> list[Tensor]:
        """Return the scores that the predictor would give each set of pairs if its parameters were `theta`."""
        return [functional_call(self.model, theta, pair_set) for pair_set in pairs]

    def step(self, batch: Batch) -> None:
        """Update the meta-learned weights and imputed labels, and then train the predictor one step with them."""
        uniform = self.uniform(len(batch))
        scores = self.model(batch), self.model(uniform)
        learners = [self.m] if self.steps_taken < self.frozen_steps else [self.m, self.w1, self.w2]
        # Summed over the sample, as in the source: a mean would leave gradients as small as Adam's ε.
        self.minimise(len(self.sample) * self.meta_loss(batch, uniform, *scores), *learners)
        with torch.no_grad():
            training_loss = self.objective(batch, uniform)
        self.minimise(training_loss(*scores), self.model)
        self.steps_taken += 1


class Weighting(nn.Module):
    """A learned weight for each pair: w = exp((φ_u + φ_i + φ_c)/5), for its user u, its item i and its class c."""

    def __init__(self, n_users: int, n_items: int, n_classes: int) -> None:
        super().__init__()
        self.users = nn.Parameter(torch.zeros(n_users))
        self.items = nn.Parameter(torch.zeros(n_items))
        self.classes = nn.Parameter(torch.zeros(n_classes))

    def forward(self, pairs: Pairs, classes: Tensor) -> Tensor:
        """Return each pair's learned weight in the loss, from its user, its item and its entry of `classes`."""
        return ((pairs.sums(self.users, self.items) + self.classes.index_select(0, classes)) / 5).exp()


class Imputation(nn.Module):
    """A learned label for each class c: tanh(φ_c), stretched over the label range. The last is for missing pairs."""

    def __init__(self, n_classes: int, label_range: tuple[float, float]) -> None:
        super().__init__()
        self.classes = nn.Parameter(torch.zeros(n_classes + 1))
        self.low, self.high = label_range

    def forward(self) -> Tensor:
        """Return the learned imputed label for each class of observed label and, last, for missing pairs."""
        return self.low + (self.high - self.low) * (1 + self.classes.tanh()) / 2


def gradient(loss: Tensor, theta: Weights) -> Weights:
    """Return the loss's gradient with respect to each named parameter, and keep the graph for a later pass."""
    gradients = torch.autograd.grad(loss, list(theta.values()), retain_graph=True, materialize_grads=True)
    return dict(zip(theta, gradients, strict=True))


@torch.no_grad()
def moved(theta: Weights, direction: Weights, size: Tensor | float) -> Weights:
    """Return a copy of the parameters `theta` moved by `size` times `direction`, without gradient."""
    size = torch.as_tensor(size)
    return {name: tensor.addcmul(direction[name], size) for name, tensor in theta.items()}
