"""What a file's words, marks and ids mean. The files of `CASES` are made up, and each has its right value."""

import re
import shutil
import unicodedata
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, cli, compiled, every_format, frame_of, page, warnings_in, write

from mnar.bench import InputError, predictions, refit, run
from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.description import OwnData
from mnar.datasets.sources.simulator import simulate

ONCE = {"trials": 1, "seeds": 1, "splits": 1}
DATA = simulate(60, 50, 900, 1200).dataset
LOG, RANDOM = frame_of(DATA.log), frame_of(DATA.unbiased)


def dry_run(capsys, case, *flags, status=0):
    """Return a dry run's output, and its warnings or error. A flag that ends in .csv or .xlsx is the case's file."""
    flags = [CASES / case / flag if str(flag).endswith((".csv", ".xlsx")) else flag for flag in flags]
    assert cli("run", "--methods", "constant", "--dry-run", "--train", *flags) == status
    return capsys.readouterr()


@pytest.mark.parametrize("case", ["random-flag-reversed", "random-flag-by-value"])
def test_a_value_marks_the_random_rows(capsys, case):
    out, err = dry_run(capsys, case, "log.csv", "--random-column", "personalized=0")
    assert "log: 720 pairs" in out and "random rows: 480 pairs" in out and not err
    _, err = dry_run(capsys, case, "log.csv", "--random-column", "personalized=7", status=2)
    assert re.search(r"never '7'.*'[01]'", err)


def test_a_flag_that_is_not_true_in_the_random_rows(capsys):
    _, err = dry_run(capsys, "random-flag-reversed", "log.csv", "--random-column", "personalized")
    assert "fewer items" in err and "--random-column NAME=0" in err
    _, err = dry_run(capsys, "random-flag-by-value", "log.csv", "--random-column", "personalized", status=2)
    assert "line 2" in err and "--random-column NAME=VALUE" in err


def test_later_rows_are_not_called_unbiased(fits, capsys):
    _, err = dry_run(capsys, "later-rows-called-unbiased", "early.csv", "--test", "late.csv")
    assert "popularity" in err and "--biased-test" in err and "--split time" in err
    early, late = (shutil.copy(CASES / f"later-rows-called-unbiased/{name}.csv", ".") for name in ("early", "late"))
    assert (
        cli(
            "run",
            "--train",
            early,
            "--test",
            late,
            "--biased-test",
            "--protocol",
            "rating",
            "--trials",
            1,
            "--splits",
            1,
            "--seeds",
            1,
        )
        == 0
    )
    for text in every_format(capsys):
        assert "biased test rows" in text and not re.search(r"(?i)unbiased|at random|randomly|random.rows", text)
    assert "--biased-test --protocol" in page()
    compiled(next(Path("runs/report/tables").glob("*.tex")).read_text())
    with pytest.raises(InputError, match=r"log-only.*randomly shown"):
        run("log-only", train=early, test=late, biased_test=True)


def test_last_is_the_latest():
    log = Catalog.at(CASES).load("last-is-not-latest").log
    assert (len(log), (log.labels > 3).sum()) == (720, 223)


def test_zeros_for_unseen_pairs(capsys):
    _, err = dry_run(capsys, "unseen-pairs-as-zeros", "log.csv")
    assert re.search(r"unrated = 0.*dataset\.toml.* 540 rows", err)
    write("shop/dataset.toml", f'train = "{(CASES / "unseen-pairs-as-zeros/log.csv").as_posix()}"\nunrated = 0')
    assert len(Catalog.at(".").load("shop").log) == 540


def test_counts_are_no_stars(capsys):
    _, err = dry_run(capsys, "counts-as-stars", "log.csv", "--columns", "label=quantity", status=2)
    assert re.search("'quantity'.*star ratings", err) and "--positive-above" in err and "label=none" in err
    assert "720 pairs, 100.0% positive" in dry_run(capsys, "counts-as-stars", "log.csv", "--columns", "label=none").out
    for name in ("Star Rating", "my grade", "review_score"):
        run(train=LOG.rename(columns={"rating": name}), columns={"label": name}, dry_run=True)
    for name in ("click", "rating_count", "restarts"):
        with pytest.raises(InputError, match=f"'{name}'.*star ratings"):
            run(train=LOG.rename(columns={"rating": name}), columns={"label": name}, dry_run=True)


def test_one_id_in_two_spellings(capsys):
    _, err = dry_run(capsys, "one-id-two-spellings", "log.csv", "--test", "random.csv")
    assert re.search("40 item id.*letter case.*'CAFÉ AE'.*'café ae'", err)
    names = "café " + LOG["item"].astype(str)
    for other, cause in (
        (names.map(lambda name: unicodedata.normalize("NFD", name)), "accents"),
        (names.str.replace(" ", "\xa0"), "space"),
    ):
        with pytest.warns(RuntimeWarning, match=f"item id.*another id.*{cause}"):
            run(train=LOG.assign(item=names.where(LOG.user < 30, other)), dry_run=True)


