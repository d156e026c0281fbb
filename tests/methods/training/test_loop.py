"""The fast path against plain autograd, and the loop's own duties."""

import copy
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from helpers import interactions, task_of, task_on
from toy import assert_same, every_pair, prepared

from mnar.datasets.sources.simulator import simulate
from mnar.methods.backbones import BACKBONES, Offsets
from mnar.methods.builtin.naive import Naive
from mnar.methods.training.batches import batches_of
from mnar.methods.training.decay import collapse_point
from mnar.methods.training.kernels import Dots, PairIndex
from mnar.methods.training.optimiser import Adam
from mnar.methods.training.pairs import Blocks, uniform_pairs

DATA = simulate(60, 40, 700, 600).dataset


def smoothed(model, observed):
    """LightGCN's embeddings, from a dense Â."""
    n, m = observed.shape
    links = torch.tensor(np.block([[np.zeros((n, n)), observed], [observed.T, np.zeros((m, m))]]))
    scale = links.sum(1).clamp_min(1) ** -0.5
    powers = [torch.linalg.matrix_power(scale[:, None] * links * scale, layer) for layer in range(model.layers + 1)]
    return (torch.stack(powers).mean(0) @ torch.cat([model.users, model.items])).split([n, m])


def plain_representation(model, users, items, observed):
    if model.name == "lightgcn":
        by_user, by_item = smoothed(model, observed)
        return by_user[users] * by_item[items]
    if model.name in ("mf", "fm"):  # this task has no features
        return model.users[users] * model.items[items]
    weights = torch.cat([model.user_weights, model.item_weights])
    return (torch.cat([model.users[users], model.items[items]], 1) @ weights + model.shift).relu()


