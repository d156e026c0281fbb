"""`--tuned`: parameters from another run's trials.csv, or from the published one."""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, cli, jobs_of, page, plugin, two_files, write

from mnar.bench import InputError, refit, run
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.bench.planning.reusing import reuse_searches

SUITE = '[[study]]\nname = "s"\nprotocols = "binary"\ntrials = 6\nseeds = 2\nsplits = 1\nspace = { max_steps = 10 }\n'


def runs(out="runs", suite=SUITE, **options):
    data = {"train": "log.csv", "test": "random.csv"} if Path("log.csv").exists() else two_files()
    return run(write("s.toml", suite), **{"methods": ["ips"]} | data | options, out=out)


def searched(fits):
    return {(name, fit.problem.split.number) for name, fit in fits if not fit.final}


def test_only_final_fits_run_and_they_equal_a_full_runs(fits, capsys):
    full = runs("full", methods=["ips", "cvib"], splits=2)
    runs("theirs", seeds=1)
    shutil.copy("theirs/trials.csv", "ada.csv")
    fits.clear()
    reused = runs(methods=["ips", "cvib"], splits=2, tuned="ada.csv")
    pd.testing.assert_frame_equal(reused, full)
    assert searched(fits) == {("cvib", 0), ("cvib", 1), ("ips", 1), ("bias", 1), ("naive", 1)}
    printed = capsys.readouterr().out
    assert re.search(r"bias, ips \(.*split 1\).* ada.csv .*same split", printed)
    assert re.search(r"cvib \(.*binary\).* ada.csv .*same method", printed)

    for text in (
        printed,
        page(),
        Path("runs/report/index.html").read_text(),
        next(Path("runs").rglob("s-*.tex")).read_text(),
    ):
        assert re.search(r"Bias and IPS [^.]*ada\.csv on split 0\.", text)
    assert cli("table") == 0 and "come from ada.csv" in capsys.readouterr().out
    chosen = pd.read_csv("ada.csv").query("chosen == 1")
    assert pd.read_csv("runs/borrowed.csv").params.tolist() == chosen.params.tolist()
    assert refit("ips").params == refit("ips", out="full").params

    runs(methods=["ips", "cvib"], splits=2)
    assert Path("runs/trials.csv").read_text() == Path("full/trials.csv").read_text() and "come from" not in page()
    fits.clear()
    runs(methods=["ips", "cvib"], splits=2, tuned="ada.csv")  # its own searches are stored, and so are kept
    assert not fits and "come from" not in page()


def test_a_search_that_the_store_holds_is_not_announced_again(fits, capsys):
    runs("theirs")
    announced = []
    for _ in range(2):
        capsys.readouterr()
        runs(methods=["ips", "cvib"], tuned="theirs/trials.csv")
        announced.append("no search in" in capsys.readouterr().out)
    assert announced == [True, False]


@pytest.fixture
def theirs(fits):
    runs("theirs", plugins=plugin())
    return lambda **changes: plan_with(**{"tuned": "theirs/trials.csv"} | changes)


def plan_with(suite=SUITE, **changes):
    """The rows that would be searched, and what the run would say."""
    options = {"methods": ["ips"], "train": "log.csv", "test": "random.csv"} | changes
    plan = make_plan(Options(write("s.toml", suite), **options))
    reuse = reuse_searches(jobs_of(plan), plan.tuned, lambda job: False)
    names = {cell.name for job in reuse.jobs if job.trials for _, cell in job.cells}
    return names, "\n".join(reuse.lines + reuse.warnings)


def test_a_cell_must_match_in_data_protocol_space_and_trials(theirs):
    assert theirs(seeds=7)[0] == set()
    for changes, cause in [
        ({"trials": 7}, "6 trials, not 7"),
        ({"protocol": "binary-recent"}, "another protocol, binary"),
        ({"positive_above": 2.0}, "protocol settings"),
        ({"suite": SUITE + 'validation = "log"'}, "validation rows"),
        ({"train": None, "test": None, "datasets": ["simulated"]}, "other data"),
    ]:
        names, said = theirs(**changes)
        assert names == {"ips", "bias"} and cause in said and "--tuned has no effect" in said
    for suite in (SUITE.replace("10 }", "10, dim = [5, 30] }"), SUITE + "from_backbone = false"):
        names, said = theirs(suite=suite)
        assert names == {"ips"} and "search space" in said

    rows = pd.read_csv("log.csv")
    rows.loc[0, "rating"] = rows.rating[0] % 5 + 1
    rows.to_csv("log.csv", index=False)
    assert theirs()[0] == {"ips", "bias"}


def test_a_plugins_search_is_taken_only_for_the_same_code_and_range(theirs):
    names, said = theirs(plugins=["plugin.py"])
    assert not names and "theirs/trials.csv for 3 of" in said
    text = Path("plugin.py").read_text()
    for old, new in (("high=100.0", "high=101.0"), ("return self", "return 1 - self")):
        assert theirs(plugins=[write("plugin.py", text.replace(old, new))])[0] == {"item-mean"}
    extra = 'methods = "ips"\nvariants.same = { method = "ips" }\nvariants.fixed = { method = "ips", power = 1.0 }'
    assert theirs(suite=SUITE + extra)[0] == {"fixed"}


