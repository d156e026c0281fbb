"""Whole runs, with fits in this process."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ITEM_MEAN, SMALL, RecordingPool, cli, plugin, spec_of, tables_of, two_files, write

from mnar.bench import InputError, refit, report, run
from mnar.datasets.dataset import Interactions
from mnar.datasets.sources.simulator import simulate
from mnar.studies.splitters.split import make_split

CELL = "study,dataset,protocol,variant,method,backbone,setting"


def trials(method, out="runs"):
    frame = pd.read_csv(f"{out}/trials.csv", dtype={"variant": str})
    return frame[frame.method == method]


def test_files_follow_the_documented_layout(fits):
    results = run(**SMALL | {"trials": 7, "splits": 2}, plugins=write("item_mean.py", ITEM_MEAN))
    results_csv, trials_csv = tables_of("runs")
    assert results_csv.startswith(f"{CELL},split,seed,subset,metric,value\n")
    assert trials_csv.startswith(f"{CELL},split,trial,params,score,chosen,status,search\n")
    assert len(results) == 5 * 2 * 2 * 2 * 6
    assert list(map(float, pd.read_csv("runs/results.csv", dtype=str).value)) == results.value.tolist()
    assert results.equals(results.sort_values(list(results.columns), ignore_index=True))

    for _, search in trials("item-mean").groupby("split"):
        assert json.loads(search.params.iloc[0]) == {"prior": 5.0}
        assert search.trial.tolist() == list(range(7))
        assert search.score[search.chosen == 1].tolist() == [search.score.max()]
    assert trials("constant").empty
    assert {fit.seed for _, fit in fits if not fit.final}.isdisjoint(results.seed)
    assert report().equals(results)


def test_shuffled_test_labels_change_no_trial(fits, monkeypatch):
    simulation = simulate(60, 40, 800, 900)
    dataset = simulation.dataset
    tested = dataset.unbiased.also_in(make_split(dataset, spec_of("binary")).test)
    labels = dataset.unbiased.labels.copy()
    labels[tested] = np.random.default_rng(0).permutation(labels[tested])
    shuffled = replace(dataset, unbiased=Interactions(dataset.unbiased.users, dataset.unbiased.items, labels))
    suite = write("suite.toml", '[[study]]\nname = "s"\nspace = { max_steps = 10 }')
    results = {}
    for out, data in (("real", dataset), ("shuffled", shuffled)):
        monkeypatch.setattr("mnar.datasets.catalog.simulate", lambda data=data: replace(simulation, dataset=data))
        results[out] = run(suite, **SMALL | {"methods": "snips-nb", "trials": 12, "seeds": 1}, out=out)
    real, other = (pd.read_csv(f"{out}/trials.csv").drop(columns=["variant", "search"]) for out in results)
    assert real.equals(other)
    assert not results["real"].value.equals(results["shuffled"].value)


def test_only_a_new_or_edited_plugin_is_trained(fits):
    run(**SMALL, plugins=plugin("first", file="first.py"))
    for edit, expected in (("pass", {"second"}), ("pass  # a comment", set()), ("self.mean /= 2", {"second"})):
        fits.clear()
        results = run(**SMALL, plugins=["first.py", plugin("second", fit=edit, file="second.py")])
        assert {name for name, _ in fits} == expected
    assert (
        set(run(**SMALL).method)
        == set(results.method)
        == {"random", "constant", "bias", "popularity", "first", "second"}
    )


def test_a_run_cut_off_inside_a_search_resumes_to_the_same_tables(fits, monkeypatch):
    options = SMALL | {"trials": 17}
    run(**options, out="whole")
    total = len(fits)
    for cut in (7, 12):
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            fits.clear()

            def submit(pool, request, cut=cut, submit=RecordingPool.submit):
                if len(fits) == cut:
                    raise KeyboardInterrupt
                submit(pool, request)

            patched.setattr(RecordingPool, "submit", submit)
            run(**options)
    report()
    assert "Unfinished" in Path("runs/report/leaderboard.md").read_text()
    fits.clear()
    run(**options)
    assert len(fits) == total - 19
    assert tables_of("runs") == tables_of("whole")


def test_a_flat_objective_gets_all_its_trials(fits):
    run(**SMALL | {"trials": 20}, plugins=plugin(predict="np.zeros(len(items))"))
    assert len(trials("item-mean")) == 20


def test_a_failed_trial_does_not_fail_its_cell(fits):
    results = run(**SMALL | {"trials": 12}, plugins=plugin(fit="assert self.prior != 5"))
    assert trials("item-mean").status.tolist() == ["error"] + ["ok"] * 11
    assert "item-mean" in set(results.method)


@pytest.mark.parametrize(
    ("change", "cause", "retried"),
    [
        ({"predict": "np.append(self.mean[items[1:]], np.nan)"}, "NaN or infinity for 1 of", False),
        ({"predict": "self.mean[items, None]"}, "wrong shape", False),
        ({"fit": "1 / 0"}, "plugin.py, line 16: ZeroDivisionError", True),
        ({"fit": "raise SystemExit(3)"}, "plugin.py, line 16: SystemExit", True),
        ({"fit": "log.labels[0] = 1"}, "read-only", True),
    ],
)
def test_a_failed_cell_is_named_and_the_others_finish(fits, capsys, change, cause, retried):
    command = [
        "run",
        "--datasets=simulated",
        "--protocol=binary",
        "--methods=bias",
        "--trials=2",
        "--seeds=1",
        "--splits=1",
    ]
    assert cli(*command, "--plugin", plugin(**change)) == 1
    assert cause in capsys.readouterr().err
    assert cause in Path("runs/report/index.html").read_text()
    assert set(pd.read_csv("runs/results.csv").method) == {"random", "constant", "bias", "popularity"}
    fits.clear()
    with pytest.warns(RuntimeWarning, match=cause):
        run(**SMALL | {"seeds": 1}, plugins="plugin.py")
    assert bool(fits) == retried


def test_other_thresholds_and_numbers_of_trials_get_tables_of_their_own(fits):
    options = SMALL | two_files() | {"datasets": ()}
    run(**options)
    run(**options, positive_above=2)
    results = run(**options | {"trials": 1})
    page = Path("runs/report/leaderboard.md").read_text()
    assert results.variant.nunique() == 1
    assert report().variant.nunique() == page.count("## Leaderboard: your data") == 3
    assert (page.count("1 if above 3"), page.count("1 if above 2")) == (2, 1)


def test_a_dry_run_counts_and_writes_nothing(fits, capsys):
    run(**SMALL, dry_run=True)
    assert re.search(r"\b10 model fits.* 4 rows.* 0 \D*stored.* 10 to run", capsys.readouterr().out)
    assert not fits and not Path("runs").exists()
    run(**SMALL)
    run(**SMALL, plugins=plugin(), dry_run=True)
    printed = capsys.readouterr().out
    assert re.search(r"\b14 model fits.* 5 rows.* 10 \D*stored.* 4 to run", printed)
    assert re.search(r"item-mean: 4 fits.* 0 \D*stored", printed)


def test_a_missing_dataset_is_skipped_unless_named(fits, capsys):
    suite = write("s.toml", '[[study]]\nname = "s"\ndatasets = ["yahoo-r3", "simulated"]')
    run(suite, **SMALL | {"datasets": ()}, data_dir="nowhere")
    assert "Skipping yahoo-r3" in capsys.readouterr().out
    assert "- Not run: yahoo-r3" in Path("runs/report/leaderboard.md").read_text()
    with pytest.raises(InputError, match="never downloaded"):
        run(datasets=["yahoo-r3", "simulated"], data_dir="nowhere")
    with pytest.raises(InputError, match=r"Nothing .*to run"):
        run("paper-tables", data_dir="nowhere", offline=True)


def test_refit_repeats_the_stored_fit_under_the_datasets_own_ids(fits):
    two_files()
    for name in ("log.csv", "random.csv"):
        frame = pd.read_csv(name)
        frame.assign(user="u" + frame.user.astype(str), item=frame["item"] + 100).to_csv(name, index=False)
    held_out = pd.read_csv("random.csv")
    held_out[:100].to_csv("validation.csv", index=False)
    held_out[100:].to_csv("random.csv", index=False)
    files = {"train": "log.csv", "test": "random.csv", "validation": "validation.csv"}
    results = run(**files, methods="naive", trials=2, seeds=1, splits=1)

    with pytest.raises(InputError, match="--protocol rating"):
        refit("naive")
    fitted = refit("naive", protocol="rating")
    errors = fitted.predict(held_out.user[100:], held_out["item"][100:]).clip(1, 5) - held_out.rating[100:]
    stored = results.query("method == 'naive' and protocol == 'rating' and metric == 'mse' and subset == 'all'")
    assert (errors**2).mean() == pytest.approx(stored.value.item())
    with pytest.raises(InputError, match=r"'nobody' .*not in"):
        fitted.predict(["nobody"], [100])
    held_out[101:].to_csv("random.csv", index=False)
    with pytest.raises(InputError, match="has changed"):
        refit("naive", protocol="rating")


def test_run_returns_the_whole_of_its_own_tables_and_no_others(fits):
    binary = run(**SMALL, plugins=plugin())
    rating = run(**SMALL | {"protocol": "rating"})
    assert set(rating.protocol) == {"rating"} and len(report()) == len(binary) + len(rating)
    assert run(**SMALL).equals(binary)
