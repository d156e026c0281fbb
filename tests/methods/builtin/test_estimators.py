"""The estimators of `estimate_loss`, against their formulas and against the methods that train with them."""

import itertools

import numpy as np
import pytest
import torch
from toy import OBSERVED, M, N, error, every_pair, labels_of, objectives, prepared, scores_of

from mnar.datasets.errors import InputError
from mnar.studies import estimate_loss
from mnar.studies.estimators import ESTIMATORS

pytestmark = pytest.mark.usefixtures("float64")
both_protocols = pytest.mark.parametrize("protocol", ["binary", "rating"])


def world(seed, shape=(7, 9)):
    """Losses, chances that rise with them, a poor imputation, and one log."""
    rng = np.random.default_rng(seed)
    e = rng.gamma(2, size=shape)
    p = 0.05 + 0.8 * e / e.max()
    return e, p, 0.5 * e + rng.random(shape) + 1, rng.random(shape) < p


def by_formula(name, e, o, p, guess):
    """Over all pairs, as the papers write them."""
    h = 1 / p - 1
    targeted = guess + h * (o * h * (e - guess)).sum() / (o * h**2).sum()
    x = np.column_stack([(1 / p).ravel(), guess.ravel()])
    return {
        "naive": (o * e).sum() / o.sum(),
        "ips": (o * e / p).mean(),
        "snips": (o * e / p).sum() / (o / p).sum(),
        "eib": (o * e + (1 - o) * guess).mean(),
        "dr": (guess + o * (e - guess) / p).mean(),
        "sdr": guess.mean() + (o * (e - guess) / p).sum() / (o / p).sum(),
        "tdr": (targeted + o * (e - targeted) / p).mean(),
        "mr": (x @ np.linalg.pinv(x[o.ravel() > 0]) @ e[o > 0]).mean(),
    }[name]


@pytest.mark.parametrize("name", ESTIMATORS)
def test_each_is_its_formula_in_any_unit_and_reads_no_unobserved_loss(name):
    for seed, unit in itertools.product(range(10), (1e-9, 1, 1e9)):
        e, p, guess, o = world(seed)
        expected = by_formula(name, e, o.astype(float), p, guess)
        assert estimate_loss(name, np.where(o, unit * e, np.nan), o, p, unit * guess) / unit == pytest.approx(expected)
    as_lists = (array.ravel().tolist() for array in (e, o.astype(int), p, guess))
    assert estimate_loss(name.upper(), *as_lists) == pytest.approx(expected)


def test_a_case_worked_on_paper():
    arrays = [4, 2, None, 9], [1, 1, 0, 0], [0.5, 0.25, np.nan, 0]
    estimates = [estimate_loss(name, *arrays, imputed=1) for name in ("naive", "ips", "snips", "eib", "dr")]
    assert estimates == pytest.approx([3, 16 / 4, 16 / 6, 8 / 4, 1 + 10 / 4])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_whole_matrix_gives_its_mean(name):
    e, _, guess, _ = world(0)
    assert estimate_loss(name, e, np.ones_like(e), 1, guess) == pytest.approx(e.mean())


def test_over_all_logs_ips_and_dr_are_exactly_unbiased():
    e, p, guess, _ = world(1, shape=8)
    logs = np.array(list(itertools.product((False, True), repeat=8)))
    chances = np.where(logs, p, 1 - p).prod(axis=1)
    for name in ("ips", "dr"):
        assert chances @ [estimate_loss(name, e, o, p, guess) for o in logs] == pytest.approx(e.mean())


@pytest.mark.parametrize(
    ("name", "right_p", "right_imputation", "is_unbiased"),
    [
        ("naive", True, True, False),
        ("ips", True, False, True),
        ("ips", False, True, False),
        ("eib", True, False, False),
        ("eib", False, True, True),
        *((name, *rights, any(rights)) for name in ("dr", "sdr", "tdr", "mr") for rights in np.ndindex(2, 2)),
    ],
)
def test_over_seeded_draws_an_estimator_is_unbiased_just_where_it_promises(
    name, right_p, right_imputation, is_unbiased
):
    """A right imputation is the loss's expectation, about which each draw has noise of its own."""
    expected, p, _, _ = world(2, shape=5000)
    rng = np.random.default_rng(3)
    guess = expected if right_imputation else rng.permutation(expected)
    errors = []
    for _ in range(150):
        e, o = expected * rng.gamma(4, 1 / 4, 5000), rng.random(5000) < p
        errors.append(estimate_loss(name, e, o, p if right_p else p.mean(), guess) - e.mean())
    standard_errors = abs(np.mean(errors)) / (np.std(errors) / np.sqrt(150))
    assert standard_errors < 3.5 if is_unbiased else standard_errors > 20


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("ipw", {}, "mean 'ips'"),
        ("dr", {"imputed": None}, "dr needs imputed"),
        ("ips", {"propensities": None}, "ips needs propensities"),
        ("ips", {"propensities": [0, 0.5, 0.5]}, "above 0.*at most 1.*observed"),
        ("snips", {"propensities": [2, 0.5, 0.5]}, "at most 1"),
        ("tdr", {"propensities": [0.5, 0.5, 0]}, "tdr.*all"),
        ("ips", {"losses": [1, 2]}, r"losses.*shape \(2,\)"),
        ("ips", {"propensities": [[0.5], [0.5], [0.5]]}, r"propensities.*shape \(3, 1\)"),
        ("ips", {"losses": [np.nan, 1, 1]}, "losses.*finite"),
        ("eib", {"imputed": [1, 1, np.nan]}, "imputed.*finite"),
        ("ips", {"observed": [0, 1, 2]}, "True or False"),
        ("snips", {"observed": [0, 0, 0]}, "No pair.*observed"),
    ],
)
def test_bad_arrays_are_refused_with_their_cause(name, changes, cause):
    arrays = {"losses": [1, 2, 3], "observed": [1, 1, 0], "propensities": [0.5] * 3, "imputed": [1] * 3}
    with pytest.raises(InputError, match=cause):
        estimate_loss(name, **arrays | changes)


