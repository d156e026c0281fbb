"""The built-in metrics, against scikit-learn, brute force and rankings worked by hand."""

import itertools

import numpy as np
import pytest
from helpers import BUILT_IN, interactions, predicted, value_of
from sklearn import metrics as oracle


def random_rows(seed):
    """Ratings from 0 to 5, with ties among the predictions, a user without rows, and users without any gain."""
    rng = np.random.default_rng(seed)
    observed = rng.random((12, 15)) < 0.6
    observed[:, :2], observed[3] = True, False
    rows = interactions(rng.integers(0, 6, observed.shape) * (rng.random((12, 1)) > 0.2), observed)
    return rows, rng.normal(2.5, 2, len(rows)).round(seed % 3), [rows.users == user for user in np.unique(rows.users)]


@pytest.mark.parametrize("seed", range(25))
def test_agrees_with_scikit_learn_under_ties(seed):
    rows, predictions, users = random_rows(seed)
    labels, positive = rows.labels, rows.labels > 3
    mixed = [user_rows for user_rows in users if 0 < positive[user_rows].mean() < 1]
    expected = {
        "auc": oracle.roc_auc_score(positive, predictions),
        "gauc": np.mean([oracle.roc_auc_score(positive[user_rows], predictions[user_rows]) for user_rows in mixed]),
        "mse": oracle.mean_squared_error(labels, predictions.clip(0, 5)),
        "mae": oracle.mean_absolute_error(labels, predictions.clip(0, 5)),
    }
    assert {name: value_of(name, rows, predictions, (0, 5), 3) for name in expected} == pytest.approx(expected)

    gains = {"label": labels, "positive": 1.0 * positive, "exponential": 2**labels - 1}
    for k, gain in itertools.product((1, 5, 10, 1_000_000), gains):
        ranked = [user_rows for user_rows in users if gains[gain][user_rows].any()]
        ndcg = np.mean(
            [oracle.ndcg_score([gains[gain][user_rows]], [predictions[user_rows]], k=k) for user_rows in ranked]
        )
        assert value_of(f"ndcg@{k}", rows, predictions, (0, 5), 3, gain=gain) == pytest.approx(ndcg)


@pytest.mark.parametrize("seed", range(20))
def test_ties_get_the_mean_over_all_their_orders(seed):
    rng = np.random.default_rng(seed)
    size, k = rng.integers(1, 8), rng.integers(1, 9)
    labels, scores = np.append(rng.integers(0, 2, size - 1), 1), rng.integers(0, 3, size)
    orders = (sorted(order, key=lambda row: -scores[row]) for order in itertools.permutations(range(size)))
    hits = np.array([labels[order[:k]].sum() for order in orders])
    precision, recall = hits / k, hits / labels.sum()
    f1 = 2 * precision * recall / np.where(hits, precision + recall, 1)
    for name, expected in (("precision", precision), ("recall", recall), ("f1", f1)):
        assert value_of(f"{name}@{k}", interactions([labels]), scores) == pytest.approx(expected.mean())


def test_hand_worked_rankings():
    assert value_of("ndcg@5", interactions([[0, 1, 0]]), [3, 2, 1]) == pytest.approx(0.6309, abs=1e-4)
    assert value_of("ndcg@5", interactions([[3, 5, 1]]), [3, 2, 1], (1, 5), 3) == pytest.approx(0.900154, abs=1e-6)


@pytest.mark.parametrize("metric", ["ndcg@5", "precision@5", "recall@5", "f1@5", "auc", "gauc"])
def test_a_constant_model_gains_nothing_from_row_order(metric):
    labels = [1, 1, 0, 0, 0, 0, 0]
    first, last = (value_of(metric, interactions([ordered]), [0.3] * 7) for ordered in (labels, labels[::-1]))
    assert first == pytest.approx(last)


def test_an_item_outside_a_users_test_rows_is_no_negative():
    """The model likes item 2 best, and only the second user was shown it."""
    labels, by_item = [[1, 0, 0], [1, 0, 0]], np.array([2.0, 1.0, 9.0])
    rows = interactions(labels, [[1, 1, 0], [1, 1, 1]])
    measured = BUILT_IN.metric("ndcg@5").measure(predicted(rows, by_item[rows.items]))
    assert measured.by_user == pytest.approx([1, 0.6309], abs=1e-4)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [("skip", [1, 0.2, 1, 1 / 3]), ("zero", [0.5, 0.1, 0.5, 1 / 6]), ("one", [1, 0.1, 0.5, 1 / 6])],
)
def test_the_rules_for_users_without_a_positive(rule, expected):
    rows = predicted(interactions([[1, 0], [0, 0]]), [0.9, 0.1, 1, 1], users_without_positive=rule)
    measured = [BUILT_IN.metric(f"{name}@5").measure(rows) for name in ("ndcg", "precision", "recall", "f1")]
    assert [measurement.value for measurement in measured] == pytest.approx(expected)
    assert all(measurement.weights.tolist() == [1, rule != "skip"] for measurement in measured)


@pytest.mark.parametrize("metric", ["ndcg@3", "f1@3", "auc", "gauc", "mse", "mae"])
@pytest.mark.parametrize("seed", range(3))
def test_the_weighted_mean_over_users_is_the_value(metric, seed):
    rows, predictions, _ = random_rows(seed)
    measured = BUILT_IN.metric(metric).measure(predicted(rows, predictions, (0, 5), 3))
    assert np.average(measured.by_user, weights=measured.weights) == pytest.approx(measured.value)
    assert len(measured.weights) == len(set(rows.users)) <= rows.users.max()  # one user has no rows


@pytest.mark.parametrize("seed", range(3))
def test_a_users_part_in_the_auc_is_the_effect_of_weighting_that_user(seed):
    rows, predictions, users = random_rows(seed)
    measured = BUILT_IN.metric("auc").measure(predicted(rows, predictions, (0, 5), 3))
    for user, user_rows in enumerate(users):
        weights = np.ones(len(rows))
        weights[user_rows] += 1e-6
        slope = (oracle.roc_auc_score(rows.labels > 3, predictions, sample_weight=weights) - measured.value) / 1e-6
        assert measured.weights[user] * (measured.by_user[user] - measured.value) == pytest.approx(slope, abs=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_top_gives_each_users_highest_predictions_in_order(seed):
    rows, predictions, users = random_rows(seed)
    top = predicted(rows, predictions).top(4)
    assert top.predictions.tolist() == [
        value for user_rows in users for value in sorted(predictions[user_rows], reverse=True)[:4]
    ]
    row_of = {pair: row for row, pair in enumerate(zip(rows.users, rows.items, strict=True))}
    assert top.labels.tolist() == [rows.labels[row_of[pair]] for pair in zip(top.users, top.items, strict=True)]


def test_top_breaks_ties_without_favouring_early_items():
    rows = interactions(np.zeros((500, 4)))
    shares = np.bincount(predicted(rows, np.zeros(len(rows))).top(1).items) / 500
    assert shares == pytest.approx([0.25] * 4, abs=0.06)
