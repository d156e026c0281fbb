"""Whole runs: what is searched and from where, each split's seeds, and a result that theory dictates."""

import json
import re
from dataclasses import dataclass, replace

import pandas as pd
import pytest
from helpers import SMALL, jobs_of, page, plugin, write

from mnar.bench import predictions, refit, run
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.bench.planning.search import Search
from mnar.datasets.sources.simulator import simulate
from mnar.methods import GradientMethod
from mnar.methods.space import Range
from mnar.studies.wording import settings_of

SHARED = ["dim", "biases", "lr", "decay", "resting_score", "count_penalty"]


def suite(keys):
    return write("suite.toml", f'[[study]]\nname = "s"\ndatasets = "simulated"\n{keys}')


def trials_of(method):
    trials = pd.read_csv("runs/trials.csv").query("method == @method")
    return pd.DataFrame(map(json.loads, trials.params)).assign(score=trials.score.to_numpy())


def test_a_search_starts_from_the_tuned_backbone(fits):
    keys = 'protocols = "binary"\ntrials = 7\nseeds = 1\nsplits = 1\n'
    keys += 'space = { max_steps = 10, resting_score = "tune", count_penalty = "tune" }\n'
    (plain_variant,) = set(run(suite(f"{keys}from_backbone = false"), methods="naive").variant)
    alone = trials_of("naive")
    tuned = alone.loc[alone.score.idxmax(), SHARED]
    assert alone.score.idxmax() > 0 and (alone.loc[0, ["resting_score", "count_penalty"]] == 0).all()

    fits.clear()
    results = run(suite(keys), methods=["cvib", "hei"])
    assert {method for method, _ in fits} == {"cvib", "hei"}  # the backbone's search was stored
    assert plain_variant not in set(results.query("method == 'cvib'").variant)
    for method, own, default in (("cvib", "alpha", 0.3), ("hei", "missing_weight", 0.01)):
        trials = trials_of(method)
        assert len(trials) == 7 and trials.loc[0, [own, "lr", "count_penalty"]].tolist() == [default, 0.03, 0]
        assert (trials.loc[1:4, SHARED] == tuned).all(axis=None) and trials[own].nunique() == 7
        assert not set(trials.lr[5:]) & set(alone.lr)


def setups(**options):
    tables = make_plan(Options(datasets=["simulated"], **options)).tables
    return {(table.protocol.name, cell.name, cell.backbone): cell for table in tables for cell in table.cells}


def test_resting_score_and_count_penalty_are_searched_but_under_the_papers_rules():
    on_request = {"resting_score", "count_penalty"}
    leaderboard = setups(suite=suite(""))
    on_mf = [cell for cell in leaderboard.values() if cell.backbone == "mf"]
    lacking = {(cell.name, name) for cell in on_mf for name in on_request - set(cell.method_spec.setup.space)}
    assert lacking == {("dr-v2", "resting_score")}  # which declares its own
    assert leaderboard["rating", "ips", "mf"].method_spec.setup.space["resting_score"] == Range(-1, 4)

    papers = setups(suite="paper-tables")
    asking = {key: on_request & set(cell.method_spec.setup.space) for key, cell in papers.items()}
    assert {key: names for key, names in asking.items() if names} == {
        ("binary", "mf-offset", "mf"): {"resting_score"},
        ("rating", "mf-offset", "mf"): {"resting_score"},
    }
    assert (
        papers["rating", "rdc", "ncf"].method_spec.backbone_alone == papers["rating", "naive", "ncf"].method_spec.setup
    )


def test_rows_with_a_sample_share_the_search_of_the_backbone():
    jobs = jobs_of(make_plan(Options(datasets=["simulated"], methods=["naive", "pooled"], protocol="binary", splits=1)))
    assert [
        [cell.name for follower in job.followers for _, cell in follower.cells] for job in jobs if job.followers
    ] == [["pooled"]]
    assert [cell.name for job in jobs if job.followers for _, cell in job.cells] == ["naive"]


def test_a_longer_search_shares_the_usual_one_of_the_backbone():
    plans = (
        make_plan(Options(datasets=["simulated"], methods=["ips"], trials=trials, splits=1)) for trials in (20, 50)
    )
    usual, longer = ({job.key for job in jobs_of(plan) if job.followers} for plan in plans)
    assert usual == longer and len(usual) == 2


def test_invpref_starts_from_its_authors_setting_on_ratings_unless_a_suite_says_otherwise():
    cells = setups(suite=suite('methods = "invpref"\nvariants.own = { method = "invpref", c_var = 1.0 }'))
    starts = [
        cells[protocol, name, "mf"].method_spec.setup.start
        for protocol in ("binary", "rating")
        for name in ("invpref", "own")
    ]
    assert [(start["c_var"], start["batch_size"]) for start in starts] == [(0.1, 0), (1, 0), (4.2, 1024), (1, 1024)]
    assert [start["max_steps"] for start in starts] == [500, 500, 2100, 2100]


