"""AKBDR: weights that balance, between the log and all pairs, the kernels that best explain the error."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from mnar.methods import Batch, JointLearning, tune

_REGRESSION_ROWS, _CENTRES, _RIDGE = 512, 128, 0.1
_SOURCE_VARIANCE = 4.0  # of an embedding in the source, summed over its dimensions: the unit of `sharpness`


@dataclass
class Akbdr(JointLearning):
    """DR-JL with learned weights v for ρ/p̂, from mean_B v·ln v + γ·Σ_j max(0, |mean_B v·K_j − mean_Q K_j| − C)."""

    name = "akbdr"
    title = "Doubly robust with kernel balancing"
    citation = """@inproceedings{li2024kernel,
      author = {Li, H. and Zheng, C. and Xiao, Y. and Wu, P. and Geng, Z. and Chen, X. and Cui, P.},
      title = {Debiased Collaborative Filtering with Kernel-Based Causal Balancing},
      booktitle = {ICLR}, year = {2024}}"""
    propensity: str = "uniform"  # where the weights start
    power: float = 1.0
    floor: NonNegativeFloat = 0.0
    kernels: PositiveInt = tune(3, choices=(1, 3, 10))  # J
    gamma: NonNegativeFloat = tune(10.0, low=1.0, high=50.0, log=True)
    slack: NonNegativeFloat = tune(0.001, low=1e-4, high=0.01, log=True)  # C
    sharpness: PositiveFloat = tune(0.1, choices=(0.03, 0.1, 0.3))  # in K_q = exp(−sharpness·‖x − x_q‖²)
    pretraining: NonNegativeInt = 30

    def setup(self) -> None:
        super().setup()
        self.weigher = self.new_model(biases=True, centred=True)
        self.user_x, self.item_x = map(standardised, self.pretrained_embeddings())

    def pretrained_embeddings(self) -> tuple[Tensor, Tensor]:
        model = self.new_model()
        for step in range(self.pretraining):
            batch = self.batches[step % len(self.batches)]
            self.minimise(self.error(model(batch), batch.labels).mean(), model)
        return model.embeddings()

    def v(self, batch: Batch) -> Tensor:
        """The weights, with a mean of 1."""
        return len(batch) * (self.weigher.forward(batch) - batch.take(self.p).log()).softmax(0).clamp_min(1e-20)

    @torch.no_grad()
    def propensity_of(self, batch: Batch) -> Tensor:
        return self.density / self.v(batch)

    def kernel(self, x: Tensor, centres: Tensor) -> Tensor:
        distances = x.square().sum(1, keepdim=True) - 2 * x @ centres.T + centres.square().sum(1)
        return (-self.sharpness * distances).exp()

    def x(self, users: Tensor, items: Tensor) -> Tensor:
        return torch.cat([self.user_x.index_select(0, users), self.item_x.index_select(0, items)], 1)

    @torch.no_grad()
    def chosen_centres(self, batch: Batch) -> Tensor:
        """The J of largest coefficient, in a ridge regression of e − ê on kernels around uniform pairs."""
        rows = batch.sample(_REGRESSION_ROWS)
        scores = self.model(rows)
        residuals = self.error(scores, rows.labels) - self.imputed_error(rows, scores)
        counts = (self.task.n_users, self.task.n_items)
        centres = self.x(*(torch.randint(count, (_CENTRES,), device=self.device) for count in counts))
        k = self.kernel(self.x(rows.users, rows.items), centres).double()
        ridge = _RIDGE * torch.eye(_CENTRES, dtype=k.dtype, device=self.device)
        coefficients, _ = torch.linalg.solve_ex(k.T @ k + ridge, k.T @ residuals.double())
        return centres.index_select(0, coefficients.abs().topk(min(self.kernels, _CENTRES)).indices)

    def balancing_loss(self, batch: Batch, centres: Tensor) -> Tensor:
        """A kernel is the product of a user's part and an item's, so its mean over all pairs is exact."""
        of_users, of_items = map(self.kernel, (self.user_x, self.item_x), centres.chunk(2, 1))
        v = self.v(batch)
        imbalance = (v @ batch.products(of_users, of_items) / len(batch) - of_users.mean(0) * of_items.mean(0)).abs()
        entropy = (v * v.log()).mean()
        self.log_terms(entropy=entropy, imbalance=imbalance.mean())
        return entropy + self.gamma * (imbalance - self.slack).relu().sum()

    def step(self, batch: Batch) -> None:
        self.minimise(self.balancing_loss(batch, self.chosen_centres(batch)), self.weigher)
        super().step(batch)


@torch.no_grad()
def standardised(embeddings: Tensor) -> Tensor:
    centred = embeddings - embeddings.mean(0)
    return centred * (_SOURCE_VARIANCE / centred.square().sum(1).mean().clamp_min(1e-20)).sqrt()
