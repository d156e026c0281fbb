"""Log loss and ECE agree with other implementations, and are only ever given probabilities."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import BUILT_IN, SMALL, interactions, page, plugin, predicted, task_of, value_of, write
from scipy import stats
from simulated_scores import compared
from sklearn.calibration import calibration_curve
from sklearn.metrics import log_loss

from mnar.bench import fit, load, predictions, run
from mnar.bench.serving.tracing import formula_of
from mnar.datasets.errors import InputError
from mnar.methods.builtin.reference import Bias

METRICS = ["log-loss", "ece"]


def likes(seed, shape=(40, 25)):
    """Rows of labels, with probabilities that are too confident."""
    rng = np.random.default_rng(seed)
    p = rng.beta(1, 2, shape)
    return interactions(rng.random(shape) < 0.2 + 0.5 * p), p.ravel(), rng


@pytest.mark.parametrize("seed", range(5))
def test_they_agree_with_scikit_learn(seed):
    rows, p, rng = likes(seed)
    real, claimed = calibration_curve(rows.labels, p, n_bins=10, strategy="quantile")
    assert value_of("ece", rows, p) == pytest.approx(np.abs(real - claimed).mean())
    assert value_of("log-loss", rows, p) == pytest.approx(log_loss(rows.labels, p))

    weights = rng.exponential(size=len(p))
    weighted = replace(predicted(rows, p), weights=weights)
    gaps = pd.Series(weights * (p - rows.labels)).groupby(pd.qcut(p, 10, labels=False)).sum()
    assert BUILT_IN.metric("ece").measure(weighted).value == pytest.approx(gaps.abs().sum() / weights.sum())
    assert BUILT_IN.metric("log-loss").value(weighted) == pytest.approx(log_loss(rows.labels, p, sample_weight=weights))


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (13, 9)])
def test_the_order_of_tied_rows_does_not_matter(shape):
    rows, p, rng = likes(0, shape)
    assert value_of("ece", rows, np.full(len(p), 0.9)) == pytest.approx(abs(0.9 - rows.labels.mean()))
    order = rng.permutation(len(p))
    shuffled = interactions(rows.labels[order].reshape(shape))
    assert value_of("ece", shuffled, p.round(1)[order]) == pytest.approx(value_of("ece", rows, p.round(1)))


def test_a_certain_mistake_has_a_large_but_finite_loss():
    assert value_of("log-loss", interactions([[1, 0]]), [0, 0]) == pytest.approx(-np.log(1e-7) / 2)


@pytest.mark.parametrize("miscalibration", [0, 0.1])
def test_equally_calibrated_methods_seldom_get_a_verdict_in_ece(miscalibration):
    rng, p_values = np.random.default_rng(0), []
    for _ in range(600):
        signals = rng.uniform(-0.15, 0.15, (2, 200, 15))
        rows = interactions(rng.random((200, 15)) < 0.4 + signals.sum(0))
        guesses = 0.4 + miscalibration + signals.reshape(2, -1)  # each method knows one of the two signals
        by_user = np.array([BUILT_IN.metric("ece").measure(predicted(rows, p)).by_user for p in guesses])
        p_values.append(compared(by_user[:, None, None].repeat(2, axis=1), np.ones((2, 200))).p[0, 1])
    assert np.mean(np.less(p_values, 0.05)) < 0.08


@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_bias_predicts_probabilities_in_the_order_of_its_sums(share):
    rng = np.random.default_rng(0)
    chances = share * rng.exponential(size=(60, 1)) * rng.exponential(size=40)
    log = interactions(rng.random((60, 40)) < chances, rng.random((60, 40)) < 0.3)
    pairs = interactions(np.zeros((60, 40)))
    models = {protocol: Bias(0.1, 0.1) for protocol in ("binary", "rating")}
    for protocol, model in models.items():
        model.fit(task_of(log, (60, 40), protocol))
    p, sums = (model.predict(pairs.users, pairs.items) for model in models.values())
    assert sums.min() < 0 < p.min() and p.max() < 1
    assert stats.spearmanr(p, sums).statistic == pytest.approx(1)
    is_probability = np.abs(sums - 0.5) < 0.499
    assert is_probability.any() and np.array_equal(p[is_probability], sums[is_probability])
    assert formula_of(models["binary"], 60, 40).predict(pairs.users, pairs.items) == pytest.approx(p, rel=1e-9)


def test_every_built_in_method_for_likes_has_both_scores_on_coat(fits, coat):
    suite = write("suite.toml", '[[study]]\nname = "all"\nspace = { max_steps = 2 }')
    results = run(suite, datasets="coat", protocol="binary", metrics=METRICS, trials=1, splits=1, seeds=1)
    scored = results.query("subset == 'all'").pivot_table("value", "method", "metric")[METRICS]
    assert scored.notna().all().all() and len(scored) > 30
    of_bias = predictions("bias")
    assert scored.loc["bias", "log-loss"] == pytest.approx(log_loss(of_bias.label, of_bias.prediction))
    fit("bias").save("model.mnar")
    assert load("model.mnar").recommend().score.between(0, 1).all()


def test_a_method_that_predicts_no_probabilities_gets_no_score_and_the_report_says_why(fits):
    results = run(**SMALL, plugins=plugin(predict="3 * self.mean[items]"), metrics=METRICS)
    assert set(results.query("metric in @METRICS").method) == set(results.method) - {"item-mean"}
    assert sum("item-mean" in line and "probabilities" in line for line in page().splitlines()) == 2


def test_they_are_left_out_on_ratings_and_refused_if_there_are_only_ratings(fits):
    with pytest.warns(RuntimeWarning, match=r"log-loss.*rating"):
        results = run(**SMALL | {"protocol": None}, metrics="log-loss")
    assert set(results.query("metric == 'log-loss'").protocol) == {"binary"} != set(results.protocol)
    with pytest.raises(InputError, match=r"ece.*binary"):
        run(**SMALL | {"protocol": "rating"}, metrics=["mse", "ece"])


def test_log_loss_can_tune_on_likes_but_not_on_ratings(fits):
    suite = (
        '[[protocol]]\nname = "mine"\nbase = "{}"\nselect_by = "log-loss"\n[[study]]\nname = "s"\nprotocols = "mine"'
    )
    settings = SMALL | {"protocol": None}
    run(write("likes.toml", suite.format("binary")), **settings)
    assert pd.read_csv("runs/trials.csv").score.between(-2, -0.1).all()
    with pytest.raises(InputError, match="log-loss"):
        run(write("ratings.toml", suite.format("rating")), **settings)
