import contextlib
import os
import sqlite3
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from mnar.bench.cli import main
from mnar.bench.execution.worker import work
from mnar.bench.fitting.train import FitSpec, task_for
from mnar.datasets.dataset import Interactions
from mnar.datasets.sources.simulator import simulate
from mnar.methods import Task
from mnar.studies.protocols.splits import SplitSpec, make_split

ROOT = Path(__file__).parent.parent
# As at a terminal: tests started as a background job would otherwise hand down an ignored Ctrl-C.
HEAR_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
BENCH = [sys.executable, "-c", f"{HEAR_CTRL_C}; from mnar.bench.cli import main; main()"]
ITEM_MEAN = """
from dataclasses import dataclass
import numpy as np
from mnar.methods import Method, Task, tune

@dataclass
class ItemMean(Method):
    name = "item-mean"
    prior: float = tune(5.0, low=0.1, high=100.0, log=True)

    def fit(self, task: Task) -> None:
        log = task.log
        total = np.bincount(log.items, log.labels, task.n_items)
        count = np.bincount(log.items, minlength=task.n_items)
        self.mean = (total + self.prior * log.labels.mean()) / (count + self.prior)

    def predict(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self.mean[items]
"""
SMALL = {"datasets": "simulated", "protocol": "binary", "methods": "bias", "trials": 2, "seeds": 2}


def lacking(what):
    (pytest.fail if os.environ.get("BENCH_SKIP_NOTHING") else pytest.skip)(what)


def write(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text), encoding="utf-8", newline="")
    return path


def plugin(name="item-mean", fit="pass", predict="self.mean[items]", file="plugin.py", top=""):
    """ITEM_MEAN, with one more line at the end of `fit` (line 16) and any expression in `predict`."""
    text = ITEM_MEAN.replace('"item-mean"', repr(name)).replace("self.mean[items]", predict)
    return write(file, text.replace("(count + self.prior)\n", f"(count + self.prior)\n        {fit}\n") + top)


def cli(*arguments):
    """The command's exit status."""
    with patch.object(sys, "argv", ["bench", *map(str, arguments)]), pytest.raises(SystemExit) as stopped:
        main()
    return stopped.value.code


def start(*arguments):
    command = [*BENCH, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)


def stored_fits(out="runs"):
    if not Path(out, "store.sqlite").exists():
        return 0
    with contextlib.closing(sqlite3.connect(Path(out, "store.sqlite"))) as database:
        try:
            return database.execute("SELECT count(*) FROM fits").fetchone()[0]
        except sqlite3.OperationalError:
            return 0


def tables_of(out):
    return Path(out, "results.csv").read_text(), Path(out, "trials.csv").read_text()


def frame_of(rows):
    return pd.DataFrame({"user": rows.users, "item": rows.items, "rating": rows.labels.astype(int)})


def two_files(**size):
    dataset = simulate(**{"n_users": 40, "n_items": 30, "log_rows": 400, "test_rows": 600} | size).dataset
    frame_of(dataset.log).to_csv("log.csv", index=False)
    frame_of(dataset.unbiased).to_csv("random.csv", index=False)
    return {"train": "log.csv", "test": "random.csv"}


def interactions(matrix, observed=None):
    users, items = np.nonzero(np.ones_like(matrix) if observed is None else observed)
    return Interactions(users.copy(), items.copy(), np.asarray(matrix, float)[users, items])


def task_of(log, shape, protocol="rating", sample=None):
    label_range = (0.0, 1.0) if protocol == "binary" else (1.0, 5.0)
    return Task(log, *shape, protocol, label_range, 1, "cpu", sample, lambda _: 0.0)


def task_on(dataset, method, protocol, seed=1, device="cpu", curve=None):
    fit = FitSpec(SplitSpec(protocol, sampled=method.needs_sample), {}, seed, "trial")
    return task_for(method, make_split(dataset, fit.view), fit, device, [] if curve is None else curve)


class InlinePool:
    device_type = "cpu"

    def __init__(self, trained):
        self.trained, self.order = trained, None

    def size(self):
        return 1

    def has_room(self):
        return self.order is None

    def submit(self, order):
        self.order = order

    def collect(self):
        order, self.order = self.order, None
        self.trained.append((order.parcel.open().name, order.fit))
        return [(order, work(order.fit, order.parcel, order.dataset, "cpu"))]

    def close(self):
        pass
