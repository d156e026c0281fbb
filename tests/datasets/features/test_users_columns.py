"""People's files of features, scores and lists, through the commands. The inputs are made up."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, cli, page, write
from sklearn.metrics import roc_auc_score

from mnar.bench import InputError, fit, load, predictions, run, verify
from mnar.bench.options import Options
from mnar.bench.planning.run_data import load_train_data
from mnar.datasets import spellings
from mnar.reports.formats.spreadsheets import PLAIN_ID, escape_formula

ONCE = {"protocol": "binary", "trials": 1, "seeds": 1, "splits": 1}
QUICK = ONCE | {"methods": "bias"}
ALBUMS = CASES / "new-items-buried" / "items.csv"


def files(case="usual-albums"):
    """Return a case's log and random rows, which are the usual ones unless it has its own."""
    paths = {"train": "log.csv", "test": "random.csv"}
    return {
        part: CASES / (case if (CASES / case / name).exists() else "usual-albums") / name
        for part, name in paths.items()
    }


def flags(**options):
    return [word for name, value in options.items() for word in (f"--{name.replace('_', '-')}", value)]


def features_of(role, file):
    dataset, _ = load_train_data(Options(**files(), **{f"{role}_features": CASES / file}))
    names, values = getattr(dataset, f"{role}_feature_names"), getattr(dataset, f"{role}_features")
    return pd.DataFrame(values, getattr(dataset, f"{role}_ids").astype(int), names)


def recommended(*words):
    assert cli("recommend", "model", "--to", "top.csv", *words) == 0
    return pd.read_csv("top.csv", dtype={"user": str, "item": str})


def model_of(case="usual-albums", method="bias"):
    run(**files(case), **QUICK | {"methods": method})
    return fit(method, save="model")


def test_tags_bands_and_codes_are_read_as_pandas_reads_them():
    styles = pd.read_csv(CASES / "tags-not-split/albums.item", sep="\t", index_col=0).iloc[:, 0].str.get_dummies(" ")
    bands = pd.read_csv(CASES / "bands-cut-at-commas/bands.csv", index_col=0).income.str.get_dummies()
    for found, expected, name, count in (
        (features_of("item", "tags-not-split/albums.item"), styles, "style", 6),
        (features_of("user", "bands-cut-at-commas/bands.csv"), bands, "income", 3),
    ):
        assert found.to_dict() == expected.add_prefix(f"{name}=").to_dict() and found.shape[1] == count
    people = features_of("user", "typed-feature-names/people.user")
    assert {"plan=free", "zip_code=66531"} < set(people) and set(np.unique(people)) == {0, 1}


def test_prices_vectors_and_nested_fields_keep_their_values():
    prices = pd.to_numeric(pd.read_csv(CASES / "numbers-with-words/items.csv", index_col=0).price, errors="coerce")
    found = features_of("item", "numbers-with-words/items.csv")
    assert found["price is missing"].eq(prices.isna()).all()
    assert found.price[prices.notna()].rank().tolist() == prices.dropna().rank().tolist()
    vectors = np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32)
    pd.DataFrame({"item": range(101, 161), "audio": list(vectors)}).to_parquet("albums.parquet")
    found = features_of("item", Path("albums.parquet").resolve())
    assert found.corrwith(pd.DataFrame(vectors, found.index, found.columns)).tolist() == pytest.approx([1] * 8)
    nested = pd.read_json(CASES / "nested-json-features/meta.jsonl", lines=True).amenities
    found = features_of("item", "nested-json-features/meta.jsonl")
    assert found["amenities.wifi=true"].tolist() == [fields["wifi"] for fields in nested]


