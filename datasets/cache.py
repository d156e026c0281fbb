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

WORTH_CACHING_BYTES = 2_000_000  # files that are smaller than this in total are read anew each time


def read_through_cache(paths: Sequence[Path], settings: str, read: Callable[[], Dataset]) -> Dataset:
    """Return the dataset that `read()` makes of the files at `paths`, from the cache if it is there.

    Each combination of paths and `settings` has its own entry. An entry is used only while those files and the code in
    datasets/ are unchanged.
    """
    stats = [path.stat() for path in paths if path.is_file()]
    if len(stats) < len(paths) or sum(stat.st_size for stat in stats) < WORTH_CACHING_BYTES:
        return read()
    code = [path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py"))]
    stamp = _short_digest([[(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in stats], code])
    file = cache_folder() / "prepared" / f"{_short_digest([[path.resolve() for path in paths], settings])}.npz"
    with contextlib.suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile), np.load(file) as saved:
        if saved["stamp"] == stamp:
            return from_arrays(saved)
    dataset = read()
    with contextlib.suppress(OSError):  # without a cache, the next run is only slower
        _save_atomically(dataset, file, stamp)
    return dataset


def _short_digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _save_atomically(dataset: Dataset, file: Path, stamp: str) -> None:
    """Save a dataset to its cache file through a temporary name, so that a half-written file is never read."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder) / file.name
        np.savez(draft, stamp=stamp, **as_arrays(dataset))
        draft.replace(file)
