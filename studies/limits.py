"""The values that a parameter may take, as its annotation states them: `Literal`, or one of pydantic's types."""

import contextlib
import inspect
from functools import lru_cache
from typing import Annotated, Any, Literal, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from mnar.datasets.toml_file import unmet


def fault_of(owner: type, parameter: str, value: object) -> str | None:
    """Why a method or a backbone cannot train with this value, if it cannot."""
    limits = _limits(owner, parameter)
    if limits is None or value is None:
        return None
    try:
        limits.validate_python(value)
    except ValidationError as error:
        return unmet(parameter, error.errors()[0])
    return None


@lru_cache(maxsize=1024)
def _limits(owner: type, parameter: str) -> TypeAdapter[Any] | None:
    """A subclass that declares the parameter again with a plain type keeps its base's limits."""
    for each in owner.__mro__:
        with contextlib.suppress(Exception):  # a plugin's annotations need not be ones that can be evaluated
            annotation: Any = inspect.get_annotations(each, eval_str=True).get(parameter)
            if get_origin(annotation) in (Annotated, Literal):
                return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
    return None
