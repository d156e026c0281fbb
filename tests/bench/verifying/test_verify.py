"""`bench verify`, on honest folders and on edited ones."""

import gzip
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import BENCH, HIT, RecordingPool, cli, plugin, restore, two_files, write

from mnar.bench import report, run, verify
from mnar.bench.verifying.folder import ScoreKey
from mnar.bench.verifying.judging import beyond_amplified_rounding

SUITE = """
[[study]]
name = "mine"
datasets = "simulated"
protocols = "rating"
methods = ["naive"]
space = { max_steps = 20 }
trials = 2
seeds = 1
splits = 2
"""
OWN = {"protocol": "rating", "methods": "bias", "trials": 2, "seeds": 1, "splits": 2}


@pytest.fixture(autouse=True)
def retrained(fits, monkeypatch):
    trained = []
    monkeypatch.setattr("mnar.bench.verifying.retraining.LocalPool", lambda *_: RecordingPool(trained))
    return trained


@pytest.fixture
def folder():
    """As a reviewer gets it: with no store and no suite file."""
    run(write("suite.toml", SUITE))
    for name in ("suite.toml", "runs/store.sqlite"):
        Path(name).unlink()
    return Path("runs")


def edit(name, change):
    frame = pd.read_csv(f"runs/{name}", keep_default_na=False)
    changed = change(frame)
    (frame if changed is None else changed).to_csv(f"runs/{name}", index=False)


def scale(query, factor):
    def change(frame):
        frame.loc[frame.eval(query), "value"] *= factor

    edit("results.csv", change)


def edit_run(**changes):
    (recorded,) = json.loads(Path("runs/runs.json").read_text())
    write("runs/runs.json", json.dumps([recorded | changes]))
    return recorded


def with_verdict(found, verdict):
    return found[found.verdict == verdict]


def test_an_honest_folder_holds_by_its_final_fits_alone_and_is_left_as_it_was(folder, retrained, capsys):
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    found = verify(folder)
    assert len(found) == len(pd.read_csv("runs/results.csv")) and set(found.verdict) == {"same"}
    assert retrained and all(fit.final for _, fit in retrained)
    assert before == {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert cli("verify", folder) == 0
    answer = capsys.readouterr().out.splitlines()[-1]
    assert answer.startswith("Confirmed") and "sampled" not in answer


@pytest.mark.parametrize("hardware", [None, "another processor"])
def test_one_edited_score_is_named_whichever_processor_the_run_claims(folder, hardware, capsys):
    scale("method == 'naive' and split == 1 and metric == 'ndcg@5' and subset == 'unseen'", 1.0001)
    if hardware:
        edit_run(hardware=hardware)
    assert cli("verify", folder) == 1
    (line,) = [line for line in capsys.readouterr().out.splitlines() if line.startswith("Differs")]
    assert "naive on mf" in line and "split 1, seed 1, ndcg@5 on unseen" in line


@pytest.mark.slow
def test_a_wholly_edited_fit_differs_on_the_runs_processor_and_a_whole_row_on_any(folder):
    scale("method == 'naive' and split == 0", 0.9)
    assert set(with_verdict(verify(folder), "differs").split) == {0}
    edit_run(hardware="another processor")
    assert cli("verify", folder) == 3
    scale("method == 'naive' and split == 1", 0.9)
    assert set(with_verdict(verify(folder), "differs").method) == {"naive"}


@pytest.mark.slow
def test_another_processors_rounding_is_no_edit():
    other = os.environ | {"ATEN_CPU_CAPABILITY": "default", "MKL_CBWR": "COMPATIBLE"}
    suite = write("suite.toml", SUITE.replace('"naive"', '"naive", "dirl"').replace('"rating"', '"binary"'))
    subprocess.run([*BENCH, "run", "--suite", suite, "--jobs", "1"], env=other, check=True, capture_output=True)
    found = verify("runs")
    assert set(found.verdict) <= {"same", "rounding"}
    if (found.value - found.retrained).abs().max() < 1e-14:
        pytest.skip("this processor has one way of rounding")


def test_only_a_fit_that_nudges_move_as_far_may_have_amplified_its_rounding():
    keys = [ScoreKey(1, "all", name) for name in ("mse", "mae", "ndcg@5", "auc")]
    again, rng = dict.fromkeys(keys, 0.5), np.random.default_rng(0)

    def moved(by):
        return {key: 0.5 * (1 + by * rng.choice([-1, 1]) * rng.uniform(0.5, 1)) for key in keys}

    drifted, chaotic, steady = moved(0.02), [moved(0.02), moved(0.02)], [moved(1e-6), moved(1e-6)]
    assert beyond_amplified_rounding(drifted, again, chaotic) == []
    assert beyond_amplified_rounding(drifted, again, steady) == keys
    one_apart = moved(1e-7) | {keys[2]: 0.502}
    assert beyond_amplified_rounding(one_apart, again, chaotic) == [keys[2]]
    assert beyond_amplified_rounding(one_apart, again, [moved(1e-6) | {keys[2]: 0.502}]) == []  # two items swap


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "change", "cause"),
    [
        ("results.csv", lambda frame: frame.query("method != 'naive' or split == 0"), r"row.*results\.csv lacks"),
        ("results.csv", lambda frame: frame.query("method != 'naive' or split == 0 or metric != 'mse'"), "mse.*lacks"),
        ("results.csv", lambda frame: pd.concat([frame, frame.tail(1).assign(seed=2)]), "seed 2.*not produce"),
        ("results.csv", lambda frame: pd.concat([frame, frame.tail(1).assign(split=2)]), "split 2.*no such"),
        ("trials.csv", lambda frame: frame.assign(chosen=1 - frame.chosen), r"trials\.csv.*not the best"),
        ("trials.csv", lambda frame: frame.query("chosen == 1"), r"trials\.csv.* 1 of .*2 trials"),
    ],
)
def test_picking_splits_or_trials_is_a_fault(folder, file, change, cause, capsys):
    edit(file, change)
    assert cli("verify", folder) == 1 and re.search(cause, capsys.readouterr().out)


