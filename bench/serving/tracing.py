"""Finding a method's formula: it scores a stand-in for any pairs, which writes down what is done to it."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from torch import Tensor

from mnar.bench.serving.formula import Formula
from mnar.methods import Method

_PAIRS_COMPARED = 1000


def formula_of(method: Method, n_users: int, n_items: int) -> Formula | None:
    """None for a plugin that does what no operation stands for, or whose `predict` says otherwise."""
    owner = next(each for each in type(method).__mro__ if {"formula", "predict"} & set(vars(each)))
    if "formula" not in vars(owner):
        return None
    rng = np.random.default_rng(0)
    users, items = (np.append(rng.integers(count, size=_PAIRS_COMPARED), count - 1) for count in (n_users, n_items))
    expected = np.asarray(method.predict(users, items))
    try:
        traced = method.formula(_AnyPairs())
        formula = (traced if isinstance(traced, _Term) else _Term("constant", traced)).formula
        agrees = np.allclose(formula.predict(users, items), expected, rtol=1e-3, atol=1e-4 * np.abs(expected).max())
    except Exception:
        return None
    return formula if agrees and formula.is_finite else None


class _Term:
    """Stands in for a tensor with a value, or a row, for each pair."""

    __array_ufunc__ = None  # so that NumPy's numbers leave their arithmetic to this class

    def __init__(self, operation: str, *operands: Any) -> None:
        self.formula = Formula(operation, tuple(map(_operand, operands)))

    def __add__(self, other: Any) -> "_Term":
        return (isinstance(other, _Term) and _one_product(self.formula, other.formula)) or _Term("add", self, other)

    def __sub__(self, other: Any) -> "_Term":
        return _Term("add", self, other * -1)

    def __mul__(self, other: Any) -> "_Term":
        return _Term("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __matmul__(self, weights: Any) -> "_Term":
        return _Term("matmul", self, weights)

    def __getitem__(self, place: tuple[slice, int]) -> "_Term":
        _, number = place
        return _Term("column", self, number)

    def relu(self) -> "_Term":
        return _Term("relu", self)

    def sigmoid(self) -> "_Term":
        return _Term("sigmoid", self)

    @property
    def T(self) -> "_Columns":
        return _Columns(self)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, operands: tuple[Any, ...], options: Any = None) -> Any:
        return _TORCH[function.__name__](*operands)


class _Columns:
    """A term's rows as columns, for `heads @ z.T`."""

    def __init__(self, term: _Term) -> None:
        self._term = term

    def __rmatmul__(self, heads: Tensor) -> list[_Term]:
        products = self._term @ heads.T
        return [products[:, number] for number in range(len(heads))]


class _Indices:
    """The pairs' users or items, for `table[indices]` and `table.index_select(0, indices)`."""

    def __init__(self, operation: str) -> None:
        self.operation = operation

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, operands: tuple[Any, ...], options: Any = None) -> _Term:
        if function.__name__ not in ("__getitem__", "index_select"):
            raise NotImplementedError
        return _Term(operands[-1].operation, operands[0])


class _AnyPairs:
    """It answers to what `Pairs` does."""

    users, items = _Indices("of_users"), _Indices("of_items")

    def dots(self, left: Any, right: Any) -> _Term:
        return _Term("dots", left, right)

    def sums(self, left: Any, right: Any) -> _Term:
        return self.of_users(left) + self.of_items(right)

    def products(self, left: Any, right: Any) -> _Term:
        return self.of_users(left) * self.of_items(right)

    def narrowed(self, left: Any, right: Any) -> tuple["_AnyPairs", Any, Any]:
        return self, left, right

    def of_users(self, table: Any) -> _Term:
        return _Term("of_users", table)

    def of_items(self, table: Any) -> _Term:
        return _Term("of_items", table)

    def entries(self, matrix: Any) -> _Term:
        return _Term("entries", matrix)

    def uniform(self, seed: int, low: float, high: float) -> _Term:
        return _Term("uniform", seed, low, high)


_TORCH: dict[str, Callable[..., _Term]] = {
    "sigmoid": _Term.sigmoid,
    "relu": _Term.relu,
    "elu": lambda x: _Term("elu", x),
    "linear": lambda x, weights, shift: x @ weights.T + (0 if shift is None else shift),
    "stack": lambda columns, _: _Term("stack", *columns),
}


def _one_product(first: Formula, second: Formula) -> _Term | None:
    """A product plus offsets, or plus another, as one product of wider tables. That ranks a catalogue faster."""
    if first.operation != "dots" or not isinstance(first.operands[0], np.ndarray):
        return None
    of_users, of_items = first.operands

    def columns(part: Any) -> list[tuple[Any, Any] | None]:
        match (part.operation, *part.operands) if isinstance(part, Formula) else (part,):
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
    return _Term("dots", *map(np.column_stack, zip(*filter(None, parts), strict=True))) if all(parts) else None


def _operand(value: Any) -> Any:
    if isinstance(value, _Term):
        return value.formula
    if hasattr(value, "tocsr"):
        return csr_array(value)
    array = np.asarray(value.detach().cpu() if isinstance(value, Tensor) else value)
    if array.dtype.kind != "f":
        array = array.astype(np.float64)
    return array if array.ndim else float(array)
