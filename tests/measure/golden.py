"""Checks that a change to the code changes no output. Run it once before the change, and again after it.

    python tests/measure/golden.py FOLDER [RUN ...] [--reports-only]

The first call writes the golden outputs into FOLDER/before. Each later call writes FOLDER/after, lists the files that
differ by as much as a byte, and exits with 1 if there are any. Both calls must be made on one machine, on one day.

It trains every method for a few steps on simulated data, and keeps the CSV files, the models and what the commands
print. It then builds the reports again, from the first call's stores, the released fixtures and any RUN folders.
"""

import argparse
import contextlib
import filecmp
import io
import os
import re
import shlex
import shutil
import sqlite3
import sys
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd

from mnar.bench.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"
QUICK = "space = { dim = 5, max_steps = 20 }\nseeds = 1\n"
SUITES = {
    "every-method": f"""
[[study]]
name = "every-method"
datasets = "simulated"
protocols = ["binary", "rating", "implicit"]
trials = 2
splits = 1
{QUICK}""",
    "studies": "".join(
        f'[[study]]\nname = "{name}"\ndatasets = "simulated"\nsplits = 2\ntrials = {trials}\n{QUICK}{keys}\n'
        for name, trials, keys in [
            ("long-search", 12, 'protocols = "binary"\nmethods = ["naive", "ips"]\nmetrics = ["f1@5", "coverage@5"]'),
            ("backbones", 1, 'protocols = "binary"\nmethods = "naive"\nbackbones = ["ncf", "lightgcn"]'),
            ("probes", 1, 'protocols = "binary"\nmethods = ["naive", "dirl"]\nmetrics = "discriminability"'),
            ("sweep", 1, 'protocols = "binary"\nmethods = ["naive", "dirl"]\nsweep.beta = [0.01, 1]'),
            ("sparsity", 1, 'protocols = "rating"\nmethods = ["naive", "hei"]\nratios = [0.1, 0.3]'),
            ("budgets", 1, 'protocols = "binary"\nmethods = ["naive", "blend"]\nbudgets = [100]'),
            ("log-only", 1, 'methods = ["naive", "ips", "cvib"]\nlog_alone = true\nvalidation = "log"'),
            ("estimators", 1, 'protocols = "rating"\nmethods = "naive"\nstrengths = [2]\nmetrics = "true-mse"'),
            (
                "reweighting",
                1,
                'protocols = "rating"\nmethods = ["naive", "snips-ui"]\nstrengths = [0, 2]\n'
                'variants.snips-true = { method = "snips-ui", propensity = "logged" }',
            ),
        ]
    ),
}
OWN_DATA = "--train log.csv --test random.csv --item-features items.csv"
TRAINING = f"""
--help
run --help
list methods
list backbones
list metrics
list protocols
list suites
new my-loss
check my-loss.py
data describe simulated
data export simulated --to export --splits 2
audit {OWN_DATA} --out audit
run --suite every-method.toml --out every-method
run --suite studies.toml --out studies
run {OWN_DATA} --trials 2 --splits 2 --seeds 1 --plugin my-loss.py --scores old=scores.csv --slice-by activity,colour
run --train log.csv --methods naive --trials 2 --splits 2 --seeds 1 --protocol binary --out by-time
run --suite studies.toml --tuned studies/trials.csv --out reused --dry-run
run --datasets simulated --methods niave
fit blend --save blend.mnar
fit naive --backbone fm --save fm.mnar
recommend blend.mnar --to blend.csv
recommend fm.mnar --to fm.csv
verify by-time
"""
# What a clock decides: durations, and the progress lines that are printed every few seconds.
TIMED = re.compile(r"(?m)[\d,.]+ s\b|^([\d,]+ of [\d,]+ (fits|users)|Building the report|A partial report).*\n")


def bench(command):
    """Run a command in this process, and return its exit status with all that it printed."""
    printed = io.StringIO()
    with (
        patch.object(sys, "argv", ["bench", *shlex.split(command)]),
        contextlib.redirect_stdout(printed),
        contextlib.redirect_stderr(printed),
    ):
        try:
            main()
        except SystemExit as stopped:
            return f"$ bench {command}\n{TIMED.sub('', printed.getvalue())}exit status {stopped.code}\n\n"