@pytest.mark.slow
@pytest.mark.parametrize("score", ["nan", "", "inf", "n/a", None])
def test_a_choice_is_not_taken_without_the_scores_that_made_it(theirs, score):
    rows = pd.read_csv("theirs/trials.csv")
    worst = rows.assign(chosen=rows.index.isin(rows.groupby("method").score.idxmin()))
    if score is None:
        files = [worst.drop(columns="score")]
    else:
        files = [
            worst.assign(score=worst.score.astype(str).where(kept, score)) for kept in (worst.chosen, ~worst.chosen)
        ]
        files.append(worst.assign(score=score))
    for file in files:
        file.to_csv("edited.csv")
        names, said = theirs(tuned="edited.csv")
        assert names == {"ips", "bias"} and "no score" in said


def test_a_trial_that_failed_needs_no_score_and_cannot_be_the_choice(theirs):
    rows = pd.read_csv("theirs/trials.csv")
    rows.assign(score=rows.score.where(rows.chosen == 1), status=rows.chosen.map({0: "diverged", 1: "ok"})).to_csv(
        "a.csv"
    )
    rows.assign(score="", status="diverged").to_csv("b.csv")
    assert (theirs(tuned="a.csv")[0], theirs(tuned="b.csv")[0]) == (set(), {"ips", "bias"})


def test_a_file_of_release_0_2_0_opens_and_its_methods_are_tuned_again(capsys):
    folder = ROOT / "tests" / "fixtures" / "release-0.2.0"
    options = {"plugins": folder / "plugin.py", "data_dir": folder / "data", "rules": "papers", "splits": 1}
    with pytest.warns(RuntimeWarning, match="--tuned has no effect"):
        run(folder / "suite.toml", **options, tuned=folder / "trials.csv", dry_run=True)
    assert re.search(r"Will tune .*\bips\b.* 0\.2\.0", capsys.readouterr().out)


def test_a_file_is_read_as_a_spreadsheet_saves_it_or_refused_with_the_cause(theirs):
    rows = pd.read_csv("theirs/trials.csv", keep_default_na=False)
    saved = rows.iloc[::-1, ::-1].rename(columns=str.title).to_csv(sep=";", decimal=",", lineterminator="\r\n")
    Path("excel.csv").write_text(f"Ada's trials\r\n\r\n{saved};;;\r\n{saved}", encoding="utf-8-sig", newline="")
    rows.to_csv("old-mac.csv", lineterminator="\r")
    assert theirs(tuned="excel.csv")[0] == theirs(tuned="old-mac.csv")[0] == theirs(tuned="theirs")[0] == set()

    outside = rows.assign(params=rows.params.str.replace(r'"lr": [\d.]+', '"lr": 50.0', regex=True))
    outside.where(rows.chosen == 1, rows).to_csv("edited.csv")
    assert theirs(tuned="edited.csv")[0] == {"ips"}
    rows.assign(chosen=0).to_csv("unchosen.csv")
    assert re.search("no trial .*chosen", theirs(tuned="unchosen.csv")[1])
    worst = pd.to_numeric(rows.score).groupby(rows.method).idxmin()
    rows.assign(chosen=rows.index.isin(worst)).to_csv("worst.csv")
    assert re.search("bias, ips .* not the best", theirs(tuned="worst.csv")[1])
    assert "from theirs/trials.csv for" in theirs(tuned=Path("theirs").resolve())[1]
    rows.assign(params="{").to_csv("broken.csv")
    rows.assign(chosen=1).to_csv("twice.csv")
    for file, message in [
        ("Published", r"--tuned .*'published'.*trials\.csv"),
        ("theirs/results.csv", r"results\.csv .*not .*trials\.csv"),
        ("theirs/store.sqlite", "not UTF-8"),
        ("broken.csv", "line 2: .*params.*JSON"),
        ("twice.csv", "line 3: .*contradicts"),
    ]:
        with pytest.raises(InputError, match=message):
            theirs(tuned=file)


def test_the_shipped_searches_serve_the_whole_leaderboard_of_coat(coat):
    plan = make_plan(Options(datasets=["coat"], tuned="published"))
    assert not any(job.trials for job in reuse_searches(jobs_of(plan), plan.tuned, lambda job: False).jobs)


def test_the_shipped_searches_match_todays_spaces_and_never_stand_in_for_a_plugin(coat):
    plan = make_plan(Options("recent-papers", plugins=[plugin("cdr")], tuned="published"))
    reuse = reuse_searches(jobs_of(plan), plan.tuned, lambda job: False)
    searched = {cell.name for job in reuse.jobs if job.trials for _, cell in job.cells}
    assert searched == {"cdr"}
    assert all(job.cells for job in reuse.jobs) and any(re.search("cdr .* your own code", line) for line in reuse.lines)


@pytest.mark.filterwarnings("ignore:--tuned has no effect")
def test_a_users_log_is_called_your_data_in_the_terminal(fits, capsys):
    run(**two_files(), methods="bias", tuned="published", dry_run=True)
    printed = capsys.readouterr().out
    assert "on your data" in printed and " on log" not in printed
