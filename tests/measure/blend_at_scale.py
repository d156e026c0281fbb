"""The time and memory of one fit of blend on ten million made-up rows, on one thread: `python blend_at_scale.py`."""

import resource
import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from mnar.datasets.dataset import Interactions
from mnar.methods import Task
from mnar.methods.builtin.blend import Blend

USERS, ITEMS, LOGGED, RANDOM = 1_000_000, 100_000, 10_000_000, 100_000
FEATURES = int(sys.argv[1]) if len(sys.argv) > 1 else 0  # of each side


def rows(count, rng, power):
    """Popularity and activity fall off by a power law."""
    users, items = ((size * rng.random(int(1.05 * count)) ** power).astype(np.int64) for size in (USERS, ITEMS))
    cells = np.unique(rng.permutation(USERS)[users] * ITEMS + rng.permutation(ITEMS)[items])
    users, items = np.divmod(np.sort(rng.choice(cells, count, replace=False)), ITEMS)
    return Interactions(users, items, (rng.random(count) < (1 + items % 5) / 10).astype(float))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    log, sample = rows(LOGGED, rng, 2), rows(RANDOM, rng, 1)
    features = [rng.random((size, FEATURES)) if FEATURES else None for size in (USERS, ITEMS)]
    task = Task(log, USERS, ITEMS, "binary", (0.0, 1.0), 1, "cpu", sample, None, *features)
    with threadpool_limits(1):
        started = time.perf_counter()
        Blend().fit(task)
        seconds = time.perf_counter() - started
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"{len(log):,} rows, {FEATURES} features a side: {seconds:.0f} s, and {peak:.2f} GB with the data and torch")
