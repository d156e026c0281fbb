"""`bench speed --scale`: the paper tables end to end, on simulated files of the large datasets' sizes."""

import contextlib
import io
import os
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

from mnar.bench.execution.devices import hardware
from mnar.bench.options import Options
from mnar.bench.planning.run_data import RunData
from mnar.bench.runner import execute
from mnar.bench.speed.loop import in_fresh_process, time_pass
from mnar.bench.speed.mockups import MOCKUPS
from mnar.bench.store.opening import reading
from mnar.bench.store.records import CellRecord
from mnar.datasets.sources.simulator import simulate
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
