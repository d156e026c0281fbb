"""Parameters and their search ranges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

Value = TypeVar("Value")


@dataclass(frozen=True)
class Range:
    """Whole numbers if the ends are integers."""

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
        return min(max(value, self.low), self.high)


@dataclass(frozen=True)
class RestingScores(Range):
    """Raw scores, whose range depends on the labels. These are logits; a study puts its protocol's in their place."""

    low: float = -12.0
    high: float = 0.0


@dataclass(frozen=True)
class Choices:
    values: tuple[Any, ...]

    def __post_init__(self) -> None:
        if not self.values or not all(isinstance(value, str | int | float | None) for value in self.values):
            raise ValueError("choices must be one or more numbers, strings, booleans or None")

    def nearest(self, value: Any) -> Any:
        if value in self.values:
            return self.values[self.values.index(value)]
        if all(isinstance(number, int | float) for number in (value, *self.values)):
            return min(self.values, key=lambda choice: abs(choice - value))
        return self.values[0]


Space = dict[str, Range | Choices]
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
    """A parameter's default, which is the first trial, and the range or choices to search."""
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
    """The shared range of learning rates, from another first trial."""
    return tune(default, low=0.005, high=0.1, log=True)


def tune_decay(default: float) -> float:
    """The shared range of weight decays, from another first trial."""
    return tune(default, low=0.001, high=0.7, log=True)


def tune_resting_score() -> float:
    """The shared range of resting scores, which follows the protocol's labels. The first trial has none."""
    return field(default=0.0, metadata={"searched": ON_REQUEST["resting_score"]})


def range_like(default: float, low: float, high: float, log: bool) -> Range:
    continuous = Range(float(low), float(high), log)
    if not isinstance(default, int):
        return continuous
    if low != int(low) or high != int(high):
        raise ValueError(f"the default {default} is an integer but its range is not: write {default}.0")
    return Range(int(low), int(high), log)


def defaults_of(owner: type[Any]) -> dict[str, Any]:
    """A method's or a backbone's parameters. Only plain values count, since they are stored as JSON."""
    instance = owner()
    values = {each.name: getattr(instance, each.name) for each in fields(owner) if each.init}
    return {name: value for name, value in values.items() if isinstance(value, str | int | float | None)}


def space_of(owner: type[Any]) -> Space:
    return {each.name: each.metadata["searched"] for each in fields(owner) if "searched" in each.metadata}
