"""Files that people have brought to tools like this one, each with its right value. The inputs are made up."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, cli, compiled, every_format, page, plugin, warnings_in, write
from sklearn.metrics import ndcg_score

from mnar.bench import predictions, refit, run
from mnar.datasets.catalog import Catalog

QUICK = ["--methods", "bias", "--protocol", "binary", "--trials", 2, "--seeds", 2, "--splits", 1]
USUAL_SET = ("40 users × 30 items", "log: 320 pairs, 25.0% positive", "random rows: 320 pairs, 29.1% positive")


def files(case, train="log", test="random"):
    return [word for flag, stem in (("--train", train), ("--test", test)) for word in (flag, file_of(case, stem))]


def file_of(case, stem):
    return next((CASES / case).glob(f"{stem}.*"))


def described(case, settings=""):
    shutil.copytree(CASES / case, case, dirs_exist_ok=True)
    train, test = (file_of(case, stem).name for stem in ("log", "random"))
    write(f"{case}/dataset.toml", f'train = "{train}"\ntest = "{test}"\n{settings}')
    return case


def loaded(case, settings=""):
    return Catalog.at(".").load(described(case, settings))


@pytest.mark.parametrize(
    ("case", "flags"),
    [
        ("typed-header", []),
        ("double-colon", []),
        ("comment-header", []),
        ("numbered-header", []),
        ("json-lines", []),
        ("json-lines", ["--columns", "user=reviewerID,item=asin,label=overall"]),
        ("item-first", ["--columns", "user=2,item=1,label=3"]),
        ("own-propensities", []),
    ],
)
def test_a_usual_layout_gives_the_usual_set_and_no_warning(capsys, case, flags):
    assert cli("run", *files(case), *flags, *QUICK, "--dry-run") == 0
    out, err = capsys.readouterr()
    assert all(line in out for line in USUAL_SET) and "warning" not in out + err


def test_one_test_row_per_user_names_no_leader_on_the_ranking_columns(fits, capsys):
    assert cli("run", *files("one-test-row-per-user", test="held-out"), *QUICK) == 0
    for text in every_format(capsys):
        assert "No test user has" in text and "Read AUC" in text
        assert not re.search(r"the best NDCG|\*\*1\.000|textbf\{1\.000|<b>1\.000", text)
    assert "the best AUC" in page() and "**0.875**" in page() and "chosen by AUC" in page()


def test_a_test_file_that_contains_the_log_is_warned_of_wherever_its_table_goes(fits, capsys):
    suite = write("s.toml", '[[study]]\nname = "s"\nscore_all = true\nvalidation = "log"')
    assert cli("run", *files("test-contains-log", test="all"), *QUICK, "--suite", suite) == 0
    assert len(predictions("bias")) == 40
    for text in every_format(capsys):
        assert re.search(r"(?i)warning.*88\.9\\?%[^%]*test pairs[^%]*26\.7", text.replace("\\.", "."))
    compiled(next(Path("runs/report/tables").glob("*.tex")).read_text())


def test_coats_overlap_is_what_chance_gives(coat, capsys):
    assert cli("data", "describe", "coat") == 0
    out = capsys.readouterr().out
    assert "overlap: 366" in out and "warning" not in out


def test_ids_that_lost_their_leading_zeros(capsys):
    assert cli("run", *files("ids-partly-mangled"), *QUICK, "--dry-run") == 2
    assert re.search("286 of 320 test rows.*leading zeros", capsys.readouterr().err)
    assert cli("run", *files("ids-partly-mangled", test="random-intact"), *QUICK, "--dry-run") == 0
    assert not warnings_in(capsys.readouterr().err)


def test_new_users_with_known_items(capsys):
    assert cli("run", *files("false-id-warning"), *QUICK, "--dry-run") == 0
    (warning,) = warnings_in(capsys.readouterr().err)
    assert re.search(r"No test user.*\blog\b.*all 30 test items", warning)


@pytest.mark.parametrize("flags", [[], ["--positive-above", 0.5], ["--positive-above", 3, "--label-range", "0,5"]])
def test_clicks_against_stars_are_refused(capsys, flags):
    clicks, stars = file_of("repeated-impressions", "log"), file_of("own-propensities", "random")
    assert cli("run", "--train", clicks, "--test", stars, *flags, "--dry-run") == 2
    assert "different scales" in capsys.readouterr().err


def test_an_altered_official_dataset_is_warned_of_wherever_its_table_goes(fits, capsys):
    random = np.random.default_rng(0)
    for name in ("train", "test"):
        ratings = random.integers(1, 6, (40, 30)) * (random.random((40, 30)) < 0.3)
        np.savetxt(write(f"data/coat/{name}.ascii", ""), ratings, fmt="%d")
    assert cli("run", "--datasets", "coat", "--data-dir", "data", *QUICK) == 0
    assert all(re.search("official.* 6,960", text) for text in every_format(capsys))


@pytest.mark.parametrize("flags", [[], ["--positive-above", 0], ["--columns", "user=1,item=2,label=3"]])
def test_a_matrix_is_never_read_as_three_columns(coat, data_dir, capsys, flags):
    of_coat = [word for part in ("train", "test") for word in (f"--{part}", next(data_dir.rglob(f"{part}.ascii")))]
    for given in (files("wide-matrix"), of_coat):
        assert cli("run", *given, *flags, "--dry-run") == 2
        error = capsys.readouterr().err
        assert "user-by-item matrix" in error and 'layout = "matrix"' in error
        assert "--positive-above" not in error and "--columns" not in error


def test_a_matrix_is_read_once_it_is_described(coat, data_dir):
    jokes = loaded("wide-matrix", 'layout = "matrix"\nunrated = 99\npositive_above = 0')
    cells = np.loadtxt(file_of("wide-matrix", "log"), delimiter=",")[:, 1:]  # the first column counts the ratings
    assert jokes.log.labels.tolist() == cells[cells != 99].tolist() and (jokes.n_users, jokes.n_items) == (400, 12)

    train, test = (next(data_dir.rglob(f"{part}.ascii")).as_posix() for part in ("train", "test"))
    write("mine/dataset.toml", f'train = "{train}"\ntest = "{test}"\nlayout = "matrix"\nunrated = 0')
    assert Catalog.at(".").load("mine").digest == coat.digest


def test_repeated_impressions(capsys):
    assert cli("run", *files("repeated-impressions"), *QUICK, "--dry-run") == 0
    assert not warnings_in(capsys.readouterr().err)
    rows = pd.read_csv(file_of("repeated-impressions", "log")).groupby(["user", "item"]).click
    for rule in ("mean", "max", "last"):
        dataset = loaded("repeated-impressions", f'repeats = "{rule}"')
        assert dataset.log.labels.tolist() == rows.agg(rule).tolist() and not dataset.warnings
    assert loaded("repeated-impressions").log.labels.sum() == 80


def test_zero_means_unrated():
    dataset = loaded("zero-means-unrated", "unrated = 0\npositive_above = 6")
    labels = dataset.log.labels
    assert (len(labels), round(labels.mean(), 3), (labels > 6).sum()) == (124, 5.355, 31)
    assert "unrated rows: 196" in dataset.notes[0]


def test_a_word_for_a_missing_id(capsys):
    frame = pd.read_csv(file_of("own-propensities", "log"), dtype=str)
    frame.loc[::20, "user"] = "NULL"
    frame.to_csv("log.csv", index=False)
    assert cli("run", "--train", "log.csv", "--test", file_of("own-propensities", "random"), *QUICK, "--dry-run") == 0
    out, err = capsys.readouterr()
    assert "41 users" in out and re.search(r"\b16 row.*user id 'NULL'", "".join(warnings_in(err)))


def test_float32_labels_are_the_same_as_from_csv():
    for stem in ("log", "random"):
        frame = pd.read_csv(file_of("own-propensities", stem))
        frame = frame.assign(rating=(frame.rating / 5).astype("float32"))
        frame.to_csv(write(f"text/{stem}.csv", ""), index=False)
        frame.to_parquet(write(f"typed/{stem}.parquet", ""))
    for folder, suffix in (("text", "csv"), ("typed", "parquet")):
        write(f"{folder}/dataset.toml", f'train = "log.{suffix}"\ntest = "random.{suffix}"\npositive_above = 0.6')
    text, typed = map(Catalog.at(".").load, ("text", "typed"))
    assert typed.digest == text.digest and (typed.log.labels > 0.6).sum() == 80


def test_item_lists(capsys):
    dataset = loaded("item-lists", 'layout = "item-lists"')
    assert (len(dataset.log), len(dataset.unbiased)) == (80, 93) and {
        *dataset.log.labels,
        *dataset.unbiased.labels,
    } == {1}
    assert cli("run", *files("item-lists"), "--dry-run") == 2
    assert 'layout = "item-lists"' in capsys.readouterr().err


def test_positives_only(fits, capsys):
    assert cli("run", *files("positives-only"), "--methods", "ease", "--trials", 1, "--seeds", 1, "--splits", 1) == 0
    printed = capsys.readouterr()
    assert "log: 80 pairs" in printed.out and "random rows: 320 pairs, 29.1% positive" in printed.out
    assert set(pd.read_csv("runs/results.csv").protocol) == {"implicit"} and not warnings_in(printed.err)


def test_two_files_of_one_name_get_titles_that_tell_them_apart(fits, capsys):
    for folder, case in (("books", "own-propensities"), ("films", "false-id-warning")):
        for stem, name in (("log", "train"), ("random", "test")):
            shutil.copy(file_of(case, stem), write(f"{folder}/{name}.csv", ""))
        flags = ["--methods", "bias,naive", *QUICK[2:]]
        assert cli("run", "--train", f"{folder}/train.csv", "--test", f"{folder}/test.csv", *flags) == 0
    assert re.findall(r"## Leaderboard: (.*),", page()) == ["your data (books/train)", "your data (films/train)"]
    assert "Warning:** your data (films/train): No test user" in page().partition("## Leaderboard")[0]
    assert set(pd.read_csv("runs/results.csv").dataset) == {"train"}
    capsys.readouterr()
    assert cli("table", "--format", "md", "--metrics", "auc", "--datasets", "films/train,books/train") == 0
    assert "| your data (films/train) AUC ↑ | your data (books/train) AUC ↑ |" in capsys.readouterr().out


@pytest.mark.parametrize("settings", ["", 'columns = { propensity = "propensity_score" }', "columns.propensity = 4"])
def test_own_propensities_reach_methods(fits, settings):
    file = plugin(fit="self.weighted = np.average(log.labels, weights=1 / task.propensities)")
    run(
        datasets=described("own-propensities", settings),
        methods="bias",
        plugins=file,
        protocol="rating",
        trials=1,
        seeds=1,
        splits=1,
    )
    assert refit("item-mean", plugins=file).method.weighted == pytest.approx(2.17613, abs=1e-5)


@pytest.mark.slow
def test_the_reweighting_methods_use_own_propensities(fits):
    results = run(
        "logged-propensities", datasets=described("own-propensities"), protocol="rating", trials=1, seeds=1, splits=1
    )
    errors = results.query("metric == 'mse' and subset == 'all'").set_index("method").value
    assert all(errors[f"{name}-logged"] != errors[name] for name in ("ips", "dr-jl", "mrdr"))


def test_other_cutoffs_agree_with_scikit_learn_and_brute_force(fits):
    small = {"datasets": "simulated", "protocol": "binary", "methods": "bias", "trials": 1, "seeds": 1, "splits": 1}
    results = run(**small, metrics=["ndcg@10", "recall@20"]).query("method == 'bias' and subset == 'all'")
    users = [rows for _, rows in predictions("bias").groupby("user") if rows.label.any()]
    ndcg = np.mean([ndcg_score([rows.label], [rows.prediction], k=10) for rows in users])
    recall = np.mean([rows.nlargest(20, "prediction").label.sum() / rows.label.sum() for rows in users])
    assert results.set_index("metric").value[["ndcg@10", "recall@20"]].tolist() == pytest.approx([ndcg, recall])
