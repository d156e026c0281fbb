"""Each user's best items: from Python, and to a file."""

import re
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, cli, frame_of, two_files, write

from mnar.bench import InputError, fit, load, refit, run
from mnar.bench.fitting.top import top_of_rows
from mnar.datasets.sources.simulator import simulate

QUICK = {"methods": "bias", "protocol": "binary", "trials": 1, "seeds": 1, "splits": 1}
ODD_IDS = ["=1+1", "@f(1)", "-5", "-x+y", "007", 'a,"b"', "<b>é 中", "two words", "NA"]


@pytest.mark.parametrize("seed", range(20))
def test_the_top_of_each_row_is_that_of_a_stable_sort(seed):
    rng = np.random.default_rng(seed)
    shape, n = (rng.integers(1, 9), rng.choice([1, 7, 256, 300, 1500])), rng.choice([1, 3, 10, 400])
    scores = rng.normal(size=shape).round(rng.integers(3)).astype(np.float32)
    scores[rng.random(shape) < rng.choice([0, 0.5, 0.99])] = -np.inf
    order = np.argsort(-scores, kind="stable")[:, :n]
    expected = [(row, column) for row in range(len(scores)) for column in order[row] if scores[row, column] > -np.inf]
    assert list(zip(*top_of_rows(scores, n), strict=True)) == expected


def test_recommendations_agree_with_brute_force(fits, monkeypatch):
    log, test = (pd.read_csv(file) for file in two_files().values())
    log = log[log.user != 5]
    run(train=log, test=test, **QUICK | {"methods": "naive"})
    model = refit("naive")
    monkeypatch.setattr("mnar.bench.serving.formula._NUMBERS_AT_ONCE", 5)
    monkeypatch.setattr("mnar.bench.serving.model._ROWS_AT_ONCE", 7)
    pairs = pd.MultiIndex.from_product([log.user.unique(), range(30)], names=["user", "item"]).to_frame(index=False)
    pairs["score"] = model.predict(pairs.user, pairs["item"])
    average = pairs.groupby("item", as_index=False).score.mean()
    pairs = pd.concat([pairs, average.assign(user=5), average.assign(user="new")]).astype({"user": str})
    candidates = pairs.merge(pd.concat([log, test]).astype({"user": str}), how="left").query("rating != rating")
    users = ["7", "new", *map(str, range(6, -1, -1)), "39"]
    for n, items in ((1, None), (10, None), (99, None), (3, [29, 4, 11, 4, 0, 20, 21]), (2, [8])):
        among = candidates[candidates["item"].isin(items or range(30))]
        expected = pd.concat([among[among.user == user].nlargest(n, "score") for user in users])
        found = model.recommend([7.0, *users], n=n, items=items)
        assert list(found) == ["user", "item", "rank", "score"]
        assert found[["user", "item"]].to_numpy().tolist() == expected[["user", "item"]].astype(str).to_numpy().tolist()
        assert found["rank"].tolist() == (expected.groupby("user").cumcount() + 1).tolist()
        assert found.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-6)
    pd.testing.assert_frame_equal(model.recommend(), model.recommend(range(40)))
    assert model.recommend([]).empty and len(model.recommend("7", 2)) == 2


def test_one_id_goes_with_many_and_bad_arguments_say_why(fits):
    run(**two_files(), **QUICK)
    model = refit("bias")
    assert model.predict(1, [10, 11]).tolist() == model.predict([1, 1], ["10", "11"]).tolist()
    assert model.predict(np.array([1, 2]), "10").tolist() == model.predict([1, 2], [10, 10]).tolist()
    assert model.predict(np.int64(1), 10).shape == (1,) and model.predict([], []).shape == (0,)
    with pytest.warns(RuntimeWarning, match=r"1 user.*new.*leading zeros"):
        model.recommend(["007"])
    with pytest.warns(RuntimeWarning, match=r" 1 item.*'gone'"):
        assert set(model.recommend(items=[3, "gone"])["item"]) == {"3"}
    for arguments in (([1], 0), ([1], 2.5), ([np.nan],), ({1: [2]},), ([[1]],), (1, 1, []), (1, 1, "x")):
        with pytest.raises(InputError, match="recommend"):
            model.recommend(*arguments)
    for arguments in (([1, 2], [1, 2, 3]), (None, [1]), (1, "x")):
        with pytest.raises(InputError):
            model.predict(*arguments)
    for arguments in ({"seed": -1}, {"seed": 0.5}, {"split": "0"}, {"device": "gpu"}):
        with pytest.raises(InputError):
            refit("bias", **arguments)


