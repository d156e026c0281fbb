"""CVIB, AT, DAMF, InvPref and RDC."""

import numpy as np
import pytest
import torch
from toy import OBSERVED, M, N, assert_same, error, gradients, labels_of, prepared, scores_of

from mnar.methods.builtin.damf import divergence
from mnar.methods.builtin.invpref import reverse_gradient
from mnar.methods.parts.distribution import smooth_distribution, thresholds

pytestmark = pytest.mark.usefixtures("float64")
both_protocols = pytest.mark.parametrize("protocol", ["binary", "rating"])
LOGGED = torch.tensor(OBSERVED)


def cvib_bracket(m_b, m_q):
    method, batch = prepared("cvib", "binary", alpha=1.0, gamma=0.0)
    naive = method.error(method.model(batch), batch.labels).mean()
    method.share_of_range = lambda scores: m_b if len(scores) == len(batch) else m_q
    return method.loss(batch) - naive


def test_cvibs_balance_is_least_where_the_means_agree():
    assert cvib_bracket(torch.tensor(0.6), torch.tensor(0.3)).item() == pytest.approx(0.865054, abs=1e-6)
    points = [torch.tensor(m_q, requires_grad=True) for m_q in (0.3, 0.6, 0.8)]
    slopes = [torch.autograd.grad(cvib_bracket(torch.tensor(0.6), m_q), m_q)[0].item() for m_q in points]
    assert slopes[0] < 0 < slopes[2] and slopes[1] == pytest.approx(0)


def test_cvibs_confidence_term_rescales_and_clips_ratings():
    method, batch = prepared("cvib", alpha=0.0, gamma=2.0)
    scores = scores_of(method.model)[LOGGED]
    q = ((scores - 1) / 4).clamp(1e-4, 1 - 1e-4)
    assert_same(method.loss(batch), ((scores - batch.labels) ** 2).mean() + 2 * (q * q.log()).mean(), method.model)


def test_tri_training_keeps_more_pairs_as_epsilon_grows():
    method, _ = prepared("at", pretraining=0)
    first, second = torch.randn(200), torch.randn(200)
    kept = []
    for method.epsilon in (0, 0.05, 0.2, np.inf):
        kept.append(method.agree(first, second).sum().item())
        assert method.agree(first, first).all()
    assert kept[0] == 0 < kept[1] < kept[2] < kept[3] == 200
    method.epsilon = 0
    assert method.pseudo_label_loss(30).item() == 0


def test_tri_training_teaches_with_the_first_labellers_predictions():
    method, _ = prepared("at", pretraining=5, epsilon=0.01)
    first, second, final = map(scores_of, method.models)
    agreed = (first - second).abs() <= 0.04
    assert 0 < agreed.sum() < N * M
    expected = sum(((scores - first.detach())[agreed] ** 2).mean() for scores in (first, second, final))
    assert_same(method.pseudo_label_loss(30), expected, *method.models)


@both_protocols
@pytest.mark.parametrize("beta", [0.0, 0.3])
def test_damfs_players_pull_on_the_divergence_from_opposite_sides(protocol, beta):
    method, batch = prepared("damf", protocol, beta=beta)
    scores, adversary_scores = scores_of(method.model), scores_of(method.adversary)
    gap = (scores.sigmoid() if protocol == "binary" else scores) - adversary_scores
    delta = (gap**2).mean() - (gap[LOGGED] ** 2).mean()
    predictor = error(scores, labels_of(protocol), protocol)[LOGGED].mean() + beta * delta
    loss = method.loss(batch)
    torch.testing.assert_close(gradients(loss, method.model), gradients(predictor, method.model))
    adversary = -delta + 0.1 / 2 * (method.adversary.users.square().sum() + method.adversary.items.square().sum())
    torch.testing.assert_close(gradients(loss, method.adversary), gradients(adversary, method.adversary))
    assert divergence(gap, gap) == 0


