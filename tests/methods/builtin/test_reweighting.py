"""HEI, IPS, SNIPS, the doubly robust family, StableDR and ESCM2."""

import itertools

import numpy as np
import pytest
import torch
from toy import OBSERVED, M, N, assert_same, error, every_pair, gradients, labels_of, objectives, prepared, scores_of

from mnar.datasets.sources.simulator import simulate

pytestmark = pytest.mark.usefixtures("float64")
both_protocols = pytest.mark.parametrize("protocol", ["binary", "rating"])
LOGGED = torch.tensor(OBSERVED)
TRUE_P = torch.linspace(0.2, 0.9, 8, dtype=torch.float64).view(2, 4)


@both_protocols
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("ips", {"propensity": "uniform"}),
        ("snips-ui", {"propensity": "uniform"}),
        ("hei", {"missing_weight": 0.0}),
        ("cvib", {"alpha": 0.0, "gamma": 0.0}),
        ("rdc", {"alpha": 0.0}),
    ],
)
def test_switched_off_it_is_naive(protocol, name, params):
    method, batch = prepared(name, protocol, **params)
    naive = error(scores_of(method.model), labels_of(protocol), protocol)[LOGGED].mean()
    assert_same(method.loss(batch), naive, method.model)


def over_all_logs(name, protocol):
    """For each of the 2⁸ logs of 8 pairs: its chance, and the method with the true propensities."""
    for pattern in itertools.product([False, True], repeat=8):
        observed = torch.tensor(pattern).view(2, 4)
        if observed.any():
            method, batch = prepared(name, protocol, labels_of(protocol)[:2, :4].numpy(), observed.numpy())
            method.p, method.m = TRUE_P[observed], torch.tensor(0.3)
            yield torch.where(observed, TRUE_P, 1 - TRUE_P).prod(), method, batch


@both_protocols
@pytest.mark.parametrize("name", ["ips", "dr-ui"])
def test_the_expected_loss_is_the_ideal_loss_and_mrdr_weighs_its_variance(protocol, name):
    logs = list(over_all_logs(name, protocol))
    scores = scores_of(logs[0][1].model)
    e = error(scores, labels_of(protocol)[:2, :4], protocol)
    imputed = error(scores, 0.3, protocol) * (name == "dr-ui")
    chances = torch.stack([*(chance for chance, _, _ in logs), (1 - TRUE_P).prod()])
    losses = torch.stack([*(method.loss(batch) for _, method, batch in logs), imputed.mean()])  # last: the empty log
    torch.testing.assert_close(chances @ losses, e.mean())
    w = prepared("mrdr")[0].imputer_weight(TRUE_P)
    torch.testing.assert_close(chances @ (losses - e.mean()) ** 2, (TRUE_P * w * (e - imputed) ** 2).sum() / 64)


def test_the_simulators_propensities_are_the_true_ones():
    simulation = simulate(600, 300, 30_000, 60_000)
    log, unbiased = simulation.dataset.log, simulation.dataset.unbiased
    assert log.labels.mean() > unbiased.labels.mean() + 0.4
    assert (log.labels / simulation.propensities).sum() / (600 * 300) == pytest.approx(unbiased.labels.mean(), rel=0.02)


def test_snips_ignores_the_scale_of_propensities_and_stays_among_the_errors():
    method, batch = prepared("snips-ui")
    method.p[0] = 1e-9
    before, errors = method.loss(batch), method.error(method.model(batch), batch.labels)
    method.p *= 7
    assert_same(method.loss(batch), before, method.model)
    assert errors.min() <= before <= errors.max()


@both_protocols
def test_hei_is_its_sum_over_logged_and_missing_pairs(protocol):
    method, batch = prepared("hei", protocol, missing_weight=0.05)
    scores, r_m = scores_of(method.model), 0.25 if protocol == "binary" else 2.0
    total = (
        error(scores, labels_of(protocol), protocol)[LOGGED].sum() + 0.05 * error(scores, r_m, protocol)[~LOGGED].sum()
    )
    assert_same(method.loss(batch), total / LOGGED.sum(), method.model)


@both_protocols
@pytest.mark.parametrize("name", ["dr-jl", "mrdr"])
def test_dr_trains_each_model_on_its_own_objective(protocol, name):
    method, batch = prepared(name, protocol)
    (misfit, first), (loss, second) = objectives(method, batch)
    assert (first, second) == ((method.imputer.model,), (method.model,))

    scores, y, p = scores_of(method.model), labels_of(protocol), torch.ones(N, M).masked_scatter(LOGGED, method.p)
    raw = scores_of(method.imputer.model) + scores.detach() * ((name, protocol) == ("dr-jl", "rating"))
    m = (raw.sigmoid() if protocol == "binary" else raw).detach()
    corrected = error(scores, m + LOGGED * (y - m) / p, protocol).mean()
    torch.testing.assert_close(gradients(loss, method.model), gradients(corrected, method.model))
    w = (1 / p if name == "dr-jl" else (1 - p) / p**2)[LOGGED]
    assert_same(misfit, (w * error(raw, y, protocol)[LOGGED]).sum() / w.sum(), method.imputer.model, method.model)


