"""Strict reading of a user's TOML file: a wrong key or type is an error that says where."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from mnar.datasets.errors import InputError, unknown

Value = TypeVar("Value")
_TYPE_NAMES = {str: "text", int: "a whole number", float: "a number", bool: "true or false", dict: "a table"}


@dataclass(frozen=True)
class Section:
    entries: dict[str, Any]
    where: str

    @staticmethod
    def read(path: Path) -> "Section":
        try:
            return Section(tomllib.loads(path.read_text(encoding="utf-8-sig")), str(path))
        except (OSError, ValueError) as error:
            raise InputError(f"{path}: cannot be read: {error}") from None

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.where}: {cause}")

    def allow(self, *keys: str) -> None:
        for key in self.entries:
            if key not in keys:
                raise self.error(str(unknown("key", key, keys)))

    def one(self, key: str, kind: type[Value]) -> Value | None:
        return self.checked(key, self.entries[key], kind) if key in self.entries else None

    def required(self, key: str, kind: type[Value]) -> Value:
        if key not in self.entries:
            raise self.error(f"the key '{key}' is missing")
        return self.checked(key, self.entries[key], kind)

    def many(self, key: str, kind: type[Value]) -> tuple[Value, ...]:
        """A list, for which a single value may stand."""
        values = self.entries.get(key, [])
        return tuple(self.checked(key, each, kind) for each in (values if isinstance(values, list) else [values]))

    def section(self, key: str) -> "Section":
        return Section(self.one(key, dict) or {}, f"{self.where}, {key}")

    def checked(self, key: str, value: Any, kind: type[Value]) -> Value:
        if kind is float and type(value) is int:
            value = float(value)
        if type(value) is not kind:
            raise self.error(f"'{key}' must be {_TYPE_NAMES[kind]}, not {value!r}")
        return value