@both_protocols
def test_invprefs_loss_is_its_formula(protocol):
    method, batch = prepared("invpref", protocol, c_var=0.7, c_env=0.4, c_2=2.0, c_1=0.1, alpha=-1.0)
    batch.sample = lambda size: batch
    users, items, y, k = batch.users, batch.items, batch.labels, method.k
    rows = [
        method.model.users[users],
        method.model.items[items],
        method.variant.users[users],
        method.variant.items[items],
    ]
    z, v = rows[0] * rows[1], (rows[2] * rows[3] * method.c.weight[k]).sum(1)
    s = z.sum(1)
    shares = (k.bincount(minlength=4)[k] + 1) / len(k)
    if protocol == "binary":
        invariant = error(s, y, protocol).mean()
        variant = torch.nn.functional.binary_cross_entropy(s.sigmoid() * v.sigmoid(), y)
    else:
        invariant, variant = ((shares * (scores - y) ** 2).mean() for scores in (s, s + v))
    environment = -(shares * method.classifier(z).log_softmax(1)[range(len(k)), k]).mean()
    penalty = sum((2 * embeddings**2 + 0.1 * embeddings.abs()).sum(1).mean() for embeddings in rows) / 6
    expected = invariant + 0.7 * variant + 0.4 * environment + penalty
    assert_same(method.loss(batch), expected, method.model, method.variant, method.c, method.classifier)


@both_protocols
def test_invprefs_reassignment_lowers_the_error_and_predictions_ignore_the_variant(protocol):
    method, batch = prepared("invpref", protocol)
    errors = method.variant_error(method.model(batch), method.variant_scores(batch), batch.labels)
    method.reassign()
    assert torch.equal(method.k, errors.argmin(0))
    before = method.predict(np.arange(5), np.arange(5))
    torch.nn.init.zeros_(method.variant.users)
    assert np.array_equal(method.predict(np.arange(5), np.arange(5)), before)
    method.reassign()
    assert len(method.k.unique()) > 2  # all tied, and broken at random


@pytest.mark.parametrize(("batch_size", "steps"), [(0, [5, 10, 15, 20, 25]), (1, [10, 20])])
def test_invpref_reassigns_even_on_a_log_of_few_passes(batch_size, steps):
    method, batch = prepared("invpref", reassign_every=5, max_steps=100, batch_size=batch_size)
    reassigned = []
    method.reassign = lambda: reassigned.append(method.steps_taken)
    for _ in range(30):
        method.step(batch)
    assert reassigned == steps


def test_gradient_reversal():
    z = torch.randn(4, requires_grad=True)
    reversed_z = reverse_gradient(z, 1.5)
    assert torch.equal(reversed_z, z)
    torch.testing.assert_close(torch.autograd.grad(reversed_z.square().sum(), z)[0], -1.5 * 2 * z.detach())


def test_the_smooth_distribution_function():
    ratings, t = (1 + 4 * torch.rand(3, 40)).requires_grad_(), thresholds((1, 5), 8, torch.device("cpu"))
    f = smooth_distribution(ratings, t, 1.0)
    assert t.tolist() == [1.5, 2, 2.5, 3, 3.5, 4, 4.5, 5]
    assert ((f > 0) & (f < 1)).all() and (f.diff() > 0).all()
    torch.testing.assert_close(smooth_distribution(ratings.flip(1), t, 1.0), f)
    torch.testing.assert_close(smooth_distribution(ratings, t, 1e6), (ratings[:, :, None] <= t).double().mean(1))
    assert torch.autograd.gradcheck(lambda values: smooth_distribution(values, t, 2.0), ratings)


def test_rdc_calibrates_the_users_least_like_the_sample_towards_the_others():
    method, batch = prepared("rdc", alpha=3.0, unbiased_share=0.5)
    y, t = labels_of("rating"), torch.tensor(np.linspace(1, 5, 11)[1:])
    overall = (y.flatten()[:, None] <= t).double().mean(0)
    distance = torch.stack([(((y[u][LOGGED[u], None] <= t).double().mean(0) - overall) ** 2).sum() for u in range(N)])
    unbiased, biased = distance.argsort().split(3)
    scores = scores_of(method.model)
    f = (t - scores[:, :, None]).sigmoid().mean(1)
    expected = ((scores - y)[LOGGED] ** 2).mean() + 3 * ((f[biased] - f[unbiased].mean(0).detach()) ** 2).mean()
    assert_same(method.loss(batch), expected, method.model)