def errors_of(method, labels, protocol):
    return error(scores_of(method.model), labels, protocol).detach().numpy()


def on_all_pairs(of_the_log):
    values = np.full((N, M), np.nan)
    values[OBSERVED] = of_the_log
    return values


@both_protocols
@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("naive", "naive"),
        ("ips", "ips"),
        ("snips", "snips-ui"),
        ("snips", "snips-nb"),
        ("dr", "dr-ui"),
        ("dr", "dr-jl"),
        ("dr", "mrdr"),
    ],
)
def test_the_method_of_that_name_trains_with_it(name, row, protocol):
    method, batch = prepared(row, protocol)
    p = None if name == "naive" else on_all_pairs(method.p)
    guess = None
    if name == "dr":
        guess = method.imputed_error(every_pair(), method.model(every_pair())).detach().view(N, M)
    found = estimate_loss(name, errors_of(method, labels_of(protocol), protocol), OBSERVED, p, guess)
    assert found == pytest.approx(method.loss(batch).item())


def test_hei_at_full_weight_trains_with_eib_over_the_density():
    method, batch = prepared("hei", missing_weight=1.0, missing_level=0.25)
    e, guess = (errors_of(method, labels, "rating") for labels in (labels_of("rating"), 2.0))
    assert estimate_loss("eib", e, OBSERVED, None, guess) == pytest.approx(method.loss(batch).item() * OBSERVED.mean())


@both_protocols
def test_tdr_is_its_methods_loss_with_the_targeted_imputation(protocol):
    method, batch = prepared("tdr", protocol)
    p = np.where(OBSERVED, on_all_pairs(method.p), 0.3)
    untargeted, eta = method.imputed_error, method.eta()
    guess = untargeted(every_pair(), method.model(every_pair())).detach().view(N, M)
    h = torch.tensor(1 / p - 1)
    method.imputed_error = lambda pairs, scores: untargeted(pairs, scores) + eta * h[pairs.users, pairs.items]
    found = estimate_loss("tdr", errors_of(method, labels_of(protocol), protocol), OBSERVED, p, guess)
    assert found == pytest.approx(method.loss(batch).item())


@both_protocols
def test_sdr_is_its_methods_loss_once_the_propensities_balance_the_imputation(protocol):
    method, batch = prepared("sdr", protocol)
    e, p = errors_of(method, labels_of(protocol), protocol), method.exposure(every_pair()).detach().view(N, M).numpy()
    guess, loss = np.random.default_rng(0).random((N, M)), objectives(method, batch)[-1][0].item()
    assert estimate_loss("sdr", e, OBSERVED, p, guess) != pytest.approx(loss)
    guess[~OBSERVED] += (np.average(guess, weights=OBSERVED / p) - guess.mean()) / (~OBSERVED).mean()
    assert estimate_loss("sdr", e, OBSERVED, p, guess) == pytest.approx(loss)


@both_protocols
def test_mr_is_its_methods_loss_with_one_model_of_each_kind(protocol):
    method, batch = prepared("mr", protocol, nu=1e-12, n_imputers=1)
    method.exposures.pop()
    method.halves = lambda batch, uniform: (torch.ones(len(batch)), torch.ones(len(uniform)))
    pairs = every_pair()
    weights, guess = method.x(pairs, method.model(pairs), method.propensities_of(pairs)).view(2, N, M)
    e = errors_of(method, labels_of(protocol), protocol)
    found = estimate_loss("mr", e, OBSERVED, (OBSERVED.mean() / weights).clamp(max=1), guess)
    assert found == pytest.approx(objectives(method, batch)[-1][0].item())
