"""Finds the source files and the libraries that a module depends on, without importing any of them."""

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
# These packages only re-export names. Importing a name depends on the module that defines it, and on no other.
_FACADES = ("mnar.methods", "mnar.studies")
_NOT_LIBRARIES = {*sys.stdlib_module_names, "mnar", "__main__", "pydantic"}  # pydantic only checks parameters
_plugin_folders: set[Path] = set()  # the folders that we have put on sys.path


@dataclass(frozen=True)
class Source:
    """The source code of one module, and where it was read from."""

    file: str  # empty for a folder that is a package without an __init__.py
    text: bytes
    folders: tuple[str, ...] = ()  # where its submodules are, if it is a package

    @property
    def digest(self) -> str:
        """The digest of the module's source, ignoring comments, docstrings and layout."""
        return digest_of_source(self.text)


@dataclass(frozen=True)
class Sources:
    """Everything that `scan` finds some modules to depend on."""

    carried: dict[str, Source]  # the user's own modules, which travel to the workers
    installed: dict[str, str]  # the digests of the modules that every worker must have: ours, and a method's package
    libraries: dict[str, str]  # the version of each distribution that those modules import


# Given a module's name, it returns the source (None if that does not count) and whether it travels to the workers.
_Locator = Callable[[str], tuple[Source | None, bool]]


def scan(
    names: Iterable[str], *, beside: Path | None = None, given: dict[str, Source] | None = None, package: str = ""
) -> Sources:
    """Find the source files and libraries that the named modules depend on, by following their imports.

    Even imports in functions count. Only the version of a library is recorded, but the source of the one named
    `package` counts too. `beside` is a plugin's folder, which is searched for its helpers. `given` holds modules that
    have been read already.
    """
    given = given or {}
    carried: dict[str, Source] = {}
    installed: dict[str, str] = {}
    locate = _locator(beside, package)
    queue = list(names)
    seen: set[str] = set()
    while queue:
        name = queue.pop()
        if name in seen:
            continue
        seen.add(name)
        source, is_carried = (given[name], True) if name in given else locate(name)
        if source is None:
            queue += _modules_behind_facade(name, locate)
            continue
        parent = name.rpartition(".")[0]
        if is_carried:
            carried[name] = source
            if "." in name:  # importing it runs its package too
                queue.append(parent)
        else:
            installed[name] = _digest(name, source)
        queue += _imports(source.text, name if source.folders else parent)
    top_level_names = {name.partition(".")[0] for name in seen}
    return Sources(carried, installed, _library_versions(top_level_names - set(carried)))


def _modules_behind_facade(name: str, locate: _Locator) -> list[str]:
    """Return the modules that define a name which a package only re-exports, such as mnar.methods.Task, or else []."""
    facade, _, exported = name.rpartition(".")
    source = locate(facade)[0] if facade in _FACADES else None
    if source is None:
        return []
    if exported == "*":
        return [facade]
    origins = [imported.rpartition(".") for imported in _imports(source.text, facade)]
    return [module for module, _, attribute in origins if attribute == exported]


def make_importable(plugin_folder: Path) -> None:
    """Append a plugin's folder to `sys.path`, unless it is there already."""
    if str(plugin_folder) not in sys.path:
        sys.path.append(str(plugin_folder))
        _plugin_folders.add(plugin_folder)


def installed_digest(name: str) -> str | None:
    """Return the digest of an installed module's source as it is on disk now, or None if there is no such module."""
    locate = _locator(None, package=_top_name(name))
    source, _ = locate(name)
    return _digest(name, source) if source else None


def is_ours(name: str) -> bool:
    """Whether the module of this name is part of mnar-bench."""
    return name.startswith("mnar.")


def is_users_own(name: str) -> bool:
    """Whether an imported module is the user's own, and not part of mnar-bench, Python or an installed library."""
    file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    return isinstance(file, str) and not is_ours(name) and not is_library(Path(file).parent)


def _digest(name: str, source: Source) -> str:
    """Return the digest of a module's source, ignoring also descriptive text if the module is mnar-bench's."""
    return digest_of_source(source.text, ours=is_ours(name))


def _library_versions(modules: set[str]) -> dict[str, str]:
    """Return the version of each distribution that installed one of these top-level modules."""
    names = [name for module in modules - _NOT_LIBRARIES if module.isidentifier() for name in distributions_of(module)]
    return {name: version for name in sorted(names) if (version := version_of(name))}


@lru_cache(maxsize=1024)
def _imports(text: bytes, package: str) -> list[str]:
    """Return the dotted names of all that this source code imports. Its relative imports start from `package`."""
    try:
        return [name for node in ast.walk(ast.parse(text)) for name in _imported_by(node, package)]
    except (SyntaxError, ValueError):
        return []


