"""MR: the error is regressed on several propensities and several imputed errors at once."""

from dataclasses import dataclass

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from mnar.methods import Batch, GradientMethod, Imputer, Pairs, PropensityModel, self_normalised, tune, tune_decay

_PROPENSITIES = ("user-item", "logistic")


@dataclass
class Mr(GradientMethod):
    """Multiple robust: mean_Q xᵀη, where η is the ridge regression of e on x = (ρ/p̂₁ … ρ/p̂_J, ê₁ … ê_K) over B."""

    name = "mr"
    title = "Multiple robust"
    reconstructed = True
    citation = """@inproceedings{li2023multiple,
      author = {Li, H. and Dai, Q. and Li, Y. and Lyu, Y. and Dong, Z. and Zhou, X.-H. and Wu, P.},
      title = {Multiple Robust Learning for Recommendation},
      booktitle = {AAAI}, year = {2023}}"""
    nu: PositiveFloat = tune(1.0, choices=(0.01, 0.1, 1.0, 10.0))
    floor: NonNegativeFloat = tune(0.1, choices=(0.01, 0.1, 0.5))
    imputer_decay: NonNegativeFloat = tune_decay(0.1)
    n_imputers: PositiveInt = 2
    draws: PositiveInt = 2  # uniform pairs per logged row

    def setup(self) -> None:
        self.exposures = [PropensityModel(self.task, estimator, floor=self.floor) for estimator in _PROPENSITIES]
        residual = not self.task.binary_labels
        self.imputers = [Imputer(self, self.imputer_decay, residual=residual) for _ in range(self.n_imputers)]

    def step(self, batch: Batch) -> None:
        scores = self.model(batch)
        for imputer in self.imputers:
            p = self.exposures[int(torch.randint(len(self.exposures), ()))].forward(batch)
            self.minimise(self_normalised(self.error(imputer.scores(batch, scores), batch.labels), p), imputer.model)

        uniform = self.uniform(self.draws * len(batch))
        in_regression, in_mean = self.halves(batch, uniform)
        x, e = self.x(batch, scores) * in_regression, self.error(scores, batch.labels).double()
        ridge = self.nu * torch.eye(len(x), dtype=x.dtype, device=self.device)
        eta, _ = torch.linalg.solve_ex(x @ x.T + ridge, x @ e)  # the labels reach the predictor through e alone
        with torch.no_grad():
            mean_x = (self.x(uniform, self.model(uniform)) * in_mean).sum(1) / in_mean.sum().clamp_min(1)
        loss = mean_x @ eta
        self.log_terms(loss=loss)
        self.minimise(loss, self.model)

    @torch.no_grad()
    def x(self, pairs: Pairs, scores: Tensor) -> Tensor:
        """A column for each pair."""
        weights = [self.density / exposure.forward(pairs) for exposure in self.exposures]
        imputed = [self.error(scores, self.prediction(imputer.scores(pairs, scores))) for imputer in self.imputers]
        return torch.stack([*weights, *imputed]).double()

    def halves(self, batch: Batch, uniform: Pairs) -> tuple[Tensor, Tensor]:
        """Masks that keep B and Q apart. A coin for each user and item cuts all pairs into two, like a chessboard."""
        coins = [torch.randint(2, (count,), device=self.device) for count in (self.task.n_users, self.task.n_items)]
        return batch.sums(*coins) == 1, uniform.sums(*coins) != 1
