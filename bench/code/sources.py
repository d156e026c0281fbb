"""Finding the source files that a module rests on, without importing any of them."""

import ast
import importlib.machinery
import importlib.util
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

from mnar.bench.code.fingerprints import digest_of_source, distributions_of, version_of

IMPORT_FUNCTIONS = ("import_module", "__import__")
# They only hand on names. Whoever imports one rests on the module that defines it, and on none of the others.
_FACADES = ("mnar.methods", "mnar.studies")
_NOT_LIBRARIES = {*sys.stdlib_module_names, "mnar", "__main__", "pydantic"}  # pydantic only checks parameters
_plugin_folders: set[Path] = set()  # those that we put on sys.path


@dataclass(frozen=True)
class Source:
    file: str  # empty for a folder that is a package without an __init__.py
    text: bytes
    folders: tuple[str, ...] = ()  # of its submodules, if it is a package

    @property
    def digest(self) -> str:
        return digest_of_source(self.text)


@dataclass(frozen=True)
class Sources:
    carried: dict[str, Source]  # the user's own modules, which travel to the workers
    installed: dict[str, str]  # the digests of those that every worker must have: ours, and a method's own package
    libraries: dict[str, str]  # the versions of the distributions that they import


def scan(
    names: Iterable[str], *, beside: Path | None = None, given: dict[str, Source] | None = None, package: str = ""
) -> Sources:
    """These modules and all that they import, at the top or inside a function. Of a library, only its version.

    `beside` is a plugin's folder, `given` holds modules that are read already, and `package` is a library that counts.
    """
    given = given or {}
    carried, installed = {}, {}
    locate = _locator(beside, package)
    queue, seen = list(names), set[str]()
    while queue:
        name = queue.pop()
        if name in seen:
            continue
        seen.add(name)
        source, is_carried = (given[name], True) if name in given else locate(name)
        if source is None:
            facade, _, handed_on = name.rpartition(".")
            if facade in _FACADES and (whole := locate(facade)[0]):
                origins = [each.rpartition(".") for each in _imports(whole.text, facade)]
                queue += [facade] if handed_on == "*" else [module for module, _, each in origins if each == handed_on]
            continue
        if is_carried:
            carried[name] = source
            if "." in name:  # importing it runs its package too
                queue.append(name.rpartition(".")[0])
        else:
            installed[name] = _digest(name, source)
        queue += _imports(source.text, name if source.folders else name.rpartition(".")[0])
    return Sources(carried, installed, _libraries({name.partition(".")[0] for name in seen} - set(carried)))


def make_importable(plugin_folder: Path) -> None:
    if str(plugin_folder) not in sys.path:
        sys.path.append(str(plugin_folder))
        _plugin_folders.add(plugin_folder)


def installed_digest(name: str) -> str | None:
    """Of the module as it is on disk now, or None if there is none."""
    source = _installed_source(name)
    return _digest(name, source) if source else None


def _installed_source(name: str) -> Source | None:
    return _locator(None, package=_top_name(name))(name)[0]


def is_ours(name: str) -> bool:
    return name.startswith("mnar.")


def is_users_own(name: str) -> bool:
    """Whether an imported module is neither ours, nor Python's, nor an installed library's."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and not is_ours(name) and not is_library(Path(file).parent)


def _digest(name: str, source: Source) -> str:
    return digest_of_source(source.text, ours=is_ours(name))


def _libraries(modules: set[str]) -> dict[str, str]:
    names = [name for module in modules - _NOT_LIBRARIES if module.isidentifier() for name in distributions_of(module)]
    return {name: version for name in sorted(names) if (version := version_of(name))}


@lru_cache(maxsize=1024)
def _imports(text: bytes, package: str) -> list[str]:
    try:
        return [name for node in ast.walk(ast.parse(text)) for name in _imported_by(node, package)]
    except (SyntaxError, ValueError):
        return []


def _imported_by(node: ast.AST, package: str) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level) if level <= len(package and package.split(".")):
            base = importlib.util.resolve_name("." * level + (module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in aliases)
            if base not in _FACADES:
                yield base
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(value=str(name)), *_]):
            if called in IMPORT_FUNCTIONS:
                yield name


def _top_name(name: str) -> str:
    """Our five folders are installed one by one, under the namespace mnar."""
    parts = name.split(".")
    return ".".join(parts[:2]) if parts[0] == "mnar" else parts[0]


def _locator(beside: Path | None, package: str) -> Callable[[str], tuple[Source | None, bool]]:
    """Gives a module if it counts, and whether it is carried. It reads no file twice."""

    @cache
    def locate(name: str) -> tuple[Source | None, bool]:
        if name == _top_name(name):
            return _top_level(name, beside, package)
        parent_name, _, part = name.rpartition(".")
        parent, is_carried = locate(parent_name)
        # One of our own packages may have been given further folders.
        extended = getattr(sys.modules.get(parent_name), "__path__", None) if is_ours(name) else None
        return parent and _in_folders(part, extended or parent.folders), is_carried

    return locate


def _top_level(name: str, beside: Path | None, package: str) -> tuple[Source | None, bool]:
    """A file beside a plugin never hides a library."""
    try:
        spec = None if name in ("", "__main__", "mnar") else importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    folders = tuple(spec.submodule_search_locations or ()) if spec else ()
    file = spec.origin if spec and spec.has_location and spec.origin else ""
    if is_ours(name):
        return _read(file, folders), False
    if spec and _is_library_spec(file, folders):
        return (_read(file, folders) if name == package else None), False
    own = _in_folders(name, [str(beside)]) if beside and name.isidentifier() else None
    # As in Python, a module on the path beats a folder without an __init__.py. Another plugin's helper does not.
    is_a_plugins = Path(folders[0] if folders else file).parent in _plugin_folders
    if own is None or (file and not own.file and not is_a_plugins):
        own = _read(file, folders)
    return own, own is not None and not _has_compiled_parts(own)


def _in_folders(name: str, folders: Iterable[str]) -> Source | None:
    """By listing them, since a file system that ignores case would take the class Method for method.py."""
    bare = []
    for folder in (each for each in map(Path, folders) if each.is_dir()):
        entries, path = {entry.name for entry in folder.iterdir()}, folder / name
        if name in entries and path.is_dir():
            if package := _read(str(path / "__init__.py"), (str(path),)):
                return package
            bare.append(str(path))
        if f"{name}.py" in entries and (module := _read(f"{path}.py", ())):
            return module
    return _read("", tuple(bare))


def _read(file: str, folders: tuple[str, ...]) -> Source | None:
    if not file:
        return Source("", b"", folders) if folders else None
    return Source(file, Path(file).read_bytes(), folders) if file.endswith(".py") and Path(file).is_file() else None


def _is_library_spec(file: str, folders: tuple[str, ...]) -> bool:
    if file:
        return is_library(Path(file).parent)
    return not folders or is_library(Path(folders[0]).parent)  # built into Python, or a namespace package


@cache
def is_library(folder: Path) -> bool:
    if folder.is_relative_to(sysconfig.get_path("stdlib")) or {"site-packages", "dist-packages"} & set(folder.parts):
        return True
    if (folder / "__init__.py").exists() and folder != folder.parent:
        return is_library(folder.parent)
    return any(folder.glob("*.dist-info"))  # filled by pip's --target


def _has_compiled_parts(source: Source) -> bool:
    """Such a package can be neither sent as text nor imported twice."""
    endings = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    return bool(source.file) and any(
        path.name.endswith(endings) for folder in source.folders for path in Path(folder).rglob("*")
    )
