"""The methods for clicks, against their formulas written out."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import interactions, task_of
from scipy.spatial.distance import cdist
from scipy.stats import chisquare
from torch.nn.functional import elu, softplus
from toy import METHODS, OBSERVED, M, N, assert_same, every_pair, objectives, prepared, scores_of

from mnar.methods.builtin.dice import distance_correlation
from mnar.methods.builtin.ease import MOST_ITEMS
from mnar.methods.training.clicks import Clicks

pytestmark = pytest.mark.usefixtures("float64")
CLICKS = OBSERVED & ~np.eye(N, M, -3, dtype=bool)  # so that every user has an unclicked item
CLICKED = torch.tensor(CLICKS, dtype=torch.float64)
COUNTS = CLICKED.sum(0)


def on_clicks(name, clicked=CLICKS, **params):
    return prepared(name, "implicit", np.ones(clicked.shape), clicked, **params)


def task_with(clicked):
    return task_of(interactions(np.ones(clicked.shape), clicked), clicked.shape, "implicit")


def fitted(name, clicked, **params):
    method = METHODS[name](**params)
    method.fit(task_with(clicked))
    return method


def matrix_of(method, shape):
    return method.predict(*np.indices(shape).reshape(2, -1)).reshape(shape)


def some_clicks(seed, shape=(25, 12)):
    random = np.random.default_rng(seed)
    return random.random(shape) < np.outer(random.random(shape[0]), random.random(shape[1])) * 1.5


def with_fixed_negatives(method, batch):
    others = method.unclicked(batch)
    method.unclicked = lambda _: others
    return others.items


@pytest.mark.parametrize("seed", range(3))
def test_negatives_are_uniform_over_what_a_user_has_not_clicked(seed):
    clicked = some_clicks(seed)
    clicked[:, 3], clicked[0] = False, False
    clicks = Clicks(task_with(clicked))
    torch.manual_seed(seed)
    for user, drawn in enumerate(clicks.unclicked_items(torch.arange(len(clicked)), 3000).numpy()):
        counts = np.bincount(drawn, minlength=clicked.shape[1])
        assert not counts[clicked[user]].any() and chisquare(counts[~clicked[user]]).pvalue > 1e-4
    assert clicks.contains(every_pair(clicked.shape)).tolist() == clicked.flatten().tolist()


def test_a_pointwise_loss_meets_four_unclicked_items_for_each_click():
    method, clicks = on_clicks("naive")
    batch = method._ready_for_step(clicks)
    assert len(batch) == 5 * len(clicks) and batch.labels.tolist() == CLICKED[batch.users, batch.items].tolist()
    scores = scores_of(method.model)[batch.users, batch.items]
    assert_same(method.loss(batch), (softplus(scores) - batch.labels * scores).mean(), method.model)


def test_popularity_gives_all_users_one_ranking():
    clicked = some_clicks(0)
    assert np.allclose(matrix_of(fitted("popularity", clicked), clicked.shape), clicked.mean(0))


def test_ease_on_a_case_worked_by_hand():
    assert np.allclose(fitted("ease", np.array([[1, 1], [1, 0]]), penalty=1.0).w, [[0, 1 / 3], [1 / 2, 0]])


@pytest.mark.parametrize("seed", range(3))
def test_ease_is_a_ridge_regression_of_each_item_on_the_others(seed):
    x = some_clicks(seed).astype(float)
    found = matrix_of(fitted("ease", x, penalty=3.0), x.shape)
    for item in range(x.shape[1]):
        others = np.delete(x, item, axis=1)
        weights = np.linalg.solve(others.T @ others + 3 * np.eye(others.shape[1]), others.T @ x[:, item])
        assert found[:, item] == pytest.approx(others @ weights, abs=1e-5)


def test_ease_refuses_past_its_limit():
    task = task_with(CLICKS)
    METHODS["ease"]().check_task(replace(task, n_items=MOST_ITEMS))
    with pytest.raises(ValueError, match=r"limit.*15,000.*15,001"):
        METHODS["ease"]().check_task(replace(task, n_items=MOST_ITEMS + 1))


@pytest.mark.parametrize(("seed", "dim"), list(itertools.product(range(2), (2, 5, 20))))
def test_no_round_of_ials_raises_its_objective_and_with_enough_steps_a_solve_is_exact(seed, dim, monkeypatch):
    c, objective = some_clicks(seed), []
    for rounds in range(1, 6):
        method = fitted("ials", c, dim=dim, alpha=4.0, penalty=0.5, rounds=rounds)
        a, b = method.users, method.items
        objective.append(((1 + 4 * c) * (a @ b.T - c) ** 2).sum() + 0.5 * ((a**2).sum() + (b**2).sum()))
    assert (np.diff(objective) < 0).all() and np.allclose(matrix_of(method, c.shape), a @ b.T, atol=1e-6)
    monkeypatch.setattr("mnar.methods.builtin.ials.STEPS", 2 * dim)
    method = fitted("ials", c, dim=dim, alpha=4.0, penalty=0.5, rounds=2)
    a, b = method.users, method.items
    assert np.abs(((1 + 4 * c) * (a @ b.T - c)).T @ a + 0.5 * b).max() < 1e-4  # the items' gradient


def test_under_a_penalty_that_leaves_nothing_ials_still_ranks_by_the_first_singular_vector():
    c = some_clicks(0)
    found = matrix_of(fitted("ials", c, dim=4, alpha=1.0, penalty=1e5), c.shape)
    left, _, right = np.linalg.svd(c.astype(float))
    assert np.corrcoef(found.ravel(), np.outer(left[:, 0], right[0]).ravel())[0, 1] > 0.999


def test_bpr_is_its_formula_and_equal_scores_give_ln_2():
    method, batch = on_clicks("bpr")
    j, s = with_fixed_negatives(method, batch), scores_of(method.model)
    expected = -(s[batch.users, batch.items] - s[batch.users, j]).sigmoid().log().mean()
    assert not CLICKED[batch.users, j].any()
    assert_same(objectives(method, batch)[0][0], expected, method.model)
    torch.nn.init.zeros_(method.model.users)
    assert method.loss(batch).item() == pytest.approx(math.log(2))


def test_over_all_exposures_rel_mf_is_the_fully_observed_loss():
    relevant, p = np.array([[1, 0, 1], [1, 1, 0]], bool), torch.tensor([0.3, 0.5, 0.8])
    expectation = 0.0
    for seen in itertools.product((False, True), repeat=relevant.size):
        seen = np.reshape(seen, relevant.shape)
        if (clicked := relevant & seen).any():
            method, batch = on_clicks("rel-mf", clicked)
            method.p, r = p, scores_of(method.model).sigmoid()
            loss = method.loss(batch) * (torch.tensor(clicked) / p).sum() / relevant.size
        else:
            loss = scores_of(on_clicks("rel-mf", relevant)[0].model).sigmoid().square().mean()
        expectation += torch.where(torch.tensor(seen), p, 1 - p).prod() * loss
    assert_same(expectation, (r - torch.tensor(relevant) * 1.0).square().mean())


@pytest.mark.parametrize("power", [0.0, 0.5])
def test_ubpr_is_its_formula_and_without_weights_is_bpr_on_the_unclicked(power):
    method, batch = on_clicks("ubpr", power=power, floor=0.7)
    method.any_items = lambda batch: torch.arange(M).expand(len(batch), M)
    s, p = scores_of(method.model)[batch.users], ((COUNTS / COUNTS.max()) ** power).clamp_min(0.7)
    terms = softplus(s - s.gather(1, batch.items.long()[:, None])) * (1 - CLICKED[batch.users])
    weights = 1 / p[batch.items]
    assert (weights.std() == 0) == (power == 0)
    assert_same(method.loss(batch), (weights * terms.mean(1)).sum() / weights.sum(), method.model)


def test_pda_is_bpr_on_scores_times_popularity():
    method, batch = on_clicks("pda", gamma=0.4)
    j, m = with_fixed_negatives(method, batch), (COUNTS + 1) / (COUNTS.max() + 1)
    s = (elu(scores_of(method.model)) + 1) * m**0.4
    assert_same(method.loss(batch), softplus(s[batch.users, j] - s[batch.users, batch.items]).mean(), method.model)


@pytest.mark.parametrize(("gamma", "agree"), [(0.0, True), (5.0, False)])
def test_pd_and_pda_rank_alike_only_without_gamma(gamma, agree):
    methods = (on_clicks("pda", gamma=gamma, ranks_with_popularity=choice)[0] for choice in (True, False))
    assert np.array_equal(*(matrix_of(method, (N, M)).argsort() for method in methods)) == agree


def test_macr_is_its_formula_and_the_users_branch_changes_no_ranking():
    method, clicks = on_clicks("macr", alpha=0.3, beta=0.2)
    batch, s = method._ready_for_step(clicks), scores_of(method.model)
    g_u, g_i = method.v(method.model.users).sigmoid(), method.w(method.model.items).sigmoid().T

    def cross_entropy(chances):
        chances = chances.expand(N, M)[batch.users, batch.items]
        return -torch.where(batch.labels == 1, chances, 1 - chances).log().mean()

    expected = cross_entropy((s * g_i * g_u).sigmoid()) + 0.3 * cross_entropy(g_i) + 0.2 * cross_entropy(g_u)
    assert_same(method.loss(batch), expected, method.model, method.v, method.w)
    method.c0 = 2.0
    assert matrix_of(method, (N, M)).argsort().tolist() == ((s - 2) * g_i).argsort().tolist()


def test_macr_takes_the_counterfactual_that_validation_prefers():
    method = METHODS["macr"](max_steps=5)
    method.fit(replace(task_with(CLICKS), validate=lambda _: -abs(method.c0 - 19)))
    assert method.c0 == 20


@pytest.mark.parametrize("alpha", [0.0, 0.3])
def test_dice_is_bpr_on_the_sum_plus_a_term_for_each_cause(alpha):
    method, batch = on_clicks("dice", alpha=alpha, beta=0.0, draws=1)
    j = method.unclicked(batch).items
    method.unlike_items = lambda _: j
    d_i, d_c = (
        s[batch.users, batch.items] - s[batch.users, j] for s in map(scores_of, (method.interest, method.conformity))
    )
    z = (COUNTS[j] > COUNTS[batch.items]) * 1.0
    causes = z * softplus(-d_i) + z * softplus(d_c) + (1 - z) * softplus(-d_c)
    assert 0 < z.mean() < 1
    assert_same(method.loss(batch), (softplus(-d_i - d_c) + alpha * causes).mean(), method.interest, method.conformity)


def test_dices_negatives_are_far_more_popular_or_far_less():
    clicked = some_clicks(1, (60, 15))
    method, batch = on_clicks("dice", clicked, margin=0.2, draws=400)
    n = clicked.sum(0)
    for item, drawn in zip(batch.items, method.unlike_items(batch), strict=True):
        allowed = np.flatnonzero((n > n[item] + 0.2 * n.max()) | (n < n[item] / 2))
        assert set(drawn.tolist()) == set(allowed)


def test_distance_correlation_is_szekelys():
    x, y = np.random.default_rng(0).normal(size=(2, 40, 3))
    y[:, 0] += x[:, 1] ** 2
    centring = np.eye(40) - 1 / 40
    a, b = (centring @ cdist(points, points) @ centring for points in (x, y))
    expected = math.sqrt((a * b).sum() / math.sqrt((a * a).sum() * (b * b).sum()))
    assert distance_correlation(torch.tensor(x), torch.tensor(y)).item() == pytest.approx(expected, abs=1e-5)
