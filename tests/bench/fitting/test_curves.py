"""A method's own terms, and the validation score, in curves.csv."""

from dataclasses import dataclass

import pandas as pd
import pytest
import torch
from helpers import SMALL, cli, interactions, plugin, restore, task_of, write

from mnar.bench import run
from mnar.methods import GradientMethod

COUNTING = """
from dataclasses import dataclass
from mnar.methods import GradientMethod

@dataclass
class Counting(GradientMethod):
    name = "counting"
    max_steps: int = 22

    def start_epoch(self, epoch):
        self.epoch = epoch

    def loss(self, batch):
        loss = super().loss(batch)
        self.log_terms(epoch=self.epoch, **{"=loss": loss})
        return loss
"""


def test_final_fits_give_the_mean_of_each_term_since_the_point_before(fits):
    own_loop = plugin(fit="task.log_terms(7, residual=0.25); task.validate(self.predict)")
    run(**SMALL | {"trials": 1}, plugins=[write("counting.py", COUNTING), own_loop])
    curves = pd.read_csv("runs/curves.csv")
    points = curves.query("seed == 2").groupby(["method", "term"])
    assert points.step.apply(list).to_dict() == {
        ("counting", "'=loss"): [10, 20, 22],
        ("counting", "epoch"): [10, 20, 22],
        ("counting", "validation"): [10, 20, 22],
        ("item-mean", "residual"): [7],
        ("item-mean", "validation"): [1],
    }
    values = points.value.apply(list)
    assert values["counting", "epoch"] == [4.5, 14.5, 20.5] and values["item-mean", "residual"] == [0.25]
    assert values["counting", "'=loss"] == sorted(values["counting", "'=loss"], reverse=True)
    assert set(curves.seed) == {1, 2} and cli("report") == 0
    pd.testing.assert_frame_equal(pd.read_csv("runs/curves.csv"), curves)


@pytest.mark.parametrize(
    ("terms", "cause"), [({"errors": torch.ones(3)}, "one number"), ({"validation": 1}, "'validation'.* reserved")]
)
def test_a_term_that_cannot_be_a_curve_is_an_error(terms, cause):
    @dataclass
    class Plain(GradientMethod):
        def setup(self):
            self.log_terms(**terms)

    with pytest.raises(ValueError, match=cause):
        Plain().fit(task_of(interactions([[1, 2], [3, 4]]), (2, 2)))


def test_a_step_is_a_whole_number():
    task = task_of(interactions([[1, 2], [3, 4]]), (2, 2))
    with pytest.raises(ValueError, match="whole number"):
        task.log_terms(1.5, loss=1)


def test_a_released_store_has_its_validation_curves(no_figures):
    restore("format-1")
    assert cli("report") == 0 and set(pd.read_csv("runs/curves.csv").term) == {"validation"}
