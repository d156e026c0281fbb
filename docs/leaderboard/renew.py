"""Renews the published folders that are named: `python docs/leaderboard/renew.py FOLDER...`.

Fits are kept under --runs, so the same command resumes a run that was cut short.
"""

import argparse
import gzip
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from PIL import Image

from mnar.bench.store.opening import FILE_NAME, writing
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.reports.schema import MissingDataset

HERE = Path(__file__).resolve().parent
SHIPPED_TRIALS = HERE.parents[1] / "studies" / "papers" / "trials.csv.gz"
OPENING, CLOSING = "<!-- answer -->\n", "<!-- end -->"
# For each folder, the flags of each of its runs. A table has three splits where five would take too long.
RUNS = {
    "leaderboard": ["--datasets coat,cm100k,kuairand-subset"],
    "clicks": ["--datasets coat,cm100k,kuairand-subset --protocol implicit"],
    "shortlist": ["--suite shortlist --datasets coat,cm100k,kuairand-subset"],
    "random-rows": [
        "--suite random-rows",
        "--suite random-rows --datasets kuairand-subset --methods naive,blend,random-rows-only",
    ],
    "logged-propensities": ["--suite logged-propensities"],
    "log-only": ["--suite log-only"],
    "paper-tables": ["--suite paper-tables --datasets coat"],
    "ablations": ["--suite ablations"],
    "analysis": ["--suite analysis"],
    "recent-papers": ["--suite recent-papers"],
    "sparsity-jester": ["--suite sparsity --datasets jester --splits 3 --seeds 1"],
    "known-truth": ["--suite known-truth"],
}
SHARES_FITS_WITH = {
    "random-rows": "leaderboard",
    "logged-propensities": "leaderboard",
    "ablations": "paper-tables",
    "analysis": "ablations",
}


def run(name: str, out: Path) -> None:
    if name in SHARES_FITS_WITH:
        take_fits(out.with_name(SHARES_FITS_WITH[name]), out)
    bench = [sys.executable, "-c", "from mnar.bench.cli import main; main()"]
    for flags in RUNS[name]:
        if subprocess.run([*bench, "run", *shlex.split(flags), "--out", out]).returncode:
            sys.exit(f"{name} did not finish, so nothing of it was published.")
    if len((out / "stale.csv").read_text().splitlines()) > 1:
        sys.exit(f"{out} holds stale rows of an earlier run. Give an empty --runs.")


def take_fits(earlier: Path, out: Path) -> None:
    """A new store starts with another's fits, and none of its tables."""
    if (earlier / FILE_NAME).is_file() and not (out / FILE_NAME).exists():
        out.mkdir(exist_ok=True)
        shutil.copy(earlier / FILE_NAME, out)
        with writing(out) as store:
            store.remove([*store.all(CellRecord), *store.all(TableRecord), *store.all(MissingDataset)])


def publish(out: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "figures").mkdir(parents=True)
    shutil.copy(out / "report" / "leaderboard.md", folder / "README.md")
    shutil.copy(out / "runs.json", folder)
    for figure in (out / "report" / "figures").glob("*.png"):
        Image.open(figure).convert("RGB").quantize().save(folder / "figures" / figure.name)  # a third of the size
    for name in ("results.csv", "trials.csv"):
        (folder / f"{name}.gz").write_bytes(gzip.compress((out / name).read_bytes(), mtime=0))


def ship_trials(pages: Path, shipped: Path) -> None:
    """All suites' trials as one file, for `--tuned published`."""
    trials = pd.concat(pd.read_csv(path, dtype=str) for path in sorted(pages.glob("*/trials.csv.gz")))
    shipped.write_bytes(gzip.compress(trials.to_csv(index=False).encode(), mtime=0))


def renew_front_page(pages: Path) -> None:
    """Between its two marks, it repeats the answer that opens the leaderboard."""
    page = (pages / "leaderboard" / "README.md").read_text(encoding="utf-8")
    answer = "\n" + "".join(re.findall(r"(?m)^- \*\*\[.*\n", page)).replace("](#", "](leaderboard/README.md#") + "\n"
    front = pages / "README.md"
    before, rest = front.read_text(encoding="utf-8").split(OPENING)
    _, after = rest.split(CLOSING)
    front.write_text(before + OPENING + answer + CLOSING + after, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="+", choices=RUNS)
    parser.add_argument("--runs", type=Path, default=Path("runs/published"))
    given = parser.parse_args()
    for suite in given.suites:
        run(suite, given.runs / suite)
        publish(given.runs / suite, HERE / suite)
        ship_trials(HERE, SHIPPED_TRIALS)
        if suite == "leaderboard":
            renew_front_page(HERE)
