"""Renews the published folders that are named: `python docs/leaderboard/renew.py FOLDER...`.

Fits are kept under --runs, so the same command resumes a run that was cut short.
"""

import argparse
import gzip
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from PIL import Image

HERE = Path(__file__).resolve().parent
SHIPPED_TRIALS = HERE.parents[1] / "studies" / "papers" / "trials.csv.gz"
OPENING, CLOSING = "<!-- answer -->\n", "<!-- end -->"
AS_PUBLISHED = "--rules papers --trials 30 --seeds 5"
# For each folder, the flags of each of its runs.
RUNS = {
    "baselines": [
        "--datasets coat,cm100k,kuairand-subset --methods naive,ips,mrdr,dirl,autodebias,random-rows-only,pooled,blend",
        "--datasets coat --methods idcf",
        "--datasets coat --methods naive --backbones fm",
    ],
    "leaderboard": [
        f"--datasets coat --splits 3 {AS_PUBLISHED}",
        f"--datasets coat --protocol implicit --splits 3 {AS_PUBLISHED}",
        f"--datasets cm100k,kuairand-subset --splits 1 {AS_PUBLISHED}",
        f"--datasets cm100k,kuairand-subset --protocol implicit --splits 1 {AS_PUBLISHED}",
    ],
    "paper-tables": [f"--suite paper-tables --datasets coat {AS_PUBLISHED}"],
    "recent-papers": [f"--suite recent-papers --splits 3 {AS_PUBLISHED}"],
    "log-only": [f"--suite log-only --splits 3 {AS_PUBLISHED}"],
    "ablations": [f"--suite ablations {AS_PUBLISHED}"],
    "analysis": [f"--suite analysis --splits 2 {AS_PUBLISHED}"],
    "sparsity": ["--suite sparsity --datasets kuairec-likes --splits 1"],
    "sparsity-jester": ["--suite sparsity --datasets jester --splits 2 --seeds 1"],
    "known-truth": ["--suite known-truth"],
}


def run(name: str, out: Path) -> None:
    bench = [sys.executable, "-c", "from mnar.bench.cli import main; main()"]
    for flags in RUNS[name]:
        if subprocess.run([*bench, "run", *shlex.split(flags), "--out", out]).returncode:
            sys.exit(f"{name} did not finish, so nothing of it was published.")
    if len((out / "stale.csv").read_text().splitlines()) > 1:
        sys.exit(f"{out} holds stale rows of an earlier run. Give an empty --runs.")


def publish(out: Path, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "figures").mkdir(parents=True)
    shutil.copy(out / "report" / "leaderboard.md", folder / "README.md")
    for figure in (out / "report" / "figures").glob("*.png"):
        Image.open(figure).convert("RGB").quantize().save(folder / "figures" / figure.name)  # a third of the size
    for name in ("results.csv", "trials.csv"):
        (folder / f"{name}.gz").write_bytes(gzip.compress((out / name).read_bytes(), mtime=0))


def ship_trials(pages: Path, shipped: Path) -> None:
    """All suites' trials as one file, for `--tuned published`."""
    trials = pd.concat(pd.read_csv(path, dtype=str) for path in sorted(pages.glob("*/trials.csv.gz")))
    shipped.write_bytes(gzip.compress(trials.to_csv(index=False).encode(), mtime=0))


def renew_front_page(pages: Path) -> None:
    """Between its two marks, it repeats the answer that opens the baselines' page."""
    page = (pages / "baselines" / "README.md").read_text(encoding="utf-8")
    answer = page[page.index("\n**") : page.index("## Each table in brief")]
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
        if suite == "baselines":
            renew_front_page(HERE)
