"""Finding the files that a plugin reads, such as pretrained embeddings, by watching it run."""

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
_NOT_DATA = ("/proc", "/sys", "/etc")
_OURS = [Path(__file__).parents[2] / each for each in ("bench", "datasets", "methods", "reports", "studies")]
_CLOCK_SLACK = 0.01  # seconds by which a file's time may lag
_watches: list[set[str]] = []


@contextlib.contextmanager
def watching(sources: Iterable[Source], *found: dict[str, str]) -> Iterator[None]:
    """Adds the digest of each file that is read in here to each of `found`, by its path.

    A file that is also written meanwhile, such as a checkpoint, is the code's own product.
    """
    _listen()
    started, opened = time.time() - _CLOCK_SLACK, {path for source in sources for path in _named_in(source)}
    _watches.append(opened)
    try:
        yield
    finally:
        _watches.pop()
        for path in opened:
            if _is_input(Path(path), started) and (digest := digest_of_data(path)):
                for each in found:
                    each[path] = digest


@cache
def _listen() -> None:
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open" or not _watches:
        return
    file, _, flags = arguments
    is_quoting = sys._getframe(1).f_globals.get("__name__") == "tokenize"  # a line, for a warning or a traceback
    if not (isinstance(file, int) or flags & (os.O_WRONLY | os.O_APPEND | os.O_TRUNC) or is_quoting):
        path = str(Path(os.fsdecode(file)).absolute())
        with contextlib.suppress(ValueError):  # otherwise it is a module's bytecode, which stands for its source
            path = importlib.util.source_from_cache(path)
        _watches[-1].add(path)


def _is_input(path: Path, started: float) -> bool:
    is_our_code = path.suffix == ".py" and any(map(path.is_relative_to, _OURS))
    with contextlib.suppress(OSError, ValueError):
        if not (is_our_code or any(map(path.is_relative_to, _NOT_DATA)) or is_library(path.parent)):
            return path.is_file() and not started <= path.stat().st_mtime <= time.time()
    return False


def _named_in(source: Source) -> Iterator[str]:
    for name in _file_names(source.text):
        yield from (str(Path(folder, name).absolute()) for folder in (Path.cwd(), Path(source.file).parent))


@cache
def _file_names(text: bytes) -> list[str]:
    with contextlib.suppress(SyntaxError, ValueError):
        constants = (node.value for node in ast.walk(ast.parse(text)) if isinstance(node, ast.Constant))
        return [each for each in constants if isinstance(each, str) and each.endswith(_READ_UNSEEN)]
    return []
