"""Renews the published folders of some suites: `python docs/leaderboard/renew.py SUITE...`.

Fits are kept under --runs, so the same command resumes a run that was cut short.
"""

import argparse
import gzip
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image

HERE = Path(__file__).resolve().parent
SHIPPED_TRIALS = HERE.parents[1] / "studies" / "papers" / "trials.csv.gz"
OPENING, CLOSING = "<!-- answer -->\n", "<!-- end -->"
# For each suite, the further flags of each of its runs.
RUNS = {
    "leaderboard": [
        "--datasets coat --splits 3",
        "--datasets coat --protocol implicit --splits 3",
        "--datasets cm100k,kuairand-subset",
        "--datasets cm100k,kuairand-subset --protocol implicit",
    ],
    "paper-tables": ["--datasets coat --splits 5"],
    "recent-papers": ["--splits 3"],
    "log-only": ["--splits 3"],
    "ablations": ["--splits 5"],
    "analysis": ["--splits 2"],
    "sparsity": ["--datasets kuairec-likes"],
}


def run(suite: str, out: Path) -> None:
    bench = [sys.executable, "-c", "from mnar.bench.cli import main; main()"]
    for flags in RUNS[suite]:
        if subprocess.run([*bench, "run", "--suite", suite, *shlex.split(flags), "--out", out]).returncode:
            sys.exit(f"{suite} did not finish, so nothing of it was published.")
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
    files = [gzip.decompress(path.read_bytes()).splitlines(True) for path in sorted(pages.glob("*/trials.csv.gz"))]
    lines = [files[0][0], *(line for file in files for line in file[1:])]
    shipped.write_bytes(gzip.compress(b"".join(lines), mtime=0))


def renew_front_page(pages: Path) -> None:
    """Between its two marks, it repeats the answer that opens the leaderboard's page."""
    page = (pages / "leaderboard" / "README.md").read_text(encoding="utf-8")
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
        if suite == "leaderboard":
            renew_front_page(HERE)
