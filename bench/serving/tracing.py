"""Finds a trained method's `Formula` by tracing the operations of its prediction.

The method scores a stand-in for a batch of pairs, and the stand-in records each operation that is done to it.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from mnar.bench.serving.formula import Formula
from mnar.methods import Method
from mnar.methods.average import Average

_PAIRS_COMPARED = 1000


def formula_of(method: Method, n_users: int, n_items: int) -> Formula | None:
    """Trace a trained method's prediction into a `Formula` of plain arrays, or return None if that is not possible.

    That is so if it does something that no operation covers, or if the formula disagrees with its `predict`.
    """
    if not _has_formula(method):
        return None
    rng = np.random.default_rng(0)
    users = np.append(rng.integers(n_users, size=_PAIRS_COMPARED), n_users - 1)
    items = np.append(rng.integers(n_items, size=_PAIRS_COMPARED), n_items - 1)
    expected = np.asarray(method.predict(users, items))
    try:
        traced = method.formula(_AnyPairs())
        term = traced if isinstance(traced, _Term) else _Term("constant", traced)
        formula = term.formula
        agrees = np.allclose(formula.predict(users, items), expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
    except Exception:
        return None
    return formula if agrees and formula.is_finite else None


def _has_formula(method: Method) -> bool:
    """Whether the method has a `formula` that goes with its `predict`. An average needs one for every member.

    A class that overrides `predict` must have its own `formula`, since an inherited one would not match.
    """
    if isinstance(method, Average):
        return all(map(_has_formula, method.members))
    owner = next(cls for cls in type(method).__mro__ if {"formula", "predict"} & set(vars(cls)))
    return "formula" in vars(owner)


class _Term:
    """A symbolic tensor with a value or a vector for each user-item pair, which records arithmetic as a `formula`."""

    __array_ufunc__ = None  # so that NumPy's numbers leave their arithmetic to this class

    def __init__(self, operation: str, *operands: Any) -> None:
        self.formula = Formula(operation, tuple(map(_as_operand, operands)))

    def __add__(self, other: Any) -> "_Term":
        merged = _merge_into_one_product(self.formula, other.formula) if isinstance(other, _Term) else None
        return merged or _Term("add", self, other)

    def __sub__(self, other: Any) -> "_Term":
        return _Term("add", self, other * -1)

    def __mul__(self, other: Any) -> "_Term":
        return _Term("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, weights: Any) -> "_Term":
        return _Term("matmul", self, weights)

    def __getitem__(self, place: tuple[slice, int]) -> "_Term":
        """Record `term[:, number]`, which takes one column."""
        _, number = place
        return _Term("column", self, number)

    def relu(self) -> "_Term":
        return _Term("relu", self)

    def sigmoid(self) -> "_Term":
        return _Term("sigmoid", self)

    @property
    def T(self) -> "_Transposed":
        """The transpose of this symbolic tensor, which can only be used as in `matrix @ term.T`."""
        return _Transposed(self)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, operands: tuple[Any, ...], options: Any = None) -> Any:
        """Record a torch function that is called on a term. An unknown function raises, which ends the trace."""
        return _TORCH_FUNCTIONS[function.__name__](*operands)


class _Transposed:
    """A transposed symbolic tensor, which exists only so that `matrix @ term.T` can be traced."""

    def __init__(self, term: _Term) -> None:
        self._term = term

    def __rmatmul__(self, heads: Tensor) -> list[_Term]:
        """Return a term for each row of `heads`: its dot product with each pair's row."""
        products = self._term @ heads.T
        return [products[:, number] for number in range(len(heads))]


class _Indices:
    """A symbolic batch of user or item indices, which records each lookup of them in an embedding table.

    A lookup is `table[indices]` or `table.index_select(0, indices)`.
    """

    def __init__(self, operation: str) -> None:
        self.operation = operation

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, operands: tuple[Any, ...], options: Any = None) -> _Term:
        if function.__name__ not in ("__getitem__", "index_select"):
            raise NotImplementedError
        return _Term(operands[-1].operation, operands[0])


