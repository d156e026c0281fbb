import numpy as np
import pytest
from scipy import stats

from mnar.reports.statistics.bootstrap import Sample, compare, holm

# The sd of a method's own effect per user, per split and per seed, and of its noise for a user in one fit.
DESIGNS = {
    "users dominate, 1 split": (1, 0.10, 0, 0.002, 0.05),
    "seeds dominate, 1 split": (1, 0.02, 0, 0.02, 0.05),
    "like Coat, 5 splits": (5, 0.10, 0.01, 0.005, 0.08),
    "splits dominate, 2 splits": (2, 0.05, 0.02, 0.005, 0.05),
    "splits dominate, 3 splits": (3, 0.05, 0.02, 0.005, 0.05),
    "splits dominate, 5 splits": (5, 0.05, 0.02, 0.005, 0.05),
}


def simulated(rng, design, shifts, users=230, seeds=5):
    splits, by_user, by_split, by_seed, noise = DESIGNS[design]
    shared = rng.normal(0.5, 0.25, users) + rng.normal(0, 0.03, (splits, 1, 1))
    weights = (rng.random((splits, users)) < 0.9).astype(float)
    sds = {(users,): by_user, (splits, 1, 1): by_split, (splits, seeds, 1): by_seed, (splits, seeds, users): noise}
    return [
        Sample(shared + shift + sum(rng.normal(0, sd, shape) for shape, sd in sds.items()), weights) for shift in shifts
    ]


def share_called_different(design, shifts, repeats):
    rng = np.random.default_rng(0)
    return np.mean([(compare(simulated(rng, design, shifts)).p_holm < 0.05).any() for _ in range(repeats)])


@pytest.mark.parametrize("design", DESIGNS)
def test_equal_methods_are_rarely_called_different(design):
    assert share_called_different(design, [0, 0], 300) <= 0.075  # 5%, and two standard errors of 300 repeats


def test_holm_keeps_the_error_of_a_whole_column_down():
    assert share_called_different("like Coat, 5 splits", [0] * 8, 100) <= 0.08


def test_a_real_difference_is_found_and_covered():
    rng = np.random.default_rng(0)
    found = [compare(simulated(rng, "like Coat, 5 splits", [0.05, 0])) for _ in range(100)]
    assert np.mean([each.p_holm[0, 1] < 0.05 and each.estimate[0, 1] > 0 for each in found]) > 0.9
    assert np.mean([abs(each.estimate[0, 1] - 0.05) < each.half_width[0, 1] for each in found]) > 0.9


@pytest.mark.parametrize("shape", [(1, 1, 200), (1, 6, 1), (4, 1, 1)])
def test_with_one_source_of_variation_it_is_the_paired_t_test(shape):
    first, second = np.random.default_rng(0).normal(size=(2, *shape))
    found = compare([Sample(values, np.ones((shape[0], shape[2]))) for values in (first, second)])
    low, high = stats.ttest_rel(first.ravel(), second.ravel()).confidence_interval()
    assert found.estimate[0, 1] == pytest.approx((low + high) / 2)
    assert found.half_width[0, 1] == pytest.approx((high - low) / 2, rel=0.06)


def test_a_method_never_differs_from_its_copy():
    (sample,) = simulated(np.random.default_rng(0), "like Coat, 5 splits", [0])
    found = compare([sample, sample])
    assert (found.estimate[0, 1], found.p_holm[0, 1]) == (0, 1)
    assert found.half_width[0, 1] < 1e-6


def test_holm_by_hand():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005, 0.6])) == pytest.approx([0.04, 0.09, 0.09, 0.025, 0.6])
