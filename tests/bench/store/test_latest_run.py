"""Which of a store's runs `fit` and `table` take, and what they say of it."""

import re
import shlex
import shutil
from pathlib import Path

import pandas as pd
import pytest
from helpers import cli, two_files, write

from mnar.bench import InputError, fit, load, predictions, run
from mnar.bench.store.reading import open_results
from mnar.reports.topics.summary import summary_of

QUICK = {"methods": ["bias", "blend"], "trials": 1, "seeds": 1, "splits": 1}
pytestmark = pytest.mark.usefixtures("fits")


def files_of(shop, seed):
    """A log and random rows whose item ids start with the shop's name."""
    two_files(seed=seed)
    for name in ("log.csv", "random.csv"):
        rows = pd.read_csv(name)
        write(f"{shop}/{name}", rows.assign(item=shop + rows["item"].astype(str)).to_csv(index=False))
    return {"train": f"{shop}/log.csv", "test": f"{shop}/random.csv"}


def shop_of(model):
    return model.recommend(0, 1)["item"][0].rstrip("0123456789")


@pytest.mark.slow
def test_fit_and_table_take_the_latest_run_and_name_its_files(capsys):
    coats = files_of("coats", 0)
    run(**coats, **QUICK)
    run(**files_of("shoes", 1), **QUICK, protocol="rating")
    capsys.readouterr()
    assert cli("fit", "blend", "--save", "model") == 0 and shop_of(load("model")) == "shoes"
    assert str(Path("shoes/random.csv")) in capsys.readouterr().out
    assert cli("table", "--format", "md") == 0
    table, said = capsys.readouterr()
    assert "shoes/log" in table and "coats" not in table + said and str(Path("shoes/log.csv")) in said
    run(**coats, **QUICK)  # it trains nothing, and is the latest again
    assert shop_of(fit("blend")) == "coats"


def test_a_rerun_with_more_splits_needs_no_choice():
    files = two_files()
    run(**files, **QUICK, protocol="rating")
    run(**files, **QUICK | {"splits": 2}, protocol="rating")
    assert cli("fit", "bias", "--save", "model") == cli("table") == 0 and len(predictions("bias", split=1))


def test_a_method_that_the_latest_data_lacks_is_offered_and_not_taken(capsys):
    run(**files_of("coats", 0), **QUICK, protocol="binary")
    run(**files_of("shoes", 1), **QUICK | {"methods": "bias"}, protocol="binary")
    assert cli("fit", "blend", "--save", "model") == 2 and not Path("model").exists()
    ((flags, words),) = re.findall(r"(?m)^  (--.*)  for (.*)", capsys.readouterr().err)
    assert "coats/log" in words and cli("fit", "blend", "--save", "model", *shlex.split(flags)) == 0
    assert shop_of(load("model")) == "coats"


def test_the_datasets_of_one_run_are_a_choice_whose_flags_work(capsys):
    run(**files_of("coats", 0), datasets="simulated", **QUICK, protocol="binary")
    assert cli("fit", "bias", "--save", "model") == 2
    choices = re.findall(r"(?m)^  (--.*)  for ", capsys.readouterr().err)
    assert choices == ["--dataset simulated", "--dataset log"]
    assert cli("fit", "bias", "--save", "model", *choices[1].split()) == 0 and shop_of(load("model")) == "coats"


@pytest.mark.parametrize("rescale", [lambda stars: 2 * stars, lambda stars: 20 * stars - 7, lambda stars: stars + 3])
@pytest.mark.parametrize("in_place", [False, True])
def test_fit_refuses_labels_on_another_scale_unless_it_is_given_their_threshold(rescale, in_place):
    run(train=two_files()["train"], **QUICK | {"methods": "bias"}, protocol="binary")
    rows, newer = pd.read_csv("log.csv"), {} if in_place else {"train": "newer.csv"}
    rows.assign(rating=rescale(rows.rating)).to_csv(newer.get("train", "log.csv"), index=False)
    with pytest.raises(InputError, match="--positive-above"):
        fit("bias", **newer)
    rescaled = fit("bias", **newer, positive_above=rescale(3)).recommend()
    rows.to_csv("log.csv", index=False)
    pd.testing.assert_frame_equal(rescaled, fit("bias").recommend())


def test_fit_takes_a_scale_that_has_only_grown_a_little():
    rows = pd.read_csv(two_files()["train"]).assign(rating=lambda rows: 7.3 * rows.rating + rows.user / 10)
    run(train=rows, positive_above=25, **QUICK | {"methods": "bias"}, protocol="rating")
    rows.loc[0, "rating"] = 1.2 * rows.rating.max()
    assert len(fit("bias", train=rows).recommend(0, 3)) == 3


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(stale|left out)")
def test_a_rerun_with_biased_test_gets_a_table_of_its_own():
    given = two_files() | QUICK | {"methods": ["naive", "blend"], "protocol": "rating"}
    first, again = run(**given), run(**given, biased_test=True)
    assert "blend" in set(first.method) - set(again.method) and set(first.variant).isdisjoint(again.variant)
    assert set(pd.read_csv("runs/stale.csv").variant) == set(first.variant), "what it was told no longer holds"
    run(datasets="simulated", **QUICK | {"methods": "naive", "protocol": "rating"})
    with open_results(Path("runs")) as results:
        summarised, _ = summary_of(results).columns
    assert summarised.table.variant == again.variant[0]
    shutil.rmtree("runs")
    assert run(**given, biased_test=True).equals(again)
