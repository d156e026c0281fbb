"""iALS, or weighted matrix factorisation (Hu et al., 2008): every pair counts, and a click counts more.

    Σ_D (1 + α·c)·(a_u·b_i − c)² + λ·(Σ_u ‖a_u‖² + Σ_i ‖b_i‖²)

    D, c       all pairs; 1 if a pair is a click, and otherwise 0
    a_u, b_i   the user's and the item's embedding: the rows of `self.users` and `self.items`

With either table held fixed, the best rows of the other solve linear systems. So it solves for the users and the items
in turn. We take a few steps of conjugate gradients for each solve, and not the exact solution.
"""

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
STEPS = 3  # the steps of conjugate gradients in each solve
_TINY = 1e-4  # a table whose values span less than this is scaled up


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
    dim: PositiveInt = tune(30, choices=(5, 10, 20, 30, 40, 64))  # the embedding size
    alpha: PositiveFloat = tune(10.0, low=1.0, high=100.0, log=True)  # α, the extra weight of a click
    penalty: PositiveFloat = tune(30.0, low=0.1, high=1000.0, log=True)  # λ weighs the embeddings' norms
    rounds: PositiveInt = 15  # how often each table is solved for

    def fit(self, task: Task) -> None:
        """Fit user and item embeddings to the clicks by alternating least squares, with clicks weighted more."""
        log = task.log
        c = csr_array((np.ones(len(log), np.float32), (log.users, log.items)), (task.n_users, task.n_items))
        clicks_by_user = _sparse_tensor(c, task.device)
        clicks_by_item = _sparse_tensor(c.T.tocsr(), task.device)
        start = np.random.default_rng(task.seed).normal(scale=0.1, size=(task.n_items, self.dim))
        items = torch.tensor(start, dtype=torch.float32, device=task.device)
        users = items.new_zeros(task.n_users, self.dim)
        for _ in range(self.rounds):
            users = self.solve(clicks_by_user, _rescale_if_tiny(items), users)
            items = self.solve(clicks_by_item, _rescale_if_tiny(users), items)
        self.users, self.items = users.cpu().numpy(), items.cpu().numpy()

    def solve(self, clicks: Tensor, fixed: Tensor, start: Tensor) -> Tensor:
        """Solve by least squares for the users' embeddings with the items' held `fixed`, or the reverse.

        The new table is improved from `start`, and F is the fixed table.
        `clicks` has a row for each row of the table. That row's embedding x solves (G + α·YᵀY)·x = (1 + α)·Yᵀ1, where
        G = FᵀF + λI and Y holds the rows of F that it has a click with. Conjugate gradients (Takács et al., 2011) solve
        this in the basis where G is I, in which a few steps are nearly exact.
        """
        identity = torch.eye(self.dim, dtype=torch.float64, device=fixed.device)
        root = torch.linalg.cholesky((fixed.T @ fixed).double() + self.penalty * identity)
        inverse = torch.linalg.solve_triangular(root, identity, upper=False).float()
        y = fixed @ inverse.T  # F in the new basis
        x = start @ root.float()  # the table in the new basis
        residual = _sum_over_clicks(clicks, y, 1 + self.alpha - self.alpha * _dots_at_clicks(clicks, x, y)).sub_(x)
        direction = residual.clone()
        squared_norm = _row_dots(residual, residual)
        for _ in range(STEPS):
            # This is the system's matrix times the direction.
            image = _sum_over_clicks(clicks, y, self.alpha * _dots_at_clicks(clicks, direction, y)).add_(direction)
            step = _divide_or_zero(squared_norm, _row_dots(direction, image))
            x.addcmul_(step, direction)
            residual.addcmul_(step, image, value=-1)
            previous_norm = squared_norm
            squared_norm = _row_dots(residual, residual)
            torch.addcmul(residual, _divide_or_zero(squared_norm, previous_norm), direction, out=direction)
        solved: Tensor = x @ inverse
        return solved

    def predict(self, users: Indices, items: Indices) -> NDArray[np.float64]:
        return View(self.name, self.users, self.items).at(users, items)

    def predict_catalogue(self, users: Indices, n_items: int) -> NDArray[np.float32]:
        scores: NDArray[np.float32] = self.users[users] @ self.items.T
        return scores

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        return pairs.dots(self.users, self.items)


def _rescale_if_tiny(table: Tensor) -> Tensor:
    """Return the embedding table, scaled up if its values are close to underflowing.

    A large λ shrinks the tables at every round. Once they are tiny, their size changes no ranking.
    """
    size = float(table.max() - table.min())
    return table * (_TINY / size) if 0 < size < _TINY else table


def _dots_at_clicks(clicks: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """Return the dot product of the embeddings x[row] and y[column] at each entry of the sparse matrix `clicks`."""
    dots: Tensor = torch.sparse.sampled_addmm(clicks, x, y.T, beta=0).values()
    return dots


def _sum_over_clicks(clicks: Tensor, y: Tensor, weights: Tensor) -> Tensor:
    """Return, for each row of the sparse matrix `clicks`, the weighted sum of its columns' embeddings in `y`.

    There is a weight for each entry.
    """
    columns, starts = clicks.col_indices(), clicks.crow_indices()
    return embedding_bag(columns, y, starts, mode="sum", per_sample_weights=weights, include_last_offset=True)


def _row_dots(left: Tensor, right: Tensor) -> Tensor:
    """Return the dot product of each row of `left` with the same row of `right`."""
    return torch.einsum("rd,rd->r", left, right)


def _divide_or_zero(dividends: Tensor, divisors: Tensor) -> Tensor:
    """Divide element by element, giving 0 where the divisor vanishes, and return the quotients as a column.

    A divisor vanishes when its row is already solved.
    """
    return torch.where(divisors > 1e-30, dividends / divisors, 0)[:, None]


def _sparse_tensor(matrix: Any, device: str) -> Tensor:
    """Return SciPy's CSR matrix as a torch tensor on the device."""
    with warnings.catch_warnings(action="ignore"):  # torch calls its CSR tensors beta
        return torch.sparse_csr_tensor(matrix.indptr, matrix.indices, matrix.data, matrix.shape, device=device)
