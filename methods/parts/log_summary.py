"""A summary of the log, as sparse matrices and sums for each user and item, from which `blend` computes its views.

A view is a cheap score of every pair (see views.py). Nothing here is trained by gradients.
"""

from typing import Any

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from mnar.datasets.dataset import Floats, Indices
from mnar.methods.method import Task
from mnar.methods.parts.views import Table, View

_MOST_FEATURES = 128  # the most principal components that are kept of a side's features
_POWER_ROUNDS = 4  # the power iterations of the randomised SVD
_SPARE_COMPONENTS = 8  # the SVD works with this many more components than it returns, for accuracy
_ALS_ROUNDS = 8  # the rounds of alternating least squares in `factors`


class LogSummary:
    """The log as statistics of each user and item and as sparse matrices, from which cheap pair scorers are made.

    Such a scorer is called a view. `users` and `items` hold the statistics, and the four matrices are users × items.
    `y` holds the log's labels, from 0 to 1. For each logged pair, `logged` holds 1, `liked` holds y, `centred` holds y
    less its mean, and `residual` holds that less the user's and the item's offset. A user or an item without a logged
    row has zeros in every view.
    """

    def __init__(self, task: Task, y: Floats, damping: float) -> None:
        log = task.log
        self.y = y
        self._seed = task.seed
        # A method that has not asked for features gets the views that need none.
        user_features = task.user_features if isinstance(task.user_features, np.ndarray) else None
        item_features = task.item_features if isinstance(task.item_features, np.ndarray) else None
        users = self.users = Side(log.users, task.n_users, user_features, damping)
        items = self.items = Side(log.items, task.n_items, item_features, damping)
        centred = y - y.mean()
        for _ in range(3):
            items.offsets = items.mean(centred - users.offsets[log.users])
            users.offsets = users.mean(centred - items.offsets[log.items])
        # The log is sorted by user, so these are the column indices and the row starts of a CSR matrix.
        self._pattern = log.items.astype(np.int32), np.append(0, users.counts.cumsum()).astype(np.int32)
        self.logged = self._matrix(np.ones(len(y)))
        self.liked = self._matrix(y)
        self.centred = self._matrix(centred)
        self.residual = self._matrix(centred - users.offsets[log.users] - items.offsets[log.items])

    def of_user(self, name: str, values: Floats) -> View:
        """Return a pair scorer that ignores the item, and gives the user's entry of `values`."""
        return View(name, values[:, None], self.items.ones)

    def of_item(self, name: str, values: Floats) -> View:
        """Return a pair scorer that ignores the user, and gives the item's entry of `values`."""
        return View(name, self.users.ones, values[:, None])

    def taste(self, name: str, matrix: Any) -> View:
        """Return a pair scorer of how well the item's features match those of the user's logged items.

        Those are weighted by their entries in `matrix`, and their mean is shrunk towards 0.
        """
        return View(
            name, self.users.shrinkage[:, None] * (matrix @ self.items.features.table), self.items.features.table
        )

    def audience(self, name: str, matrix: Any) -> View:
        """Return a pair scorer of how well the user's features match those of the item's logged users.

        Those are weighted by their entries in `matrix`, and their mean is shrunk towards 0.
        """
        return View(
            name, self.users.features.table, self.items.shrinkage[:, None] * (matrix.T @ self.users.features.table)
        )

    def spectrum(self, name: str, matrix: Any, rank: int) -> View:
        """Return a pair scorer from the truncated SVD of a users × items matrix, normalised by activity.

        The score is Σ s³·u·v over the `rank` leading components.
        The entries are first divided by √((n_u + 1)·(n_i + 1)), for a user with n_u rows and an item with n_i. Each row
        of the view is then divided by the root of its length, since a few would otherwise outweigh all the rest.
        """
        by_user = (self.users.counts + 1).astype(np.float32)[self.users.of_rows] ** -0.5
        by_item = (self.items.counts + 1).astype(np.float32)[self.items.of_rows] ** -0.5
        scaled = self._matrix(matrix.data * by_user * by_item)
        rng = np.random.default_rng(self._seed)
        if scaled.shape[0] >= scaled.shape[1]:
            users, items = _leading_components(scaled, rank, rng)
        else:
            items, users = _leading_components(scaled.T, rank, rng)
        users = _divide_by_root_length(users, self.users.counts > 0)
        items = _divide_by_root_length(items, self.items.counts > 0)
        return View(name, users, items)

    def factors(self, name: str, matrix: Any, rank: int, penalty: float) -> View:
        """Return a pair scorer from an ALS factorisation of the logged entries of a users × items matrix.

        The score is a_u·b_i, and the entries m are first scaled to a mean square of 1.
        Alternating least squares minimises Σ (a_u·b_i − m)² over the log, plus `penalty` times the factors' squares.
        """
        m = self._matrix(matrix.data / (np.sqrt(np.mean(matrix.data**2)) or 1))
        items = np.random.default_rng(self._seed).normal(scale=0.1, size=(m.shape[1], rank)).astype(np.float32)
        for _ in range(_ALS_ROUNDS):
            users = _ridge_solve(m, self.logged, items, penalty)
            items = _ridge_solve(m.T, self.logged.T, users, penalty)
        return View(name, users, items)

    def _matrix(self, values: Floats) -> Any:
        """Return a sparse users × items matrix that holds one of `values` at each logged pair, in the log's order."""
        return csr_array((values.astype(np.float32), *self._pattern), (len(self.users.counts), len(self.items.counts)))