def test_the_run_shows_each_column_and_can_slice_by_one_that_has_a_suffix(fits, capsys):
    people = CASES / "typed-feature-names" / "people.user"
    assert cli("run", *flags(**files(), **ONCE, methods="blend", user_features=people, slice_by="plan")) == 0
    before_training = capsys.readouterr().out.partition(" to run.")[0]
    shown = [line.split()[:3] for line in before_training.splitlines() if line.strip().startswith("user.")]
    assert shown == [["user.plan", "category", "'free'"], ["user.zip_code", "category", "'41958'"]]
    assert {"plan=free", "plan=plus"} < set(pd.read_csv("runs/results.csv").subset) and "41958" not in page()


@pytest.mark.slow
def test_declared_types_reach_the_run_its_check_and_its_model(fits, capsys):
    given = files() | ONCE | {"methods": "blend", "item_features": ALBUMS}
    assert (
        cli("run", *flags(**given, feature_types="item.styles=category"), "--feature-types", "item.review_mark=ignore")
        == 0
    )
    declared = pd.read_csv("runs/results.csv").value.tolist()
    types = {"item.styles": "category", "item.review_mark": "ignore"}
    assert run(**given, feature_types=types, out="python").value.tolist() == pytest.approx(declared, nan_ok=True)
    assert run(**given, out="rules").value.tolist() != pytest.approx(declared, nan_ok=True)
    for out in ("runs", "python"):
        assert set(verify(out, methods="blend", jobs=1).verdict) <= {"same", "rounding"}
    capsys.readouterr()
    fit("blend", feature_types="item.styles=tags")
    shown = [line.split()[:2] for line in capsys.readouterr().out.splitlines() if line.strip().startswith("item.")]
    assert shown == [["item.styles", "tags"], ["item.review_mark", "ignore"]]
    for types, cause in (("item.style=tags", "'style'.*'styles'"), ("user.age=number", "--user-features")):
        with pytest.raises(InputError, match=cause):
            run(**given, feature_types=types)


