"""Blend, with the views, the log summary and the mixed model that it is made of."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import interactions, task_of, task_on, with_true_features
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import spearmanr

from mnar.datasets.dataset import Interactions
from mnar.datasets.sources.simulator import simulate
from mnar.methods import Effects, LogSummary, View, fit_mixed_model
from mnar.methods.builtin.blend import Blend
from mnar.methods.method import predict_as_matrix
from mnar.studies.metrics.auc import auc

DATA = simulate(150, 80, 3000, 4000).dataset


def fitted(task):
    method = Blend()
    method.fit(task)
    return method


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("graded", [False, True])
def test_the_mixed_model_recovers_planted_weights_and_offsets(seed, graded):
    rng = np.random.default_rng(seed)
    x, noise, ids = rng.normal(size=(20_000, 3)), rng.normal(size=(20_000, 10)), rng.integers(200, size=(2, 20_000))
    weights, offsets = np.array([0.8, -0.4, 0.0]), rng.normal(scale=0.7, size=200)
    p = expit(-1 + x @ weights + offsets[ids[0]])
    y = rng.binomial(4, p) / 4 if graded else rng.binomial(1, p).astype(float)
    groups = [Effects(ids[0], 0.3, n_ids=200), Effects(x, 0.3), Effects(ids[1], 0.3, n_ids=200), Effects(noise, 0.3)]
    c, (real, w, idle, _) = fit_mixed_model(groups, y)
    assert w == pytest.approx(weights, abs=0.06) and c == pytest.approx(-1 + offsets.mean(), abs=0.06)
    assert np.polyfit(real, offsets, 1)[0] == pytest.approx(1, abs=0.08)  # so they are shrunk by the right amount
    assert idle.std() < 0.06


def test_with_its_variances_held_the_mixed_model_is_the_penalised_optimum(monkeypatch):
    monkeypatch.setattr("mnar.methods.parts.mixed_model._PRIOR_WEIGHTS", 1e12)
    rng = np.random.default_rng(0)
    x, ids, y = rng.normal(size=(80, 2)), rng.integers(5, size=80), rng.binomial(1, 0.3, 80).astype(float)

    def objective(theta):
        s = theta[0] + x @ theta[1:3] + theta[3:][ids]
        return (np.logaddexp(0, s) - y * s).sum() + ((theta[1:3] - 0.2) ** 2).sum() / 0.02 + (theta[3:] ** 2).sum() / 2

    c, weights = fit_mixed_model([Effects(x, 0.1, mean=0.2), Effects(ids, 1.0, n_ids=5)], y)
    assert np.concatenate([[c], *weights]) == pytest.approx(minimize(objective, np.zeros(8)).x, abs=2e-3)


@pytest.mark.parametrize("shape", [(40, 12), (12, 40)])
def test_a_spectrum_is_that_of_the_dense_matrix(shape):
    rng = np.random.default_rng(0)
    y, logged = rng.random(shape), rng.random(shape) < 0.5
    log = LogSummary(task_of(interactions(y, logged), shape), y[logged], 5)
    u, s, vt = np.linalg.svd(y * logged / np.sqrt(np.outer(logged.sum(1) + 1, logged.sum(0) + 1)))
    tables = [table[:, :5] * s[:5] ** 1.5 for table in (u, vt.T)]
    lengths = [np.linalg.norm(table, axis=1, keepdims=True) for table in tables]
    users, items = (table / np.sqrt(n + 0.1 * n.mean()) for table, n in zip(tables, lengths, strict=True))
    view = log.spectrum("", log.liked, 5)
    assert np.allclose(view.users @ view.items.T, users @ items.T, atol=1e-4)


def test_a_sum_of_views_is_their_sum_in_fewer_columns():
    rng = np.random.default_rng(0)
    (a, b, c), (d, e, f) = rng.normal(size=(3, 6, 2)), rng.normal(size=(3, 4, 2))
    weighted = [(0.5, View("", a, d)), (-2, View("", b, d)), (3, View("", c, e)), (1, View("", c, f))]
    total, expected = View.of_sum(weighted), sum(weight * view.users @ view.items.T for weight, view in weighted)
    assert np.allclose(predict_as_matrix(total.at, np.arange(6), np.arange(4)), expected, atol=1e-5)
    assert total.items.shape == (4, 4)


@pytest.mark.parametrize(("counts", "mean_label"), [(-1.0, 0.0), (0.0, 1.0), (0.7, -0.7)])
def test_it_recovers_the_weights_planted_on_views_of_the_log(counts, mean_label):
    log, rng = DATA.log.binarised(3), np.random.default_rng(0)
    n = np.bincount(log.items)
    views = np.log1p(n), np.bincount(log.items, log.labels - log.labels.mean()) / (n + 5)
    x = np.column_stack([(view - view.mean()) / view.std() for view in views])
    truth = np.tile(expit(x @ (counts, mean_label)), (150, 1))
    task = task_of(log, truth.shape, "binary", interactions(rng.binomial(1, truth), rng.random(truth.shape) < 0.7))
    p = fitted(task).predict_catalogue(np.arange(150), 80)
    assert np.linalg.lstsq(x, np.log(p / (1 - p)).mean(0))[0] == pytest.approx((counts, mean_label), abs=0.12)
    assert sum(task.worth.values()) == pytest.approx(1, abs=1e-3)
    assert sum(share for name, share in task.worth.items() if name.startswith("Item")) > 0.85
    if not counts * mean_label:
        assert max(task.worth, key=task.worth.get) == (
            "Item: numbers of rows, likes and dislikes" if counts else "Item: mean label"
        )


@pytest.mark.slow
@pytest.mark.parametrize("protocol", Blend.protocols)
@pytest.mark.parametrize("seed", range(3))
def test_two_dozen_random_rows_give_a_sound_model(protocol, seed):
    task = task_on(DATA, Blend, protocol)
    few = task.sample.where(np.random.default_rng(seed).permutation(len(task.sample)) < 24)
    predictions = fitted(replace(task, sample=few)).predict(DATA.unbiased.users, DATA.unbiased.items)
    assert auc(DATA.unbiased.labels > 3, predictions) > 0.68
    assert predictions.mean() == pytest.approx(few.labels.mean(), abs=0.15 * np.ptp(task.label_range))


def test_too_few_rows_and_rows_of_one_class_are_refused():
    task = task_on(DATA, Blend, "binary")
    for kept, cause in (
        (np.arange(len(task.sample)) < 19, "at least 20.*19"),
        (task.sample.labels > 0, "same label"),
    ):
        with pytest.raises(ValueError, match=cause):
            fitted(replace(task, sample=task.sample.where(kept)))


def test_labels_with_a_heavy_tail_or_another_unit_are_predicted_as_well():
    def predictions(change):
        task = task_on(DATA, Blend, "rating")
        log, sample = (Interactions(rows.users, rows.items, change(rows.labels)) for rows in (task.log, task.sample))
        method = fitted(replace(task, log=log, sample=sample, label_range=(change(1.0), change(5.0))))
        return method.predict(DATA.unbiased.users, DATA.unbiased.items)

    assert np.allclose(predictions(lambda y: 1000 * y - 7), 1000 * predictions(lambda y: y) - 7, atol=1)
    assert spearmanr(predictions(lambda y: 10**y), DATA.unbiased.labels).statistic > 0.5


def test_an_admitted_item_is_scored_like_a_known_one_with_its_features_and_no_history():
    data = with_true_features(simulate(150, 80, 3000, 4000))
    without_last = {part: (rows := getattr(data, part)).where(rows.items < 79) for part in ("log", "unbiased")}
    method = fitted(task_on(replace(data, **without_last), Blend, "binary"))
    method.admit_items(data.item_features[[0, 79]])
    scores = pickle.loads(pickle.dumps(method)).predict_catalogue(np.arange(150), 82)
    assert np.allclose(scores[:, 81], scores[:, 79], atol=1e-5) and not np.allclose(scores[:, 80], scores[:, 79])
    assert np.allclose(scores, predict_as_matrix(method.predict, np.arange(150), np.arange(82)), atol=1e-5)
