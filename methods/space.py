"""How a method or a backbone declares the parameters to search (`tune`), and how they are read from its class."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Range:
    """A range of numbers to search, on a log scale if `log` is set. It holds whole numbers if its ends are integers."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not (math.isfinite(self.low) and math.isfinite(self.high)):
            raise ValueError(f"low ({self.low}) and high ({self.high}) must be finite")
        if not self.low < self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError("a range with a logarithmic scale must start above 0")

    def nearest(self, value: float) -> float:
        """Return `value`, clipped to the range."""
        return min(max(value, self.low), self.high)

    @property
    def size(self) -> float:
        """The number of values in the range, which is infinite unless they are whole numbers."""
        return self.high - self.low + 1 if isinstance(self.low, int) else math.inf


@dataclass(frozen=True)
class RestingScores(Range):
    """The range to search for `resting_score`, the constant raw score of a pair that the log says nothing about.

    The defaults here are logits. A study replaces them with the range that suits its protocol.
    """

    low: float = -12.0
    high: float = 0.0


@dataclass(frozen=True)
class Choices:
    """A list of values to search."""

    values: tuple[Any, ...]

    def __post_init__(self) -> None:
        if not self.values or not all(isinstance(value, str | int | float | None) for value in self.values):
            raise ValueError("choices must be one or more numbers, strings, booleans or None")

    def nearest(self, value: Any) -> Any:
        """Return the choice that equals `value`, or else the closest one if all are numbers, or else the first."""
        if value in self.values:
            return self.values[self.values.index(value)]
        if all(isinstance(number, int | float) for number in (value, *self.values)):
            return min(self.values, key=lambda choice: abs(choice - value))
        return self.values[0]

    @property
    def size(self) -> float:
        """The number of different choices."""
        return len(set(self.values))


Space = dict[str, Range | Choices]  # what is searched, by the parameter's name
# Shared parameters that are off by default, with the ranges that are searched where a suite or a method asks.
ON_REQUEST: Space = {"resting_score": RestingScores(), "count_penalty": Range(1e-4, 0.3, log=True)}


def tune(
    default: Value,
    *,
    low: float | None = None,
    high: float | None = None,
    log: bool = False,
    choices: Sequence[Value] | None = None,
) -> Value:
    """Declare a dataclass field as a parameter to search. `default` is its value in the first trial.

    Give either `low` and `high`, with `log=True` for a log scale, or `choices`. A range holds whole numbers if the
    default is an integer. For example: `weight: float = tune(0.1, low=0.01, high=1.0, log=True)`.
    """
    searched: Range | Choices
    if choices is not None and low is None and high is None:
        searched = Choices(tuple(choices))
    elif choices is None and low is not None and high is not None and isinstance(default, int | float):
        searched = range_like(default, low, high, log)
    else:
        raise ValueError("tune needs either a number with low= and high=, or a value with choices=")
    if searched.nearest(default) != default:  # type: ignore[arg-type]
        raise ValueError(f"the default {default!r} lies outside the range or the choices to search")
    return field(default=default, metadata={"searched": searched})


def tune_lr(default: float) -> float:
    """Declare a learning rate that is searched over the range that all methods share, starting from `default`."""
    return tune(default, low=0.005, high=0.1, log=True)


def tune_decay(default: float) -> float:
    """Declare a weight decay that is searched over the range that all methods share, starting from `default`."""
    return tune(default, low=0.001, high=0.7, log=True)


def tune_resting_score() -> float:
    """Declare a searched constant that is added to every raw score, starting from 0.

    It is searched over the shared range for the protocol's labels.
    """
    return field(default=0.0, metadata={"searched": ON_REQUEST["resting_score"]})


def range_like(default: float, low: float, high: float, log: bool) -> Range:
    """Return the range from `low` to `high`: of whole numbers if `default` is an integer, and otherwise of floats."""
    continuous = Range(float(low), float(high), log)
    if not isinstance(default, int):
        return continuous
    if low != int(low) or high != int(high):
        raise ValueError(f"the default {default} is an integer but its range is not: write {default}.0")
    return Range(int(low), int(high), log)


def defaults_of(owner: type[Any]) -> dict[str, Any]:
    """Return the default of each parameter of a method's or a backbone's class.

    Only numbers, strings, booleans and None count as parameters, since they are stored as JSON.
    """
    instance = owner()
    values = {param.name: getattr(instance, param.name) for param in fields(owner) if param.init}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float | None)}


def space_of(owner: type[Any]) -> Space:
    """Return the range or the choices of each parameter that a method's or a backbone's class declares with `tune`."""
    return {param.name: param.metadata["searched"] for param in fields(owner) if "searched" in param.metadata}
