"""Times each command and its Python function: `python tests/measure/command_times.py OUT [--beside FOLDER]`.

Each task runs in a new process, on Coat and on kuairand-large. A command's time includes its start-up. A function's
time is that of a second call in the same process, as in a notebook, so it includes no imports.
`--beside` also times an older version, task by task. FOLDER must hold a checkout of it, named `mnar`.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

BENCH = [sys.executable, "-c", "from mnar.bench.cli import main; main()"]
TIMED_CALL = """
import contextlib, io, time
from mnar import bench
for call in ("first", "second"):
    started = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        {call}
print(time.perf_counter() - started)
"""
SEARCH = "--datasets DATA --methods naive,ips --trials 5 --splits 2 --seeds 1"
KEYWORDS = "datasets='DATA', methods=['naive', 'ips'], trials=5, splits=2, seeds=1"
# Each task has the arguments of its command and the call of its function. Later tasks read the files of earlier ones.
TASKS = {
    "start-up": ("--version", None),
    "list methods": ("list methods", None),
    "data describe": ("data describe DATA", None),
    "audit": ("audit --datasets DATA --out audit", "bench.audit(datasets='DATA', out='audit')"),
    "run --dry-run": ("run --datasets DATA --dry-run", "bench.run(datasets='DATA', dry_run=True)"),
    "run": (f"run {SEARCH}", f"bench.run({KEYWORDS}, out=call)"),
    "run, all stored": (f"run {SEARCH}", f"bench.run({KEYWORDS})"),
    "run --tuned FILE": (
        f"run {SEARCH} --tuned runs --out tuned",
        f"bench.run({KEYWORDS}, tuned='runs', out=call * 2)",
    ),
    "run --tuned published": (
        "run --datasets DATA --methods ips --protocol binary --tuned published --out published",
        "bench.run(datasets='DATA', methods='ips', protocol='binary', tuned='published', out=call * 3)",
    ),
    "report": ("report", "bench.report()"),
    "table": ("table --protocol binary", None),
    "verify": ("verify runs --methods ips", "bench.verify('runs', methods='ips')"),
    "predictions": (None, "bench.predictions('ips', protocol='binary')"),
    "refit": (None, "bench.refit('ips', protocol='binary')"),
    "fit": ("fit ips --save model.mnar", "bench.fit('ips')"),
    "recommend": ("recommend model.mnar --to top.csv", "bench.load('model.mnar').recommend()"),
}


def seconds_of(arguments, folder, source):
    """Run a process in `folder`, with the code in `source` if given, and return its seconds and what it printed."""
    folder.mkdir(parents=True, exist_ok=True)
    environment = os.environ | ({"PYTHONPATH": str(source.resolve())} if source else {})
    started = time.perf_counter()
    process = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    if process.returncode:
        sys.exit(process.stderr)
    return time.perf_counter() - started, process.stdout


def timings(out, datasets, sources):
    """Yield the dataset, the task, the interface, the version and the seconds of each measurement."""
    for dataset in datasets:
        for task, (command, call) in TASKS.items():
            for version, source in sources.items():
                folder = out / dataset / version
                if command:
                    seconds, _ = seconds_of([*BENCH, *command.replace("DATA", dataset).split()], folder, source)
                    yield dataset, task, "command", version, seconds
                if call:
                    script = TIMED_CALL.format(call=call.replace("DATA", dataset))
                    _, printed = seconds_of([sys.executable, "-c", script], folder, source)
                    yield dataset, task, "function", version, float(printed.split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--datasets", default="coat,kuairand-large")
    given = parser.parse_args()
    versions = ({"before": given.beside} if given.beside else {}) | {"now": None}
    lines = timings(given.out, given.datasets.split(","), versions)
    frame = pd.DataFrame(lines, columns=["dataset", "task", "interface", "version", "seconds"])
    table = frame.pivot_table("seconds", "task", ["dataset", "interface", "version"], sort=False)
    print(table.to_string(float_format="{:.2f}".format, na_rep=""))
