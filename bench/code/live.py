"""Describing a class by its objects in memory. One from a notebook has no file to speak for it."""

import dis
import functools
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from mnar.bench.code.sources import IMPORT_FUNCTIONS, is_users_own

_CACHED_FUNCTION = type(functools.cache(print))


class LiveCode:
    """The class's code, and the user's functions, classes and global values that it reads."""

    def __init__(self, component: type) -> None:
        self.modules: set[str] = set()  # those that it uses or imports
        self.files: set[str] = set()  # in which the user's functions were written
        self.description: list[object] = []
        self._numbers: dict[int, int] = {}
        self._queue: deque[type | FunctionType] = deque()
        self.description.append(self._describe_code(component))
        while self._queue:
            parts = _parts(self._queue.popleft())
            self.description.append([_Hasher(self._describe_code).hash(part) for part in parts])

    def _describe_code(self, value: Any) -> object | None:
        """None for what is data."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if isinstance(value, property):
            return self._describe_code(value.fget)
        if isinstance(value, functools.cached_property):
            return self._describe_code(value.func)
        if isinstance(value, (staticmethod, classmethod, _CACHED_FUNCTION)):
            return self._describe_code(value.__wrapped__)
        if isinstance(value, CodeType):
            self.modules.update(_imported_by(value))
            steps = [(each.opname, self._argument(each.argval)) for each in dis.get_instructions(value)]
            keywords = [repr(each) for each in value.co_consts if isinstance(each, tuple)]  # dis may not show them
            return steps, keywords, value.co_varnames, value.co_exceptiontable
        return None

    def _argument(self, value: object) -> object:
        if isinstance(value, CodeType):
            return self._describe_code(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    def _definition(self, value: type | FunctionType) -> object:
        """The user's own are numbered, and described when their turn comes."""
        module = value.__module__ or ""
        if module != "__main__" and "<locals>" not in value.__qualname__:
            self.modules.add(module)
            if not is_users_own(module):
                return module, value.__qualname__
        if isinstance(value, FunctionType) and is_users_own(value.__globals__.get("__name__", "")):
            self.files.add(value.__code__.co_filename)
        if id(value) not in self._numbers:
            self._numbers[id(value)] = len(self._numbers)
            self._queue.append(value)
        return self._numbers[id(value)]


class _Hasher(NumpyHasher):  # type: ignore[misc]
    """Hashes a value with the code inside it, at any depth, where pickling would only name that."""

    def __init__(self, describe_code: Callable[[object], object | None]) -> None:
        super().__init__()
        self._describe_code = describe_code

    def persistent_id(self, value: object) -> str | None:
        description = self._describe_code(value)
        return None if description is None else repr(description)

    def save(self, value: object, save_persistent_id: bool = True) -> None:
        try:
            super().save(value)
        except Exception:  # an open file or a lock has no content to compare
            super().save(type(value).__name__)


def _parts(value: type | FunctionType) -> Iterator[object]:
    if isinstance(value, FunctionType):
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
        yield from (cell.cell_contents for cell in value.__closure__ or ())
        yield from _read_from(value.__globals__, list(dict.fromkeys(_names(value.__code__))), set())
        return
    yield from value.__bases__
    for name, member in list(vars(value).items()):
        generated = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
        if not generated and not (is_dataclass(value) and name in ("__init__", "__repr__", "__eq__")):
            yield from (name, member)
    if is_dataclass(value):
        yield from (each.default_factory for each in fields(value) if callable(each.default_factory))


def _read_from(namespace: dict[str, Any], names: list[str], seen: set[str]) -> Iterator[object]:
    """The globals of these names, and likewise the attributes of the user's modules among them."""
    for value in (namespace[name] for name in names if name in namespace):
        yield value
        if isinstance(value, ModuleType) and value.__name__ not in seen and is_users_own(value.__name__):
            seen.add(value.__name__)
            yield from _read_from(vars(value), names, seen)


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
