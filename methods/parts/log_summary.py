"""A log as sparse matrices and as sums for each user and item, from which views are made without any gradient."""

from typing import Any

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from mnar.datasets.dataset import Floats, Indices
from mnar.methods.method import Task
from mnar.methods.parts.views import Table, View

_MOST_FEATURES = 128  # principal components
_POWER_ROUNDS, _SPARE_COMPONENTS = 4, 8
_ALS_ROUNDS = 8


class Features:
    """Centred, with the rare ones scaled up half way, and cut to their principal components. There may be none."""

    def __init__(self, features: Floats) -> None:
        self._means = features.mean(0)
        covariance = features.T @ features / len(features) - np.outer(self._means, self._means)
        sds = np.sqrt(covariance.diagonal().clip(0))
        scales = (sds + (0.1 * sds.max(initial=0) or 1)) ** -0.5
        variances, directions = np.linalg.eigh(covariance * np.outer(scales, scales))
        length = np.sqrt(variances[-_MOST_FEATURES:].sum().clip(1e-12))
        self._projection = scales[:, None] * directions[:, -_MOST_FEATURES:] / length
        self.table = self.of(features)

    def of(self, features: Floats) -> Table:
        table: Table = (features @ self._projection - self._means @ self._projection).astype(np.float32)
        return table


class Side:
    """The users, or the items."""

    def __init__(self, of_rows: Indices, size: int, features: Floats | None, damping: float) -> None:
        self.of_rows, self.counts = of_rows, np.bincount(of_rows, minlength=size)
        self.offsets: Floats = np.zeros(size)
        self.ones = np.ones((size, 1), np.float32)
        self.features = Features(np.empty((size, 0)) if features is None else features)
        self.shrinkage = (1 / (self.counts + damping)).astype(np.float32)

    def sum(self, by_row: Floats) -> Floats:
        return np.bincount(self.of_rows, by_row, len(self.counts)).astype(np.float64)

    def mean(self, by_row: Floats) -> Floats:
        """Damped, so that it is 0 without a history."""
        return self.sum(by_row) * self.shrinkage


class LogSummary:
    """`y` are the log's labels, from 0 to 1. A user or an item without a logged row has zeros in every view."""

    def __init__(self, task: Task, y: Floats, damping: float) -> None:
        log, self.y, self._seed = task.log, y, task.seed
        of_users, of_items = (  # a method that has not asked for features gets the views that need none
            features if isinstance(features, np.ndarray) else None
            for features in (task.user_features, task.item_features)
        )
        users = self.users = Side(log.users, task.n_users, of_users, damping)
        items = self.items = Side(log.items, task.n_items, of_items, damping)
        centred = y - y.mean()
        for _ in range(3):
            items.offsets = items.mean(centred - users.offsets[log.users])
            users.offsets = users.mean(centred - items.offsets[log.items])
        self._pattern = log.items.astype(np.int32), np.append(0, users.counts.cumsum()).astype(np.int32)
        self.logged, self.liked, self.centred = self._matrix(np.ones(len(y))), self._matrix(y), self._matrix(centred)
        self.residual = self._matrix(centred - users.offsets[log.users] - items.offsets[log.items])

    def of_user(self, name: str, values: Floats) -> View:
        return View(name, values[:, None], self.items.ones)

    def of_item(self, name: str, values: Floats) -> View:
        return View(name, self.users.ones, values[:, None])

    def taste(self, name: str, matrix: Any) -> View:
        """The mean features of the user's items, weighted by the matrix, times this item's."""
        return View(
            name, self.users.shrinkage[:, None] * (matrix @ self.items.features.table), self.items.features.table
        )

    def audience(self, name: str, matrix: Any) -> View:
        """The mirror image of `taste`."""
        return View(
            name, self.users.features.table, self.items.shrinkage[:, None] * (matrix.T @ self.users.features.table)
        )

    def spectrum(self, name: str, matrix: Any, rank: int) -> View:
        """Σ s³·u·v over the leading components of the matrix, scaled by (n_u + 1)^−½ and (n_i + 1)^−½.

        Each row is then divided by the root of its length, since a few would otherwise outweigh all the rest.
        """
        by_user, by_item = (
            (side.counts + 1).astype(np.float32)[side.of_rows] ** -0.5 for side in (self.users, self.items)
        )
        scaled, rng = self._matrix(matrix.data * by_user * by_item), np.random.default_rng(self._seed)
        if scaled.shape[0] >= scaled.shape[1]:
            users, items = _leading(scaled, rank, rng)
        else:
            items, users = _leading(scaled.T, rank, rng)
        return View(name, _tamed(users, self.users.counts > 0), _tamed(items, self.items.counts > 0))

    def factors(self, name: str, matrix: Any, rank: int, penalty: float) -> View:
        """Σ_O (a_u·b_i − m)² + λ‖θ‖² by alternating solves, for the entries m scaled to a mean square of 1."""
        m = self._matrix(matrix.data / (np.sqrt(np.mean(matrix.data**2)) or 1))
        items = np.random.default_rng(self._seed).normal(scale=0.1, size=(m.shape[1], rank)).astype(np.float32)
        for _ in range(_ALS_ROUNDS):
            users = _least_squares(m, self.logged, items, penalty)
            items = _least_squares(m.T, self.logged.T, users, penalty)
        return View(name, users, items)

    def _matrix(self, values: Floats) -> Any:
        return csr_array((values.astype(np.float32), *self._pattern), (len(self.users.counts), len(self.items.counts)))


def _leading(tall: Any, rank: int, rng: np.random.Generator) -> tuple[Table, Table]:
    """u·s^1.5 and v·s^1.5, by a randomised SVD. Unlike scikit-learn's, it never factorises the longer side."""
    basis: Table = rng.normal(size=(tall.shape[1], rank + _SPARE_COMPONENTS)).astype(np.float32)
    for _ in range(_POWER_ROUNDS):
        basis = qr(tall.T @ (tall @ basis), mode="economic")[0]
    image = tall @ basis
    squares, rotation = np.linalg.eigh(image.T @ image)
    s, rotation = np.sqrt(squares[::-1][:rank].clip(0)), rotation[:, ::-1][:, :rank]
    return image @ (rotation * s**0.5), basis @ (rotation * s**1.5)


def _tamed(table: Table, has_history: Any) -> Table:
    table[~has_history] = 0
    lengths = np.sqrt(np.vecdot(table, table))
    table /= np.sqrt(lengths + (0.1 * lengths[has_history].mean() or 1))[:, None]
    return table


def _least_squares(m: Any, logged: Any, fixed: Table, penalty: float) -> Table:
    rank = fixed.shape[1]
    systems = (logged @ (fixed[:, :, None] * fixed[:, None]).reshape(len(fixed), -1)).reshape(-1, rank, rank)
    systems += penalty * np.eye(rank, dtype=np.float32)
    solved: Table = np.linalg.solve(systems, (m @ fixed)[:, :, None])[:, :, 0]
    return solved
