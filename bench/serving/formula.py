"""A trained model's prediction as arithmetic on arrays. Model files hold it, and it needs no method and no torch."""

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
class _Listed:
    """Any pairs."""

    users: Indices
    items: Indices

    @property
    def shape(self) -> tuple[int, ...]:
        return self.users.shape

    def of_users(self, table: Any) -> Any:
        return table[self.users]

    def of_items(self, table: Any) -> Any:
        return table[self.items]

    def dots(self, of_users: Any, of_items: Any) -> Any:
        return (of_users[self.users] * of_items[self.items]).sum(1)

    def entries(self, matrix: Any) -> Any:
        return matrix[self.users, self.items]


@dataclass(frozen=True, eq=False)
class _Grid:
    """A row for each user, and a column for each item."""

    users: Indices
    items: Indices

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self.users), len(self.items)

    @property
    def _columns(self) -> Indices | slice:
        """Items are sorted and distinct. The first so many need no copy of their table."""
        return slice(len(self.items)) if self.items[-1] < len(self.items) else self.items

    def of_users(self, table: Any) -> Any:
        return table[self.users, None]

    def of_items(self, table: Any) -> Any:
        return table[None, self._columns]

    def dots(self, of_users: Any, of_items: Any) -> Any:
        if hasattr(of_users, "nnz"):  # sparse, so it reads only a few columns of the other table
            return (of_users[self.users] @ of_items.T)[:, self._columns]
        return of_users[self.users] @ of_items[self._columns].T

    def entries(self, matrix: Any) -> Any:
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
    "sigmoid": lambda _, x: expit(x, dtype=np.float64),  # in which close scores stay apart
    "stack": lambda _, *columns: np.stack(columns, axis=-1),
    "column": lambda _, x, number: x[..., int(number)],
}


@dataclass(frozen=True, eq=False)
class Formula:
    """A value for each pair. An operand is another formula, an array, a sparse matrix or a number."""

    operation: str
    operands: tuple[Any, ...]

    @cached_property
    def steps(self) -> list["Formula"]:
        """All that it is made of, each once and after its own operands. It is the last itself."""
        parts = [step for each in self.operands if isinstance(each, Formula) for step in each.steps]
        return list(dict.fromkeys([*parts, self]))

    @property
    def is_finite(self) -> bool:
        numbers = (each for step in self.steps for each in step.operands if not isinstance(each, Formula))
        return all(np.isfinite(each.sum() if hasattr(each, "sum") else each) for each in numbers)

    def predict(self, users: Indices, items: Indices) -> Floats:
        at_once = max(_NUMBERS_AT_ONCE // self._widest("dots", "of_users", "of_items"), 1)
        chunks = (slice(first, first + at_once) for first in range(0, len(users), at_once))
        return np.concatenate([np.empty(0), *(self._on(_Listed(users[each], items[each])) for each in chunks)])

    def users_at_once(self, n_items: int) -> int:
        """A matrix product needs some rows to be fast, and a hidden layer takes a row for each pair."""
        layer = self._widest("of_users", "of_items")
        return max(_NUMBERS_AT_ONCE // (n_items * layer), min(64, 16 * _NUMBERS_AT_ONCE // (n_items * layer)), 1)

    def keys(self, users: Indices, items: Indices) -> NDArray[Any]:
        """Users × items, in the order of their predictions. The few that are chosen then go through `finished`."""
        if self._keeps_order:
            keys: NDArray[Any] = self.operands[0].keys(users, items)
            return keys
        grid = _Grid(users, items)
        values = self._on(grid)
        # The caller writes to them, so they must not be a view of one of the model's own tables.
        is_new = values.shape == grid.shape and values.flags.owndata
        return np.ascontiguousarray(values) if is_new else np.broadcast_to(values, grid.shape).copy()

    def finished(self, keys: NDArray[Any]) -> Floats:
        if not self._keeps_order:
            return keys.astype(np.float64)
        predictions: Floats = OPERATIONS[self.operation](None, self.operands[0].finished(keys), *self.operands[1:])
        return predictions

    @property
    def _keeps_order(self) -> bool:
        match self.operation, self.operands:
            case ("sigmoid", _) | ("add", (_, float())):
                return True
            case "multiply", (_, float(factor)):
                return factor > 0
        return False

    def _widest(self, *operations: str) -> int:
        tables = [each for step in self.steps if step.operation in operations for each in step.operands]
        return max((each.shape[1] for each in tables if each.ndim == 2), default=1)

    def _on(self, pairs: _Listed | _Grid) -> Any:
        values: dict[Formula, Any] = {}
        for step in self.steps:
            operands = (values[each] if isinstance(each, Formula) else each for each in step.operands)
            values[step] = OPERATIONS[step.operation](pairs, *operands)
        return values[self]
