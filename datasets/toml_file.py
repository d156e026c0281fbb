"""Reads a user's TOML file strictly: a wrong key or type is an error that says where it is."""

import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from mnar.datasets.errors import InputError, unknown

# What a value must be, by the type of pydantic's error.
_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "dict_type": "a table",
    "model_type": "a table",
}


class TomlTable(BaseModel):
    """The base class of a TOML table's schema. A subclass's fields are the only keys that the table may have."""

    model_config = ConfigDict(strict=True, frozen=True)

    @classmethod
    def known_keys(cls) -> list[str]:
        """Return the keys that this TOML table may have."""
        return [field.alias or name for name, field in cls.model_fields.items()]

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, entries: Any) -> Any:
        if isinstance(entries, dict):
            for key in entries:
                if key not in cls.known_keys():
                    raise unknown("key", key, cls.known_keys())
        return entries


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """Return a list as a tuple, and any single value as a tuple of one."""
    return tuple(value) if isinstance(value, list | tuple) else (value,)


Value = TypeVar("Value")
Model = TypeVar("Model", bound=TomlTable)
Many = Annotated[tuple[Value, ...], BeforeValidator(_as_tuple)]  # a list, for which a single value may stand


def among(kind: str, known: Collection[str]) -> AfterValidator:
    """Return a validator, for use in `Annotated`, that refuses a name unless it is one of `known`."""

    def check(name: str) -> str:
        if name not in known:
            raise unknown(kind, name, known)
        return name

    return AfterValidator(check)


def read_toml(path: Path) -> dict[str, Any]:
    """Parse a TOML file, and raise an InputError if it cannot be read."""
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read: {error}") from None


def validated(model: type[Model], entries: object, where: str) -> Model:
    """Validate TOML `entries` as the pydantic `model`, or raise an InputError with `where` and the first fault."""
    try:
        return model.model_validate(entries)
    except ValidationError as error:
        raise InputError(_fault_in_words(error.errors()[0], where)) from None


def describe_bad_value(key: str, fault: Mapping[str, Any]) -> str:
    """Turn a pydantic validation error into a sentence such as "'seed' must be a whole number, not 'x'"."""
    if fault["type"] in _EXPECTED:
        return f"'{key}' must be {_EXPECTED[fault['type']]}, not {fault['input']!r}"
    return f"'{key}' {fault['msg'].replace('Input should', 'must')}, not {fault['input']!r}"


def _fault_in_words(fault: Mapping[str, Any], where: str) -> str:
    """Turn a pydantic validation error into a message that names the TOML file, its table and the key at fault."""
    keys = [key for key in fault["loc"] if isinstance(key, str)]
    if fault["type"] == "value_error":
        return f"{', '.join([where, *keys])}: {fault['ctx']['error']}"
    *tables, key = keys
    cause = f"the key '{key}' is missing" if fault["type"] == "missing" else describe_bad_value(key, fault)
    return f"{', '.join([where, *tables])}: {cause}"
