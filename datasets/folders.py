"""Gives the folders in which datasets and their cache are kept, unless a flag names others."""

import os
from pathlib import Path


def cache_folder() -> Path:
    """Return BENCH_CACHE_DIR if it is set, and otherwise this program's folder in the system's usual cache."""
    if stated := os.environ.get("BENCH_CACHE_DIR"):
        return Path(stated).expanduser()
    import pooch  # it is slow to import, and a report seldom needs it

    return Path(pooch.os_cache("mnar-bench"))


def data_folder() -> Path:
    """Return BENCH_DATA_DIR if it is set, and otherwise data/ in the cache folder."""
    return Path(os.environ.get("BENCH_DATA_DIR") or cache_folder() / "data").expanduser()
