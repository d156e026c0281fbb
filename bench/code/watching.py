"""Finds the files that a plugin reads, such as pretrained embeddings, by watching which files Python opens."""

import ast
import contextlib
import importlib.util
import os
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from mnar.bench.code.fingerprints import digest_of_data
from mnar.bench.code.sources import Source, is_library

# Compiled libraries open these without telling Python, so a file of such a kind counts if the code names it.
_READ_UNSEEN = (".safetensors", ".h5", ".hdf5", ".parquet", ".feather", ".arrow", ".onnx", ".faiss", ".db", ".sqlite")
_SYSTEM_FOLDERS = ("/proc", "/sys", "/etc")
_OUR_FOLDERS = [Path(__file__).parents[2] / name for name in ("bench", "datasets", "methods", "reports", "studies")]
_CLOCK_SLACK = 0.01  # the seconds by which a file's time may lag behind the clock
_watches: list[set[str]] = []  # the paths read so far in each open `watching` block; the innermost is last


@contextlib.contextmanager
def watching(sources: Iterable[Source], *digests_by_path: dict[str, str]) -> Iterator[None]:
    """Record each input file that is read within the block, as path → digest, in every dict of `digests_by_path`.

    A file that `sources` name counts too, if compiled code may read it unseen. A file that is also written within
    the block, such as a checkpoint, does not count: it is the code's own product.
    """
    _install_audit_hook()
    started = time.time() - _CLOCK_SLACK
    opened = {path for source in sources for path in _paths_named_in(source)}
    _watches.append(opened)
    try:
        yield
    finally:
        _watches.pop()
        for path in opened:
            if _is_input(Path(path), started) and (digest := digest_of_data(path)):
                for digests in digests_by_path:
                    digests[path] = digest


@cache
def _install_audit_hook() -> None:
    """Have Python report each file that it opens. The cache keeps this to once, since a hook cannot be removed."""
    sys.addaudithook(_record_opened_file)


def _record_opened_file(event: str, arguments: tuple[Any, ...]) -> None:
    """Note a file opened for reading in the innermost `watching` block. Python calls this hook for each audit event."""
    if event != "open" or not _watches:
        return
    file, _, flags = arguments
    # The tokenize module opens a file only to quote one of its lines in a warning or a traceback.
    is_quoting = sys._getframe(1).f_globals.get("__name__") == "tokenize"
    if isinstance(file, int) or flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC) or is_quoting:
        return
    path = str(Path(os.fsdecode(file)).absolute())
    with contextlib.suppress(ValueError):  # a module's bytecode stands for its source; any other path raises this
        path = importlib.util.source_from_cache(path)
    _watches[-1].add(path)


def _is_input(path: Path, started: float) -> bool:
    """Whether a path is a user's input file: not a library's, the system's or ours, nor written since `started`."""
    is_our_code = path.suffix == ".py" and any(map(path.is_relative_to, _OUR_FOLDERS))
    with contextlib.suppress(OSError, ValueError):
        if not (is_our_code or any(map(path.is_relative_to, _SYSTEM_FOLDERS)) or is_library(path.parent)):
            return path.is_file() and not started <= path.stat().st_mtime <= time.time()
    return False


def _paths_named_in(source: Source) -> Iterator[str]:
    """Yield the possible paths of each data file named in a module's source: in the working folder, and beside it."""
    for name in _data_file_names(source.text):
        for folder in (Path.cwd(), Path(source.file).parent):
            yield str(Path(folder, name).absolute())


@cache
def _data_file_names(text: bytes) -> list[str]:
    """Return the string literals in source code that look like data files opened by C libraries, such as "x.h5"."""
    with contextlib.suppress(SyntaxError, ValueError):
        constants = (node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
        return [value for value in constants if isinstance(value, str) and value.endswith(_READ_UNSEEN)]
    return []