@pytest.mark.parametrize("backbone", BACKBONES)
@pytest.mark.parametrize("seed", range(4))
def test_every_kind_of_pairs_matches_plain_autograd(float64, backbone, seed):
    rng = np.random.default_rng(seed)
    shape = tuple(int(size) for size in rng.integers(8, 300, 2))
    observed = rng.random(shape) < 0.2
    observed[0], observed[:, -1] = False, False
    task, model = task_of(interactions(np.ones(shape), observed), shape), BACKBONES[backbone]()
    model.build(task, 7, Offsets(*shape, 0.3))
    torch.nn.init.normal_(model.offsets.users)
    batches = batches_of(task, observed.sum() // 2 + 1)
    heads = torch.randn(2, 7)
    for pairs in (*batches, batches[0].sample(50), uniform_pairs(*shape, 1500, torch.device("cpu"))):
        users, items, weights = pairs.users, pairs.items, torch.randn(len(pairs))
        z = plain_representation(model, users, items, observed)
        offsets = model.offsets.users[users] + model.offsets.items[items] + model.offsets.base
        assert model(pairs).shape == (len(pairs),)
        assert_same(model(pairs) @ weights, (z @ model.head + offsets) @ weights, model)
        assert_same((weights @ model.represent(pairs)).sum(), (weights @ z).sum(), model)
        assert_same(torch.stack(model.project(pairs, *heads)).square().sum(), (z @ heads.T).square().sum(), model)
    assert_same(model.mean_score(every_pair(shape)), model(every_pair(shape)).mean(), model)


def test_lightgcn_without_layers_is_mf():
    def predictions(backbone, **params):
        method = Naive(backbone, max_steps=20)
        blank = partial(BACKBONES[backbone], **params)
        method.fit(replace(task_on(DATA, method, "binary"), backbones={backbone: blank}))
        return method.predict(DATA.unbiased.users, DATA.unbiased.items)

    assert np.array_equal(predictions("mf"), predictions("lightgcn", layers=0))
    assert not np.allclose(predictions("mf"), predictions("lightgcn"), atol=0.01)


def test_batches_hold_each_row_once():
    batches = batches_of(task_of(DATA.log, (60, 40)), 100)
    assert max(map(len, batches)) <= 100
    order = torch.cat([batch.rows for batch in batches]).argsort()
    for column in ("users", "items", "labels"):
        joined = torch.cat([getattr(batch, column) for batch in batches])[order]
        assert joined.tolist() == getattr(DATA.log, column).tolist()


@pytest.mark.parametrize(("size", "in_blocks"), [(10, False), (30, True), (500, True)])
def test_uniform_pairs_are_uniform(size, in_blocks):
    torch.manual_seed(0)
    draws = [uniform_pairs(11, 7, size, torch.device("cpu")) for _ in range(2000)]
    counts = torch.cat([pairs.users * 7 + pairs.items for pairs in draws]).bincount(minlength=77).double()
    assert isinstance(draws[0], Blocks) == in_blocks
    assert (counts - counts.mean()).abs().max() < 4 * counts.mean().sqrt()


def test_adam_matches_torchs_and_spares_scalars():
    ours = Offsets(4, 3, 1.0)
    theirs = copy.deepcopy(ours)
    groups = [{"params": [theirs.users, theirs.items], "weight_decay": 0.3}, {"params": [theirs.base]}]
    adam, reference = Adam(ours, 0.1, 0.3), torch.optim.Adam(groups, 0.1, foreach=False)
    for _ in range(20):
        for parameter in theirs.parameters():
            parameter.grad = torch.randn_like(parameter)
        adam.step([parameter.grad.clone() for parameter in theirs.parameters()])
        reference.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


LAYOUTS = {
    "contiguous": lambda values: values.clone(),
    "transposed": lambda values: values.mT.contiguous().mT,
    "permuted": lambda values: values.permute(2, 0, 1, 3).contiguous().permute(1, 2, 0, 3),
    "channels last": lambda values: values.contiguous(memory_format=torch.channels_last),
    "with gaps": lambda values: values.repeat_interleave(2, -1)[..., ::2],
    "part of a larger one": lambda values: torch.cat([values, values])[len(values) :],
}
DTYPES = [torch.float64, torch.float32, torch.bfloat16, torch.float16, torch.complex64]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_adam_matches_torchs_whatever_the_layout_of_a_parameter_and_of_its_gradient(layout, dtype):
    torch.manual_seed(0)
    start = torch.randn(6, 5, 4, 3, dtype=dtype)
    ours = torch.nn.ParameterList([LAYOUTS[layout](start), start.clone()])
    theirs = torch.nn.Parameter(start.to(torch.promote_types(dtype, torch.float32), copy=True))
    adam, reference = Adam(ours, 0.1, 0.3), torch.optim.Adam([theirs], 0.1, weight_decay=0.3, foreach=False)
    for laid_out in LAYOUTS.values():
        gradient = torch.randn_like(start) + (3 + 3j if dtype.is_complex else 3) * start.real.sign()
        theirs.grad = gradient.to(theirs.dtype)
        adam.step([laid_out(gradient)] * 2)
        reference.step()
    for table in ours:
        torch.testing.assert_close(table.to(theirs.dtype), theirs, rtol=0, atol=max(8 * torch.finfo(dtype).eps, 1e-5))


@pytest.mark.parametrize("dtype", DTYPES[:4], ids=str)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_updates_by_row_do_not_depend_on_the_layout(layout, dtype):
    torch.manual_seed(0)
    start = torch.randn(6, 5, 4, 3, dtype=dtype)
    tables = torch.nn.ParameterList([LAYOUTS[layout](start), start.to(torch.float64, copy=True)])
    adam = Adam(tables, 0.1, 0.3)
    for _ in range(4):
        gradient = (torch.randn_like(start) * (torch.arange(6) % 2)[:, None, None, None]).to_sparse(1)
        adam.step([gradient, gradient.double()])
    torch.testing.assert_close(tables[0].double(), tables[1], rtol=0, atol=max(8 * torch.finfo(dtype).eps, 1e-5))
    assert not torch.equal(tables[0], start)


def test_a_backbone_that_stores_its_table_transposed_learns_the_same():
    class Transposed(BACKBONES["mf"]):
        def setup(self, task):
            self.items = torch.nn.Parameter(self.items.detach().T.contiguous().T)

    def predictions(backbone):
        method = Naive(max_steps=30, patience=0)
        method.fit(replace(task_on(DATA, method, "rating"), backbones={"mf": backbone}))
        return method.predict(DATA.unbiased.users, DATA.unbiased.items)

    assert predictions(Transposed) == pytest.approx(predictions(BACKBONES["mf"]), abs=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_pairs_in_any_order_and_with_repeats_keep_the_rules_of_a_sparse_matrix(float64, seed):
    rng = np.random.default_rng(seed)
    users, items = np.sort(rng.integers(7, size=90)), rng.integers(5, size=90)
    index = PairIndex(users, items, 8, 6)
    parts = index.pattern.crow_indices(), index.pattern.col_indices(), index.pattern.values()
    torch.sparse_csr_tensor(*parts, index.pattern.shape, check_invariants=True)
    left, right, weights = torch.randn(8, 3, requires_grad=True), torch.randn(6, 3, requires_grad=True), torch.randn(90)
    fast, expected = Dots.apply(left, right, index), (left[users] * right[items]).sum(1)
    torch.testing.assert_close(fast, expected)
    torch.testing.assert_close(*(torch.autograd.grad(dots @ weights, (left, right)) for dots in (fast, expected)))


def test_the_best_checkpoint_is_restored_after_patience_runs_out():
    seen, scores = [], iter([1, 2, 5, 4, 3, 3, 3, 9])

    def validate(predict):
        seen.append(predict(DATA.log.users, DATA.log.items))
        return next(scores)

    method = Naive(patience=40, biases=True)
    method.fit(replace(task_on(DATA, method, "rating"), validate=validate))
    assert len(seen) == 7
    assert np.array_equal(method.predict(DATA.log.users, DATA.log.items), seen[2])


@pytest.mark.parametrize(
    ("curve", "checks"),
    [([5, 4, 3, 2, 9], 3), ([5, 1, 2, 3, 9, 8, 7, 6], 7), ([5, 1, 2, 3, 4, 9], 5)],
    ids=["falling", "leaving a dip", "rising too slowly"],
)
def test_a_trial_stops_after_its_share_of_the_patience_unless_its_score_is_rising(curve, checks):
    scores, method = iter(curve), Naive(patience=40)
    method.fit(replace(task_on(DATA, method, "rating"), validate=lambda _: next(scores), patience_share=0.5))
    assert list(scores) == curve[checks:]


def test_a_fit_leaves_the_global_generator_alone():
    before = torch.get_rng_state()
    Naive(max_steps=2).fit(task_on(DATA, Naive, "binary"))
    assert torch.equal(before, torch.get_rng_state())


def test_zero_embeddings_cost_ln_2(float64):
    method, batch = prepared("naive", "binary")
    torch.nn.init.zeros_(method.model.users)
    assert method.loss(batch).item() == pytest.approx(np.log(2))


@pytest.mark.parametrize(
    ("backbone", "matrix"), [("mf", np.outer([1, 2, 1.5], [1, 2, 0.5, 1])), ("ncf", np.array([[0, 1], [1, 0]]))]
)
def test_mf_fits_a_low_rank_matrix_and_ncf_fits_xor(backbone, matrix):
    log = interactions(matrix)
    method = Naive(backbone, dim=8, decay=0, patience=0)
    method.fit(task_of(log, matrix.shape))
    assert method.predict(log.users, log.items) == pytest.approx(log.labels, abs=0.02)


def test_mf_collapses_just_past_the_collapse_point():
    def largest_score(decay):
        method = Naive(decay=decay, patience=0, dim=5)
        method.fit(task_on(DATA, method, "rating"))
        return np.abs(method.predict(DATA.log.users, DATA.log.items)).max()

    assert largest_score(0.9) > 0.1 > 0.001 > largest_score(1.1)


@pytest.mark.parametrize(("protocol", "expected"), [("binary", 1.3e-3), ("rating", 0.024)])
def test_coats_collapse_points(coat, protocol, expected):
    assert collapse_point(task_on(coat, Naive, protocol)) == pytest.approx(expected, rel=0.05)
