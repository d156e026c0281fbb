"""`bench data export`, and the scores of a library that was tuned on each split apart."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, two_files, write

from mnar.bench import InputError, predictions, run
from mnar.datasets.catalog import Catalog

QUICK = {"datasets": "simulated", "methods": "bias", "trials": 1, "seeds": 1, "splits": 2}


def exported(*flags):
    assert cli("data", "export", "simulated", "--to", "out", "--splits", 2, *flags) == 0
    return {file.stem: pd.read_csv(file, dtype={"user": str, "item": str}) for file in Path("out").iterdir()}


def pairs_in(frame):
    return set(zip(frame.user, frame["item"], strict=True))


@pytest.mark.parametrize("protocol", ["binary", "rating", "implicit"])
def test_each_split_gets_the_validation_rows_of_a_run_and_none_of_its_test_labels(fits, protocol):
    files, data = exported("--protocol", protocol), Catalog.at(None).load("simulated")
    assert set(files) == {"log", "validation-0", "validation-1", "pairs"}
    assert list(files["pairs"]) == ["user", "item", "split"]
    logged, random = (
        dict(zip(zip(data.user_ids[rows.users], data.item_ids[rows.items], strict=True), rows.labels, strict=True))
        for rows in (data.log, data.unbiased)
    )
    clicks = {pair for pair, label in logged.items() if label > data.positive_above}
    assert pairs_in(files["log"]) == (clicks if protocol == "implicit" else set(logged))

    run(**QUICK | {"methods": "random"}, protocol=protocol)
    for split in range(2):
        validation, tested = files[f"validation-{split}"], pairs_in(predictions("random", split=split))
        assert pairs_in(files["pairs"].query(f"split == {split}")) == tested
        assert set(random) - tested - set(logged) <= pairs_in(validation) <= set(random) - tested
        assert validation.label.tolist() == [random[row.user, row.item] for row in validation.itertuples()]


def test_the_printed_command_gives_each_split_its_own_scores(fits, capsys):
    pairs = exported()["pairs"]
    command = shlex.split(capsys.readouterr().out.splitlines()[-1])
    assert cli(*command[1:]) == 2 and "column named score" in capsys.readouterr().err
    scores = pairs.assign(score=np.random.default_rng(0).random(len(pairs)))
    scores.to_csv("out/pairs.csv", index=False)
    assert cli(*command[1:], "--methods", "bias", "--trials", 1) == 0
    for split in range(2):
        both = predictions("mine", split=split).merge(scores.query(f"split == {split}"))
        assert len(both) > 1000 and both.prediction.to_numpy() == pytest.approx(both.score.to_numpy())

    with pytest.raises(InputError, match=r"no row .*split 2"):
        run(**QUICK | {"splits": 3}, protocol="binary", scores={"mine": scores})
    with pytest.raises(InputError, match=r"lacks 1 of .* in split 1"):
        run(**QUICK, protocol="binary", scores={"mine": scores[:-1]})


@pytest.mark.parametrize("split", ["test", 7])
def test_another_column_named_split_changes_nothing(fits, split):
    options = two_files() | {"methods": "bias", "protocol": "binary", "trials": 1, "seeds": 1, "splits": 2}
    pairs = pd.read_csv("random.csv")[["user", "item"]]
    scores = pairs.assign(score=np.random.default_rng(0).random(len(pairs)))
    scores.assign(split=split).to_csv("marked.csv", index=False)
    assert run(**options, scores={"a": "marked.csv"}).equals(run(**options, scores={"a": scores}, out="plain"))


def test_it_may_be_repeated_but_replaces_no_other_file(capsys):
    first = exported()
    assert exported()["pairs"].equals(first["pairs"])
    own = write("out/log.csv", "user,item,rating\n1,2,3\n").read_text()
    assert cli("data", "export", "simulated", "--to", "out") == 2 and "log.csv" in capsys.readouterr().err
    assert Path("out/log.csv").read_text() == own and not Path("out/validation-4.csv").exists()
    assert cli("data", "export", "simulated", "--to", "out/log.csv") == 2
    assert cli("data", "export", "simulted", "--to", "other") == 2 and not Path("other").exists()
