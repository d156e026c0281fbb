"""Describes a class by its objects in memory, so that even a notebook's class, which has no file, gets a digest."""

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
    """A description of a class's code, and of the user's functions, classes and global values that it reads."""

    def __init__(self, component: type) -> None:
        self.modules: set[str] = set()  # the modules that the code uses or imports
        self.files: set[str] = set()  # the files in which the user's functions were written
        self.description: list[object] = []  # the class's number, then a list of hashes for each definition
        self._numbers: dict[int, int] = {}  # the number of each of the user's definitions, by its id()
        self._queue: deque[type | FunctionType] = deque()  # the definitions that are numbered but not yet described
        self.description.append(self._describe_code(component))
        while self._queue:
            parts = _parts_of_definition(self._queue.popleft())
            self.description.append([_Hasher(self._describe_code).hash(part) for part in parts])

    def _describe_code(self, value: Any) -> object | None:
        """Return a description of a module, class, function or code object, or None if `value` is plain data."""
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
            return value.__name__
        if isinstance(value, type | FunctionType):
            return self._refer_to_definition(value)
        if isinstance(value, property):
            return self._describe_code(value.fget)
        if isinstance(value, functools.cached_property):
            return self._describe_code(value.func)
        if isinstance(value, (staticmethod, classmethod, _CACHED_FUNCTION)):
            return self._describe_code(value.__wrapped__)
        if isinstance(value, CodeType):
            self.modules.update(_imported_by(value))
            steps = [(step.opname, self._describe_argument(step.argval)) for step in dis.get_instructions(value)]
            # The names of a call's keyword arguments are a tuple among the constants, which dis may not show.
            keywords = [repr(constant) for constant in value.co_consts if isinstance(constant, tuple)]
            return steps, keywords, value.co_varnames, value.co_exceptiontable
        return None

    def _describe_argument(self, value: object) -> object:
        """Describe the argument of a bytecode instruction, in a way that is the same in every process."""
        if isinstance(value, CodeType):
            return self._describe_code(value)
        return sorted(map(repr, value)) if isinstance(value, frozenset) else repr(value)

    def _refer_to_definition(self, value: type | FunctionType) -> object:
        """Return a reference to a class or function for hashing: its module and name, or a serial number if a user's.

        A definition that gets a new number is queued, and is described when its turn comes.
        """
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
    """A hasher that also covers the code inside a value, at any depth. Plain pickling would only name that code."""

    def __init__(self, describe_code: Callable[[object], object | None]) -> None:
        super().__init__()
        self._describe_code = describe_code

    def persistent_id(self, value: object) -> str | None:
        """Return the text that pickle hashes in place of a piece of code, or None for data."""
        description = self._describe_code(value)
        return None if description is None else repr(description)

    def save(self, value: object, save_persistent_id: bool = True) -> None:
        """Add a value to the hash, or only the name of its type if it cannot be pickled."""
        try:
            super().save(value)
        except Exception:  # an open file or a lock has no content to compare
            super().save(type(value).__name__)


def _parts_of_definition(value: type | FunctionType) -> Iterator[object]:
    """Yield everything that decides what a function or a class does.

    That is a function's code, defaults, closure and globals, or a class's bases, members and default factories.
    """
    if isinstance(value, FunctionType):
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
        yield from (cell.cell_contents for cell in value.__closure__ or ())
        names = list(dict.fromkeys(_names_used_by(value.__code__)))
        yield from _values_of_globals(value.__globals__, names, set())
        return
    yield from value.__bases__
    for name, member in list(vars(value).items()):
        is_made_by_python = name.startswith(("__", "_abc_")) and not isinstance(member, FunctionType)
        is_made_by_dataclass = is_dataclass(value) and name in ("__init__", "__repr__", "__eq__")
        if not is_made_by_python and not is_made_by_dataclass:
            yield from (name, member)
    if is_dataclass(value):
        yield from (field.default_factory for field in fields(value) if callable(field.default_factory))


def _values_of_globals(namespace: dict[str, Any], names: list[str], seen: set[str]) -> Iterator[object]:
    """Yield the values of the global variables `names`, looking also inside any user's module that is such a value.

    `seen` holds the names of the modules that have been searched already.
    """
    for name in names:
        if name not in namespace:
            continue
        value = namespace[name]
        yield value
        if isinstance(value, ModuleType) and value.__name__ not in seen and is_users_own(value.__name__):
            seen.add(value.__name__)
            yield from _values_of_globals(vars(value), names, seen)


def _names_used_by(code: CodeType) -> Iterator[str]:
    """Yield the names of the globals and attributes that this code uses, in its nested functions too."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used_by(constant)


def _imported_by(code: CodeType) -> Iterator[str]:
    """Yield the name of everything that this bytecode imports and that may be a module."""
    module = ""
    for instruction in dis.get_instructions(code):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
            yield module
        elif instruction.opname == "IMPORT_FROM":
            yield f"{module}.{instruction.argval}"
    if set(IMPORT_FUNCTIONS) & set(code.co_names):  # any string that looks like a module's name may be the argument
        for constant in code.co_consts:
            if isinstance(constant, str) and constant.replace(".", "").isidentifier():
                yield constant