def test_a_row_that_was_made_up_is_named(folder, capsys):
    edit("results.csv", lambda frame: pd.concat([frame, frame.query("method == 'naive'").assign(method="mine")]))
    assert cli("verify", folder) == 3 and "Not checked: mine on simulated" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("method", ["naive", "constant"])
@pytest.mark.parametrize("cut_from", [["results.csv"], ["results.csv", "trials.csv", "runs.json"]])
def test_a_row_that_was_cut_out_is_a_fault(folder, method, cut_from):
    for name in set(cut_from) - {"runs.json"}:
        edit(name, lambda frame: frame[frame.method != method])
    if "runs.json" in cut_from:
        edit_run(rows=[row for row in edit_run()["rows"] if method not in row])
    assert set(with_verdict(verify(folder), "differs").method) == {method}
    assert cli("verify", folder, "--sample", 1) == 1 and cli("verify", folder, "--methods", "bias") == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    "kept",
    ["method != 'naive' or subset != 'unseen'", "subset != 'all'", "metric != 'mae'", "subset != 'activity=low'"],
)
def test_a_subset_or_a_metric_that_was_cut_out_is_a_fault(kept):
    run(write("suite.toml", SUITE), slice_by="activity")
    assert cli("verify", "runs") == 0
    edit("results.csv", lambda frame: frame.query(kept))
    assert cli("verify", "runs") == 1


def test_a_whole_dataset_that_was_cut_out_is_a_fault():
    run(**two_files(), datasets="simulated", **OWN)
    for name in ("results.csv", "trials.csv"):
        edit(name, lambda frame: frame.query("dataset == 'log'"))
    edit_run(rows=[row for row in edit_run()["rows"] if "simulated" not in row])
    assert set(with_verdict(verify("runs"), "differs").dataset) == {"simulated"}


@pytest.mark.filterwarnings("ignore:Failed")
def test_a_row_that_failed_or_that_the_run_never_had_is_no_fault(capsys):
    run(write("suite.toml", SUITE))
    assert cli("verify", "runs", "--plugin", plugin("reviewers", file="other.py")) == 0
    assert "report's pages" in capsys.readouterr().out
    run("suite.toml", plugins=plugin(fit="raise ValueError"))
    assert set(verify("runs", plugins="plugin.py").query("verdict != 'same'").verdict) == {"not checked"}


def test_a_gpus_run_is_not_checked_on_a_cpu(folder, retrained, capsys):
    """A GPU draws other random numbers, so every score of an honest run would differ."""
    recorded = edit_run()
    edit_run(command=recorded["command"] + " --device cuda", hardware=recorded["hardware"] + ", NVIDIA H100")
    scale("method == 'naive'", 0.9)
    assert cli("verify", folder, "--device", "cpu") == 3 and "GPU" in capsys.readouterr().out and not retrained


@pytest.mark.slow
def test_no_module_in_someone_elses_folder_runs(folder):
    for name in ("joblib", "multiprocessing", "numpy", "pickle"):
        write(f"runs/{name}.py", "open('ran', 'w').close()")
    command = [sys.executable, "-P", *BENCH[1:], "verify", ".", "--sample", "1", "--jobs", "1"]  # as the script starts
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not (folder / "ran").exists() and done.returncode == 0, done.stderr


def test_a_sample_is_drawn_anew_unless_its_seed_is_given(folder, retrained, capsys):
    def drawn(**settings):
        return set(verify(folder, sample=3, **settings).groupby(["method", "split"]).groups)

    first = drawn()
    said = capsys.readouterr().out
    assert len(first) == len(retrained) == 3 and re.search("Confirmed.*sampled", said)
    assert drawn(seed=int(said.partition("--seed ")[2].partition(".")[0])) == first
    assert drawn(seed=1) != drawn(seed=2)
    assert set(verify(folder, methods="naive").method) == {"naive"}


