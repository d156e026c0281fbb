"""Digests of code, so that a stored fit is reused only by the code that made it."""

import ast
import hashlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib


def of_module(name: str) -> str:
    """Covers the module and all that it imports, third-party libraries aside. Comments do not count."""
    return _digest(_sources(name, {"mnar", name.split(".")[0]}, {}))


def of_method(method: type) -> str:
    return _digest(_describe(method, method.__module__, set()))


def is_users_own(module: ModuleType) -> bool:
    """Neither ours, nor Python's, nor an installed library's."""
    file = getattr(module, "__file__", None)
    return bool(file) and not module.__name__.startswith("mnar.") and not _is_library(Path(str(file)).parent)


@cache
def _is_library(folder: Path) -> bool:
    if folder.is_relative_to(sysconfig.get_path("stdlib")) or {"site-packages", "dist-packages"} & set(folder.parts):
        return True
    if (folder / "__init__.py").exists():
        return _is_library(folder.parent)
    return any(folder.glob("*.dist-info"))  # filled by pip's --target


def _digest(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _sources(name: str, packages: set[str], seen: dict[str, str]) -> list[str]:
    module = sys.modules.get(name)
    if module and name not in seen and (source := _tracked_source(module, packages)):
        seen[name], imported = _parsed(source, module.__package__)
        for each in imported:
            _sources(each, packages, seen)
    return sorted(seen.values())


def _tracked_source(module: ModuleType, packages: set[str]) -> bytes:
    file = vars(module).get("__file__") or ""
    if file.endswith(".py") and "__source__" not in vars(module):
        return _read(file) if module.__name__.split(".")[0] in packages or is_users_own(module) else b""
    return bytes(vars(module).get("__source__", b""))  # a plugin's, as it was when loaded


@cache  # a module that is already imported does not change when its file does
def _read(file: str) -> bytes:
    return Path(file).read_bytes()


@cache
def _parsed(source: bytes, package: str | None) -> tuple[str, list[str]]:
    """The code without comments, docstrings or layout, and the modules that it names."""
    tree, imported = ast.parse(source), []
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
            node.body[0] = ast.Pass()
        elif isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            imported += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return ast.unparse(tree), imported


def _describe(value: Any, home: str, seen: set[int]) -> object:
    """Code from a notebook or a script has no file to speak for it, so its live objects are walked."""
    if isinstance(value, ModuleType):
        return _sources(value.__name__, {"mnar"}, {}) or value.__name__
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, [_describe(each, home, seen) for each in value.co_consts]
    if isinstance(value, staticmethod | classmethod | property):
        return _describe(getattr(value, "__func__", None) or getattr(value, "fget", None), home, seen)
    if not isinstance(value, type | FunctionType):
        try:
            return joblib.hash(value)
        except Exception:  # an open file or a lock has no content to compare
            return type(value).__name__
    if value.__module__ != "__main__" and "<locals>" not in value.__qualname__:
        packages = {"mnar", home.split(".")[0]} - {"__main__"}
        return value.__qualname__, _sources(value.__module__, packages, {})
    if id(value) in seen:
        return value.__qualname__
    seen.add(id(value))
    return [_describe(part, home, seen) for part in _parts(value)]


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


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
