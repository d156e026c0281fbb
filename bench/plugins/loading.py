"""Every method that a run knows by name: built in, installed, or given as a plugin."""

import importlib
import importlib.metadata
import inspect
import pkgutil
import traceback
from collections.abc import Iterable
from dataclasses import Field, fields
from pathlib import Path
from types import ModuleType
from typing import Any

from mnar.bench.code.packing import explain, file_of, load_file, origin
from mnar.datasets.errors import InputError, unknown
from mnar.methods import builtin
from mnar.methods.method import Method

Plugin = str | Path | type[Method]
REFERENCES = ("random", "constant", "bias")


class Registry:
    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        self.methods: dict[str, type[Method]] = {}
        for found in pkgutil.iter_modules(builtin.__path__):
            if not found.name.startswith("_"):
                self._add(_defined_in(_imported(f"{builtin.__name__}.{found.name}")))
        for entry in importlib.metadata.entry_points(group="mnar.methods"):
            module = _imported(entry.module)
            named: Any = getattr(module, entry.attr or "", entry.value)
            self._add([named] if entry.attr else _defined_in(module))
        distinct = dict.fromkeys(Path(each).resolve() if isinstance(each, str | Path) else each for each in plugins)
        self.plugins = [name for plugin in distinct for name in self._add(methods_in(plugin))]

    def __getitem__(self, name: str) -> type[Method]:
        if name not in self.methods:
            raise unknown("method", name, self.methods)
        return self.methods[name]

    def _add(self, methods: list[type[Method]]) -> list[str]:
        for method in methods:
            require_well_formed(method)
            taken = self.methods.setdefault(method.name, method)
            if (file_of(taken), taken.__qualname__) != (file_of(method), method.__qualname__):
                raise InputError(f"{origin(method)}: the name '{method.name}' is already taken by {origin(taken)}.")
        return [method.name for method in methods]


def methods_in(plugin: Plugin) -> list[type[Method]]:
    if not isinstance(plugin, str | Path):
        return [plugin]
    if methods := _defined_in(load_file(Path(plugin))):
        return methods
    raise InputError(f"{Path(plugin).name}: it defines no method. Subclass Method, and give the class a name.")


def summary_of(method: type[Method]) -> str:
    """The docstring's first line, unless dataclass made the docstring up."""
    first = (vars(method).get("__doc__") or "").strip().split("\n")[0]
    return "" if first.startswith(f"{method.__name__}(") else first


def require_well_formed(method: type[Method]) -> None:
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise InputError(f"{method!r} is not a subclass of mnar.methods.Method.")
    if problem := _problem(method):
        raise InputError(f"{origin(method)}: {problem}")
    try:
        method()
    except Exception as error:
        raise InputError(f"{origin(method)}: it cannot be built from its defaults: {error}") from None


def _problem(method: type[Method]) -> str | None:
    name, own = vars(method).get("name"), vars(method)
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > 100:
        return 'set the class\'s name to a line of at most 100 characters, such as name = "my-method".'
    if any(isinstance(member, Field) for member in own.values()):
        return "a class that uses tune needs the @dataclass decorator."
    annotated = inspect.get_annotations(method) if "__dataclass_fields__" in own else {}
    if ignored := [each.name for each in fields(method) if each.name in own and each.name not in annotated]:
        return f"to override '{ignored[0]}', give it a type annotation in a class decorated with @dataclass."
    if not method.protocols or not set(method.protocols) <= {"binary", "rating"}:
        return f"protocols must be a tuple of 'binary' and 'rating', not {method.protocols!r}."
    return None


def _defined_in(module: ModuleType) -> list[type[Method]]:
    """Its own methods. A subclass without a name of its own is a base for others."""
    classes = dict.fromkeys(member for member in vars(module).values() if isinstance(member, type))
    return [
        each
        for each in classes
        if issubclass(each, Method) and each.__module__ == module.__name__ and "name" in vars(each)
    ]


def _imported(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as error:
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
        own = [frame.f_code.co_filename for frame in frames if frame.f_globals.get("__name__") == name]
        raise InputError(explain(error, own[0] if own else name)) from None
