"""iALS, or weighted matrix factorisation: every pair counts, and a click counts more."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import embedding_bag

from mnar.methods import Method, Task, View, tune

Indices = NDArray[np.int64]
STEPS = 3  # of conjugate gradients, in each solve
_TINY = 1e-4


@dataclass
class Ials(Method):
    """Σ_D (1 + α·c)(a_u·b_i − c)² + λ‖θ‖², solved for the users and the items in turn."""

    name = "ials"
    title = "Alternating least squares"
    protocols = ("implicit",)
    citation = """@inproceedings{hu2008ials,
      author = {Hu, Y. and Koren, Y. and Volinsky, C.},
      title = {Collaborative Filtering for Implicit Feedback Datasets},
      booktitle = {ICDM}, year = {2008}}"""
    dim: PositiveInt = tune(30, choices=(5, 10, 20, 30, 40, 64))
    alpha: PositiveFloat = tune(10.0, low=1.0, high=100.0, log=True)
    penalty: PositiveFloat = tune(30.0, low=0.1, high=1000.0, log=True)  # λ
    rounds: PositiveInt = 15

    def fit(self, task: Task) -> None:
        log = task.log
        c = csr_array((np.ones(len(log), np.float32), (log.users, log.items)), (task.n_users, task.n_items))
        of_users, of_items = _on_device(c, task.device), _on_device(c.T.tocsr(), task.device)
        start = np.random.default_rng(task.seed).normal(scale=0.1, size=(task.n_items, self.dim))
        items = torch.tensor(start, dtype=torch.float32, device=task.device)
        users = items.new_zeros(task.n_users, self.dim)
        for _ in range(self.rounds):
            users = self.solve(of_users, _kept_from_underflow(items), users)
            items = self.solve(of_items, _kept_from_underflow(users), items)
        self.users, self.items = users.cpu().numpy(), items.cpu().numpy()

    def solve(self, clicks: Tensor, fixed: Tensor, start: Tensor) -> Tensor:
        """(G + α·YᵀY)·x = (1 + α)·Yᵀ1 for each row, where G = FᵀF + λI and Y holds its partners' rows of F.

        By conjugate gradients (Takács et al., 2011), in the basis where G is I. Few steps are then nearly exact.
        """
        identity = torch.eye(self.dim, dtype=torch.float64, device=fixed.device)
        root = torch.linalg.cholesky((fixed.T @ fixed).double() + self.penalty * identity)
        inverse = torch.linalg.solve_triangular(root, identity, upper=False).float()
        y, x = fixed @ inverse.T, start @ root.float()
        residual = _sums(clicks, y, 1 + self.alpha - self.alpha * _dots(clicks, x, y)).sub_(x)
        direction, size = residual.clone(), _by_row(residual, residual)
        for _ in range(STEPS):
            image = _sums(clicks, y, self.alpha * _dots(clicks, direction, y)).add_(direction)
            step = _ratio(size, _by_row(direction, image))
            x.addcmul_(step, direction)
            residual.addcmul_(step, image, value=-1)
            before, size = size, _by_row(residual, residual)
            torch.addcmul(residual, _ratio(size, before), direction, out=direction)
        solved: Tensor = x @ inverse
        return solved

    def predict(self, users: Indices, items: Indices) -> NDArray[np.float64]:
        return View(self.name, self.users, self.items).at(users, items)

    def predict_catalogue(self, users: Indices, n_items: int) -> NDArray[np.float32]:
        scores: NDArray[np.float32] = self.users[users] @ self.items.T
        return scores

    def formula(self, pairs: Any) -> Any:
        return pairs.dots(self.users, self.items)


def _kept_from_underflow(table: Tensor) -> Tensor:
    """A large λ shrinks the tables at every round. Once they are tiny, their size changes no ranking."""
    size = float(table.max() - table.min())
    return table * (_TINY / size) if 0 < size < _TINY else table


def _dots(clicks: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """x_r·y_p for each click of a row r and a partner p."""
    dots: Tensor = torch.sparse.sampled_addmm(clicks, x, y.T, beta=0).values()
    return dots


def _sums(clicks: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Σ w·y_p over each row's clicks."""
    partners, starts = clicks.col_indices(), clicks.crow_indices()
    return embedding_bag(partners, y, starts, mode="sum", per_sample_weights=weights, include_last_offset=True)


def _by_row(left: Tensor, right: Tensor) -> Tensor:
    return torch.einsum("rd,rd->r", left, right)


def _ratio(dividends: Tensor, divisors: Tensor) -> Tensor:
    """A column, with 0 for a row that is solved."""
    return torch.where(divisors > 1e-30, dividends / divisors, 0)[:, None]


def _on_device(matrix: Any, device: str) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors beta
        return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape, device=device)
