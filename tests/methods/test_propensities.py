"""The propensity estimators, against their formulas, Coat's known values and scikit-learn."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import interactions, task_of, task_on
from sklearn.linear_model import LogisticRegression
from toy import OBSERVED, RATINGS, M, N

from mnar.methods.builtin.naive import Naive
from mnar.methods.propensities import ESTIMATORS, estimate, label_classes

TASK = task_of(interactions(RATINGS, OBSERVED), (N, M), sample=interactions(RATINGS))


@pytest.mark.parametrize("estimator", sorted(set(ESTIMATORS) - {"logged"}))
def test_inverse_propensities_sum_to_the_number_of_pairs(coat, estimator):
    task = replace(task_of(coat.log, (290, 300), sample=coat.unbiased), propensities=np.full(len(coat.log), 0.5))
    assert (1 / estimate(task, estimator, floor=0)).sum() == pytest.approx(290 * 300, rel=0.01)
    assert estimate(task, estimator, floor=0.9).min() >= 0.0719


def test_item_popularity_is_the_share_of_users_and_can_be_tempered():
    shares = OBSERVED.mean(0)[TASK.log.items]
    assert estimate(TASK, "item", floor=0) == pytest.approx(shares)
    assert np.ptp(estimate(TASK, "item", power=0.5, floor=0) / np.sqrt(shares)) == pytest.approx(0)


def test_coats_known_values(coat):
    task = task_of(coat.log, (290, 300), sample=coat.unbiased)
    by_rating = [estimate(task, "naive-bayes")[coat.log.labels == rating][0] for rating in range(1, 6)]
    assert by_rating == pytest.approx([0.0540, 0.0853, 0.0914, 0.1061, 0.1534], rel=0.005)
    assert estimate(task, "user-item") == pytest.approx(estimate(task, "item"))


def test_coats_own_propensities_are_taken_as_they_are(coat):
    task = task_on(coat, Naive, "rating")
    weights = 1 / estimate(task, "logged", floor=0)
    assert weights.sum() == pytest.approx(90_485.6, rel=2e-4)
    assert np.average(task.log.labels, weights=weights) == pytest.approx(2.3308, abs=2e-4)
    assert (1 / estimate(task, "logged", power=0.5, floor=0)).sum() == pytest.approx(90_485.6, rel=2e-4)


def test_logistic_agrees_with_scikit_learn():
    observed = np.random.default_rng(0).random((30, 20)) < np.linspace(0.15, 0.6, 20)
    features = np.hstack([np.eye(30).repeat(20, 0), np.tile(np.eye(20), (30, 1))])
    oracle = LogisticRegression(C=1e8, tol=1e-9, max_iter=5000).fit(features, observed.ravel())
    estimates = ESTIMATORS["logistic"](task_of(interactions(observed, observed), observed.shape))
    assert estimates == pytest.approx(oracle.predict_proba(features)[observed.ravel(), 1], abs=1e-4)


def test_continuous_labels_fall_into_five_equal_classes():
    labels = np.random.default_rng(0).random((20, 10))
    classes, shares = label_classes(task_of(interactions(labels), labels.shape, sample=interactions(labels)))
    assert np.bincount(classes).tolist() == [40] * 5
    assert shares == pytest.approx([0.2] * 5)
