"""A `Formula` is a trained model's prediction, written as arithmetic on arrays.

Model files hold formulas, since evaluating one needs neither the method's code nor torch. `tracing.py` makes them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from mnar.datasets.dataset import Floats, Indices

_NUMBERS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class _PairList:
    """A list of user-item pairs (users[i], items[i]), on each of which a prediction formula is evaluated.

    Its methods carry out the first four of `OPERATIONS`, as do those of `_PairGrid`.
    """

    users: Indices
    items: Indices

    @property
    def shape(self) -> tuple[int, ...]:
        return self.users.shape

    def of_users(self, table: Any) -> Any:
        """Look up each pair's user in a table of embeddings or biases."""
        return table[self.users]

    def of_items(self, table: Any) -> Any:
        """Look up each pair's item in a table of embeddings or biases."""
        return table[self.items]

    def dots(self, of_users: Any, of_items: Any) -> Any:
        """Return the dot product of the user's and the item's embedding for each pair, given both embedding tables."""
        return (of_users[self.users] * of_items[self.items]).sum(1)

    def entries(self, matrix: Any) -> Any:
        """Return each pair's entry of a users × items matrix."""
        return matrix[self.users, self.items]


@dataclass(frozen=True, eq=False)
class _PairGrid:
    """All combinations of some users with some items, on which a prediction formula gives a users × items matrix."""

    users: Indices
    items: Indices  # sorted and distinct

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.users), len(self.items)

    @property
    def _columns(self) -> Indices | slice:
        """An index that selects these items from an array: a slice if they are 0, 1, 2 and so on, to avoid a copy."""
        return slice(len(self.items)) if self.items[-1] < len(self.items) else self.items

    def of_users(self, table: Any) -> Any:
        """Look up these users in a table of embeddings or biases, shaped to broadcast over the items."""
        return table[self.users, None]

    def of_items(self, table: Any) -> Any:
        """Look up these items in a table of embeddings or biases, shaped to broadcast over the users."""
        return table[None, self._columns]

    def dots(self, of_users: Any, of_items: Any) -> Any:
        """Return the matrix of dot products of these users' and items' embeddings, given both embedding tables."""
        if hasattr(of_users, "nnz"):  # sparse, so it reads only a few columns of the other table
            return (of_users[self.users] @ of_items.T)[:, self._columns]
        return of_users[self.users] @ of_items[self._columns].T

    def entries(self, matrix: Any) -> Any:
        """Return the submatrix of these users and items from a sparse users × items matrix, as a dense array."""
        return matrix[self.users].toarray()[:, self._columns]


# Model files hold these names. Each operation is given the pairs, and then its operands.
OPERATIONS: dict[str, Callable[..., Any]] = {
    "of_users": lambda pairs, table: pairs.of_users(table),
    "of_items": lambda pairs, table: pairs.of_items(table),
    "dots": lambda pairs, of_users, of_items: pairs.dots(of_users, of_items),
    "entries": lambda pairs, matrix: pairs.entries(matrix),
    "constant": lambda pairs, value: np.full(pairs.shape, value),
    "uniform": lambda pairs, seed, low, high: np.random.default_rng(int(seed)).uniform(low, high, pairs.shape),
    "add": lambda _, x, y: x + y,
    "multiply": lambda _, x, y: x * y,
    "matmul": lambda _, x, weights: x @ weights,
    "relu": lambda _, x: np.maximum(x, 0),
    "elu": lambda _, x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
    "sigmoid": lambda _, x: expit(x, dtype=np.float64),  # float64 keeps close scores apart
    "stack": lambda _, *columns: np.stack(columns, axis=-1),
    "column": lambda _, x, number: x[..., int(number)],
}


