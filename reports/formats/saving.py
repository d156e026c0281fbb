"""These functions write one file, whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def save(path: Path, content: str | bytes) -> None:
    """Write a file whole or not at all, and make its folder if need be. Text is written as UTF-8."""
    with atomic_draft(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)


@contextmanager
def atomic_draft(path: Path) -> Iterator[Path]:
    """Yield a temporary file's path to write to, which atomically replaces `path` when the block ends.

    It takes the permissions of the file that it replaces.
    So `path` is whole or as it was, even if the disk fills. An OSError names `path`, and not the draft.
    """
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            replaces_a_file = path.is_file()
            if replaces_a_file:
                draft.touch(mode=0o600)  # a private file's content is never open to others
            yield draft
            if replaces_a_file:
                shutil.copymode(path, draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