def _imported_by(node: ast.AST, package: str) -> Iterator[str]:
    """Yield the dotted names that one syntax node imports. `from a import b` gives a.b too, as that may be a module."""
    depth = len(package.split(".")) if package else 0
    match node:
        case ast.Import(names=aliases):
            yield from (alias.name for alias in aliases)
        case ast.ImportFrom(module=module, names=aliases, level=level) if level <= depth:
            base = importlib.util.resolve_name("." * level + (module or ""), package)
            yield from (f"{base}.{alias.name}" for alias in aliases)
            if base not in _FACADES:
                yield base
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called), args=[ast.Constant(value=str(name)), *_]):
            if called in IMPORT_FUNCTIONS:
                yield name


def _top_name(name: str) -> str:
    """Return the name of a module's top-level package.

    For ours that has two parts, as in mnar.bench, because our five folders are installed one by one under a namespace.
    """
    parts = name.split(".")
    return ".".join(parts[:2]) if parts[0] == "mnar" else parts[0]


def _locator(beside: Path | None, package: str) -> _Locator:
    """Return a cached function that maps a module's name to its source and whether to send that to the workers.

    The arguments are `scan`'s.
    """

    @cache
    def locate(name: str) -> tuple[Source | None, bool]:
        if name == _top_name(name):
            return _find_top_level(name, beside, package)
        parent_name, _, part = name.rpartition(".")
        parent, is_carried = locate(parent_name)
        if parent is None:
            return None, is_carried
        # One of our own packages may have been given further folders.
        extended = getattr(sys.modules.get(parent_name), "__path__", None) if is_ours(name) else None
        return _find_in_folders(part, extended or parent.folders), is_carried

    return locate


def _find_top_level(name: str, beside: Path | None, package: str) -> tuple[Source | None, bool]:
    """Find a top-level module's source (None for a library or a missing module), and whether to send it to workers.

    The library named `package` does give its source. A file beside a plugin never hides a library.
    """
    try:
        spec = None if name in ("", "__main__", "mnar") else importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    folders = tuple(spec.submodule_search_locations or ()) if spec else ()
    file = spec.origin if spec and spec.has_location and spec.origin else ""
    if is_ours(name):
        return _read_source(file, folders), False
    if spec and _is_library_module(file, folders):
        return (_read_source(file, folders) if name == package else None), False
    source = _find_in_folders(name, [str(beside)]) if beside and name.isidentifier() else None
    # As in Python, a module on the path beats a folder without an __init__.py. Another plugin's helper does not.
    is_a_plugins_helper = Path(folders[0] if folders else file).parent in _plugin_folders
    if source is None or (file and not source.file and not is_a_plugins_helper):
        source = _read_source(file, folders)
    return source, source is not None and not _has_compiled_parts(source)


def _find_in_folders(name: str, folders: Iterable[str]) -> Source | None:
    """Return the source of the first module or package of this name in these folders, or None.

    It lists each folder, since a file system that ignores case would take the class Method for method.py.
    """
    without_init = []
    for folder in map(Path, folders):
        if not folder.is_dir():
            continue
        entries = {entry.name for entry in folder.iterdir()}
        path = folder / name
        if name in entries and path.is_dir():
            if package := _read_source(str(path / "__init__.py"), (str(path),)):
                return package
            without_init.append(str(path))
        if f"{name}.py" in entries and (module := _read_source(f"{path}.py", ())):
            return module
    return _read_source("", tuple(without_init))


def _read_source(file: str, folders: tuple[str, ...]) -> Source | None:
    """Read a module's .py file, or return None if there is none. Folders without a file make a namespace package."""
    if not file:
        return Source("", b"", folders) if folders else None
    return Source(file, Path(file).read_bytes(), folders) if file.endswith(".py") and Path(file).is_file() else None


def _is_library_module(file: str, folders: tuple[str, ...]) -> bool:
    """Whether the module with this file, or the package with these folders, is Python's or an installed library's."""
    if file:
        return is_library(Path(file).parent)
    return not folders or is_library(Path(folders[0]).parent)  # built into Python, or a namespace package


@cache
def is_library(folder: Path) -> bool:
    """Whether a folder belongs to the standard library or to installed packages."""
    if folder.is_relative_to(sysconfig.get_path("stdlib")) or {"site-packages", "dist-packages"} & set(folder.parts):
        return True
    if (folder / "__init__.py").exists() and folder != folder.parent:
        return is_library(folder.parent)
    return any(folder.glob("*.dist-info"))  # pip's --target has filled this folder


def _has_compiled_parts(source: Source) -> bool:
    """Whether a package holds an extension module. Such a package can be neither sent as text nor imported twice."""
    endings = tuple(importlib.machinery.EXTENSION_SUFFIXES)
    return bool(source.file) and any(
        path.name.endswith(endings) for folder in source.folders for path in Path(folder).rglob("*")
    )
