"""A row of another system's scores, and the pairs that it must have."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, every_format, page, two_files, write

from mnar.bench import InputError, fit, predictions, refit, report, run

QUICK = {"methods": "bias", "protocol": "binary", "trials": 1, "seeds": 1, "splits": 1}


def values(results, method):
    return results[results.method == method].set_index(["subset", "metric", "split"]).value.to_dict()


def scored_pairs(**options):
    run(**options, write_pairs="pairs.csv")
    pairs = pd.read_csv("pairs.csv")
    return pairs.assign(score=np.random.default_rng(0).random(len(pairs)))


@pytest.mark.filterwarnings("ignore:.*is not in the training log")
@pytest.mark.parametrize("way", ["binary", "rating", "milliseconds", "log alone", "by time", "catalogue"])
def test_a_models_own_scores_of_the_written_pairs_repeat_its_row(fits, way):
    log, test = (pd.read_csv(file) for file in two_files(log_rows=700).values())
    in_ms = {"train": log.assign(rating=log.rating * 7000), "test": test.assign(rating=test.rating * 7000)}
    options = QUICK | {
        "binary": {"train": log, "test": test},
        "rating": {"train": log, "test": test, "protocol": "rating"},
        "milliseconds": in_ms | {"protocol": "rating", "positive_above": 21_000},
        "log alone": {"train": log},
        "by time": {"train": log.assign(timestamp=1.7e9 + np.random.default_rng(0).permutation(len(log)))},
        "catalogue": {"train": log[["user", "item"]], "protocol": "implicit", "methods": "ials"},
    }[way]  # fmt: skip
    pairs = scored_pairs(**options)
    assert list(pd.read_csv("pairs.csv")) == ["user", "item"] and not fits and not Path("runs").exists()
    run(**options)
    pairs["score"] = refit(options["methods"]).predict(pairs.user, pairs["item"])
    fits.clear()
    results = run(**options, scores={"ours": pairs.sample(frac=1, random_state=0)})
    assert values(results, "ours") == pytest.approx(values(results, options["methods"]))
    assert [name for name, _ in fits] == ["ours"]


def test_every_written_pair_of_a_catalogue_is_needed_and_none_gives_a_label_away(fits):
    clicks = pd.read_csv(two_files()["train"])[["user", "item"]]
    options = QUICK | {"train": clicks, "protocol": "implicit", "methods": "ease"}
    pairs = scored_pairs(**options)
    assert len(pairs.merge(clicks)) < 0.2 * len(pairs)
    with pytest.raises(InputError, match=f"lacks 5 .* {len(pairs):,} pairs"):
        run(**options, scores={"ours": pairs[5:]})


def test_it_is_a_baseline_that_says_what_is_unknown_in_every_format(fits, capsys):
    files = two_files()
    scored_pairs(**files, **QUICK).to_csv("scores.csv", index=False)
    flags = "--train log.csv --test random.csv --methods bias --protocol binary --trials 1 --splits 3 --seeds 1"
    name = "<i>live</i> & co_1"
    assert cli("run", *flags.split(), "--scores", f"{name}=scores.csv", "--baseline", name) == 0
    for text in every_format(capsys):
        assert re.search("cannot know [^.]*trained on", " ".join(text.split()))
    assert "Gain over &lt;i&gt;live&lt;/i&gt; &amp; co\\_1" in page()
    assert "<i>live" not in Path("runs/report/index.html").read_text()
    assert f"--scores '{name}=scores.csv'" in page()
    with pytest.raises(InputError, match="file of scores"):
        fit(name)


@pytest.mark.slow
def test_a_new_content_is_a_new_result_in_workers_too(no_figures):
    options = two_files() | QUICK | {"scores": "live=scores.csv", "jobs": 1}
    scores = scored_pairs(**options | {"scores": ()})
    scores.to_csv("scores.csv", index=False)
    before = values(run(**options), "live")["all", "auc", 0]
    scores.assign(score=1 - scores.score).to_csv("scores.csv", index=False)
    with pytest.warns(RuntimeWarning, match="stale rows of live"):
        report()
    assert values(run(**options), "live")["all", "auc", 0] == pytest.approx(1 - before)
    assert "(stale)" not in page()


def test_scores_that_are_no_predicted_labels_get_no_error(fits):
    options = two_files() | QUICK | {"protocol": "rating"}
    chances = scored_pairs(**options)
    scores = {"chances": chances, "stars": chances.assign(score=1 + 4 * chances.score)}
    results = run(**options, scores=scores, baseline="chances", slice_by="activity")
    assert re.search("Who gains: .* against chances, in NDCG@5", page())
    metrics = results.groupby("method").metric.agg(set)
    assert metrics["stars"] - metrics["chances"] == {"mse", "mae"}
    assert "no MSE or MAE" in page() and "Not scored" not in page()


def test_the_score_is_found_beside_a_label_and_under_the_logs_own_names(fits):
    options = two_files() | QUICK
    expected, rows = values(run(**options), "bias"), predictions("bias")
    bare = rows.drop(columns="label")
    for number, text in enumerate(
        [
            rows.to_csv(),
            "Export of 3 May\n\n"
            + rows.rename(columns={"prediction": "SCORE"}).to_csv(sep=";", decimal=",", index=False),
            bare.to_csv(sep="\t", header=["uid", "iid", "y_pred"], index=False),
            pd.concat([bare, bare]).set_axis(["User ID", "product_id", "Predicted rating"], axis=1).to_csv(index=False),
        ]
    ):
        results = run(**options, scores={"ours": write(f"{number}.csv", text)})
        assert values(results, "ours") == pytest.approx(expected)


@pytest.mark.slow
def test_bad_scores_are_refused_before_any_training(fits):
    options = two_files() | QUICK | {"splits": 5}
    pairs = scored_pairs(**options)
    first = f"user '{pairs.user[0]}' .*item '{pairs['item'][0]}'"
    for scores, cause in [
        (pairs[3:], f"lacks 3 .* {len(pairs)} pairs.* ours .*{first}.* --write-pairs"),
        (pairs.assign(user="0" + pairs.user.astype(str)), "40 user.* leading zeros"),
        (pairs.assign(score=pairs.score.mask(pairs.index == 4)), "row 5: .*score.* missing"),
        (pairs.assign(score=np.inf), "score 'inf' .*not a number"),
        (pd.concat([pairs, pairs[:1].assign(score=9)]), f"{first}.* 1 pair.* more than one score"),
        (pairs.drop(columns="score"), "column named score"),
        (pairs.rename(columns={"score": "rank"}), "--columns score=-rank"),
        (pairs.assign(prediction=1), "one of score, prediction"),
        (write("bare.csv", pairs.to_csv(header=False, index=False)), "header .*user, item and score"),
        (pairs.rename(columns={"score": "mine"}).assign(rating=1), "one of mine, rating"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(**options, scores={"ours": scores})
    for changes, cause in [
        ({"scores": "pairs.csv"}, "--scores .*name and a file"),
        ({"scores": pairs}, "name .*DataFrame"),
        ({"scores": ["a=pairs.csv", "a=log.csv"]}, "--scores .*same name"),
        ({"scores": "a=absent.csv"}, r"absent\.csv.*No such file"),
        ({"scores": {"a": pairs}, "datasets": "simulated"}, "--scores .*one dataset"),
        ({"scores": "oracle=random.csv", "columns": "score=rating"}, "test labels"),
        ({"write_pairs": "log.csv"}, r"log\.csv .*input"),
    ]:
        with pytest.raises(InputError, match=cause):
            run(**options | changes)
    assert not fits
