"""AKBDR (Li et al., 2024): DR-JL, with learned weights that balance kernel functions between the log and all pairs.

Each step chooses the J kernels that best explain the imputer's mistakes, and trains the weights on

    mean_B v·ln v + γ·Σ_j max(0, |mean_B v·K_j − mean_D K_j| − C),   K_j = exp(−sharpness·‖x − x_j‖²)

It then takes DR-JL's steps, with v in place of ρ/p̂, the log's density over the propensity.

    D, B   all pairs, and a batch of the log
    v      a logged row's weight: `v`, from the backbone `self.weigher`
    x      a pair's user and item embeddings, pre-trained, frozen and joined: `x`
    K_j    a Gaussian kernel around the centre x_j, which is the x of a random pair: `kernel`, `chosen_centres`

Our v is a softmax over a backbone's scores, since the weights in the authors' code decay to a constant on Coat. We
choose the kernels by a ridge regression on a sample of the batch.
"""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor

from mnar.methods import Batch, JointLearning, tune

# The regression that chooses the kernels has this many rows and candidate centres, and this ridge penalty.
_REGRESSION_ROWS = 512
_CENTRES = 128
_RIDGE = 0.1
# An embedding's variance in the source, summed over its dimensions. Ours are scaled to it, so `sharpness` carries over.
_SOURCE_VARIANCE = 4.0


@dataclass
class Akbdr(JointLearning):
    """DR-JL with learned weights v for ρ/p̂, from mean_B v·ln v + γ·Σ_j max(0, |mean_B v·K_j − mean_Q K_j| − C)."""

    name = "akbdr"
    title = "Doubly robust with kernel balancing"
    citation = """@inproceedings{li2024kernel,
      author = {Li, H. and Zheng, C. and Xiao, Y. and Wu, P. and Geng, Z. and Chen, X. and Cui, P.},
      title = {Debiased Collaborative Filtering with Kernel-Based Causal Balancing},
      booktitle = {ICLR}, year = {2024}}"""
    propensity: str = "uniform"  # the weights v start near the inverse of this estimate
    power: float = 1.0  # not searched, since the weights are learned
    floor: NonNegativeFloat = 0.0  # the first estimate is not clipped
    kernels: PositiveInt = tune(3, choices=(1, 3, 10))  # J, the number of kernels that a step balances
    # γ weighs the imbalance against the weights' entropy.
    gamma: NonNegativeFloat = tune(10.0, low=1.0, high=50.0, log=True)
    slack: NonNegativeFloat = tune(0.001, low=1e-4, high=0.01, log=True)  # C, the imbalance that costs nothing
    sharpness: PositiveFloat = tune(0.1, choices=(0.03, 0.1, 0.3))  # how fast a kernel falls with distance
    pretraining: NonNegativeInt = 30  # the steps that train the embeddings in x

    def setup(self) -> None:
        """Build the imputer, the model of the balancing weights, and pre-trained embeddings for the kernels."""
        super().setup()
        self.weigher = self.new_model(biases=True, centred=True)
        self.user_x, self.item_x = map(standardised, self.pretrained_embeddings())

    def pretrained_embeddings(self) -> tuple[Tensor, Tensor]:
        """Train a plain backbone on the log for `pretraining` steps, and return its user and item embeddings."""
        model = self.new_model()
        for step in range(self.pretraining):
            batch = self.batches[step % len(self.batches)]
            self.minimise(self.error(model(batch), batch.labels).mean(), model)
        return model.embeddings()

    def v(self, batch: Batch) -> Tensor:
        """Return each logged row's learned balancing weight, scaled to a mean of 1 over the batch."""
        return len(batch) * (self.weigher.forward(batch) - batch.take(self.p).log()).softmax(0).clamp_min(1e-20)

    @torch.no_grad()
    def propensity_of(self, batch: Batch) -> Tensor:
        """Return the propensity that each row's balancing weight implies: the log's density over that weight.

        That is ρ/v, which gives the row the weight v in the doubly robust loss.
        """
        return self.density / self.v(batch)

    def kernel(self, x: Tensor, centres: Tensor) -> Tensor:
        """Return the Gaussian kernel between each row of x and each centre: rows × centres."""
        squared_norms = x.norm(dim=1, keepdim=True).square() + centres.square().sum(1)
        return torch.addmm(squared_norms, x, centres.T, beta=-self.sharpness, alpha=2 * self.sharpness).exp()

    def x(self, users: Tensor, items: Tensor) -> Tensor:
        """Return the kernels' input for each pair: its pre-trained user and item embeddings, concatenated."""
        return torch.cat([self.user_x.index_select(0, users), self.item_x.index_select(0, items)], 1)

    @torch.no_grad()
    def chosen_centres(self, batch: Batch) -> Tensor:
        """Return the centres of the Gaussian kernels that best explain the gap between real and imputed errors.

        These J have the largest absolute coefficients in a ridge regression of e − ê on kernels around uniform pairs.
        """
        rows = batch.sample(_REGRESSION_ROWS)
        scores = self.model(rows)
        residuals = self.error(scores, rows.labels) - self.imputed_error(rows, scores)
        users = torch.randint(self.task.n_users, (_CENTRES,), device=self.device)
        items = torch.randint(self.task.n_items, (_CENTRES,), device=self.device)
        centres = self.x(users, items)
        k = self.kernel(self.x(rows.users, rows.items), centres).double()
        ridge = _RIDGE * torch.eye(_CENTRES, dtype=k.dtype, device=self.device)
        coefficients, _ = torch.linalg.solve_ex(k.T @ k + ridge, k.T @ residuals.double())
        return centres.index_select(0, coefficients.abs().topk(min(self.kernels, _CENTRES)).indices)

    def balancing_loss(self, batch: Batch, centres: Tensor) -> Tensor:
        """Return the loss that trains the row weights to match kernel means on the log to those on all pairs.

        It is their negative entropy, plus γ times each kernel's imbalance beyond the slack.
        A kernel is the product of a user's factor and an item's, so its mean over all pairs is exact.
        """
        user_centres, item_centres = centres.chunk(2, 1)
        user_factors = self.kernel(self.user_x, user_centres)
        item_factors = self.kernel(self.item_x, item_centres)
        v = self.v(batch)
        on_log = v @ batch.products(user_factors, item_factors) / len(batch)
        on_all_pairs = user_factors.mean(0) * item_factors.mean(0)
        imbalance = (on_log - on_all_pairs).abs()
        entropy = (v * v.log()).mean()
        self.log_terms(entropy=entropy, imbalance=imbalance.mean())
        return entropy + self.gamma * (imbalance - self.slack).relu().sum()

    def step(self, batch: Batch) -> None:
        """Train the balancing weights for one step, then the imputer, and then the predictor."""
        self.minimise(self.balancing_loss(batch, self.chosen_centres(batch)), self.weigher)
        super().step(batch)


@torch.no_grad()
def standardised(embeddings: Tensor) -> Tensor:
    """Return the embeddings centred, and scaled to the total variance of the embeddings in AKBDR's source."""
    centred = embeddings - embeddings.mean(0)
    return centred * (_SOURCE_VARIANCE / centred.square().sum(1).mean().clamp_min(1e-20)).sqrt()