def test_it_reads_a_published_folder_and_one_that_a_spreadsheet_saved(folder):
    frame = pd.read_csv("runs/results.csv").rename(columns=str.upper)
    write("runs/results.csv", "My results\n\n" + frame.to_csv(index=False, sep=";", decimal=",", float_format="%.9g"))
    Path("runs/trials.csv.gz").write_bytes(gzip.compress(Path("runs/trials.csv").read_bytes()))
    Path("runs/trials.csv").unlink()
    assert set(verify(folder).verdict) == {"same"}


@pytest.mark.slow
def test_a_plugin_runs_only_if_it_is_passed(capsys):
    mine = plugin(top="\nopen('ran', 'w').close()\n")
    run(write("suite.toml", SUITE), methods=["naive", "item-mean"], plugins=mine)
    shutil.copy(mine, "runs")
    Path("ran").unlink()
    recorded = edit_run()
    edit_run(flags=recorded["flags"] | {"plugins": [str(mine.resolve())], "scheduler": "127.0.0.1:1"})
    found = verify("runs")
    assert not Path("ran").exists()
    assert set(with_verdict(found, "not checked").method) == {"item-mean"} and "naive" in set(found.method)
    assert cli("verify", "runs") == 3 and re.search("plugin of item-mean.*--plugin", capsys.readouterr().out)
    assert cli("verify", "runs", "--plugin", mine) == 0
    assert cli("verify", "runs", "--plugin", plugin(predict="self.mean[items] + 1")) == 3
    assert "plugin of item-mean is not" in capsys.readouterr().out


def test_own_files_are_found_beside_the_results_or_given_and_other_data_are_named(capsys):
    run(**two_files(), **OWN)
    shutil.move("log.csv", "runs")
    shutil.move("random.csv", "elsewhere.csv")
    assert cli("verify", "runs") == 3 and re.search(r"random\.csv.*--test", capsys.readouterr().out)
    assert cli("verify", "runs", "--test", "elsewhere.csv") == 0
    pd.read_csv("elsewhere.csv").iloc[1:].to_csv("elsewhere.csv", index=False)
    assert cli("verify", "runs", "--test", "elsewhere.csv") == 3
    assert "copy of log differs" in capsys.readouterr().out


def test_dataframes_given_scores_slices_and_a_later_metric_are_checked_too():
    frames = {role: pd.read_csv(file) for role, file in two_files().items()}
    scores = {"ours": frames["test"].assign(score=lambda frame: frame.item % 7).drop(columns="rating")}
    run(**frames, **OWN | {"methods": ["bias", "ours"]}, scores=scores, slice_by="activity", metrics="f1@3")
    run(**frames, **OWN | {"methods": ["bias", "ours"]}, scores=scores, slice_by="activity", metrics="hit@2",
        plugins=write("hit.py", HIT))  # fmt: skip
    found = verify("runs", **frames, scores=scores, plugins="hit.py")
    assert set(found.verdict) == {"same"} and {"f1@3", "hit@2"} <= set(found.metric)
    assert "ours" in set(found.method) and found.subset.str.startswith("activity=").any()
    unchecked = with_verdict(verify("runs", **frames), "not checked")
    assert set(unchecked.query("method != 'ours'").metric) == {"hit@2"} and "ours" in set(unchecked.method)


def test_sweeps_reused_searches_and_several_runs_in_one_folder(capsys):
    run(write("suite.toml", SUITE), out="first")
    run("suite.toml", tuned="first")
    run(write("suite.toml", SUITE.replace('"mine"', '"swept"') + "sweep.dim = [2, 3]"))
    found = verify("runs")
    assert set(found.verdict) == {"same"} and set(found.setting) == {"", "dim=2", "dim=3"}
    assert re.search("Note.*naive.*reused", capsys.readouterr().out)


def test_a_missing_dataset_costs_only_its_own_rows(coat):
    run(datasets=["coat", "simulated"], **OWN)
    found = verify("runs", data_dir="empty", offline=True)
    assert found.groupby("dataset").verdict.unique().map(list).to_dict() == {
        "coat": ["not checked"],
        "simulated": ["same"],
    }


@pytest.mark.filterwarnings("ignore:The results hold stale rows")
def test_an_older_releases_rows_are_not_confirmed(capsys):
    restore("format-2")
    report()
    assert cli("verify", "runs") == 3 and re.search(r"runs\.json.*no run", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("spoil", "flags", "message"),
    [
        (lambda: Path("runs/runs.json").unlink(), [], r"no runs\.json"),
        (lambda: write("runs/runs.json", "{}"), [], r"runs\.json.*format"),
        (lambda: Path("runs/results.csv").unlink(), [], r"no results\.csv"),
        (lambda: edit("results.csv", lambda frame: frame.head(0)), [], "no scores"),
        (lambda: edit("results.csv", lambda frame: frame.assign(value="high")), [], "line 2"),
        (lambda: edit("results.csv", lambda frame: pd.concat([frame, frame.assign(value=9)])), [], "another value"),
        (lambda: None, ["--sample", "0"], "--sample must"),
        (lambda: None, ["--methods", "naiv"], "naiv.*mean 'naive'"),
    ],
)
def test_bad_input_is_refused(folder, spoil, flags, message, capsys):
    spoil()
    assert cli("verify", folder, *flags) == 2 and re.search(message, capsys.readouterr().err)
