"""Who gains and who loses, and what is served."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, page, two_files, write

from mnar.bench import InputError, predictions, refit, run
from mnar.studies.bands import bands_of_counts

QUICK = {"methods": "bias", "protocol": "rating", "trials": 1, "seeds": 1, "splits": 2}
USERS = pd.DataFrame({"user": range(60), "Plan": ["free", "<b>paid", "free"] * 20, "age": np.arange(60) * 0.7 + 18})
ITEMS = pd.DataFrame({"item": range(30), "tags": ["a|b", "b", "c"] * 10, "age": [0.5, 1.5, 2.7] * 10})


@pytest.fixture
def data():
    return two_files(n_users=60, log_rows=500, test_rows=900) | {"user_features": USERS[3:], "item_features": ITEMS}


def unseen_rows(method, split):
    rows = predictions(method, split=split).astype({"user": int, "item": int})
    return rows.merge(pd.read_csv("log.csv"), how="left").query("rating != rating")


def test_each_slice_is_a_subset_scored_from_stored_predictions(fits, data):
    run(**data, **QUICK)
    fits.clear()
    results = run(**data, **QUICK, slice_by="Activity,popularity,plan,user.age,tags")
    assert not fits
    log, rows = pd.read_csv("log.csv"), unseen_rows("bias", 1)
    found = results.query("method == 'bias' and split == 1 and metric == 'mse'").set_index("subset").value
    activity, popularity = (rows[side].map(log[side].value_counts()).fillna(0) for side in ("user", "item"))
    lowest, highest = (re.search(pattern, Path("runs/report/leaderboard.md").read_text())[1] for pattern in (
        r"activity=low <sub>users with 1 to (\d+)", r"popularity=high <sub>items with (\d+) or more",
    ))  # fmt: skip
    errors = (rows.prediction.clip(1, 5) - rows.label) ** 2
    for name, keep in {
        "activity=low": activity.between(1, int(lowest)),
        "popularity=high": popularity >= int(highest),
        "Plan=<b>paid": (rows.user % 3 == 1) & (rows.user > 3),
        "user.age=high": rows.user >= 41,
        "user.age=missing": rows.user < 3,
        "tags=b": rows["item"] % 3 < 2,
    }.items():
        assert 0 < keep.mean() < 0.7 and found[name] == pytest.approx(errors[keep].mean()), name
    sizes = np.mean([unseen_rows("bias", split).user.isin(range(4, 60, 3)).sum() for split in range(2)])
    assert re.search(rf"Plan=&lt;b&gt;paid .*\| 19 \| {round(sizes)} \|", page())
    source = Path("runs/report/index.html").read_text()
    sorted_by = re.findall(r'data-value="(\d+)"[^>]*><span class="name">activity=(\w+)', source)
    assert [name for _, name in sorted(sorted_by)][-3:] == ["low", "middle", "high"] and "<b>paid" not in source
    assert not run(**data, **QUICK).subset.str.contains("=").any(), "the latest run sets the slices"


def test_the_report_says_where_the_leader_loses_and_a_papers_table_agrees(fits, data, capsys):
    test, rng = pd.read_csv("random.csv"), np.random.default_rng(0)
    is_paid, noise = test.user % 3 == 1, rng.normal(size=(2, len(test)))
    leader = test.assign(score=test.rating + np.where(is_paid, 0.7, 0.1) * noise[0])
    scores = {"new": leader, "old": test.assign(score=test.rating + np.where(is_paid, 0.2, 0.9) * noise[1])}
    run(
        **data | {"user_features": USERS},
        **QUICK | {"splits": 3},
        scores=scores,
        baseline="old",
        slice_by=["plan", "tags"],
    )
    for text in (page(), Path("runs/report/index.html").read_text(), " ".join(capsys.readouterr().out.split())):
        assert re.search(r"new is worse than old on Plan=\S+paid", text)
    shown = dict(re.findall(r"(?m)^\| (\S+=\S+) \| [^|]+ \| ([a-z ]+) \|", page()))
    assert len(shown) == 5 and {"better", "worse"} <= set(shown.values())
    for name, verdict in shown.items():
        flags = ["--subset", html.unescape(name), "--methods", "old", "--ours", "new", "--metrics", "mse"]
        assert cli("table", *flags, "--format", "md") == 0
        printed = capsys.readouterr().out
        assert f"slice {name}" in printed and f"| Verdict | {verdict} |" in printed


def test_slices_count_the_users_who_have_a_score_and_follow_the_tables_leader(fits, data):
    test, rng = pd.read_csv("random.csv"), np.random.default_rng(0)
    noise = rng.normal(size=(3, len(test)))
    scores = {
        "least-error": test.assign(score=test.rating + 0.5 * noise[0]),
        "best-order": test.assign(score=2.5 + 0.1 * test.rating + 0.01 * noise[1]),
        "chances": test.assign(score=rng.random(len(test))),
    }
    run(**data, **QUICK, scores=scores, baseline="chances", slice_by="plan")
    assert re.search(r"Who gains\W+least-error \w+ chances", page())

    run(**data, **QUICK | {"protocol": "binary"}, positive_above=4, slice_by="plan", out="likes")
    counts = []
    for split in range(2):
        rows = predictions("bias", split=split, out="likes").astype({"user": int, "item": int})
        liked = rows.merge(pd.read_csv("log.csv"), how="left").query("rating != rating and label == 1")
        counts.append(len(set(liked.user) & set(range(4, 60, 3))))
    shown = re.search(r"Plan=&lt;b&gt;paid .*\| (\d+) \| \d+ \|", page("likes"))[1]
    assert int(shown) == round(np.mean(counts)) < 19


def test_one_split_and_a_tiny_slice_give_no_verdict(fits, data):
    users = USERS.assign(Plan=["rare"] * 3 + ["usual"] * 57)
    run(**data | {"user_features": users}, **QUICK, baseline="constant", slice_by="plan")
    rare, usual = (re.search(rf"\| Plan={name} .*", page())[0] for name in ("rare", "usual"))
    assert "[" in usual and "[" not in rare and "10 users" in page()
    run(**data, **QUICK | {"splits": 1}, baseline="constant", slice_by="plan", out="one")
    assert "Who gains" in page("one") and "Verdict" not in page("one")


def test_a_log_alone_is_sliced_by_its_training_rows_in_the_catalogue(fits):
    log = pd.read_csv(two_files(log_rows=300)["train"])[["user", "item"]]
    results = run(train=log, **QUICK | {"protocol": "implicit", "methods": "ease"}, slice_by="activity,popularity")
    recall = results.query("method == 'popularity' and metric == 'recall@20'").groupby("subset").value.mean()
    assert recall["popularity=high"] == 1 > recall["all"] > recall["popularity=low"]
    assert {"activity=low", "activity=high"} <= set(recall.index)


def test_a_slice_that_cannot_be_made_is_refused_or_named(fits, data, monkeypatch):
    for way, cause in {"age": r"user\.age.*item\.age", "plna": "mean 'Plan'"}.items():
        with pytest.raises(InputError, match=cause):
            run(**data, **QUICK, slice_by=way)
    log = pd.read_csv("log.csv").groupby("user").head(1)
    log = log.assign(rating=log.index % 5 + 1)
    with pytest.warns(RuntimeWarning, match="no slices by activity"):
        run(train=log, test=pd.read_csv("random.csv").merge(log.user), **QUICK, slice_by="activity")
    assert "no slices by activity" in page() and "no slices by activity" in Path("runs/report/index.html").read_text()
    write("suite.toml", '[[study]]\nname = "shares"\nlog_shares = [0.5, 1.0]')
    with pytest.warns(RuntimeWarning, match="--slice-by.*ignored.*shares"):
        run("suite.toml", **data, **QUICK, slice_by="activity")
    monkeypatch.setattr("mnar.bench.planning.plan.MOST_STORED_PREDICTIONS", 100)
    with pytest.raises(InputError, match=r"\b100 test rows"):
        run(**data, **QUICK, slice_by="activity")


@pytest.mark.parametrize("seed", range(10))
def test_bands_share_out_every_count_and_keep_equal_ones_together(seed):
    counts = np.random.default_rng(seed).geometric(0.9 / (1 + seed) ** 2, 300) - seed % 2
    held = np.array([band.holds(counts) for band in bands_of_counts(counts)])
    assert (held.sum(0) == 1).all() and held[1:].any(1).all() and np.array_equal(held[0], counts == 0)
    assert seed < 5 or held[1:].sum(1) == pytest.approx([np.count_nonzero(counts) / 3] * 3, rel=0.15)


@pytest.mark.parametrize("ranking", ["test-items", "catalogue"])
def test_coverage_and_mean_popularity_describe_each_users_top_of_the_whole_catalogue(fits, ranking):
    files, metrics = two_files(), ["ndcg@3", "coverage@3", "mean-popularity@3"]
    suite = write("s.toml", f'[[study]]\nname = "s"\nranking = "{ranking}"')
    options = QUICK | {"methods": "naive", "protocol": "binary", "splits": 1, "metrics": metrics}
    results = run(suite, **files, **options).query("subset == 'unseen'")
    served, log = results.pivot(index="method", columns="metric", values="value"), pd.read_csv("log.csv")
    pairs = pd.MultiIndex.from_product([log.user.unique(), range(30)], names=["user", "item"]).to_frame(index=False)
    pairs = pairs.merge(log, how="left").query("rating != rating")
    for method in ("naive", "popularity"):
        scored = pairs.assign(score=refit(method).predict(pairs.user, pairs["item"]))
        top = scored.sort_values("score", ascending=False, kind="stable").groupby("user").head(3)
        counts = top["item"].map(log["item"].value_counts()).fillna(0)
        assert served["coverage@3"][method] == top["item"].nunique() / 30
        assert served["mean-popularity@3"][method] == pytest.approx(counts.groupby(top.user).mean().mean())
    assert served["coverage@3"].popularity < 0.5 < served["coverage@3"].random


def test_the_limit_on_sliced_rows_counts_each_test_row_once(fits, monkeypatch):
    """A log alone scores its rows twice, with weights and without."""
    log = pd.read_csv(two_files()["train"])
    for module in ("planning.plan", "fitting.perform"):
        monkeypatch.setattr(f"mnar.bench.{module}.MOST_STORED_PREDICTIONS", round(0.2 * len(log)))
    assert "activity=low" in set(run(train=log, **QUICK, slice_by="activity").subset)
