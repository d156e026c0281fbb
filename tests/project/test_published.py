"""The published leaderboards, and the script that renews them."""

import json
import runpy
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, SMALL, write
from PIL import Image

from mnar.bench import run, verify
from mnar.studies.papers import PUBLISHED_TRIALS

PAGES = ROOT / "docs" / "leaderboard"
RENEW = runpy.run_path(PAGES / "renew.py")


def test_renewing_copies_a_run_whole_and_repeats_its_answer_on_the_front_page(fits, coat):
    run(datasets=["coat", "simulated"], protocol="rating", methods=["naive"], trials=1, seeds=2, splits=1)
    pages = write("pages/README.md", "before\n<!-- answer -->\nold\n<!-- end -->\nafter\n").parent
    outdated = write("pages/leaderboard/figures/outdated.png", "")
    Path("runs/report/figures").mkdir(exist_ok=True)
    Image.new("RGBA", (4, 4), "teal").save("runs/report/figures/new.png")
    for suite in ("leaderboard", "other"):
        RENEW["publish"](Path("runs"), pages / suite)
    RENEW["ship_trials"](pages, Path("shipped.csv.gz"))
    RENEW["renew_front_page"](pages)

    assert pd.read_csv(pages / "leaderboard" / "results.csv.gz").equals(pd.read_csv("runs/results.csv"))
    assert pd.read_csv("shipped.csv.gz").equals(pd.concat([pd.read_csv("runs/trials.csv")] * 2, ignore_index=True))
    assert not outdated.exists() and Image.open(outdated.parent / "new.png").size == (4, 4)
    front = (pages / "README.md").read_text()
    assert front.startswith("before\n") and front.endswith("after\n") and "\nold\n" not in front
    assert front.count("the best MSE") == 2 and "[Coat, ratings](leaderboard/README.md#leaderboard-coat-" in front


def test_a_folder_that_shares_fits_trains_none_again_and_shows_only_its_own_rows(fits):
    run(**SMALL, out="first")
    RENEW["take_fits"](Path("first"), Path("second"))
    fits.clear()
    run(**SMALL | {"methods": "random"}, out="second")
    assert not fits and len(json.loads(Path("second/runs.json").read_text())) == 1


def test_the_package_ships_the_trials_of_every_published_suite():
    published = [pd.read_csv(path, dtype=str) for path in sorted(PAGES.glob("*/trials.csv.gz"))]
    assert pd.read_csv(PUBLISHED_TRIALS, dtype=str).equals(pd.concat(published, ignore_index=True))


@pytest.mark.parametrize("folder", RENEW["RUNS"])
def test_every_folder_is_published_with_its_record_and_three_splits_in_every_table(folder):
    assert json.loads((PAGES / folder / "runs.json").read_text())
    results = pd.read_csv(PAGES / folder / "results.csv.gz", dtype=str)
    assert results.groupby(["study", "dataset", "variant"]).split.nunique().min() >= 3
    assert f"({folder}/README.md)" in (PAGES / "README.md").read_text(encoding="utf-8")


@pytest.mark.slow
def test_todays_code_gives_the_published_scores(coat):
    checked = verify(PAGES / "leaderboard", datasets="coat", methods=["naive", "blend"], sample=4, seed=0, jobs=1)
    assert set(checked.verdict) <= {"same", "rounding"} and checked.retrained.notna().sum() > 20


def test_the_published_files_stay_under_20_mb():
    files = [PUBLISHED_TRIALS, *(path for path in PAGES.rglob("*") if path.is_file())]
    assert sum(path.stat().st_size for path in files) < 20e6
