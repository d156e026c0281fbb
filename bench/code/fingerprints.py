"""Computes the digests of source code and data files, and finds the versions of libraries.

A digest is the same on every system and under every version of Python.
"""

import ast
import hashlib
import importlib.metadata
import importlib.util
from functools import cache, lru_cache
from pathlib import Path

# These attributes of our own classes only describe them to a reader, and affect no result.
_DESCRIPTIVE_ATTRIBUTES = ("title", "citation", "reconstructed", "ablation_of", "wording")


@lru_cache(maxsize=1024)
def digest_of_source(text: bytes, *, ours: bool = False) -> str:
    """Return a digest of Python source that ignores comments, docstrings and layout.

    With `ours`, it also ignores descriptive attributes, and functions whose names end in `in_words`.
    """
    try:
        text = ascii(_outline(ast.parse(text), ours)).encode()
    except (SyntaxError, ValueError):
        text = b"unparsed" + text  # importing it will say what is wrong
    return hashlib.sha256(text).hexdigest()[:32]


def digest_of_source_file(file: str) -> str | None:
    """Return the digest of a user's source file, or None if it cannot be read."""
    try:
        return digest_of_source(Path(file).read_bytes())
    except OSError:
        return None


def digest_of_data(file: str) -> str | None:
    """Return the digest of a file's bytes, or None if it cannot be read. An unchanged file is read only once."""
    try:
        state = Path(file).stat()
        return _cached_digest_of_data(file, (state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    except OSError:
        return None


@cache
def version_of(distribution: str) -> str | None:
    """Return a distribution's installed version, or None if it is not installed.

    The name of a build, such as +cpu, is left off, because a key has its own field for the device.
    """
    try:
        return importlib.metadata.version(distribution).partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None


def distributions_of(module: str) -> list[str]:
    """Return the names of the distributions that installed a top-level module."""
    if version_of(module):
        return [module]
    try:
        spec = importlib.util.find_spec(module)
    except ValueError:  # the module was made in memory
        return []
    return _search_distributions(module, spec.origin) if spec else []


@cache
def _search_distributions(module: str, _origin: str | None) -> list[str]:
    """Find a module's distributions by reading every installed package's list of files. `_origin` keys the cache."""
    return list(importlib.metadata.packages_distributions().get(module, []))


@cache
def _cached_digest_of_data(file: str, _state: tuple[int, ...]) -> str:
    """Return the digest of a file's bytes. `_state`, the file's size and timestamps, only keys the cache."""
    with Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()[:32]


def _outline(node: object, ours: bool) -> object:
    """Turn a syntax tree into nested lists for hashing, without docstrings and other statements that affect no result.

    `ast.dump` and `ast.unparse` would not do, because both change with the version of Python.
    """
    if isinstance(node, list):
        return [_outline(child, ours) for child in node if _affects_digest(child, ours)]
    if isinstance(node, ast.Constant):
        return ["Constant", node.value]
    if isinstance(node, ast.JoinedStr):
        return _outline_of_f_string(node, ours)
    if not isinstance(node, ast.AST):
        return node
    outline: list[object] = [type(node).__name__]
    for name, value in sorted(ast.iter_fields(node)):
        field = _outline(value, ours)
        if field not in (None, []):  # the fields that only a newer Python has are empty
            outline.append((name, field))
    return outline


def _outline_of_f_string(text: ast.JoinedStr, ours: bool) -> object:
    """Turn an f-string's syntax tree into a list for hashing, with adjacent pieces of literal text joined.

    They are joined because versions of Python cut that text up differently.
    """
    pieces: list[object] = [""]
    for value in text.values:
        if isinstance(value, ast.Constant):
            pieces[-1] = f"{pieces[-1]}{value.value!s}"
        else:
            pieces += [_outline(value, ours), ""]
    return ["Constant", pieces[0]] if len(pieces) == 1 else pieces


def _affects_digest(node: object, ours: bool) -> bool:
    """Whether a syntax node counts in its file's digest, as a docstring does not. `ours` marks mnar-bench's files."""
    match node:
        case ast.Expr(value=ast.Constant()) | ast.Pass():  # a docstring may take the place of `pass`
            return False
        case ast.FunctionDef(name=name):
            return not (ours and name.endswith("in_words"))
        case ast.Assign(targets=[ast.Name(id=name)], value=ast.Constant()):
            return not (ours and name in _DESCRIPTIVE_ATTRIBUTES)
    return True
