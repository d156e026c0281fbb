"""These are whole runs on clicks without labels, on a log without random rows, and of the log-only study."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import HIT, cli, compiled, frame_of, page, plugin, two_files, write
from scipy.stats import kendalltau

from mnar.bench import InputError, predictions, refit, report, run
from mnar.bench.store.reading import open_results
from mnar.datasets.sources.simulator import simulate
from mnar.reports.topics.agreement import agreements, kendall_tau

DATA = simulate(80, 60, 2000, 2400).dataset
LOG, RANDOM = frame_of(DATA.log), frame_of(DATA.unbiased)
QUICK = {"trials": 1, "seeds": 2, "splits": 1}


def clicks(rows):
    return rows.loc[rows.rating > 3, ["user", "item"]]


def scores(results):
    return results.set_index(["method", "seed", "subset", "metric"]).value.sort_index()


def all_that_is_written(capsys):
    yield capsys.readouterr().out
    files = (Path("runs/report/index.html"), Path("runs/report/leaderboard.md"), *Path("runs/report").rglob("*.tex"))
    yield from (file.read_text() for file in files)
    for form in ("tex", "md"):
        assert cli("table", "--format", form) == 0
        yield re.sub(r"(?m)^%.*|<!--.*", "", capsys.readouterr().out)


@pytest.mark.slow
def test_a_log_of_positives_chooses_the_protocol_however_it_is_written(fits):
    derived = scores(run(train=LOG, test=RANDOM, protocol="implicit", methods="ease", out="derived", **QUICK))
    clicked, test = clicks(LOG), RANDOM.assign(rating=(RANDOM.rating > 3) * 1)
    clicked.to_csv("named.csv", index=False)
    clicked.to_csv("bare.tsv", index=False, header=False, sep="\t")
    clicked.assign(timestamp=1_700_000_000 + clicked.index).to_csv("timed.csv", index=False)
    clicked.assign(click=True).to_csv("true.csv", index=False)
    for number, log in enumerate([clicked, "named.csv", "bare.tsv", "timed.csv", "true.csv"]):
        results = run(train=log, test=test, methods="ease", out=f"runs{number}", **QUICK)
        assert set(results.protocol) == {"implicit"}
        assert set(results.method) == {"random", "constant", "popularity", "ease"}
        assert scores(results)["ease", :, "all", "ndcg@5"].equals(derived["ease", :, "all", "ndcg@5"])


def test_a_column_that_could_be_the_label_is_never_dropped_by_a_guess():
    for name in ("liking", "watch_time", "sentiment"):
        with pytest.raises(InputError, match=f"label={name}\\n.*label=none"):
            run(train=LOG.rename(columns={"rating": name}), dry_run=True)
    with pytest.raises(InputError, match=r"items .*like ratings"):
        run(train=write("two.csv", LOG[["user", "rating"]].to_csv(header=False, index=False)), dry_run=True)


def test_test_rows_of_positives_are_ranked_in_the_catalogue(fits):
    write("hit.py", HIT)
    options = {"train": clicks(LOG), "test": clicks(RANDOM), "methods": "ials", **QUICK}
    results = scores(run(**options))
    assert "whole catalogue" in page() and "NDCG@20" in page()
    assert results["ials", 1, "all", "gauc"] > 0.6 and results["constant", 1, "all", "gauc"] == pytest.approx(0.5)
    assert scores(report()).equals(results)

    fits.clear()
    assert "recall@7" in set(run(**options, metrics="recall@7").metric) and not fits
    results = scores(run(**options, metrics=["hit@1", "precision@1"], plugins="hit.py"))
    assert results["ials", 1, "all", "hit@1"] == pytest.approx(results["ials", 1, "all", "precision@1"])
    stored = predictions("ials")
    assert refit("ials").predict(stored.user, stored.item) == pytest.approx(stored.prediction)


def test_a_suite_can_ask_for_the_catalogue_anywhere(fits):
    suite = write("s.toml", '[[study]]\nname = "s"\nmethods = "bias"\nprotocols = "binary"\nranking = "catalogue"')
    results = scores(run(suite, **two_files(), **QUICK))
    assert "whole catalogue" in page() and results["bias", 1, "all", "gauc"] > 0.55


def test_a_released_plugin_stays_out_until_it_names_the_protocol(fits):
    options = {"train": clicks(LOG), "test": RANDOM, "methods": "ease", **QUICK}
    with pytest.warns(RuntimeWarning, match=r"item-mean .*left out on dataframe.* binary and"):
        assert "item-mean" not in set(run(plugins=plugin(), **options).method)
    joined = plugin(fit="assert set(log.labels) == {1}", top="ItemMean.protocols = ('implicit',)")
    assert "item-mean" in set(run(plugins=joined, **options).method)


def test_ease_past_its_limit_is_refused_if_named_and_else_left_out(monkeypatch):
    monkeypatch.setattr("mnar.methods.builtin.ease.MOST_ITEMS", 50)
    with pytest.raises(InputError, match=r"ease .*dataframe: .*limit.* 50 items"):
        run(train=clicks(LOG), methods="ease", dry_run=True)
    with pytest.warns(RuntimeWarning, match=r"limit.* 50 items.*left out"):
        run("leaderboard", train=clicks(LOG), dry_run=True)


@pytest.mark.parametrize(
    ("log", "flags"),
    [(LOG, "--methods bias --protocol rating"), (clicks(LOG), "--methods ease")],
    ids=["stars", "clicks"],
)
def test_rows_of_a_log_alone_are_scored_twice_and_never_called_unbiased(fits, capsys, log, flags):
    log.to_csv("log.csv", index=False)
    assert cli("run", "--train", "log.csv", "--trials", 1, "--seeds", 2, "--splits", 1, *flags.split()) == 0
    terminal, html, markdown, tex, *for_a_paper = all_that_is_written(capsys)
    for text in (terminal, html, markdown, tex, *for_a_paper):
        assert "held-out log rows" in text and not re.search(r"(?i)unbiased(?! (Pairwise|Recommender) Learning)", text)
    assert "random rows:" not in terminal
    assert all(
        "log-only" in text.replace("{}", "") and "weighted by" in text for text in (terminal, html, markdown, tex)
    )
    assert {"all", "weighted"} <= set(pd.read_csv("runs/results.csv").subset)
    assert "Overfull" not in compiled(tex)


@pytest.mark.parametrize("seed", range(5))
def test_kendalls_tau_is_scipys(seed):
    first, second = np.random.default_rng(seed).integers(6, size=(2, 12)) * 1.0
    assert kendall_tau(first, second) == pytest.approx(kendalltau(first, second).statistic)


@pytest.mark.slow
def test_the_log_only_study_scores_the_models_that_a_log_alone_gives(fits, capsys):
    options = {"train": LOG, "protocol": "implicit", "methods": ["ease", "ials"], "trials": 3, "seeds": 2, "splits": 1}
    scored = run("log-only", test=RANDOM, **options | {"splits": 2})
    assert "Kendall's τ" in capsys.readouterr().out and "Kendall" in page()
    with open_results(Path("runs")) as results:
        all_agreements = agreements(results.tables[0], "ndcg@5")
    assert len(all_agreements) == 4
    said = [float(tau.replace("−", "-")) for tau in re.findall(r"τ = (\S+) ", page())]
    assert said == pytest.approx([all_agreements[0].taus.mean(), all_agreements[-1].taus.mean()], abs=0.006)
    ranked = scored.query("metric == 'ndcg@5' and method not in ('random', 'constant')")
    means = ranked.groupby(["setting", "subset", "split", "method"]).value.mean()
    for agreement in all_agreements:
        for split in range(2):
            by_log, truth = (means[agreement.setting, subset, split] for subset in (agreement.subset, "unseen"))
            assert agreement.taus[split] == pytest.approx(kendalltau(by_log, truth).statistic)
            assert agreement.costs[split] == pytest.approx(truth.max() - truth[by_log.idxmax()])

    alone = scores(run(out="alone", **options))
    plain = scores(scored.query("setting == 'validation=log' and split == 0"))
    for subset, there in (("all", "log"), ("weighted", "weighted")):
        assert alone["ials", :, subset, "ndcg@5"].equals(plain["ials", :, there, "ndcg@5"])
