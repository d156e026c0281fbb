"""What a study fixes and searches of one method."""

from dataclasses import dataclass, replace
from typing import Any

from mnar.datasets.errors import unknown
from mnar.datasets.toml_file import Section
from mnar.methods import Method
from mnar.methods.space import Choices, Range, Space, defaults_of, range_like, space_of


@dataclass(frozen=True)
class MethodSetup:
    method: type[Method]
    start: dict[str, Any]  # every plain parameter: its fixed value, or its value in the first trial
    space: Space

    @staticmethod
    def of(method: type[Method]) -> "MethodSetup":
        defaults = defaults_of(method).items()
        plain = {name: value for name, value in defaults if isinstance(value, str | int | float | None)}
        return MethodSetup(method, plain, space_of(method))

    def narrowed(self, toml: Section) -> "MethodSetup":
        """A value fixes a parameter, a list is searched as choices, and {low, high, log} as a range."""
        start, space = dict(self.start), dict(self.space)
        for name, given in toml.entries.items():
            if isinstance(given, list | dict):
                space[name] = self._searched(toml, name, given)
                start[name] = space[name].nearest(start[name])
            else:
                start[name] = self.checked(toml, name, given)
                space.pop(name, None)
        return replace(self, start=start, space=space)

    def checked(self, toml: Section, name: str, value: Any) -> Any:
        """`value`, as the type of the parameter's default."""
        default = self._default(toml, name)
        return value if default is None else toml.checked(name, value, type(default))

    def _default(self, toml: Section, name: str) -> Any:
        if name not in self.start or name == "backbone":
            raise toml.error(str(unknown("parameter", name, set(self.start) - {"backbone"})))
        return self.start[name]

    def _searched(self, toml: Section, name: str, given: list[Any] | dict[str, Any]) -> Range | Choices:
        default = self._default(toml, name)
        if isinstance(given, list):
            if not given:
                raise toml.error(f"'{name}' has no choices")
            return Choices(tuple(self.checked(toml, name, value) for value in given))
        bounds = toml.section(name)
        bounds.allow("low", "high", "log")
        low, high, log = bounds.required("low", float), bounds.required("high", float), bounds.one("log", bool)
        if type(default) not in (int, float):
            raise toml.error(f"'{name}' is not a number, so it has no range")
        try:
            return range_like(default, low, high, bool(log))
        except ValueError as error:
            raise bounds.error(str(error)) from None