@both_protocols
def test_dr_with_true_labels_imputed_is_the_ideal_loss(protocol):
    method, batch = prepared("dr-ui", protocol)
    method.imputed = lambda pairs, scores: labels_of(protocol)[pairs.users, pairs.items]
    assert_same(method.loss(batch), error(scores_of(method.model), labels_of(protocol), protocol).mean(), method.model)


def test_the_constant_labels_of_dr_agree_under_naive_bayes():
    labels = np.random.default_rng(0).integers(1, 6, (100, 100)).astype(float)
    observed = np.random.default_rng(1).random((100, 100)) < labels / 10
    sampled, _ = prepared("dr-nb", labels=labels, observed=observed)
    reweighted, _ = prepared("dr-ui", labels=labels, observed=observed, propensity="naive-bayes")
    assert sampled.m.item() == pytest.approx(labels.mean())
    assert reweighted.m.item() == pytest.approx(labels.mean(), abs=1e-3)


def test_mrdrs_imputer_restarts_from_the_predictor():
    method, _ = prepared("mrdr", biases=True)
    method.start_epoch(3)
    torch.testing.assert_close(method.imputer.model(every_pair()), method.model(every_pair()))
    assert method.imputer_weight(torch.tensor([0.5, 1.0])).tolist() == [2, 0]


@both_protocols
def test_stable_dr_at_mu_zero_is_snips_and_moves_mu_by_its_formula(protocol):
    labels = np.tile(labels_of(protocol).numpy(), (4, 4))
    observed = np.tile(OBSERVED, (4, 4)) & (np.random.default_rng(0).random(labels.shape) < 0.5)
    method, batch = prepared("sdr-nb", protocol, labels, observed, eta=0.01)
    snips, _ = prepared("snips-nb", protocol, labels, observed)
    _, (exposure_loss, _), (loss, _) = objectives(method, batch)
    assert_same(loss, snips.loss(batch))

    o, scores, raw = torch.tensor(observed), scores_of(method.model), scores_of(method.imputer.model)
    imputed = error(scores, raw.sigmoid() if protocol == "binary" else scores + raw, protocol)
    p, p_missing = method.exposure(batch), method.exposure.of_missing_pair()
    cross_entropy = -(p.log().sum() + (~o).sum() * (1 - p_missing).log()) / o.numel()
    imbalance = ((imputed[o] - imputed.mean()) / p).sum() / o.numel()
    assert_same(exposure_loss, cross_entropy + 0.01 * 384 * imbalance**2)


def test_stable_drs_smoothing_is_trained_and_never_turns_negative():
    method, batch = prepared("sdr-nb", mu_lr=2.0)
    torch.nn.init.constant_(method.exposure.mu, 5)
    seen = [method.step(batch) or method.exposure.mu.item() for _ in range(30)]
    assert seen[0] == pytest.approx(3, abs=1e-3) and min(seen) == 0


@both_protocols
@pytest.mark.parametrize("form", ["ips", "dr"])
def test_escm2_is_its_formula_over_all_pairs(protocol, form):
    method, batch = prepared("escm2", protocol, form=form, lambda_g=0.4, lambda_m=0.7, floor=0.01)
    torch.nn.init.normal_(method.exposure.items)
    scores, y, o = scores_of(method.model), labels_of(protocol), LOGGED.double()
    p = (method.exposure.users[:, None] + method.exposure.items + method.exposure.base).sigmoid()
    cross_entropy = torch.nn.functional.binary_cross_entropy
    joint = cross_entropy(p * scores.sigmoid(), o * y) if protocol == "binary" else ((p * scores - o * y) ** 2).mean()
    e, weights, modules = error(scores, y, protocol), o / p.detach(), [method.model, method.exposure]
    risk = (weights * e).mean()
    if form == "dr":
        raw, frozen = scores_of(method.imputer.model), scores.detach()
        m = raw.sigmoid() if protocol == "binary" else frozen + raw
        imputed = error(scores, m.detach(), protocol)
        misfit = (e.detach() - error(frozen, m, protocol) if protocol == "binary" else m - y) ** 2
        risk = (imputed + weights * (e - imputed)).mean() + 0.7 * (weights * misfit).mean()
        modules.append(method.imputer.model)
    assert_same(method.loss(batch), cross_entropy(p, o) + 0.4 * joint + risk, *modules)
