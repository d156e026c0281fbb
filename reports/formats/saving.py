"""Writing one file."""

import os
from pathlib import Path


def save(path: Path, content: str | bytes) -> None:
    """Whole or not at all, even if the disk fills or another report is being written."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