def test_nothing_that_was_rated_at_random_is_recommended(fits):
    file = CASES / "recommends-randomly-rated" / "log.csv"
    run(train=file, random_column="is_random", **QUICK | {"methods": "naive"})
    for model in (refit("naive"), fit("naive")):
        top = model.recommend()
        assert len(top) >= 300 and top.merge(pd.read_csv(file, dtype=str), on=["user", "item"]).empty


@pytest.mark.filterwarnings("ignore:.*is not in the training log")
def test_a_user_of_whom_nothing_was_learned_gets_the_new_users_list_less_their_own(fits):
    log = pd.read_csv(CASES / "one-click-users" / "log.csv", dtype=str).iloc[:, :2].set_axis(["user", "item"], axis=1)
    log.loc[len(log)] = "loner", "unshared"
    run(train=log, **QUICK | {"methods": "ease", "protocol": "implicit"})
    for model, fewest in ((refit("ease"), 184), (fit("ease"), 1)):
        top, for_anyone = model.recommend(), model.recommend("new", 99)
        assert top.groupby("user").score.max().min() > 0 and top.merge(log).empty
        as_new = [
            user
            for user, own in top.groupby("user")["item"]
            if own.tolist() == for_anyone["item"][~for_anyone["item"].isin(log["item"][log.user == user])][:10].tolist()
        ]
        assert "loner" in as_new and fewest <= len(as_new) < 400


@pytest.mark.slow
def test_recommend_never_holds_users_by_items(fits, monkeypatch):
    dataset = simulate(n_users=2000, n_items=8000, log_rows=20_000, test_rows=20_000).dataset
    run(train=frame_of(dataset.log), test=frame_of(dataset.unbiased), **QUICK)
    model = refit("bias")
    monkeypatch.setattr("mnar.bench.serving.formula._NUMBERS_AT_ONCE", 2**12)
    tracemalloc.start()
    assert len(model.recommend()) == 20_000
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2000 * 8000 * 8 / 4


@pytest.fixture
def model(fits):
    run(**two_files(), **QUICK)
    return fit("bias", save="model")


def test_the_command_writes_what_python_returns_a_part_at_a_time(model, monkeypatch, capsys):
    monkeypatch.setattr("mnar.bench.serving.formula._NUMBERS_AT_ONCE", 5)
    monkeypatch.setattr("mnar.bench.serving.model._ROWS_AT_ONCE", 7)
    assert (
        cli("recommend", "model", "--to", "top.csv", "-n", 3) == cli("recommend", "model", "--to", "a/top.parquet") == 0
    )
    assert "40 of 40 users" in capsys.readouterr().err
    pd.testing.assert_frame_equal(pd.read_csv("top.csv", dtype={"user": str, "item": str}), model.recommend(n=3))
    pd.testing.assert_frame_equal(pd.read_parquet("a/top.parquet"), model.recommend())


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    [
        "3\n12\n7\n",
        "user\n3\n12\n7",
        "\ufeffUser ID\r\n3\r\n\r\n 12 \r\n7\r\n3\r\n",
        "Spring campaign 2026\n\nusers\n3\n12\n7\n",
        'Kunde\n"3"\n"12"\n"7"\n',
        "name;customer_id\nAnn, B.;3\nBo;12\nCy;7\n",
        " user_id \n---------\n       3\n      12\n       7\n(3 rows)\n",
        ",user\n0,3\n1,12\n2,7\n",
        "# whom to write to\n3,\n12,\n7,\n",
    ],
)
def test_a_list_of_users_may_be_saved_in_any_usual_way(model, text):
    write("users.csv", text)
    write("items.txt", "item\n1\n2\n3\n4\n5\n6\n")
    assert cli("recommend", "model", "--to", "top.csv", "--users", "users.csv", "--items", "items.txt") == 0
    expected = model.recommend([3, 12, 7], items=range(1, 7))
    pd.testing.assert_frame_equal(pd.read_csv("top.csv", dtype={"user": str, "item": str}), expected)


