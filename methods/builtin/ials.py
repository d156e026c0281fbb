"""iALS, or weighted matrix factorisation: every pair counts, and a click counts more."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from mnar.methods import Method, Task, tune

Indices = NDArray[np.int64]
Group = tuple[Tensor, Tensor]  # rows with equally many clicks, and a line of the partners of each
_NUMBERS_AT_ONCE = 2**22


@dataclass
class Ials(Method):
    """Σ_D (1 + α·c)(a_u·b_i − c)² + λ‖θ‖², by exact solves for the users and the items in turn."""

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
        of_users = self.groups(log.users, log.items, task.device)
        of_items = self.groups(log.items, log.users, task.device)
        start = np.random.default_rng(task.seed).normal(scale=0.1, size=(task.n_items, self.dim))
        items = torch.tensor(start, device=task.device)
        for _ in range(self.rounds):
            users = self.solve(task.n_users, of_users, items)
            items = self.solve(task.n_items, of_items, users)
        self.users, self.items = users.cpu().numpy(), items.cpu().numpy()

    def solve(self, count: int, groups: list[Group], fixed: Tensor) -> Tensor:
        """x = (G + α·YᵀY)⁻¹·(1 + α)·Yᵀ1 for each row, where G = FᵀF + λI and Y holds its partners' rows of F."""
        g = fixed.T @ fixed + self.penalty * _identity(self.dim, fixed)
        fixed_over_g = torch.linalg.solve(g, fixed.T).T.contiguous()
        solved = fixed.new_zeros(count, self.dim)
        for rows, partners in groups:
            y, clicks = fixed[partners], partners.shape[1]
            if clicks < self.dim:  # the same x from a smaller system: G⁻¹Yᵀ·(I + α·Y·G⁻¹Yᵀ)⁻¹·1
                y_over_g = fixed_over_g[partners]
                system = _identity(clicks, y) + self.alpha * y_over_g @ y.mT
                x = y_over_g.mT @ torch.linalg.solve(system, torch.ones_like(y[:, :, :1]))
            else:
                x = torch.linalg.solve(g + self.alpha * y.mT @ y, y.sum(1)[:, :, None])
            solved[rows] = (1 + self.alpha) * x[:, :, 0]
        return solved

    def groups(self, rows: Indices, partners: Indices, device: str) -> list[Group]:
        counts = np.bincount(rows)[rows]
        order = np.lexsort((rows, counts))
        groups: list[Group] = []
        for alike in np.split(order, np.flatnonzero(np.diff(counts[order])) + 1):
            lines = alike.reshape(-1, counts[alike[0]])
            at_once = max(_NUMBERS_AT_ONCE // (lines.shape[1] * self.dim), 1)
            columns = (
                torch.tensor(each, device=device).split(at_once) for each in (rows[lines[:, 0]], partners[lines])
            )
            groups += zip(*columns, strict=True)
        return groups

    def predict(self, users: Indices, items: Indices) -> NDArray[np.float64]:
        chunks = 1 + len(users) * self.dim // _NUMBERS_AT_ONCE
        pairs = zip(np.array_split(users, chunks), np.array_split(items, chunks), strict=True)
        scores: NDArray[np.float64] = np.concatenate([np.vecdot(self.users[u], self.items[i]) for u, i in pairs])
        return scores

    def predict_catalogue(self, users: Indices, n_items: int) -> NDArray[np.float64]:
        scores: NDArray[np.float64] = self.users[users] @ self.items.T
        return scores


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)
