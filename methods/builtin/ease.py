"""EASE (Steck, 2019) regresses each item's clicks on those of all other items.

The ridge regression has a closed form:

    scores = X·W,   P = (XᵀX + λI)⁻¹,   W_ij = −P_ij / P_jj,   W_jj = 0

    X   the users × items matrix, with 1 for each click: `self.x`
    W   the items × items weights, where W_ij is what a click on i adds to the score of j: `self.w`
    P   the inverse of the penalised Gram matrix: `p`
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import PositiveFloat
from scipy.sparse import csr_array

from mnar.methods import Method, Task, tune

Indices = NDArray[np.int64]
Scores = NDArray[np.float32]
MOST_ITEMS = 15_000  # W then takes 0.9 GB, and the inverse as much again
_SCORES_AT_ONCE = 2**22


@dataclass
class Ease(Method):
    """s = X·W, where P = (XᵀX + λI)⁻¹, W_ij = −P_ij / P_jj and W_jj = 0."""

    name = "ease"
    title = "Linear item-to-item model"
    protocols = ("implicit",)
    citation = """@inproceedings{steck2019ease,
      author = {Steck, H.},
      title = {Embarrassingly Shallow Autoencoders for Sparse Data},
      booktitle = {WWW}, year = {2019}}"""
    penalty: PositiveFloat = tune(100.0, low=1.0, high=10_000.0, log=True)  # λ weighs the ridge penalty ‖W‖²

    def check_task(self, task: Task) -> None:
        """Raise a ValueError if there are too many items to invert an items × items matrix."""
        if task.n_items > MOST_ITEMS:
            raise ValueError(
                f"this method inverts a matrix of items × items, so its limit is {MOST_ITEMS:,} items, "
                f"but this dataset has {task.n_items:,}"
            )

    def fit(self, task: Task) -> None:
        """Solve in closed form the ridge regression of each item's clicks on those of all other items."""
        log = task.log
        self.x = csr_array((np.ones(len(log), np.float32), (log.users, log.items)), (task.n_users, task.n_items))
        # One buffer holds XᵀX, then P and then W, to save memory.
        p = torch.from_numpy((self.x.T @ self.x).toarray(order="F")).to(task.device)
        p.diagonal().add_(self.penalty)
        torch.cholesky_inverse(torch.linalg.cholesky(p, out=p), out=p)
        self.w = p.T.div_(-p.diagonal().clone()).fill_diagonal_(0).cpu().numpy()

    def predict(self, users: Indices, items: Indices) -> Scores:
        """Return each pair's score. It is picked from its user's scores for all items, a chunk of users at a time."""
        distinct_users, row_of = np.unique(users, return_inverse=True)
        scores = np.empty(len(users), np.float32)
        chunk_size = max(_SCORES_AT_ONCE // len(self.w), 1)
        for first in range(0, len(distinct_users), chunk_size):
            in_chunk = (first <= row_of) & (row_of < first + chunk_size)
            rows = self.predict_catalogue(distinct_users[first : first + chunk_size], len(self.w))
            scores[in_chunk] = rows[row_of[in_chunk] - first, items[in_chunk]]
        return scores

    def predict_catalogue(self, users: Indices, n_items: int) -> Scores:
        scores: Scores = self.x[users] @ self.w
        return scores

    def formula(self, pairs: Any) -> Any:
        """Express `predict` as arithmetic on symbolic `pairs`, so that a model file holds arrays and no code."""
        return pairs.dots(self.x, self.w.T)
