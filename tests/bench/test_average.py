"""With --average N, a final fit is the mean prediction of N models, one for each of the best trials."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, RecordingPool, cli, every_format, plugin, two_files, write

from mnar.bench import fit, load, predictions, refit, run, verify
from mnar.bench.fitting.request import FitRequest
from mnar.bench.planning.jobs import SEEDS_PER_SPLIT, final_seed, tuning_seed
from mnar.datasets.errors import InputError

QUICK = '[[study]]\nname = "quick"\nspace = { max_steps = 30 }\n'
AVERAGE = SMALL | {"trials": 7, "seeds": 1, "average": 3}
NOTES_ITS_FITS = "open('fits.txt', 'a').write(f'{self.prior} {task.seed}\\n')"
NOISY = "self.mean = self.mean + np.random.default_rng(task.seed).normal(0, 0.01, task.n_items)"


@pytest.fixture(autouse=True)
def verify_in_this_process(monkeypatch):
    monkeypatch.setattr("mnar.bench.verifying.retraining.LocalPool", lambda *_: RecordingPool([]))


def best_first(method, out="runs"):
    trials = pd.read_csv(f"{out}/trials.csv").query("method == @method and status == 'ok' and split == 0")
    return [json.loads(params) for params in trials.sort_values("score", ascending=False, kind="stable").params]


def final_of(method, fits):
    return next(fit for name, fit in fits if name == method and fit.final)


def test_the_predictions_are_the_mean_of_the_best_trials_trained_anew(fits):
    files = two_files()
    run(**files, protocol="rating", plugins=plugin(), methods="item-mean", trials=7, splits=1, seeds=1, average=3)
    log = pd.read_csv("log.csv", dtype={"user": str, "item": str})
    found = predictions("item-mean")
    totals = log.groupby("item").rating.agg(["sum", "size"]).reindex(found["item"], fill_value=0)
    priors = [params["prior"] for params in best_first("item-mean")[:3]]
    expected = np.mean([(totals["sum"] + prior * log.rating.mean()) / (totals["size"] + prior) for prior in priors], 0)
    assert found.prediction.to_numpy() == pytest.approx(expected)
    mse = pd.read_csv("runs/results.csv").query("method == 'item-mean' and metric == 'mse' and subset == 'all'")
    assert mse.value.item() == pytest.approx(((expected - found.label) ** 2).mean())


def test_the_first_model_is_the_single_one_and_the_search_is_shared(fits):
    settings = AVERAGE | {"suite": write("suite.toml", QUICK), "methods": "ips"}
    single = run(**settings | {"average": 1})
    alone = final_of("ips", fits)
    fits.clear()
    averaged = run(**settings)
    members = final_of("ips", fits).members
    assert all(fit.final for _, fit in fits) and members[0] == (alone.params, alone.seed)
    assert len({member.seed for member in members}) == 3
    assert set(single.variant).isdisjoint(averaged.variant)
    assert set(single.variant) == set(run(**settings | {"average": None}).variant)


def test_no_two_models_of_a_run_share_a_seed():
    seeds = [final_seed(split, seed, member) for split in (0, 1) for seed in range(1, 101) for member in range(50)]
    seeds += [tuning_seed(split, trial) for split in (0, 1) for trial in range(10_000)]
    assert len(set(seeds)) == len(seeds)
    assert final_seed(3, 10_000, 49) // SEEDS_PER_SPLIT == 3  # a file of scores finds its split in this way


@pytest.mark.parametrize(("code", "trained", "averaged"), [("pass", 2, 1), (NOISY, 4, 4)])
def test_without_a_search_the_seeds_are_averaged_unless_the_method_ignores_them(fits, code, trained, averaged):
    file = plugin(fit=f"{code}; {NOTES_ITS_FITS}")
    file.write_text(file.read_text().replace("tune(5.0, low=0.1, high=100.0, log=True)", "5.0"))
    run(**AVERAGE | {"methods": "item-mean", "plugins": file, "average": 4})
    assert len(set(Path("fits.txt").read_text().splitlines())) == trained
    Path("fits.txt").unlink()
    refit("item-mean", plugins=file)
    assert len(Path("fits.txt").read_text().splitlines()) == averaged


def test_with_too_few_finished_trials_the_best_are_taken_again(fits):
    run(**AVERAGE | {"methods": "item-mean", "plugins": plugin(fit=NOISY), "trials": 2, "average": 5})
    first, second = best_first("item-mean")
    assert [member.params for member in final_of("item-mean", fits).members] == [first, second, first, second, first]


def test_pruned_trials_are_never_averaged(fits):
    run(write("suite.toml", QUICK.replace("30", "80")), **AVERAGE | {"methods": "naive", "trials": 15, "average": 12})
    finished = best_first("naive")
    averaged = [member.params for member in final_of("naive", fits).members]
    assert len(finished) < 12 and averaged[: len(finished)] == finished and averaged[len(finished)] == finished[0]


@pytest.mark.parametrize(
    ("protocol", "method", "more"),
    [
        ("rating", "counterclr", ""),
        ("binary", "dr-jl", 'backbones = "ncf"'),
        ("binary", "blend", ""),
        ("implicit", "ease", 'ranking = "catalogue"\nmetrics = ["ndcg@5", "coverage@5"]'),
        ("implicit", "bpr", 'ranking = "catalogue"'),
    ],
)
def test_an_average_can_be_reused_verified_refitted_and_saved_without_code(fits, protocol, method, more):
    settings = AVERAGE | {"suite": write("suite.toml", QUICK + more), "protocol": protocol, "methods": method}
    first = run(**settings | {"trials": 4})
    assert run(**settings | {"trials": 4}, tuned="runs", out="tuned").equals(first)
    for out in ("runs", "tuned"):
        assert set(verify(out, methods=method, jobs=1).verdict) == {"same"}

    stored = predictions(method, out="tuned")
    again = refit(method, out="tuned")
    assert again.predict(stored.user, stored["item"]) == pytest.approx(stored.prediction.to_numpy(), rel=1e-4, abs=1e-6)
    shipped = fit(method)
    shipped.save("model.mnar")
    loaded = load("model.mnar")  # this refuses a file with code
    pairs = stored.user, stored["item"]
    assert loaded.predict(*pairs) == pytest.approx(shipped.predict(*pairs), rel=1e-3, abs=1e-5)
    assert len(loaded.recommend(n=3))


def test_fit_trains_every_model_on_all_the_rows(fits, capsys):
    files = two_files()
    file = plugin(fit=NOTES_ITS_FITS)
    run(**files, protocol="rating", plugins=file, methods="item-mean", trials=7, splits=1, seeds=2, average=3)
    Path("fits.txt").unlink()
    assert cli("fit", "item-mean", "--plugin", file, "--save", "model.mnar") == 0
    priors = [float(line.split()[0]) for line in Path("fits.txt").read_text().splitlines()]
    assert priors == [params["prior"] for params in best_first("item-mean")[:3]]
    assert "average of 3" in capsys.readouterr().out
    # This plugin has no formula, so its average is saved with its code, as a single model of it is.
    assert len(load("model.mnar", allow_code=True).recommend(n=1))


def test_verify_notices_a_changed_runner_up(fits):
    run(**AVERAGE)
    trials = pd.read_csv("runs/trials.csv")
    trials.loc[trials.query("method == 'bias'").score.nlargest(2).index[1], "score"] = -1e9
    trials.to_csv("runs/trials.csv", index=False)
    assert "differs" in set(verify("runs", methods="bias", jobs=1).verdict)


def test_every_format_says_that_the_scores_are_of_averages(fits, capsys):
    run(write("suite.toml", '[[study]]\nname = "mine"\naverage = 3'), **AVERAGE | {"average": None})
    assert all("averag" in text for text in every_format(capsys))
    assert "average of 3 models" in Path("runs/report/leaderboard.md").read_text()


def test_the_time_limit_is_for_each_model(fits):
    run(**AVERAGE)
    request = FitRequest(final_of("bias", fits), None, None)
    assert not request.is_overdue(29, limit=10) and request.is_overdue(30, limit=10)


@pytest.mark.parametrize("average", [0, -1, 51, 2.5, True])
def test_a_bad_count_is_refused(average):
    with pytest.raises(InputError, match="--average"):
        run(**AVERAGE | {"average": average})
    with pytest.raises(InputError, match="average"):
        run(write("suite.toml", f'[[study]]\nname = "mine"\naverage = {str(average).lower()}'), **SMALL)


def test_a_probe_is_refused_before_any_training(fits):
    with pytest.raises(InputError, match=r"discriminability.*--average"):
        run(**AVERAGE, metrics=["ndcg@5", "discriminability"])
    assert not fits