def test_the_summary_shows_which_column_became_which(capsys):
    lines = LOG.assign(user="item" + LOG["item"].astype(str), item="user" + LOG.user.astype(str))
    out, _ = dry_run(capsys, "", write("log.txt", lines.to_csv(index=False, header=False)))
    assert re.search(r"user 'item\d+'.*item 'user\d+'", out)


@pytest.mark.parametrize("step", [1, 3])
def test_ids_that_start_at_0_and_at_1_by_chance_are_not_off_by_one(step):
    log, test = (rows.assign(item=rows["item"].where(rows["item"] < 2, step * rows["item"])) for rows in (LOG, RANDOM))
    last = log["item"].max()
    log, test = log.replace({"item": {last: last - 1}}).drop_duplicates(["user", "item"]), test[test["item"] > 0]
    with warnings.catch_warnings(action="error"):
        run(train=log, test=test, dry_run=True)


def test_labels_as_words(capsys):
    for flags in ([], ["--columns", "label=event"]):
        assert "--positive-labels" in dry_run(capsys, "labels-as-words", "log.csv", *flags, status=2).err
        out, _ = dry_run(capsys, "labels-as-words", "log.csv", *flags, "--positive-labels", "Cart., \uff50urchase")
        assert f"log: 720 pairs, {223 / 720:.1%} positive" in out and "negative labels: 'view'" in out
    _, err = dry_run(capsys, "labels-as-words", "log.csv", "--positive-labels", "cart,buy", status=2)
    assert re.search(r"positive label 'buy'.*log\.csv.*'view', 'cart', 'purchase'", err)


def test_a_purchase_after_views_is_positive_and_a_folder_says_it_all(fits):
    events = pd.concat([LOG.assign(rating="view")] * 2 + [LOG[LOG.rating > 3].assign(rating="buy")]).assign(
        shown="feed"
    )
    shown = RANDOM.assign(rating=np.where(RANDOM.rating > 3, "buy", "view"), shown="Random")
    write("shop/log.csv", pd.concat([events, shown]).to_csv(index=False))
    write(
        "shop/dataset.toml",
        'train = "log.csv"\npositive_labels = "buy"\nrandom_column = "shown=random"\nbiased_test = true',
    )
    dataset = Catalog.at(".").load("shop")
    assert dataset.log.labels.tolist() == (LOG.rating > 3).tolist() and dataset.biased_test
    run(train="shop/log.csv", positive_labels=["buy"], random_column="shown=random", methods="bias", **ONCE)
    stored = predictions("bias")
    assert refit("bias").predict(stored.user, stored.item) == pytest.approx(stored.prediction)


def test_a_workbook(capsys):
    out, err = dry_run(capsys, "workbook", "log.xlsx", "--test", "random.csv")
    assert "log: 720 pairs, 31.0% positive" in out and not warnings_in(err)


def test_a_table_of_features_in_a_workbook():
    items = pd.DataFrame({"item": range(50), "price": np.arange(50) * 1.25, "genre": ["a|b", "c"] * 25})
    items["added"] = pd.date_range("2024-01-01", periods=50)
    items.to_csv("items.csv", index=False)
    items.to_excel("items.xlsx", index=False, startrow=2)
    text, book = (load_own(OwnData("x", LOG, features={"item": Path(f"items.{kind}")})) for kind in ("csv", "xlsx"))
    assert text.feature_digest == book.feature_digest and "added" in book.item_feature_names


def test_a_workbook_as_people_keep_it(capsys):
    def save(**sheets):
        with pd.ExcelWriter("book.xlsx") as book:
            pd.DataFrame([["Exported by", "Ann"], ["Shop", "north"]]).to_excel(
                book, sheet_name="About", header=False, index=False
            )
            for name, rows in sheets.items():
                rows.to_excel(book, sheet_name=name, startrow=3, startcol=1, index=False)
                book.sheets[name]["A1"] = "Ratings, by user"
        return Path("book.xlsx").resolve()

    rows = LOG.assign(item=LOG["item"].map("{:03d}".format), note="two\nlines")
    out, _ = dry_run(capsys, "", save(Log=rows))
    assert f"sheet 'Log': {len(LOG)} rows" in out and "the item '0" in out
    _, err = dry_run(capsys, "", save(Log=rows.assign(rating=rows.rating.where(rows.index != 7, None))), status=2)
    assert re.search("sheet 'Log', row 12: .*label.*missing", err)
    assert re.search("sheets 'May'.*'June'", dry_run(capsys, "", save(May=rows, June=rows), status=2).err)
