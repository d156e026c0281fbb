"""Carries out `bench speed --scale`, which runs the paper tables on simulated files of the large datasets' sizes."""

import contextlib
import io
import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mnar.bench.execution.devices import hardware
from mnar.bench.options import Options
from mnar.bench.planning.run_data import RunData
from mnar.bench.runner import execute
from mnar.bench.speed.loop import in_fresh_process, time_pass
from mnar.bench.store.opening import reading
from mnar.bench.store.records import CellRecord
from mnar.datasets.dataset import Interactions
from mnar.datasets.sources.kuairand import KUAIRAND_PURE
from mnar.datasets.sources.kuairec import KUAIREC
from mnar.datasets.sources.simulator import World, simulate
from mnar.datasets.sources.yahoo import YAHOO_R3
from mnar.methods.builtin.naive import Naive

# Each run is a dataset and a protocol.
_RUNS = (("yahoo-r3", "binary"), ("yahoo-r3", "rating"), ("kuairand-pure", "binary"), ("kuairec", "rating"))


def measure_scale(device: str) -> bool:
    """Time whole runs on simulated data of each large dataset's size. Return whether all methods ran and beat chance.

    Chance is judged on the validation rows.
    """
    print(f"{hardware()}. All data is simulated. Each method gets 2 trials and 1 seed.", flush=True)
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, BENCH_CACHE_DIR=scratch):
        for name, write in _FILE_WRITERS.items():
            write(Path(scratch) / name)
        learned = [_time_run(Path(scratch), name, protocol, device) for name, protocol in _RUNS]
    small = _seconds_of_a_pass(10**6)
    large = _seconds_of_a_pass(10**7)
    print(f"\nOne pass of MF: {small:.3f} s over 1 million rows, {large:.3f} s over 10 million ({large / small:.1f}×)")
    return all(learned)


def _seconds_of_a_pass(rows: int) -> float:
    """Time one epoch of MF on the CPU, over a simulated log with this many rows and KuaiRec's users and items."""
    dataset = simulate(7176, 10_728, rows, 1000).dataset
    return in_fresh_process(time_pass, Naive(), dataset, "cpu", plain=False).seconds


def _time_run(scratch: Path, name: str, protocol: str, device: str) -> bool:
    """Run the "paper-tables" suite on one dataset, and print each method's time and memory.

    Return whether every method finished and beat chance in validation.
    """
    started = time.monotonic()
    out = scratch / f"{name}-{protocol}-out"
    options = Options(
        "paper-tables", [name], protocol=protocol, trials=2, seeds=1, splits=1, device=device, data_dir=scratch, out=out
    )
    with contextlib.redirect_stdout(io.StringIO()):
        failures = execute(options, RunData(options), print).failures
    print(f"\n{name}'s size, {protocol}: {time.monotonic() - started:,.0f} s in all", *failures, sep="\n")
    with reading(out) as store:
        cells = [cell for cell in store.all(CellRecord) if cell.status == "done"]
        fits = {cell: fit for cell in cells if (fit := store.fit(cell.outcomes[0].finals[0]))}
    by_chance = max((fit.score or 0.0 for cell, fit in fits.items() if cell.role == "chance"), default=0.0)
    learned = not failures
    print(f"  {'method':16}{'validation':>11}{'fit, s':>8}{'scoring, s':>12}{'worker, MB':>12}")
    for cell, fit in fits.items():
        learns = cell.role == "chance" or (fit.score or 0.0) > by_chance
        learned &= learns
        values = f"{fit.score:11.4f}{fit.seconds:8.1f}{fit.worker_seconds - fit.seconds:12.1f}{fit.peak_mb:12,.0f}"
        label = f"{cell.method} {cell.backbone_title}"
        print(f"  {label:16}{values}{'' if learns else '  does not learn'}", flush=True)
    return learned


def _write_yahoo(folder: Path) -> None:
    """Write simulated files with the layout and the size of Yahoo!R3."""
    dataset = simulate(15_400, 1000, 311_704, 154_000).dataset
    parts = (dataset.log, dataset.unbiased.where(dataset.unbiased.users < 5400))
    for name, rows in zip(YAHOO_R3.layouts[0], parts, strict=True):
        columns = {"user": rows.users + 1, "song": rows.items + 1, "rating": rows.labels}
        _write_csv(folder / name, columns, delimiter="\t", include_header=False)


def _write_kuairand(folder: Path) -> None:
    """Write simulated files with the layout and the size of KuaiRand-Pure, whose log comes in two files."""
    dataset = simulate(27_285, 7583, 1_436_609, 1_186_059).dataset
    rng = np.random.default_rng(0)
    early = rng.random(len(dataset.log)) < 0.8
    parts = (dataset.log.where(early), dataset.log.where(~early), dataset.unbiased)
    for name, rows in zip(KUAIRAND_PURE.layouts[0], parts, strict=True):
        times = 1_650_000_000_000 + rng.integers(10**9, size=len(rows))
        clicks = (rows.labels > 3).astype(np.int64)
        columns = {"user_id": rows.users, "video_id": rows.items, "time_ms": times, "is_click": clicks}
        _write_csv(folder / "KuaiRand-Pure" / "data" / name, columns)


def _write_kuairec(folder: Path) -> None:
    """Write simulated files with the layout and the size of KuaiRec: a log with repeats, and a nearly full matrix."""
    rng = np.random.default_rng(0)
    shape = (7176, 10_728)
    log = simulate(*shape, 10_300_000, 1).dataset.log
    block = World(*shape, seed=0).ratings(np.arange(1411))[:, :3327]
    users, items = np.nonzero(rng.random(block.shape) < 0.996)
    small = Interactions(users, items, block[users, items].astype(np.float64))
    rewatched = np.concatenate([np.arange(len(log)), rng.integers(len(log), size=12_530_806 - len(log))])
    parts = ((log, rewatched), (small, np.arange(len(small))))  # each file's rows, and the indices of those to write
    for name, (rows, indices) in zip(KUAIREC.layouts[0], parts, strict=True):
        size = len(indices)
        ratios = 0.5 * rows.labels[indices] * rng.lognormal(0, 0.1, size)
        stamps = pa.array(1_594_000_000 + rng.integers(5_000_000, size=size), mask=rng.random(size) < 0.03)
        columns = {
            "user_id": rows.users[indices],
            "video_id": rows.items[indices],
            "play_duration": (10_000 * ratios).astype(np.int64),
            "video_duration": np.full(size, 10_000),
            "time": stamps.cast(pa.timestamp("s")),
            "date": np.full(size, 20200705),
            "timestamp": stamps,
            "watch_ratio": ratios,
        }
        _write_csv(folder / "KuaiRec 2.0" / "data" / name, columns)


def _write_csv(path: Path, columns: dict[str, Any], **options: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(**options))


# The function that writes each dataset's simulated files into a folder.
_FILE_WRITERS: dict[str, Callable[[Path], None]] = {
    "yahoo-r3": _write_yahoo,
    "kuairand-pure": _write_kuairand,
    "kuairec": _write_kuairec,
}