def test_users_who_get_nothing_or_a_new_users_list_are_counted(model, capsys):
    rated = pd.concat(map(pd.read_csv, ("log.csv", "random.csv"))).query("item == 4").user.nunique()
    assert cli("recommend", "model", "--to", "top.csv", "--items", write("items.csv", "4")) == 0
    assert re.search(f"warning: .*no list.* {rated} user", capsys.readouterr().err)
    assert cli("recommend", "model", "--to", "top.csv", "--users", write("users.csv", "user\nnew\n3")) == 0
    assert re.search(r"\b1 of .*2 users.* new.*'new'", capsys.readouterr().err)


def test_a_request_that_cannot_be_meant_is_refused_and_loses_no_file(model, capsys):
    before = Path("log.csv").read_text()
    for flags, cause in [
        (["--to", "top.xlsx"], r"\.csv.*\.parquet"),
        (["--to", "log.csv", "--users", "log.csv"], r"log\.csv.*an input"),
        (["--to", "log.csv", "-n", 0], r"\bn\b.*1 or more"),
        (["--to", "log.csv", "--users", write("a.csv", "item\n1\n")], "named 'item'"),
        (["--to", "log.csv", "--users", write("b.csv", "1,2\n3,4\n")], "several columns"),
        (["--to", "log.csv", "--users", write("c.csv", "user\n")], "no rows"),
        (["--to", "log.csv", "--items", write("d.csv", "item\nx1\n")], "1 item.*none"),
        (["--to", "log.csv", "--items", "absent.csv"], r"absent\.csv.*read"),
    ]:
        assert cli("recommend", "model", *flags) == 2 and re.search(cause, capsys.readouterr().err), flags
    assert Path("log.csv").read_text() == before


@pytest.mark.filterwarnings("ignore:.*id 'NA'")
def test_ids_stay_text_on_their_way_through_every_file(fits, capsys):
    names = dict(enumerate([*ODD_IDS, *(f"id{number}" for number in range(40))]))
    frames = {part: pd.read_csv(file) for part, file in two_files().items()}
    frames = {
        part: rows.assign(user=rows.user.map(names), item=rows["item"].map(names)) for part, rows in frames.items()
    }
    with pytest.warns(RuntimeWarning, match=r"apostrophe.*3 ids.*Parquet"):
        run(**frames, **QUICK, write_pairs="pairs.csv")
    pairs = pd.read_csv("pairs.csv", dtype=str, keep_default_na=False)
    assert {"'=1+1", "'@f(1)", "-5", "'-x+y", *ODD_IDS[4:]} <= set(pairs.user) & set(pairs["item"])
    pairs.assign(score=range(len(pairs))).to_csv("scores.csv", index=False)
    run(**frames, **QUICK, scores="ours=scores.csv")
    fit("bias", save="model")
    for file in ("top.csv", "top.parquet"):
        assert cli("recommend", "model", "--to", file, "--users", "pairs.csv") == 0
        assert ("Parquet" in capsys.readouterr().err) == (file == "top.csv")
    exact = pd.read_parquet("top.parquet")
    pd.testing.assert_frame_equal(exact, load("model").recommend(exact.user))
    assert set(ODD_IDS) <= set(exact.user) and exact.user.nunique() == 40
    written = pd.read_csv("top.csv", dtype=str, keep_default_na=False)
    assert not written.user.str.match(r"[=@]|-x").any() and written.user.str.lstrip("'").tolist() == exact.user.tolist()


def test_a_list_of_ids_in_another_spelling_is_refused(fits):
    run(**two_files(), methods="bias", protocol="rating", trials=1, seeds=1, splits=1)
    model, padded = refit("bias"), [f"{number:06d}" for number in range(20)]
    for asked in ({"users": padded}, {"items": [*padded, "25"]}):
        with pytest.raises(InputError, match="leading zeros"):
            model.recommend(**asked)


def test_one_users_list_does_not_change_the_next_users(fits):
    run(**two_files(), methods="popularity", protocol="binary", trials=1, seeds=1, splits=1)
    model = refit("popularity")
    one_by_one = pd.concat([model.recommend(user, 5) for user in range(40)], ignore_index=True)
    pd.testing.assert_frame_equal(one_by_one, refit("popularity").recommend(n=5))
