"""Describing a class by its objects in memory. One from a notebook or a script has no file to speak for it."""

import dis
import functools
from collections import deque
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib

from mnar.bench.code.sources import IMPORT_FUNCTIONS, is_users_own


class LiveCode:
    """The class's code, and the user's functions, classes and global values that it reads."""

    def __init__(self, component: type) -> None:
        self.modules: set[str] = set()  # those that it uses or imports, whose files speak for them
        self.description: list[object] = []
        self._numbers: dict[int, int] = {}
        self._queue: deque[type | FunctionType] = deque()
        self.description.append(self._describe(component))
        while self._queue:
            self.description.append([self._describe(part) for part in _parts(self._queue.popleft())])

    def _describe(self, value: Any) -> object:
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, CodeType):
            self.modules.update(_imported_by(value))
            steps = [(each.opname, self._argument(each.argval)) for each in dis.get_instructions(value)]
            keywords = [repr(each) for each in value.co_consts if isinstance(each, tuple)]  # dis may not show them
            return steps, keywords, value.co_varnames, value.co_exceptiontable
        try:
            content = joblib.hash(value)
        except Exception:  # an open file or a lock has no content to compare
            content = type(value).__name__
        return content, [self._describe(each) for each in _code_within(value)]

    def _argument(self, value: object) -> object:
        if isinstance(value, CodeType):
            return self._describe(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    def _definition(self, value: type | FunctionType) -> object:
        has_file = value.__module__ != "__main__" and "<locals>" not in value.__qualname__
        if has_file:
            self.modules.add(value.__module__ or "")
            if not is_users_own(value.__module__ or ""):
                return value.__qualname__
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._numbers)
            self._queue.append(value)
        return self._numbers[id(value)]


def _parts(value: type | FunctionType) -> Iterator[object]:
    if isinstance(value, FunctionType):
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
        yield from (cell.cell_contents for cell in value.__closure__ or ())
        yield from (value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__)
        return
    yield from value.__bases__
    for name, member in vars(value).items():
        generated = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
        if not generated and not (is_dataclass(value) and name in ("__init__", "__repr__", "__eq__")):
            yield from (name, member)
    if is_dataclass(value):
        yield from (each.default_factory for each in fields(value) if callable(each.default_factory))


def _code_within(value: object) -> list[object]:
    """A value's hash names the functions and classes in it, but does not cover their code."""
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, functools.partial | functools.cached_property):
        return [value.func]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [each for each in value if callable(each)]
    wrapped = getattr(value, "__wrapped__", None) if callable(value) or isinstance(value, classmethod) else None
    return [wrapped if isinstance(wrapped, FunctionType) else type(value)]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _imported_by(code: CodeType) -> Iterator[str]:
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            yield (module := instruction.argval)
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
    if set(IMPORT_FUNCTIONS) & set(code.co_names):
        yield from (each for each in code.co_consts if isinstance(each, str) and each.replace(".", "").isidentifier())