def test_a_position_is_no_score_until_the_user_says_which_end_is_best(fits, capsys):
    live = CASES / "scores-lower-is-better" / "live.csv"
    command = ["run", *flags(**files(), **QUICK, scores=f"live={live}")]
    assert cli(*command) == 2 and "--columns score=-position" in capsys.readouterr().err
    assert cli(*command, "--columns", "score=-position") == 0
    rows = predictions("live").astype({"user": int, "item": int}).merge(pd.read_csv(live))
    assert (rows.prediction == -rows.position).all() and roc_auc_score(rows.label, rows.prediction) > 0.6
    as_scores = pd.read_csv(live).rename(columns={"position": "score"})
    with pytest.warns(RuntimeWarning, match="score=-NAME"):
        run(**files(), **QUICK, scores={"live": as_scores.assign(score=as_scores.score / 3)})
    tied = as_scores.assign(score=(as_scores.score // 2).groupby(as_scores.user).rank(method="min"))
    for scores in (as_scores, tied, as_scores.rename(columns={"score": "distance"}).assign(distance=0.5)):
        with pytest.raises(InputError, match="--columns score=-"):
            run(**files(), **QUICK, scores={"live": scores})


def test_the_score_can_be_named_beside_a_dataset_that_has_a_name(fits):
    run(datasets="simulated", **QUICK, write_pairs="pairs.csv")
    scores = pd.read_csv("pairs.csv").assign(mine=lambda rows: rows["item"] / 7)
    assert "live" in set(run(datasets="simulated", **QUICK, scores={"live": scores}, columns="score=mine").method)


@pytest.mark.parametrize(("case", "column"), [("scores-advice-fails", "est"), ("scores-unneeded-gaps", "score")])
def test_scores_of_other_libraries_are_read_as_they_are(fits, capsys, case, column):
    live = CASES / case / "live.csv"
    assert cli("run", *flags(**files(case), **QUICK, scores=f"live={live}")) == 0
    assert f"score = {column}" in capsys.readouterr().out
    given = pd.read_csv(live).rename(columns={"uid": "user", "iid": "item"})
    rows = predictions("live").astype({"user": int, "item": int}).merge(given)
    assert rows.prediction.tolist() == pytest.approx(rows[column].tolist())


def test_faults_on_pairs_that_no_split_needs_change_nothing(fits):
    options = files("scores-unneeded-gaps") | QUICK | {"protocol": "rating"}
    scores = pd.read_csv(CASES / "scores-unneeded-gaps" / "live.csv")
    unneeded = scores[np.isinf(scores.score)]
    expected = run(**options, scores={"live": scores.drop(unneeded.index)})
    for faulty in (
        scores.replace(-np.inf, -1e9),
        pd.concat([scores, unneeded.assign(score=1), unneeded.assign(score=2)]),
    ):
        assert run(**options, scores={"live": faulty}).value.tolist() == pytest.approx(
            expected.value.tolist(), nan_ok=True
        )


@pytest.mark.parametrize("header", ["item\n", "", "# in stock\n"])
def test_ids_that_start_like_comments_stay_in_a_list(fits, header):
    model_of("hash-ids-in-lists")
    listed = sorted((CASES / "hash-ids-in-lists" / "list.csv").read_text().split()[1:])
    top = recommended("--items", write("list.csv", header + "\n".join(listed)), "-n", 20)
    assert sorted(set(top["item"])) == listed and len(listed) == 12


def test_ids_that_can_call_nothing_are_written_as_they_are(fits, capsys):
    given = files("ids-gain-apostrophe")
    items = set(pd.read_csv(given["train"])["item"])
    assert cli("run", *flags(**given, **QUICK, write_pairs="pairs.csv")) == 0
    model_of("ids-gain-apostrophe")
    assert set(recommended("-n", 60)["item"]) == set(pd.read_csv("pairs.csv")["item"]) == items
    assert any(item.startswith("-") for item in items) and "apostrophe" not in capsys.readouterr().err


@pytest.mark.parametrize("name", ["=a", "-2+3", "@SUM(A1)", "+a", "-a b", "-cmd|x!A1", "-a\n", "@"])
def test_any_other_id_keeps_the_guard(name):
    assert escape_formula(name, unless=PLAIN_ID) == f"'{name}" and spellings.without_apostrophe(f"'{name}") == name


@pytest.mark.parametrize("method", ["bias", "naive"])
def test_each_user_may_have_candidates_of_their_own(fits, monkeypatch, method):
    model, file = model_of(method=method), CASES / "candidates-per-user" / "shortlists.csv"
    lists = pd.concat([pd.read_csv(file, dtype=str), pd.DataFrame({"user": "new", "item": ["101", "102"]})])
    lists.to_csv("lists.csv", index=False)
    expected = pd.concat([model.recommend(user, 3, own) for user, own in lists.groupby("user", sort=False)["item"]])
    assert len(expected) > 10
    monkeypatch.setattr("mnar.bench.serving.formula._NUMBERS_AT_ONCE", 5)
    for found in (
        recommended("--items", "lists.csv", "-n", 3),
        recommended("--items", "lists.csv", "--users", "lists.csv", "-n", 3),
        model.recommend(n=3, items=lists),
        model.recommend(["99", *lists.user], n=3, items=lists),
    ):
        pd.testing.assert_frame_equal(found, expected.reset_index(drop=True), check_dtype=False, atol=1e-5)
    lists.rename(columns={"user": "buyer"}).to_csv("lists.csv", index=False)
    assert cli("recommend", "model", "--to", "top.csv", "--items", "lists.csv") == 2


def test_the_items_that_a_listed_user_has_rated_are_left_out(fits, capsys):
    model = model_of()
    lists = {user: model.recommend(user, 12)["item"].tolist() for user in ("new", "7")}
    ratings = pd.DataFrame(
        [(user, item, 1) for user in lists for item in lists[user][:2]], columns=["user", "item", "rating"]
    )
    ratings.to_csv("users.csv", index=False)
    assert recommended("--users", "users.csv")["item"].tolist() == [*lists["new"][2:], *lists["7"][2:]]
    assert "'fit'" in capsys.readouterr().err
    with pytest.warns(RuntimeWarning, match="'fit'"):
        assert model.recommend(ratings)["item"].tolist() == [*lists["new"][2:], *lists["7"][2:]]


def test_the_known_ids_are_rewritten_once_however_many_new_users_ask(fits, monkeypatch):
    model_of()
    model, sizes = load("model"), []
    monkeypatch.setitem(spellings._REWRITINGS_OF_TEXT, "accents are", lambda ids: sizes.append(len(ids)) or ids)
    first = model.recommend("someone")
    sizes.clear()
    assert model.recommend("another")["item"].equals(first["item"]) and set(sizes) == {1}


def test_blend_puts_copies_of_the_best_and_the_worst_items_above_and_below_the_middle(fits):
    items = pd.read_csv(ALBUMS, dtype={"item": str})
    copies = items.assign(item="copy of " + items["item"])
    run(**files(), **ONCE, methods="blend", item_features=pd.concat([items, copies]))
    model = fit("blend")
    originals, copied = (
        np.array([model.predict(range(1, 101), item).mean() for item in rows["item"]]) for rows in (items, copies)
    )
    order = originals.argsort()
    assert copied[order[-5:]].mean() > np.median(originals) > copied[order[:5]].mean()


def test_a_log_alone_has_a_row_that_reads_the_features_and_fit_says_why_blend_has_none(fits, capsys):
    given = {"train": CASES / "features-unused" / "log.csv", "item_features": CASES / "features-unused" / "items.csv"}
    assert cli("run", *flags(**given, **ONCE)) == 0
    rows = pd.read_csv("runs/results.csv").query("method == 'naive'")
    assert set(rows.backbone) == {"mf", "fm"} and "| FM (naive, with features) |" in page()
    assert [fit("naive", **named).params["backbone"] for named in ({}, {"backbone": "fm"})] == ["mf", "fm"]
    with pytest.raises(InputError, match=r"randomly shown rows.* has none"):
        fit("blend")
    capsys.readouterr()
    assert cli("run", *flags(**given, **QUICK)) == 0 and "uses the features" in capsys.readouterr().err


@pytest.mark.parametrize("scale", ["stars", "stated stars", "clicks"])
@pytest.mark.parametrize("alone", [False, True])
def test_a_zero_for_every_unrated_pair_is_met_with_the_key_that_fixes_it(capsys, scale, alone):
    log, test = map(pd.read_csv, files().values())
    if scale == "clicks":
        log, test = (rows.assign(rating=(rows.rating > 3).astype(int)) for rows in (log, test))
    log.pivot(index="user", columns="item").rating.fillna(0).stack().rename("rating").to_csv("log.csv")
    test.to_csv("random.csv", index=False)
    words = ["--label-range", "0,5", "--positive-above", 3] if scale == "stated stars" else []
    status = cli(
        "run", *flags(train="log.csv", **QUICK), *words, *([] if alone else ["--test", "random.csv"]), "--dry-run"
    )
    assert "unrated = 0" in capsys.readouterr().err and status == (0 if alone and scale != "stars" else 2)


@pytest.mark.filterwarnings("ignore:.*(in the (training )?log|fewer items)")
@pytest.mark.parametrize("new_in", [["validation"], ["validation", "test"]])
def test_held_out_items_that_are_all_new_run_if_they_have_features(fits, new_in):
    log, shown = map(pd.read_csv, files().values())
    parts = {"validation": shown[shown.user % 2 == 0], "test": shown[shown.user % 2 == 1]}
    given = {part: rows[rows["item"] > 135] if part in new_in else rows for part, rows in parts.items()}
    given |= ONCE | {"train": log[log["item"] <= 135], "methods": "blend", "biased_test": False}
    with pytest.raises(InputError, match="guess"):
        run(**given)
    auc = run(**given, item_features=ALBUMS).query("metric == 'auc' and subset == 'all'").set_index("method").value
    assert auc["blend"] > 0.6 and Path("runs/report/index.html").exists()
