"""The overall gain across datasets: its numbers, its interval's coverage, and what the report says of it."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import compiled, frame_of, page, plugin, write
from scipy import stats
from simulated_scores import ACROSS_DATASETS, overall_coverage

from mnar.bench import report, run
from mnar.datasets.sources.simulator import simulate
from mnar.reports.statistics.differences import Differences, holm, mean_of_independent

COLUMNS = "study,protocol,average,method,backbone,metric,datasets,gain,low,high,p,p_mf,mean_rank,verdict"
SETTINGS = {"methods": ["bias", "blend"], "baseline": "bias", "trials": 2, "splits": 3, "seeds": 1}


def dataset(name, seed, log_rows=1500):
    data = simulate(n_users=80, n_items=60, log_rows=log_rows, test_rows=1200 + 300 * seed, seed=seed).dataset
    write(f"{name}/dataset.toml", 'train = "log.csv"\ntest = "random.csv"')
    frame_of(data.log).to_csv(f"{name}/log.csv", index=False)
    frame_of(data.unbiased).to_csv(f"{name}/random.csv", index=False)
    return f"./{name}"


@pytest.fixture
def three():
    return [dataset(name, seed) for seed, name in enumerate("abc")]


def overall():
    return pd.read_csv("runs/report/across-datasets.csv")


def test_two_samples_give_welchs_test():
    rng = np.random.default_rng(0)
    first, second = rng.normal(1, 1, 5), rng.normal(0, 3, 12)
    parts = [Differences(*map(np.array, (x.mean(), stats.sem(x), len(x) - 1))) for x in (first, second)]
    found, expected = mean_of_independent(parts), stats.ttest_ind(first, -second, equal_var=False)
    low, high = expected.confidence_interval()
    assert (found.p, found.df, found.half_width) == pytest.approx((expected.pvalue, expected.df, (high - low) / 4))


@pytest.mark.slow
@pytest.mark.parametrize("datasets", ACROSS_DATASETS)
def test_the_interval_covers_the_true_overall_gain_about_95_times_in_100(datasets):
    assert 0.93 < overall_coverage(ACROSS_DATASETS[datasets], 150) < 0.985


def test_the_csv_file_follows_from_the_results_and_the_comparisons(fits, three):
    results = run(datasets=three, plugins=plugin(), **SETTINGS)
    found = overall()
    assert ",".join(found.columns) == COLUMNS and set(found.datasets) == {3} and set(found.average) == {1}
    pairs = pd.read_csv("runs/report/comparisons.csv")
    for protocol, metric, sign in (("binary", "ndcg@5", 1), ("rating", "mse", -1)):
        where = f"protocol == {protocol!r} and metric == {metric!r}"
        means = results.query(f"{where} and subset == 'unseen'").pivot_table("value", "method", "dataset")
        gains = (100 * sign * (means / means.loc["bias"] - 1)).mean(axis=1).drop("bias").sort_values(ascending=False)
        rows = found.query(where).set_index("method")
        assert rows.gain.to_dict() == pytest.approx(gains.to_dict()) and list(rows.index) == list(gains.index)
        ranks = (-sign * means).round(9).rank().mean(axis=1).drop("bias")
        assert rows.mean_rank.to_dict() == pytest.approx(ranks.to_dict())
        assert rows.p_mf.to_numpy() == pytest.approx(holm(rows.p.to_numpy()))
        assert ((rows.p < 0.05) == (rows.low * rows.high > 0)).all()
        assert ((rows.verdict == "worse") == ((rows.p_mf < 0.05) & (rows.gain < 0))).all()
        # The degrees of freedom can only rise, so the interval is a little narrower than those of its parts imply.
        both = "method in ['blend', 'bias'] and other_method in ['blend', 'bias']"
        parts = pairs.query(f"{where} and {both}").set_index("dataset")
        implied = np.linalg.norm(100 * (parts.high - parts.low) / means.loc["bias"]) / 3
        assert 0.7 * implied < rows.high["blend"] - rows.low["blend"] <= implied


def test_the_sentence_rules_out_the_highest_upper_bound_of_the_rows_without_random_rows(three, capsys):
    run(datasets=three, plugins=plugin(), protocol="rating", debug=True, **SETTINGS)
    bound = overall().query("method == 'item-mean'").high.item()
    assert bound < overall().query("method == 'blend'").high.item()
    for text in (" ".join(capsys.readouterr().out.split()), page(), Path("runs/report/index.html").read_text()):
        if bound > 0:
            assert bound <= float(re.search(r"more than ([\d.]+)", text)[1]) < 1.1 * bound
        else:
            assert "gains anything" in text
    assert Path("runs/report/figures/across-datasets-leaderboard-rating-overall.pdf").is_file()
    assert "Overfull" not in compiled(Path("runs/report/tables/across-datasets.tex").read_text())


def test_a_row_that_lacks_a_dataset_is_left_out_and_follows_the_others_in_the_summary(fits, three):
    run(datasets=three, protocol="rating", **SETTINGS)
    run(datasets=three[:2], protocol="rating", plugins=plugin(name="partial"), **SETTINGS)
    assert "partial" not in set(overall().method)
    names = re.findall(r"(?m)^\| (\w+)", page().split("## Gains on each dataset")[1].split("##")[0])
    assert names[-2] == "partial" and "Blend" in names  # the last line has the baseline's score


def test_averages_and_single_models_each_get_their_own_answer(fits, three):
    run(datasets=three[:2], protocol="rating", **SETTINGS)
    run(datasets=three, protocol="rating", average=2, **SETTINGS)
    assert set(overall()[["average", "datasets"]].itertuples(index=False, name=None)) == {(1, 2), (2, 3)}


def test_a_dataset_counts_once_however_often_it_was_run(fits, three):
    run(datasets=three[:2], protocol="binary", **SETTINGS)
    before = overall()
    run(datasets=three[0], protocol="binary", positive_above=2, **SETTINGS)
    run(datasets=three[1], protocol="binary", **SETTINGS | {"splits": 2})
    assert overall().equals(before)


def test_datasets_that_share_their_test_rows_count_once(fits, three):
    thin = dataset("thin", 0)
    pd.read_csv("a/log.csv").sample(700, random_state=0).to_csv("thin/log.csv", index=False)
    pd.read_csv("a/random.csv").sample(frac=0.9, random_state=0).to_csv("thin/random.csv", index=False)
    run(datasets=[thin, three[0]], protocol="rating", **SETTINGS)
    assert overall().empty and re.search("thin is left out.* a\\b", page())
    run(datasets=three[1], protocol="rating", **SETTINGS)
    assert set(overall().datasets) == {2} and re.search("thin is left out.* a\\b", page())


def test_a_dataset_with_another_baseline_is_left_out_and_the_report_says_so(fits, three):
    run(datasets=three[:2], protocol="rating", **SETTINGS)
    run(datasets=three[2], protocol="rating", **SETTINGS | {"baseline": "blend"})
    assert set(overall().datasets) == {2} and overall().method.is_unique
    assert re.search("c is left out.*baseline", page())


def test_one_split_gives_gains_without_intervals_and_rules_nothing_out(fits, three):
    run(datasets=three, protocol="rating", **SETTINGS | {"splits": 1})
    assert overall().gain.notna().all() and overall()[["low", "high", "p", "p_mf", "verdict"]].isna().all().all()
    assert "more than" not in page()


def test_the_answer_follows_the_baseline_and_goes_with_the_second_dataset(fits, three):
    run(datasets=three[:2], protocol="rating", **SETTINGS)
    report(baseline="blend")
    assert "bias" in set(overall().method) and "blend" not in set(overall().method)
    run(datasets=three[0], protocol="rating", out="alone", **SETTINGS)
    assert pd.read_csv("alone/report/across-datasets.csv").empty and "across-datasets" not in page("alone")
