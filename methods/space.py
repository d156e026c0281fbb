"""Parameters and their search ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from mnar.methods.method import Method

Value = TypeVar("Value")


@dataclass(frozen=True)
class Range:
    """Whole numbers if the ends are integers."""

    low: float
    high: float
    log: bool = False

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError(f"low ({self.low}) must be below high ({self.high})")
        if self.log and self.low <= 0:
            raise ValueError("a log range must start above 0")

    def nearest(self, value: float) -> float:
        return min(max(value, self.low), self.high)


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
        raise ValueError("tune takes a number with low= and high=, or a value with choices=")
    if searched.nearest(default) != default:  # type: ignore[arg-type]
        raise ValueError(f"the default {default!r} lies outside what is searched")
    return field(default=default, metadata={"searched": searched})


def range_like(default: float, low: float, high: float, log: bool) -> Range:
    if not isinstance(default, int):
        return Range(float(low), float(high), log)
    if low != int(low) or high != int(high):
        raise ValueError(f"the default {default} is an integer but its range is not: write {default}.0")
    return Range(int(low), int(high), log)


def defaults_of(method: type[Method]) -> dict[str, Any]:
    instance = method()
    return {each.name: getattr(instance, each.name) for each in fields(method) if each.init}


def space_of(method: type[Method]) -> Space:
    return {each.name: each.metadata["searched"] for each in fields(method) if "searched" in each.metadata}
