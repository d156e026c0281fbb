"""With known propensities, a report says where reweighting pays and how accurate each estimator is."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, compiled, every_format, page, write
from known_results import cell, table

from mnar.bench import predictions, refit, run
from mnar.datasets.errors import InputError
from mnar.reports.formats import sheets
from mnar.reports.schema import EstimateFacts
from mnar.reports.topics.estimators import Accuracy
from mnar.reports.topics.known_truth import sentences_on

STUDY = """
[[study]]
name = "drawn"
datasets = ["simulated"]
protocols = ["rating"]
trials = 1
splits = 2
seeds = 1
"""
SUITE = (
    STUDY
    + """metrics = ["mse", "true-mse"]
methods = ["naive", "snips-ui", "snips-nb"]
variants."<b>$true_" = { method = "snips-ui", propensity = "logged" }
rises_with = ["label", "popularity"]
strengths = [2, 0]
space = { dim = 2, max_steps = 40 }
"""
)


def with_errors(**errors):
    """Return a table in which each named row has these MSEs at the strengths 0, 1 and 2."""
    kinds = {"naive": "", "oracle": "true", "guess": "from the log"}
    cells = [
        replace(
            cell(name, mean, noise=f"{name}{strength}"),
            data_values={"rises_with": "label", "strength": float(strength)},
            propensities=kinds[name],
            informed_row="oracle" if kinds[name] else "",
        )
        for name, means in errors.items()
        for strength, mean in enumerate(means)
    ]
    return replace(table(*cells), columns=["mse"], draws_its_log=True)


def test_the_answer_says_where_true_propensities_pay_and_what_estimates_keep():
    of = with_errors(naive=(1, 1, 2), oracle=(1, 0.8, 1.2), guess=(0.5, 1, 1.7))
    answer = " ".join(sentences_on(of))
    assert re.search(r"from strength 1 [^.]*label\.", answer)
    assert re.search(r"the log[^.%]* 25%", answer)  # of 20% + 40%
    rows = [[entry.text for entry in row] for row in sheets.grids_for(of)[0].blocks[0]]
    assert rows == [
        ["oracle", "true", "1 and 2", "+40.0%", "–", "100%"],
        ["guess", "from the log", "0 and 2", "+15.0%", "−25.0%", "25%"],
    ]


@pytest.mark.parametrize(("oracle", "onset"), [((1, 1, 1.5), "not shown"), ((1, 0.5, 1), "at strength 1 of")])
def test_a_gain_that_does_not_last_has_no_onset(oracle, onset):
    answer = " ".join(sentences_on(with_errors(naive=(1, 1, 1), oracle=oracle, guess=(1, 1, 1))))
    assert onset in answer and ("keep" in answer) == ("strength" in onset)


def test_one_split_names_no_strength_that_pays():
    of = with_errors(naive=(1, 1, 2), oracle=(1, 0.8, 1.2))
    of = replace(of, splits=1, cells=[replace(row, splits=row.splits[:1]) for row in of.cells])
    assert not sentences_on(of)
    assert [entry.text for entry in sheets.grids_for(of)[0].blocks[0][0]][2::3] == ["no verdict", "–"]


def test_an_estimators_accuracy_worked_on_paper():
    truths = np.array([[[10.0]], [[20.0]]])
    found = Accuracy(
        EstimateFacts("", "", "", ""), [None, None], np.array([[[9, 11, 13, 15]], [[10, 10, 13, 27]]]), truths
    )
    assert found.bias == pytest.approx([0.2, -0.25])
    assert found.spread == pytest.approx([np.sqrt(20 / 3) / 10, np.sqrt(198 / 3) / 20])
    assert found.rmse == pytest.approx(np.sqrt((0.36 + 0.745) / 8))
    assert found.picks == (1 + 0 + 0.5 + 1) / 4


@pytest.mark.slow
def test_a_suite_of_known_propensities_from_start_to_end(capsys):
    write("suite.toml", SUITE)
    assert cli("run", "--suite", "suite.toml", "--debug") == 0
    assert "Ran 72 " in capsys.readouterr().out  # 12 for each of 3 logs in 2 splits: strength 0 is shared
    assert cli("run", "--suite", "suite.toml", "--debug") == 0
    for text in every_format(capsys):
        assert "simulated labels and exposure" in text

    scores = pd.read_csv("runs/results.csv").query("metric == 'true-mse' and method == 'bias'")
    means = scores[scores.setting == "rises_with=label strength=2"].groupby("subset").value.mean()
    assert means["snips, true"] == pytest.approx(means["all"], rel=0.03) and means["naive"] < 0.5 * means["all"]
    shown = re.search(r"strength 2 by label \(.*?\| naive \| – \| (\S+)%", page(), re.DOTALL)[1]
    assert float(shown.replace("−", "-")) == pytest.approx(100 * (means["naive"] / means["all"] - 1), abs=1)
    assert "not in the log" not in page() and re.search(r"SNIPS-NB † \| from random rows \|.*\d%", page())
    assert "<b>$true_" not in Path("runs/report/index.html").read_text()
    assert len(list(Path("runs/report/figures").glob("*-strength.png"))) == 1
    cell_of = {"setting": "rises_with=label strength=2", "seed": 1, "split": 0}
    stored, model = predictions("snips-nb", **cell_of), refit("snips-nb", **cell_of)
    assert model.predict(stored.user, stored.item) == pytest.approx(stored.prediction.to_numpy(), abs=1e-5)
    assert "Overfull" not in compiled(next(Path("runs/report/tables").glob("drawn*.tex")).read_text())


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("strengths = [-1]", "strengths"),
        ('strengths = [1]\nrises_with = "lable"', "mean 'label'"),
        ('strengths = [1]\nexposure = "uniform"', "two ways"),
        ('metrics = ["true-mse"]', "needs .*'strengths'"),
        ('only_on = ["jester"]', "only on jester"),
    ],
)
def test_a_study_that_cannot_mean_anything_is_refused(keys, cause):
    write("suite.toml", f'{STUDY}methods = ["bias"]\n{keys}\n')
    with pytest.raises(InputError, match=cause):
        run(suite="suite.toml", dry_run=True)


def test_the_suite_runs_on_what_is_at_hand(capsys):
    assert cli("run", "--suite", "known-truth", "--dry-run", "--data-dir", "empty", "--splits", 1) == 0
    said = capsys.readouterr().out
    assert "Skipping kuairec-likes" in said and "Skipping jester" in said and "estimators on simulated" in said
