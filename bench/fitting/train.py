"""Training one method on one split. Every stored fit depends on this file and on all that it imports."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from mnar.bench.fitting.predict import BadPredictions, rows_for
from mnar.methods import Backbone, Method, Task
from mnar.methods.method import Predictor
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.protocols.splits import Split, SplitSpec


@dataclass(frozen=True)
class FitSpec:
    protocol: str  # the built-in one that the method knows it as
    split: SplitSpec
    params: dict[str, Any]
    seed: int
    final: bool = False  # otherwise it is a trial of a search, and never meets a test row


@dataclass(frozen=True)
class Validation:
    """Scores a predictor on a split's validation rows, higher being better."""

    split: Split
    metric: Metric
    conventions: Conventions

    def __call__(self, predict: Predictor) -> float:
        value = self.metric.value(rows_for(self.metric, predict, self.split, self.split.selection, self.conventions))
        if not np.isfinite(value):
            raise BadPredictions(f"{self.metric.full_name} is undefined on the validation rows")
        return self.metric.direction * float(value)


def build(method_type: type[Method], params: dict[str, Any]) -> Method:
    """Parameters with a dot in their names are the backbone's."""
    return method_type(**{name: value for name, value in params.items() if "." not in name})


def task_for(
    method: Method,
    spec: FitSpec,
    validation: Validation,
    device: str,
    curve: list[float],
    backbone: type[Backbone] | None = None,
) -> Task:
    """Each score that the method asks for is appended to `curve`."""

    def validate(predict: Predictor) -> float:
        curve.append(validation(predict))
        return curve[-1]

    split = validation.split
    of_backbone = {name.partition(".")[2]: value for name, value in spec.params.items() if "." in name}
    return Task(
        log=split.log,
        n_users=len(split.users),
        n_items=len(split.items),
        protocol=spec.protocol,
        label_range=split.label_range,
        seed=spec.seed,
        device=device,
        sample=split.sample if method.needs_sample else None,
        validate=validate,
        user_features=split.user_features,
        item_features=split.item_features,
        propensities=split.propensities,
        backbones={backbone.name: partial(backbone, **of_backbone)} if backbone else {},
    )


@contextmanager
def globally_seeded(seed: int) -> Iterator[None]:
    """A method should draw from task.seed. One that uses a global generator still repeats."""
    python_state, numpy_state = random.getstate(), np.random.get_state()  # noqa: NPY002
    with torch.random.fork_rng([]):
        for set_seed in (random.seed, np.random.seed, torch.manual_seed):
            set_seed(seed)
        try:
            yield
        finally:
            random.setstate(python_state)
            np.random.set_state(numpy_state)  # noqa: NPY002