class Side:
    """The users or the items of a log, with the number of rows, the label offset and the features of each.

    `of_rows` holds each logged row's user, or its item.
    """

    def __init__(self, of_rows: Indices, size: int, features: Floats | None, damping: float) -> None:
        self.of_rows = of_rows
        self.counts = np.bincount(of_rows, minlength=size)
        self.offsets: Floats = np.zeros(size)
        self.ones = np.ones((size, 1), np.float32)
        self.features = Features(np.empty((size, 0)) if features is None else features)
        self.shrinkage = (1 / (self.counts + damping)).astype(np.float32)

    def sum(self, by_row: Floats) -> Floats:
        """Return each user's or item's sum of `by_row`, which has a value for each logged row."""
        return np.bincount(self.of_rows, by_row, len(self.counts)).astype(np.float64)

    def mean(self, by_row: Floats) -> Floats:
        """Return each user's or item's mean of a value over its logged rows, shrunk towards 0.

        That is sum / (rows + damping), which is 0 without rows.
        """
        return self.sum(by_row) * self.shrinkage


class Features:
    """The users' or the items' features, centred and reduced to their principal components. There may be none.

    Each feature is first divided by about the root of its standard deviation, which scales rare ones up half way.
    `table` has a row for each user or item, with a mean squared length of 1.
    """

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
        """Project rows of raw features, even those of new users or items, onto the principal components."""
        table: Table = (features @ self._projection - self._means @ self._projection).astype(np.float32)
        return table


def _leading_components(tall: Any, rank: int, rng: np.random.Generator) -> tuple[Table, Table]:
    """Return the left and right factors of a tall or square matrix's truncated SVD.

    They are u·s^1.5 and v·s^1.5, for the `rank` leading components u·s·vᵀ.
    It is a randomised SVD. Unlike scikit-learn's, it never factorises the longer side.
    """
    basis: Table = rng.normal(size=(tall.shape[1], rank + _SPARE_COMPONENTS)).astype(np.float32)
    for _ in range(_POWER_ROUNDS):
        basis = qr(tall.T @ (tall @ basis), mode="economic")[0]
    image = tall @ basis
    squares, rotation = np.linalg.eigh(image.T @ image)
    s = np.sqrt(squares[::-1][:rank].clip(0))  # eigh puts the largest last
    rotation = rotation[:, ::-1][:, :rank]
    return image @ (rotation * s**0.5), basis @ (rotation * s**1.5)


def _divide_by_root_length(table: Table, has_history: Any) -> Table:
    """Even out embeddings in place, by dividing each by about the square root of its norm.

    The divisor is √(its length + a tenth of the mean length). Rows without a history become 0.
    """
    table[~has_history] = 0
    lengths = np.sqrt(np.vecdot(table, table))
    table /= np.sqrt(lengths + (0.1 * lengths[has_history].mean() or 1))[:, None]
    return table


def _ridge_solve(m: Any, logged: Any, fixed: Table, penalty: float) -> Table:
    """Solve half an ALS round: ridge-fit the factors of each row of `m` to its logged entries.

    The columns' factors are `fixed`.
    """
    rank = fixed.shape[1]
    systems = (logged @ (fixed[:, :, None] * fixed[:, None]).reshape(len(fixed), -1)).reshape(-1, rank, rank)
    systems += penalty * np.eye(rank, dtype=np.float32)
    solved: Table = np.linalg.solve(systems, (m @ fixed)[:, :, None])[:, :, 0]
    return solved
