"""Many users and long logs: updates by row, and step limits that grow with the log."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import task_on
from torch import nn
from toy import METHODS

from mnar.datasets.sources.simulator import simulate
from mnar.methods import GradientMethod, Pairs
from mnar.methods.builtin.naive import Naive
from mnar.methods.training.duration import step_limits, validation_interval
from mnar.methods.training.large_tables import sparse_gradients
from mnar.methods.training.optimiser import Adam

DATA = simulate(400, 60, 6000, 4800).dataset
FEW_ROWS = 100  # in a batch: under a third of the users, so that their table counts as large
GRADIENT = {name: method for name, method in METHODS.items() if issubclass(method, GradientMethod)}


@pytest.fixture
def large(monkeypatch):
    """From here on, a table of 100 rows is large. The cut into batches is cached, so each test has its own log."""
    return lambda: monkeypatch.setattr("mnar.methods.training.large_tables._SMALL", 100)


def fresh_task(method=Naive, protocol="rating", curve=None):
    return task_on(simulate(400, 60, 6000, 4800).dataset, method, protocol, curve=curve)


def plain_scores(model, pairs):
    users, items = pairs.users.long(), pairs.items.long()
    if model.name == "mf":
        scores = (model.users[users] * model.items[items]).sum(1)
    else:
        weights = torch.cat([model.user_weights, model.item_weights])
        scores = (torch.cat([model.users[users], model.items[items]], 1) @ weights + model.shift).relu() @ model.head
    return scores + model.offsets.users[users] + model.offsets.items[items] + model.offsets.base


@pytest.mark.parametrize("kind", ["batch", "sample", "uniform", "grid"])
@pytest.mark.parametrize("backbone", ["mf", "ncf"])
def test_a_sparse_gradient_is_plain_autograds(large, float64, backbone, kind):
    large()
    method = Naive(backbone, dim=4, biases=True, batch_size=FEW_ROWS)
    method._prepare(fresh_task())
    pairs = {
        "batch": method.batches[0],
        "sample": method.batches[0].sample(50),
        "uniform": method.uniform(50),
        "grid": method.grid(torch.tensor([7, 3, 7]), torch.tensor([0, 59])),
    }[kind]
    model, weights = method.model, torch.randn(len(pairs))
    parameters = list(model.parameters())
    expected = torch.autograd.grad(plain_scores(model, pairs) @ weights, parameters)
    torch.testing.assert_close(torch.autograd.grad(model(pairs) @ weights, parameters), expected)
    with sparse_gradients(parameters):
        gradients = torch.autograd.grad(model(pairs) @ weights, parameters)
    assert gradients[0].is_sparse and gradients[0].shape == model.users.shape
    torch.testing.assert_close([gradient.to_dense() for gradient in gradients], list(expected))


def test_a_row_moves_only_when_it_occurs_and_then_pays_the_decay_that_it_owes(float64):
    rng, lr, decay = np.random.default_rng(0), 0.05, 0.02
    table = nn.Embedding(9, 3)
    own_decay = rng.random((9, 1))
    adam = Adam(table, lr, decay)
    adam.row_decays[table.weight] = torch.tensor(own_decay)
    expected, squares = table.weight.detach().numpy().copy(), {row: [] for row in range(9)}
    last_step = np.zeros(9)
    for step in range(1, 21):
        rows, values = rng.integers(8, size=3), rng.normal(size=(3, 3))
        adam.step([torch.sparse_coo_tensor(rows[None], values, (9, 3), check_invariants=True)])
        for row in set(rows):
            owed = (decay + own_decay[row]) * (step - last_step[row]) * expected[row]
            gradient, last_step[row] = values[rows == row].sum(0) + owed, step
            squares[row].append(np.mean(gradient**2))
            mean_square = np.average(squares[row], weights=0.999 ** np.arange(len(squares[row]))[::-1])
            expected[row] -= lr * gradient / (np.sqrt(mean_square) + 1e-8)
    assert np.allclose(table.weight.detach(), expected) and expected[8].all()
    adam.clear_unmoved_rows()
    expected[8] = 0
    assert np.allclose(table.weight.detach(), expected)


@pytest.mark.slow
@pytest.mark.parametrize("params", [{"biases": True}, {"backbone": "ncf"}, {"biases": True, "count_penalty": 0.1}])
def test_updates_by_row_learn_about_what_dense_ones_do(large, params):
    def best_error():
        curve = []
        method = Naive(dim=5, lr=0.01, decay=0.3, batch_size=FEW_ROWS, max_steps=900, patience=300, **params)
        method.fit(fresh_task(curve=curve))
        return -max(curve), bool(method._optimisers[method.model]._by_row)

    dense, dense_by_row = best_error()
    large()
    sparse, sparse_by_row = best_error()
    assert sparse_by_row and not dense_by_row
    assert sparse < 1.05 * dense < DATA.unbiased.labels.var()


@pytest.mark.parametrize("name", GRADIENT)
def test_every_method_trains_a_large_table(large, name):
    large()
    first_stage = {"at": {"pretraining": 1}, "idcf": {"vae_steps": 1}}.get(name, {})
    method = GRADIENT[name](dim=4, batch_size=20, max_steps=3, patience=0, **first_stage)
    method.fit(replace(fresh_task(method, method.protocols[0]), user_features=np.ones((DATA.n_users, 1))))
    predictions = method.predict(DATA.unbiased.users, DATA.unbiased.items)
    assert np.isfinite(predictions).all() and predictions.std() > 0


def test_a_step_leaves_the_other_users_alone(large):
    large()
    method = Naive(batch_size=FEW_ROWS)
    method._prepare(fresh_task())
    before, batch = method.model.users.detach().clone(), method.batches[0]
    method.step(batch)
    assert (method.model.users != before).any(1).nonzero()[:, 0].tolist() == sorted(set(batch.users.tolist()))


def test_narrowed_tables_give_the_same_pairs(large):
    large()
    left, right = torch.randn(400, 3), torch.randn(60, 3)
    pairs = Pairs(torch.tensor([399, 2, 399]), torch.tensor([5, 5, 0]))
    same, short_left, same_right = pairs.narrowed(left, right)
    assert len(short_left) == 3 and same_right is right
    assert torch.equal(same.dots(short_left, same_right), (left[[399, 2, 399]] * right[[5, 5, 0]]).sum(1))


def test_the_step_limits_leave_small_logs_alone_and_give_long_ones_thirty_passes():
    for rows in (1, 6960, 311_704, 2**20):
        assert step_limits(rows, 2**16) == {"max_steps": 500, "patience": 100}
    assert step_limits(1000 * 2**14, 2**14) == {"max_steps": 30_000, "patience": 2000}
    cases = [(1, 100), (20, 100), (1000, 2000), (1000, 400)]
    assert [validation_interval(batches, patience) for batches, patience in cases] == [10, 25, 500, 100]


@pytest.mark.parametrize("sd", [0.003, 0.1])
def test_the_tables_start_at_the_given_deviation(sd):
    method = Naive(embedding_sd=sd)
    method._prepare(task_on(DATA, Naive, "rating"))
    assert method.model.users.std().item() == pytest.approx(sd, rel=0.05)
