"""Logs that are drawn with known propensities, and the estimates of a model's true loss from them."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import interactions, spec_of, task_of

from mnar.datasets.dataset import Dataset, numbered_ids
from mnar.datasets.sources.simulator import simulate
from mnar.methods.propensities import estimate
from mnar.studies import estimate_loss
from mnar.studies.metrics import true_loss
from mnar.studies.splitters.base import Purpose
from mnar.studies.splitters.known_exposure import KnownExposure
from mnar.studies.splitters.split import make_split

SHAPE = (2000, 21)
LABELS = np.random.default_rng(0).integers(1, 6, SHAPE)


def matrix():
    """The higher an item's index, the more rows it has in the log."""
    users, items = np.indices(SHAPE)
    log, cells = interactions(LABELS, users <= items**2), interactions(LABELS)
    return Dataset("full", log, cells, *map(numbered_ids, SHAPE), (1, 5), 3, fully_observed=True)


def drawn(*exposure, protocol="rating", **changes):
    return make_split(matrix(), spec_of(protocol, splitter=KnownExposure(*exposure), **changes))


@pytest.mark.parametrize(("cause", "of_label", "of_item"), [("label", 1, 0), ("popularity", 0, 1), ("both", 1, 1)])
@pytest.mark.parametrize("strength", [0, 0.5, 1])
def test_cells_are_logged_as_often_as_the_rule_says(cause, of_label, of_item, strength):
    weights = 10.0 ** (strength * (of_label * (LABELS - 1) / 4 + of_item * np.arange(21) / 20))
    chances = 0.1 * weights / weights.mean()
    split = drawn(cause, strength)
    assert split.truth.chances == pytest.approx(chances.ravel())
    for groups, of_log in ((LABELS, split.log.labels.astype(int)), (np.indices(SHAPE)[1], split.log.items)):
        expected = 0.88 * np.bincount(groups.ravel(), chances.ravel())
        assert (np.abs(np.bincount(of_log) - expected) <= 4 * np.sqrt(expected)).all()


def test_a_chance_stops_at_1_and_the_log_keeps_its_size():
    chances = drawn("both", 3, 0.4).truth.chances
    assert chances.max() == 1 and chances.min() > 0 and chances.mean() == pytest.approx(0.4)


@pytest.mark.parametrize("changes", [{}, {"log_share": 0.5}, {"validation": "weighted-log"}])
def test_the_propensities_that_methods_get_undo_the_bias(changes):
    splits = [drawn("both", 1, number=number, **changes) for number in range(30)]
    assert np.mean([split.log.labels.mean() for split in splits]) > LABELS.mean() + 0.8
    weighted = [(split.log.labels / split.propensities).sum() / LABELS.size for split in splits]
    assert np.mean(weighted) == pytest.approx(LABELS.mean(), rel=0.02)


def test_the_held_out_cells_are_the_same_at_every_strength_and_in_no_log():
    weak, strong = drawn("label", 0), drawn("label", 2)
    for rows, others in ((weak.test, strong.test), (weak.validation.rows, strong.validation.rows)):
        assert np.array_equal(rows.labels, others.labels) and rows.also_in(others).all()
        assert not rows.also_in(weak.log).any() and not rows.also_in(strong.log).any()
    assert set(drawn("label", 1, protocol="binary").truth.pairs.labels) == {0, 1}


def test_the_simulations_rows_are_cells_of_its_full_matrix():
    dataset = simulate().dataset
    ratings = dataset.full_matrix.labels.reshape(300, 200)
    for rows in (dataset.log, dataset.unbiased):
        assert np.array_equal(ratings[rows.users, rows.items], rows.labels)


def test_noisy_propensities_are_the_true_ones_times_a_fixed_lognormal_error():
    split = drawn("label", 1, 0.02)
    task = replace(task_of(split.log, SHAPE), propensities=split.propensities)
    noisy = estimate(task, "noisy", floor=0)
    errors = np.log(noisy / split.propensities)
    assert errors.std() == pytest.approx(1, abs=0.1) and abs(np.corrcoef(errors, split.log.labels)[0, 1]) < 0.1
    assert np.array_equal(noisy, estimate(replace(task, seed=7), "noisy", floor=0))


def test_a_models_estimates_are_those_of_the_public_function_on_fresh_logs(monkeypatch):
    split, guess = drawn("both", 1), np.random.default_rng(1).random(LABELS.size)
    monkeypatch.setattr(true_loss, "_impute_losses", lambda *_: guess)
    truth, estimates = true_loss.TrueMse().of_matrix(lambda _, items: items / 3, split, task_of(split.log, SHAPE))
    losses = (((np.arange(21) / 3).clip(1, 5) - LABELS) ** 2).ravel()
    assert truth == pytest.approx(losses.mean())

    rng = split.draws.stream(Purpose.FRESH_LOGS)
    for _ in range(2):  # the first log is the imputation's
        observed = rng.random(LABELS.size) < split.truth.chances
        rng.integers(LABELS.size, size=840)
    for combination in true_loss.ESTIMATES:
        if combination.propensities in ("", "true"):
            expected = estimate_loss(combination.estimator, losses, observed, split.truth.chances, guess)
            assert estimates[combination.subset][0] == pytest.approx(expected)


def test_the_imputed_loss_follows_its_item_and_heeds_the_weights():
    cells, rng = interactions(LABELS), np.random.default_rng(2)
    losses, chances = cells.items + cells.labels, cells.labels / 10
    logged = np.flatnonzero(rng.random(len(cells)) < chances)
    for weights, mean_label in ((1 / chances[logged], 3), (np.ones(len(logged)), 55 / 15)):
        imputed = true_loss._impute_losses(cells, logged, losses[logged], weights).reshape(SHAPE)
        assert imputed.mean(0) == pytest.approx(np.arange(21) + mean_label, abs=0.3)


@pytest.mark.parametrize(
    ("cause", "sees_it", "misses_it"),
    [("label", "from random rows", "from the log"), ("popularity", "from the log", "from random rows")],
)
def test_each_estimate_of_the_propensities_sees_one_cause_of_bias(cause, sees_it, misses_it):
    split = drawn(cause, 1, 0.3)
    truth, estimates = true_loss.TrueMse().of_matrix(lambda _, i: 3 + i / 10, split, task_of(split.log, SHAPE))
    bias = {name: abs(np.mean(values) / truth - 1) for name, values in estimates.items()}
    assert max(bias["ips, true"], bias["snips, noisy"], bias[f"ips, {sees_it}"]) < 0.05
    assert min(bias["naive"], bias[f"ips, {misses_it}"]) > 0.15