class _AnyPairs:
    """A symbolic batch of user-item pairs, whose methods match those of `Pairs` but record and do not compute."""

    users = _Indices("of_users")
    items = _Indices("of_items")

    def dots(self, left: Any, right: Any) -> _Term:
        """Record the dot product of each pair's user embedding in `left` and item embedding in `right`."""
        return _Term("dots", left, right)

    def weighted_dots(self, left: Any, right: Any, heads: Tensor) -> list[_Term]:
        """Record each pair's dot product with its dimensions weighted by each row of `heads`."""
        return heads @ self.products(left, right).T

    def sums(self, left: Any, right: Any) -> _Term:
        """Record `left[user] + right[item]` for each user-item pair."""
        return self.of_users(left) + self.of_items(right)

    def products(self, left: Any, right: Any) -> _Term:
        """Record the element-wise product `left[user] * right[item]` for each user-item pair."""
        return self.of_users(left) * self.of_items(right)

    def narrowed(self, left: Any, right: Any) -> tuple["_AnyPairs", Any, Any]:
        """Return the pairs and both embedding tables uncut, since a traced formula must serve every user and item."""
        return self, left, right

    def of_users(self, table: Any) -> _Term:
        """Record the lookup of each pair's user in a table of embeddings or biases."""
        return _Term("of_users", table)

    def of_items(self, table: Any) -> _Term:
        """Record the lookup of each pair's item in a table of embeddings or biases."""
        return _Term("of_items", table)

    def entries(self, matrix: Any) -> _Term:
        """Record the lookup of each pair's entry in a users × items matrix."""
        return _Term("entries", matrix)

    def uniform(self, seed: int, low: float, high: float) -> _Term:
        """Record a uniform random score between `low` and `high` for each user-item pair."""
        return _Term("uniform", seed, low, high)


# The torch functions that can be traced, by name.
_TORCH_FUNCTIONS: dict[str, Callable[..., _Term]] = {
    "sigmoid": _Term.sigmoid,
    "relu": _Term.relu,
    "elu": lambda x: _Term("elu", x),
    "linear": lambda x, weights, shift: x @ weights.T + (0 if shift is None else shift),
    "stack": lambda columns, _: _Term("stack", *columns),
}


def _merge_into_one_product(first: Formula, second: Formula) -> _Term | None:
    """Rewrite `first + second` as one dot product of widened embedding tables, which ranks a catalogue faster.

    Return None unless `first` is a dense dot product, and `second` a sum of dot products, offsets and constants.
    """
    if first.operation != "dots" or not isinstance(first.operands[0], np.ndarray):
        return None
    of_users, of_items = first.operands

    def columns(part: Any) -> list[tuple[Any, Any] | None]:
        """Return for each summand its columns of the users' and of the items' table, or None if it has no such form."""
        expression = (part.operation, *part.operands) if isinstance(part, Formula) else (part,)
        match expression:
            case "add", left, right:
                return columns(left) + columns(right)
            case "dots", np.ndarray() as users, items:
                return [(users, items)]
            case "of_users", users:
                return [(users, np.ones_like(of_items[:, 0]))]
            case "of_items", items:
                return [(np.ones_like(of_users[:, 0]), items)]
            case (float(constant),):
                return [(np.ones_like(of_users[:, 0]), np.full_like(of_items[:, 0], constant))]
        return [None]

    parts = columns(first) + columns(second)
    if not all(parts):
        return None
    user_columns, item_columns = zip(*filter(None, parts), strict=True)
    return _Term("dots", np.column_stack(user_columns), np.column_stack(item_columns))


def _as_operand(value: Any) -> Any:
    """Convert a traced value to what a `Formula` can hold: a formula, a sparse matrix, a float array or a float."""
    if isinstance(value, _Term):
        return value.formula
    if hasattr(value, "tocsr"):
        return csr_array(value)
    array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
    if array.dtype.kind != "f":
        array = array.astype(np.float64)
    return array if array.ndim else float(array)