@dataclass(frozen=True, eq=False)
class Formula:
    """A trained model's prediction for any user-item pair, as an expression tree of operations on arrays.

    The operation is a key of `OPERATIONS`. An operand is another formula, an array, a sparse matrix or a number.
    """

    operation: str
    operands: tuple[Any, ...]

    @cached_property
    def steps(self) -> list["Formula"]:
        """All the subexpressions of this formula, each once, in the order of evaluation. The whole formula is last."""
        parts = [step for operand in self.operands if isinstance(operand, Formula) for step in operand.steps]
        return list(dict.fromkeys([*parts, self]))

    @property
    def is_finite(self) -> bool:
        """Whether all the arrays and constants in the formula are free of NaN and infinity."""
        leaves = (operand for step in self.steps for operand in step.operands if not isinstance(operand, Formula))
        return all(np.isfinite(leaf.sum() if hasattr(leaf, "sum") else leaf) for leaf in leaves)

    def predict(self, users: Indices, items: Indices) -> Floats:
        """Return the prediction for each pair (users[i], items[i]). It works in chunks, to bound the memory."""
        at_once = max(_NUMBERS_AT_ONCE // self._widest_table("dots", "of_users", "of_items"), 1)
        chunks = (slice(first, first + at_once) for first in range(0, len(users), at_once))
        predictions = [self._evaluate(_PairList(users[chunk], items[chunk])) for chunk in chunks]
        return np.concatenate([np.empty(0), *predictions])

    def users_at_once(self, n_items: int) -> int:
        """Return how many users to score against `n_items` items in one batch of `keys`, so that memory is bounded."""
        numbers_per_user = n_items * self._widest_table("of_users", "of_items")  # a hidden layer has a row per pair
        # A matrix product needs some rows to be fast, so up to 64 users may take 16 times the usual memory.
        for_speed = min(64, 16 * _NUMBERS_AT_ONCE // numbers_per_user)
        return max(_NUMBERS_AT_ONCE // numbers_per_user, for_speed, 1)

    def keys(self, users: Indices, items: Indices) -> NDArray[Any]:
        """Return a users × items matrix of raw scores, which sort the items as the predictions do but cost less.

        Last steps that cannot change the order are skipped. `predictions_from_keys` applies them to the chosen few.
        """
        if self._keeps_order:
            keys: NDArray[Any] = self.operands[0].keys(users, items)
            return keys
        grid = _PairGrid(users, items)
        values = self._evaluate(grid)
        # The caller writes to them, so they must not be a view of one of the model's own tables.
        is_new = values.shape == grid.shape and values.flags.owndata
        return np.ascontiguousarray(values) if is_new else np.broadcast_to(values, grid.shape).copy()

    def predictions_from_keys(self, keys: NDArray[Any]) -> Floats:
        """Turn the raw scores from `keys` into predictions, by applying the skipped steps, such as a sigmoid."""
        if not self._keeps_order:
            return keys.astype(np.float64)
        predictions: Floats = OPERATIONS[self.operation](
            None, self.operands[0].predictions_from_keys(keys), *self.operands[1:]
        )
        return predictions

    @property
    def _keeps_order(self) -> bool:
        """Whether the last operation is increasing, as a sigmoid is, and so cannot change a ranking."""
        match self.operation, self.operands:
            case ("sigmoid", _) | ("add", (_, float())):
                return True
            case "multiply", (_, float(factor)):
                return factor > 0
        return False

    def _widest_table(self, *operations: str) -> int:
        """Return the width of the widest embedding table that the named operations read, or 1 if they read none."""
        tables = [operand for step in self.steps if step.operation in operations for operand in step.operands]
        return max((table.shape[1] for table in tables if table.ndim == 2), default=1)

    def _evaluate(self, pairs: _PairList | _PairGrid) -> Any:
        """Return the formula's value for each of these user-item pairs, computing each subexpression once."""
        values: dict[Formula, Any] = {}
        for step in self.steps:
            operands = (values[operand] if isinstance(operand, Formula) else operand for operand in step.operands)
            values[step] = OPERATIONS[step.operation](pairs, *operands)
        return values[self]