def write_inputs():
    """Write a simulated shop's files, and the two suites."""
    rng = np.random.default_rng(0)
    taste = rng.normal(size=(80, 3)) @ rng.normal(size=(3, 50)) + rng.normal(size=50)
    users, items = np.indices(taste.shape).reshape(2, -1)
    pairs = pd.DataFrame({"user": users, "item": items, "rating": (3 + taste.ravel()).round().clip(1, 5)})
    logged = pairs[rng.random(len(pairs)) < pairs.rating / 12]
    logged.assign(timestamp=1_700_000_000 + rng.integers(10**7, size=len(logged))).to_csv("log.csv", index=False)
    pairs.sample(1500, random_state=0).to_csv("random.csv", index=False)
    scores = pairs.rating + rng.normal(scale=3, size=len(pairs))
    pairs[["user", "item"]].assign(score=scores).to_csv("scores.csv", index=False)
    features = {"item": range(50), "colour": rng.choice(["red", "blue"], 50), "price": taste.mean(0).round(2)}
    pd.DataFrame(features).to_csv("items.csv", index=False)
    for name, text in SUITES.items():
        Path(f"{name}.toml").write_text(text, encoding="utf-8")


def train(outputs, stores):
    """Run the commands that train, and keep what they write. A report shows the fits' seconds, so it is left out."""
    write_inputs()
    Path("terminal.txt").write_text("".join(map(bench, TRAINING.strip().splitlines())), encoding="utf-8")
    for store in Path().glob("*/store.sqlite"):
        if not (stores / store).exists():
            keep_store(store, stores / store)
    timed = shutil.ignore_patterns("store.sqlite", "runs.json", "index.html", "leaderboard.md", "figures")
    shutil.copytree(".", outputs, ignore=timed)


def keep_store(source, target):
    """Copy a store or its SQL dump, without the digests of our code, whose change would mark every row as stale."""
    target.parent.mkdir(parents=True)
    if source.suffix == ".sqlite":
        shutil.copy(source, target)
    with contextlib.closing(sqlite3.connect(target)) as database, database:
        if source.suffix == ".sql":
            database.executescript(source.read_text(encoding="utf-8"))
        database.execute("UPDATE notes SET note = json_set(note, '$.installed', json('{}')) WHERE kind = 'code'")


def report(outputs, store):
    """Build a store's report and its tables for a paper, and keep every file."""
    Path("runs").mkdir()
    Path("runs/store.sqlite").symlink_to(store)
    printed = [bench("report")]
    tables = pd.read_csv("runs/results.csv").drop_duplicates(["study", "protocol"], keep="last")
    for table in tables.itertuples():
        which = f"table --study {table.study} --protocol {table.protocol}"
        printed += [bench(f"{which} {style}") for style in (f"--ours {table.method}", "--plain", "--format md")]
    Path("runs/terminal.txt").write_text("".join(printed), encoding="utf-8")
    shutil.copytree("runs", outputs, ignore=shutil.ignore_patterns("store.sqlite"))


@contextlib.contextmanager
def in_empty_folder(folder):
    """Both calls work under the same path, since some outputs name it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    with contextlib.chdir(folder):
        yield


def differing_files(before, after):
    """Return how many files the parts that `after` has hold, and those that differ or are missing on one side."""
    parts = [part.name for part in after.iterdir()]
    files = {file.relative_to(side) for side in (before, after) for part in parts for file in (side / part).rglob("*")}
    files = sorted(file for file in files if not (before / file).is_dir())
    _, different, missing = filecmp.cmpfiles(before, after, files, shallow=False)
    return len(files), [*different, *missing]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("runs", type=Path, nargs="*", help="finished runs, whose reports the first call adds")
    parser.add_argument("--reports-only", action="store_true", help="train nothing")
    arguments = parser.parse_args()
    os.environ["SOURCE_DATE_EPOCH"] = "0"  # the date inside a PDF
    folder = arguments.folder.resolve()
    stores, is_first_call = folder / "stores", not (folder / "before").exists()
    outputs = folder / ("before" if is_first_call else "after")
    shutil.rmtree(outputs, ignore_errors=True)

    if is_first_call:
        for source in (*FIXTURES.glob("*/store.sql"), *(run / "store.sqlite" for run in arguments.runs)):
            keep_store(source, stores / source.parent.name / "store.sqlite")
    if not arguments.reports_only:
        with in_empty_folder(folder / "work"):
            train(outputs / "training", stores)
    for store in sorted(stores.glob("*/store.sqlite")):
        with in_empty_folder(folder / "work"):
            report(outputs / f"report-of-{store.parent.name}", store)

    if is_first_call:
        print(f"Wrote the golden outputs to {outputs}.")
    else:
        count, differing = differing_files(folder / "before", outputs)
        print(*differing, f"{len(differing):,} of {count:,} files differ.", sep="\n")
        sys.exit(bool(differing))
