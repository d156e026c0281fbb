"""MF is searched once, no search repeats a setting, and a longer search reuses the trials of a shorter one."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, write

from mnar.bench import run, verify
from mnar.bench.planning.search import Search
from mnar.bench.store.reading import open_results
from mnar.methods.space import Choices, Range

QUICK = '[[study]]\nname = "quick"\nspace = { max_steps = 20 }\n'
ONE_SPLIT = SMALL | {"seeds": 1}
FEW_SETTINGS = """
from dataclasses import dataclass
from mnar.methods import tune
from mnar.methods.builtin.reference import Bias

@dataclass
class Few(Bias):
    name = "few"
    user_damping: float = tune(5.0, choices=(1.0, 5.0, 25.0))
    item_damping: int = tune(5, low=4, high=5)
"""


def trials_of(method, fits):
    return [fit for name, fit in fits if name == method and not fit.final]


def test_the_backbones_search_is_the_search_of_naive_and_the_others_start_from_it(fits):
    run(write("suite.toml", QUICK), **ONE_SPLIT | {"methods": ["naive", "ips"], "trials": 7})
    trials = pd.read_csv("runs/trials.csv")
    of_naive = trials[trials.method == "naive"]
    assert [json.loads(params) for params in of_naive.params] == [fit.params for fit in trials_of("naive", fits)]
    best = json.loads(of_naive.query("chosen == 1").params.item())
    assert len(of_naive) == 7 and best.items() <= trials_of("ips", fits)[1].params.items()


def test_a_longer_search_trains_only_its_further_trials(fits):
    settings = ONE_SPLIT | {"methods": ["naive", "ips"]}
    for trials, new in ((20, 20), (22, 2), (31, 9)):
        fits.clear()
        run(write("suite.toml", QUICK), **settings | {"trials": trials})
        assert [len(trials_of(method, fits)) for method in ("naive", "ips", "bias")] == [new] * 3


@pytest.mark.parametrize("seed", range(8))
def test_no_search_proposes_a_setting_twice(seed):
    """The backbone's choice fixes every parameter, so the four trials that start from it would all be alike."""
    rng = np.random.default_rng(seed)
    space = {"dim": Choices((5, 10, 20)), "layers": Range(1, int(rng.integers(2, 9))), "biases": Choices((False, True))}
    start = {"dim": 10, "layers": 1, "biases": False}
    trials = min(30, 6 * space["layers"].high)
    search = Search(space, start, trials, seed, {"dim": 20, "layers": 2, "biases": True})
    proposed = []
    while batch := search.ask():
        proposed += [tuple(params.values()) for params in batch]
        search.tell([params["dim"] - params["layers"] for params in batch])
    assert len(set(proposed)) == len(proposed) == trials
    assert proposed[:2] == [(10, 1, False), (20, 2, True)]


def test_a_small_space_is_tried_once_whole_and_its_search_can_be_reused_and_verified(fits, capsys):
    settings = ONE_SPLIT | {"methods": "few", "plugins": write("few.py", FEW_SETTINGS), "trials": 20}
    first = run(**settings)
    tried = [(fit.params["user_damping"], fit.params["item_damping"]) for fit in trials_of("few", fits)]
    assert sorted(tried) == [(user, item) for user in (1, 5, 25) for item in (4, 5)]
    assert f"needs {len(fits)} model fits" in capsys.readouterr().out
    fits.clear()
    assert run(**settings, tuned="runs", out="again").equals(first) and not trials_of("few", fits)
    assert set(verify("runs", methods="few", plugins="few.py", jobs=1).verdict) == {"same"}


@pytest.mark.parametrize(("space", "of_a_trial", "of_a_final_fit"), [("", 60, 100), ("space.patience = 50", 50, 50)])
def test_a_trial_waits_for_less_than_a_final_fit_unless_the_patience_is_set(fits, space, of_a_trial, of_a_final_fit):
    suite = write("suite.toml", f'[[study]]\nname = "overfits"\nspace.lr = 0.1\nspace.decay = 0.0\n{space}')
    run(suite, **ONE_SPLIT | {"protocol": "rating", "methods": "naive", "trials": 1})
    with open_results(Path("runs")) as results:
        (split,) = next(cell for cell in results.tables[0].cells if cell.method == "naive").splits
    waited = [10 * (len(fit.curve) - 1 - np.argmax(fit.curve)) for fit in (*split.trials, *split.finals)]
    assert waited == [of_a_trial, of_a_final_fit]  # it is validated every ten steps
