"""Writing one file."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def save(path: Path, content: str | bytes) -> None:
    with drafted(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def drafted(path: Path) -> Iterator[Path]:
    """Where to write, so that `path` is whole or as it was, even if the disk fills or another process writes it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
