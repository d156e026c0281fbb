"""A cache of datasets as arrays, so that large files are parsed once."""

import contextlib
import hashlib
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from mnar.datasets.arrays import as_arrays, from_arrays
from mnar.datasets.dataset import Dataset
from mnar.datasets.folders import cache_folder

WORTH_CACHING_BYTES = 2_000_000


def prepared(paths: Sequence[Path], settings: str, read: Callable[[], Dataset]) -> Dataset:
    """`read()`, unless it was called before on these very files by this very code."""
    states = [path.stat() for path in paths if path.is_file()]
    if len(states) < len(paths) or sum(state.st_size for state in states) < WORTH_CACHING_BYTES:
        return read()
    code = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    stamp = _digest([[(state.st_size, state.st_mtime_ns, state.st_ctime_ns) for state in states], code])
    file = cache_folder() / "prepared" / f"{_digest([[path.resolve() for path in paths], settings])}.npz"
    with contextlib.suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(file) as saved:
        if saved["stamp"] == stamp:
            return from_arrays(saved)
    dataset = read()
    with contextlib.suppress(OSError):  # without a cache, the next run is only slower
        _save(dataset, file, stamp)
    return dataset


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _save(dataset: Dataset, file: Path, stamp: str) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder) / file.name
        np.savez(draft, stamp=stamp, **as_arrays(dataset))
        draft.replace(file)
