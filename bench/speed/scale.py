"""`bench speed --scale`: the paper tables end to end, on simulated files of the large datasets' sizes."""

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

_RUNS = (("yahoo-r3", "binary"), ("yahoo-r3", "rating"), ("kuairand-pure", "binary"), ("kuairec", "rating"))


def measure_scale(device: str) -> bool:
    """Returns whether every method finished, and beat chance on the validation rows."""
    print(f"{hardware()}. All data is simulated. Each method gets 2 trials and 1 seed.", flush=True)
    with tempfile.TemporaryDirectory() as scratch, patch.dict(os.environ, BENCH_CACHE_DIR=scratch):
        for name, write in MOCKUPS.items():
            write(Path(scratch) / name)
        learned = [_run(Path(scratch), name, protocol, device) for name, protocol in _RUNS]
    small, large = (
        in_fresh_process(time_pass, Naive(), simulate(7176, 10_728, rows, 1000).dataset, "cpu", False).seconds
        for rows in (10**6, 10**7)
    )
    print(f"\nOne pass of MF: {small:.3f} s over 1 million rows, {large:.3f} s over 10 million ({large / small:.1f}×)")
    return all(learned)


def _run(scratch: Path, name: str, protocol: str, device: str) -> bool:
    started, out = time.monotonic(), scratch / f"{name}-{protocol}-out"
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
        figures = f"{fit.score:11.4f}{fit.seconds:8.1f}{fit.worker_seconds - fit.seconds:12.1f}{fit.peak_mb:12,.0f}"
        name = f"{cell.method} {cell.backbone_title}"
        print(f"  {name:16}{figures}{'' if learns else '  does not learn'}", flush=True)
    return learned


def _yahoo(folder: Path) -> None:
    dataset = simulate(15_400, 1000, 311_704, 154_000).dataset
    parts = (dataset.log, dataset.unbiased.where(dataset.unbiased.users < 5400))
    for name, rows in zip(YAHOO_R3.layouts[0], parts, strict=True):
        columns = {"user": rows.users + 1, "song": rows.items + 1, "rating": rows.labels}
        _write(folder / name, columns, delimiter="\t", include_header=False)


def _kuairand(folder: Path) -> None:
    dataset, rng = simulate(27_285, 7583, 1_436_609, 1_186_059).dataset, np.random.default_rng(0)
    early = rng.random(len(dataset.log)) < 0.8
    parts = (dataset.log.where(early), dataset.log.where(~early), dataset.unbiased)
    for name, rows in zip(KUAIRAND_PURE.layouts[0], parts, strict=True):
        times = 1_650_000_000_000 + rng.integers(10**9, size=len(rows))
        clicks = (rows.labels > 3).astype(np.int64)
        columns = {"user_id": rows.users, "video_id": rows.items, "time_ms": times, "is_click": clicks}
        _write(folder / "KuaiRand-Pure" / "data" / name, columns)


def _kuairec(folder: Path) -> None:
    rng, shape = np.random.default_rng(0), (7176, 10_728)
    log = simulate(*shape, 10_300_000, 1).dataset.log
    block = World(*shape, seed=0).ratings(np.arange(1411))[:, :3327]
    users, items = np.nonzero(rng.random(block.shape) < 0.996)
    small = Interactions(users, items, block[users, items].astype(np.float64))
    rewatched = np.concatenate([np.arange(len(log)), rng.integers(len(log), size=12_530_806 - len(log))])
    for name, rows, at in zip(KUAIREC.layouts[0], (log, small), (rewatched, np.arange(len(small))), strict=True):
        ratios = 0.5 * rows.labels[at] * rng.lognormal(0, 0.1, len(at))
        stamps = pa.array(1_594_000_000 + rng.integers(5_000_000, size=len(at)), mask=rng.random(len(at)) < 0.03)
        columns = {
            "user_id": rows.users[at],
            "video_id": rows.items[at],
            "play_duration": (10_000 * ratios).astype(np.int64),
            "video_duration": np.full(len(at), 10_000),
            "time": stamps.cast(pa.timestamp("s")),
            "date": np.full(len(at), 20200705),
            "timestamp": stamps,
            "watch_ratio": ratios,
        }
        _write(folder / "KuaiRec 2.0" / "data" / name, columns)


def _write(path: Path, columns: dict[str, Any], **options: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(pa.table(columns), path, pyarrow.csv.WriteOptions(**options))


MOCKUPS: dict[str, Callable[[Path], None]] = {"yahoo-r3": _yahoo, "kuairand-pure": _kuairand, "kuairec": _kuairec}
