import itertools

import numpy as np
import pytest
from helpers import interactions
from sklearn import metrics as oracle

from mnar.reports.schema import PER_USER as STORED_LAYOUT
from mnar.studies.metrics.ranking import PER_USER, score


def one_user(labels, scores, label_range=(0, 1), above=0.5):
    return score(interactions([labels]), np.array(scores, float), 1, label_range, above).overall


@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_scikit_learn_under_ties(seed):
    rng = np.random.default_rng(seed)
    observed = rng.random((12, 15)) < 0.6
    observed[:, :2], observed[3] = True, False
    rows = interactions(rng.integers(0, 6, observed.shape) * (rng.random((12, 1)) > 0.2), observed)
    predictions = rng.normal(2.5, 2, len(rows)).round(seed % 3)
    found = score(rows, predictions, 12, (0, 5), 3).overall

    users = [rows.users == user for user in range(12) if rows.labels[rows.users == user].any()]
    ndcg = np.mean([oracle.ndcg_score([rows.labels[own]], [predictions[own]], k=5) for own in users])
    assert found["ndcg@5"] == pytest.approx(ndcg)
    assert found["auc"] == pytest.approx(oracle.roc_auc_score(rows.labels > 3, predictions))
    assert found["mse"] == pytest.approx(oracle.mean_squared_error(rows.labels, predictions.clip(0, 5)))
    assert found["mae"] == pytest.approx(oracle.mean_absolute_error(rows.labels, predictions.clip(0, 5)))


@pytest.mark.parametrize("seed", range(20))
def test_ties_get_the_mean_over_all_their_orders(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 8)
    labels, scores = np.append(rng.integers(0, 2, size - 1), 1), rng.integers(0, 3, size)
    orders = (sorted(order, key=lambda row: -scores[row]) for order in itertools.permutations(range(size)))
    hits = np.mean([labels[order[:5]].sum() for order in orders])
    found = one_user(labels, scores)
    assert found["precision@5"] == pytest.approx(hits / 5)
    assert found["recall@5"] == pytest.approx(hits / labels.sum())


def test_hand_worked_rankings():
    assert one_user([0, 1, 0], [3, 2, 1])["ndcg@5"] == pytest.approx(0.6309, abs=1e-4)
    assert one_user([3, 5, 1], [3, 2, 1], (1, 5), 3)["ndcg@5"] == pytest.approx(0.900154, abs=1e-6)


def test_a_constant_model_gains_nothing_from_row_order():
    first, last = one_user([1, 1, 0, 0, 0, 0, 0], [0.3] * 7), one_user([0, 0, 0, 0, 0, 1, 1], [0.3] * 7)
    assert first == pytest.approx(last)
    assert first["auc"] == 0.5


def test_an_item_outside_a_users_test_rows_is_no_negative():
    rows = interactions([[1, 0, 0], [0, 1, 0]], [[1, 1, 0], [1, 1, 0]])
    low, high = (score(rows, np.array([2.0, 1.0, third])[rows.items], 2, (0, 1), 0.5) for third in (-9, 9))
    assert low.overall["ndcg@5"] == high.overall["ndcg@5"] == pytest.approx((1 + 0.6309) / 2, abs=1e-4)


def test_users_without_a_positive_are_left_out_of_rankings_only():
    scores = score(interactions([[1, 0], [0, 0]]), np.array([0.9, 0.1, 1, 1]), 2, (0, 1), 0.5)
    assert [scores.overall[name] for name in ("ndcg@5", "precision@5", "recall@5")] == [1, 0.2, 1]
    assert np.isnan(scores.per_user[:, 1]).tolist() == [False, True, True, True, False, False]
    assert PER_USER == STORED_LAYOUT