def test_a_plugins_own_resting_score_is_kept():
    @dataclass
    class Own(GradientMethod):
        name = "own"
        resting_score: float = -2.0

    own = setups(suite="leaderboard", methods=["bias"], plugins=[Own])["binary", "own", "mf"].method_spec.setup
    assert own.start["resting_score"] == -2 and set(own.space) == set(SHARED) - {"resting_score"}


def test_each_split_has_its_own_seeds_and_counts_them_from_one(fits):
    results = run(**SMALL | {"splits": 2})
    seeds = [{spec.seed for _, spec in fits if spec.problem.split.number == split} for split in (0, 1)]
    assert seeds[0] == {1, 2, 100_000, 100_001} and len(seeds[1] - seeds[0]) == 4
    assert results.groupby("split").seed.unique().map(list).tolist() == [[1, 2], [1, 2]]
    rows = predictions("random", split=1, seed=2)
    assert refit("random", split=1, seed=2).predict(rows.user, rows.item).tolist() == rows.prediction.tolist()


@pytest.mark.parametrize("fault", ["np.empty(2**50)", "__import__('torch').empty(2**50)"])
def test_a_trial_without_memory_fails_its_cell(fits, fault):
    with pytest.warns(RuntimeWarning, match=r"item-mean \(.*\): .*out of memory"):
        results = run(**SMALL, plugins=[plugin(fit=f"self.prior == 5 or {fault}")])
    assert "item-mean" not in set(results.method)


def test_a_search_that_lost_trials_to_errors_says_so(fits):
    run(**SMALL, plugins=[plugin(fit="self.prior == 5 or 1 / 0")])
    assert re.search("fewer trials.*item-mean: 1 of 2 .*error", page())


@pytest.mark.slow
def test_with_true_propensities_reweighting_beats_the_unweighted_loss(fits, monkeypatch):
    """High ratings are logged more. So an unweighted fit predicts the log's mean, and a weighted one the true mean."""
    simulation = simulate(log_rows=18_000)
    known = replace(simulation, dataset=replace(simulation.dataset, propensities=simulation.propensities))
    monkeypatch.setattr("mnar.datasets.catalog.simulate", lambda: known)
    keys = """protocols = "rating"
        methods = "naive"
        variants.weighted = { method = "ips", propensity = "logged", power = 1, floor = 0 }
        space = { biases = true, dim = 5, max_steps = 100, patience = 0, lr = 0.05 }
        trials = 1
        rules = "papers"
        splits = 3"""
    run(suite(keys))
    (pair,) = (
        pd.read_csv("runs/report/comparisons.csv")
        .query("subset == 'all' and metric == 'mse' and method == 'weighted' and other_method == 'naive'")
        .itertuples()
    )
    assert pair.high < 0 and pair.p_mf < 0.05 and pair.verdict == "better"
    weighted, naive = ((rows.prediction - rows.label).mean() for rows in map(predictions, ("weighted", "naive")))
    assert abs(weighted) < naive / 2


def test_variants_that_differ_have_settings_that_say_how():
    edits = [
        "", "space = { dim = 5 }", "space = { dim = [5, 10] }", 'validation = "log"', "equal_rows = true",
        "from_backbone = false", 'ranking = "catalogue"', 'validation = "log"\nscore_all = true',
        'validation = "log"\nlog_alone = true',
    ]  # fmt: skip
    protocols = ["", "budget = 0.3", 'select_by = "mae"', 'gain = "positive"', 'f1 = "of-means"']
    study = '[[study]]\nname = "s"\ndatasets = "simulated"\nprotocols = "p"\nmethods = "naive"\n'
    protocol = '\n[[protocol]]\nname = "p"\nbase = "rating"\n'
    suites = [study + edit + protocol for edit in edits] + [study + protocol + edit for edit in protocols[1:]]
    tables = [make_plan(Options(write("s.toml", suite))).tables[0] for suite in suites]
    assert (
        len({table.identity.variant for table in tables})
        == len({repr(settings_of(table)) for table in tables})
        == len(suites)
    )


@pytest.mark.parametrize("failures", [0, 1, 10])
def test_the_trials_after_the_tenth_are_guided_whatever_befell_the_first_ten(failures):
    def third_batch(sign):
        search, told = Search({"x": Range(0.0, 1.0)}, {"x": 0.5}, 20, 0, {}), 0
        for _ in range(2):
            scores = [
                None if told + number < failures else sign * trial["x"] for number, trial in enumerate(search.ask())
            ]
            search.tell(scores)
            told += len(scores)
        return [trial["x"] for trial in search.ask()]

    follows_the_scores = third_batch(1) != third_batch(-1)
    assert follows_the_scores == (failures < 10)
