"""A cache of datasets as arrays, so that large files are parsed once."""

import contextlib
import hashlib
import json
import os
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pooch

from mnar.datasets.dataset import Dataset, Interactions

WORTH_CACHING_BYTES = 2_000_000
_PARTS = ("log", "unbiased", "validation")
_ARRAYS = ("user_ids", "item_ids", "user_features", "item_features", "propensities")


def cache_folder() -> Path:
    return Path(os.environ.get("BENCH_CACHE_DIR") or pooch.os_cache("mnar-bench"))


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
            return _restored(saved)
    dataset = read()
    with contextlib.suppress(OSError):  # without a cache, the next run is only slower
        _save(dataset, file, stamp)
    return dataset


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:24]


def _save(dataset: Dataset, file: Path, stamp: str) -> None:
    facts = {each.name: getattr(dataset, each.name) for each in fields(dataset)}
    arrays = {name: facts.pop(name) for name in _ARRAYS if facts[name] is not None}
    for part in _PARTS:
        if (rows := facts.pop(part)) is not None:
            arrays[f"{part}_pairs"] = np.array([rows.users, rows.items], dtype=np.int32)
            arrays[f"{part}_labels"] = rows.labels
    file.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder) / file.name
        np.savez(draft, stamp=stamp, facts=json.dumps(facts), **arrays)
        draft.replace(file)


def _restored(saved: Any) -> Dataset:
    facts = json.loads(str(saved["facts"]))
    facts |= {name: tuple(facts[name]) for name in ("label_range", "files", "notes")}
    facts |= {name: saved[name] for name in _ARRAYS if name in saved}
    for part in _PARTS:
        if f"{part}_pairs" in saved:
            users, items = saved[f"{part}_pairs"].astype(np.int64)
            facts[part] = Interactions(users, items, saved[f"{part}_labels"])
    return Dataset(**facts)
