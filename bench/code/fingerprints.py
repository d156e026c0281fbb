"""Digests of source code, of data files and of libraries, which are the same on every system and Python."""

import ast
import hashlib
import importlib.metadata
import importlib.util
from functools import cache, lru_cache
from pathlib import Path

_FOR_READERS = ("title", "citation", "reconstructed", "ablation_of", "wording")  # attributes of our own classes


@lru_cache(maxsize=1024)
def digest_of_source(text: bytes, *, ours: bool = False) -> str:
    """Comments, docstrings and layout do not count. Nor, in our own files, do the words that are only for readers."""
    try:
        text = ascii(_outline(ast.parse(text), ours)).encode()
    except (SyntaxError, ValueError):
        text = b"unparsed" + text  # importing it will say what is wrong
    return hashlib.sha256(text).hexdigest()[:32]


def digest_of_source_file(file: str) -> str | None:
    try:
        return digest_of_source(Path(file).read_bytes())
    except OSError:
        return None


def digest_of_data(file: str) -> str | None:
    try:
        state = Path(file).stat()
        return _digest_of_data(file, (state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    except OSError:
        return None


@cache
def version_of(distribution: str) -> str | None:
    """Without the name of a build, such as +cpu: the device has its own place in a key."""
    try:
        return importlib.metadata.version(distribution).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None


def distributions_of(module: str) -> list[str]:
    """Those that installed a top-level module."""
    if version_of(module):
        return [module]
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # one that was made in memory
        return []
    return _search_distributions(module, spec.origin) if spec else []


@cache
def _search_distributions(module: str, _origin: str | None) -> list[str]:
    """It reads every installed package's list of files."""
    return list(importlib.metadata.packages_distributions().get(module, []))


@cache
def _digest_of_data(file: str, _state: tuple[int, ...]) -> str:
    with Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def _outline(node: object, ours: bool) -> object:
    """The tree as plain lists. `ast.dump` and `ast.unparse` both change with the version of Python."""
    if isinstance(node, list):
        return [_outline(each, ours) for each in node if _counts(each, ours)]
    if isinstance(node, ast.Constant):
        return ["Constant", node.value]
    if isinstance(node, ast.JoinedStr):
        return _outline_of_text(node, ours)
    if not isinstance(node, ast.AST):
        return node
    parts = ((name, _outline(value, ours)) for name, value in sorted(ast.iter_fields(node)))
    return [type(node).__name__, *(part for part in parts if part[1] not in (None, []))]  # a newer field is empty


def _outline_of_text(text: ast.JoinedStr, ours: bool) -> object:
    """Versions of Python cut an f-string's literal text into different pieces."""
    pieces: list[object] = [""]
    for value in text.values:
        if isinstance(value, ast.Constant):
            pieces[-1] = f"{pieces[-1]}{value.value!s}"
        else:
            pieces += [_outline(value, ours), ""]
    return ["Constant", pieces[0]] if len(pieces) == 1 else pieces


def _counts(node: object, ours: bool) -> bool:
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():  # a docstring may take the place of `pass`
            return False
        case ast.FunctionDef(name=name):
            return not (ours and name.endswith("in_words"))
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
            return not (ours and name in _FOR_READERS)
    return True
