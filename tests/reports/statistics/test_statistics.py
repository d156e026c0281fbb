"""The paired tests keep their error rates on simulated scores, and agree with textbook tests where those apply."""

import numpy as np
import pytest
from scipy import optimize, stats
from simulated_scores import DESIGNS, Design, compared, false_alarms, power, scores
from simulated_weights import WEIGHTS, misses

from mnar.reports.statistics.differences import holm, holm_against_baseline, holm_over_all_pairs
from mnar.studies.weights import tail_index


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_false_alarms_stay_near_the_level(design):
    rates = false_alarms(DESIGNS[design], 300)
    assert rates.pop("the most erratic pair") <= 0.125  # half of it in each direction, and a claim has one
    del rates["tables with a likely against the baseline"]  # "likely" makes no promise for a whole table
    assert max(rates.values()) <= 0.085  # 6%, and two standard errors of 300 repeats


@pytest.mark.slow
@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize(("rows", "share"), [(750, 0.2), (5000, 0.8)])
def test_intervals_that_are_shown_hold_the_truth_under_heavy_weights(weights, rows, share):
    missed, is_shown = misses(weights, rows, share, 1, 200)
    assert (missed & is_shown).sum() <= 0.1 * is_shown.sum() + 3  # the 3 are for designs that show only a few
    if weights in ("Log-normal, σ = 1", "Pareto, α = 2", "Pareto, α = 1.2, clipped at 20") and rows == 5000:
        assert is_shown.mean() > 0.9


@pytest.mark.parametrize("alpha", [0.8, 1.2, 2])
def test_the_tail_index_of_paretos_law_is_one_over_alpha(alpha):
    weights = stats.pareto(alpha).rvs(100_000, random_state=0)
    assert tail_index(weights) == pytest.approx(1 / alpha, rel=0.1)


def test_a_real_difference_is_found():
    assert min(power(DESIGNS["12 methods, 5 splits, like Coat"], 100).values()) > 0.8


def test_seeds_that_splits_share_would_otherwise_raise_false_alarms():
    rng, design = np.random.default_rng(0), Design(2, 5, 5, by_user=0.02, by_seed=0.025, splits_share_seeds=True)
    columns = [scores(rng, design, 0) for _ in range(200)]
    as_nested, as_shared = (
        np.mean([compared(*column, splits_share_seeds=known).p[0, 1] < 0.05 for column in columns])
        for known in (False, True)
    )
    assert as_shared <= 0.08 < 0.2 < as_nested


@pytest.mark.parametrize("shape", [(1, 1, 200), (4, 1, 1)])
def test_with_one_source_of_variation_it_is_the_paired_t_test(shape):
    first, second = values = np.random.default_rng(0).normal(size=(2, *shape))
    found = compared(np.broadcast_to(values, (2, 4, 1, shape[2])), np.ones((4, shape[2])))
    expected = stats.ttest_rel(first.ravel(), second.ravel())
    low, high = expected.confidence_interval()
    assert (found.estimate[0, 1], found.half_width[0, 1]) == pytest.approx(((low + high) / 2, (high - low) / 2), 1e-5)
    assert found.p[0, 1] == pytest.approx(expected.pvalue, 1e-5)


def test_with_weights_it_agrees_with_a_bootstrap_of_users():
    rng = np.random.default_rng(0)
    values, weights = rng.exponential(size=(2, 1, 1, 400)), rng.integers(0, 9, (1, 400)).astype(float)
    drawn = rng.integers(400, size=(4000, 400))
    replicates = np.average((values[0] - values[1])[0, 0][drawn], weights=weights[0][drawn], axis=1)
    found = compared(values.repeat(2, axis=1), weights.repeat(2, axis=0))
    assert found.half_width[0, 1] == pytest.approx(1.96 * replicates.std(), rel=0.04)


def test_the_variance_is_that_of_a_two_way_analysis():
    """Users and splits are crossed random effects, so their interaction is in both mean squares, and counts once."""
    rng, splits, users = np.random.default_rng(0), 6, 300
    gaps = rng.normal(0, 0.6, (splits, 1)) + rng.normal(0, 1, users) + rng.normal(0, 3, (splits, users))
    residuals = gaps - gaps.mean(0) - gaps.mean(1, keepdims=True) + gaps.mean()
    interaction = (residuals**2).sum() / (splits - 1) / (users - 1)
    expected = gaps.mean(0).var(ddof=1) / users + gaps.mean(1).var(ddof=1) / splits - interaction / splits / users
    found = compared(np.array([gaps, 0 * gaps])[:, :, None], np.ones((splits, users)))
    df = optimize.brentq(lambda df: stats.t.ppf(0.975, df) - found.half_width[0, 1] / expected**0.5, 1, 1000)
    assert found.p[0, 1] == pytest.approx(2 * stats.t.sf(abs(gaps.mean()) / expected**0.5, df), 1e-4)


def test_the_variance_of_two_splits_is_shrunk_towards_the_column_but_not_towards_an_erratic_row():
    values, weights = scores(np.random.default_rng(0), Design(12, 2, 1, by_user=0.01, by_seed=0.01), 0)
    alone = np.median([compared(values[at : at + 2], weights).half_width[0, 1] for at in range(0, 12, 2)])
    together = np.median(compared(values, weights).half_width)
    values[0, 0, 0] += 1
    assert together < 0.7 * alone
    # That row's runs now lie a hundred sds apart. The plain mean of the column would widen the others over tenfold.
    assert np.median(compared(values, weights).half_width[1:, 1:]) < 3 * together


def test_a_method_never_differs_from_its_copy():
    (values,), weights = scores(np.random.default_rng(0), Design(1, 5, 5), 0)
    found = compared([values, values], weights)
    assert (found.estimate[0, 1], found.p[0, 1]) == (0, 1) and found.half_width[0, 1] < 1e-6


def test_corrections_by_hand():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
    p = np.array([[1, 0.04, 0.01, 0], [0.04, 1, 0.5, 0], [0.01, 0.5, 1, 0], [0, 0, 0, 1]])
    assert holm_against_baseline(p, 0) == pytest.approx([1, 0.04, 0.02, 0])
    assert holm_over_all_pairs(p)[[0, 0, 1, 2], [1, 2, 2, 1]] == pytest.approx([0.08, 0.03, 0.5, 0.5])
