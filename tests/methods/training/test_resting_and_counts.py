"""The two shared parameters that are off by default: `resting_score` and `count_penalty`."""

import numpy as np
import pytest
import torch
from helpers import BUILT_IN, interactions, task_of
from toy import OBSERVED, RATINGS, M, N, every_pair, prepared, scores_of

from mnar.methods import GradientMethod

pytestmark = pytest.mark.usefixtures("float64")


@pytest.mark.parametrize("backbone", ["mf", "ncf", "lightgcn"])
def test_the_resting_score_is_added_to_every_score(backbone):
    plain, resting = (prepared("naive", backbone=backbone, resting_score=c)[0].model for c in (0.0, -3.0))
    pairs = every_pair()
    torch.testing.assert_close(resting(pairs), plain(pairs) - 3)
    torch.testing.assert_close(resting.mean_score(pairs), resting(pairs).mean())


@pytest.mark.parametrize("biases", [False, True])
def test_a_pair_that_the_log_knows_nothing_of_comes_to_rest_there(biases):
    method = BUILT_IN.methods["naive"](dim=3, biases=biases, resting_score=-1.5, max_steps=400, patience=0, lr=0.01)
    method.fit(task_of(interactions(RATINGS, OBSERVED), (N + 1, M + 1)))
    assert method.predict(np.array([N]), np.array([M])) == pytest.approx([-1.5], abs=1e-3)


def test_a_model_of_labels_rests_there_too_but_no_residual_or_adversary():
    def resting(model):
        return (model(every_pair()) - scores_of(model).flatten()).mean().item()

    mrdr, dr_jl, damf = (prepared(name, resting_score=2.0)[0] for name in ("mrdr", "dr-jl", "damf"))
    assert list(map(resting, (mrdr.imputer.model, dr_jl.imputer.model, damf.adversary))) == pytest.approx([2, 0, 0])


@pytest.mark.parametrize("backbone", ["mf", "ncf", "lightgcn"])
def test_the_count_penalty_trains_as_its_formula_does(backbone):
    class WrittenOut(GradientMethod):
        def loss(self, batch):
            rows = self.model.users[batch.users], self.model.items[batch.items]
            return super().loss(batch) + 0.2 * sum(side.square().sum(1).mean() for side in rows)

    settings = {"backbone": backbone, "dim": 3, "max_steps": 30, "patience": 0}
    methods = GradientMethod(**settings, count_penalty=0.2), WrittenOut(**settings), GradientMethod(**settings)
    for method in methods:
        method.fit(task_of(interactions(RATINGS, OBSERVED), (N, M)))
    closed_form, written_out, without = (method.model(every_pair()) for method in methods)
    torch.testing.assert_close(closed_form, written_out)
    assert not torch.allclose(closed_form, without, atol=0.01)
