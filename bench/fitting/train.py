"""Training one method on one split. Every stored fit depends on this file and on all that it imports."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from mnar.bench.fitting.predict import BadPredictions, rows_for
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, Method, Task
from mnar.methods.method import Predictor
from mnar.methods.undeclared import UndeclaredFeatures
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.pruning import Pruner
from mnar.studies.splitters.split import Side, Split


@dataclass(frozen=True)
class ValidationScorer:
    """A split with the metric that selects on it."""

    split: Split
    metric: Metric
    conventions: Conventions

    def score(self, predict: Predictor) -> float:
        """On the validation rows, higher being better."""
        value = self.metric.value(rows_for(self.metric, predict, self.split, self.split.validation, self.conventions))
        if not np.isfinite(value):
            raise BadPredictions(f"{self.metric.full_name} is undefined on the validation rows")
        return self.metric.direction * float(value)


class TrialPruned(BaseException):
    """Ends a trial from inside its method, whose own `except Exception` must not hold it up."""


@dataclass
class Validator:
    """A task's `validate`. It keeps the scores that it gives."""

    validation_scorer: ValidationScorer | None
    curve: list[float] = field(default_factory=list)
    pruner: Pruner | None = None

    def __call__(self, predict: Predictor) -> float:
        if self.validation_scorer is None:
            raise InputError("A saved model, or a method that sets validates_itself, has no validation rows.")
        self.curve.append(self.validation_scorer.score(predict))
        if self.pruner and self.pruner.should_prune(self.curve):
            raise TrialPruned
        return self.curve[-1]

    def __reduce__(self) -> tuple[Any, ...]:
        """A method keeps its task, and a saved model must not hold the split's held-out rows."""
        return Validator, (None,)


@dataclass(frozen=True)
class Recipe:
    """A method as one fit has it. Parameters with a dot in their names are the backbone's."""

    method: type[Method]
    backbone: type[Backbone] | None
    params: dict[str, Any]
    seed: int
    protocol: str  # the built-in one that the method knows it as
    with_features: bool = False
    last_step: int = 0  # in place of early stopping

    def build(self) -> Method:
        return self.method(**{name: value for name, value in self.params.items() if "." not in name})

    def task(self, validator: Validator, device: str) -> Task:
        assert validator.validation_scorer
        split = validator.validation_scorer.split
        of_backbone = {name.partition(".")[2]: value for name, value in self.params.items() if "." in name}
        users, items = self._as_given(split.user_side), self._as_given(split.item_side)
        sample = (
            (split.all_validation_rows if self.method.validates_itself else split.sample)
            if self.method.needs_sample
            else None
        )
        sample = sample and split.scale.standardised(sample)
        labels = np.append(split.scale.standard, sample.labels if sample else ())  # a sample may reach beyond the log
        return Task(
            log=split.scale.standardised(split.log),
            n_users=len(split.users),
            n_items=len(split.items),
            protocol=self.protocol,
            label_range=(float(labels.min()), float(labels.max())),
            seed=self.seed,
            device=device,
            sample=sample,
            validate=Validator(None) if self.method.validates_itself else validator,
            user_ids=users.ids,
            item_ids=items.ids,
            user_features=users.features,
            item_features=items.features,
            user_feature_names=users.feature_names,
            item_feature_names=items.feature_names,
            propensities=split.propensities,
            last_step=self.last_step,
            own_label_range=split.label_range,
            backbones={self.backbone.name: partial(self.backbone, **of_backbone)} if self.backbone else {},
        )

    def _as_given(self, side: Side) -> Side:
        """The users or the items as this fit may know them: with their features only if it has asked for those."""
        if self.with_features or side.features is None:
            return side
        if self.method.uses_features:  # this is its row without them
            return Side(side.ids, None, ())
        undeclared: Any = UndeclaredFeatures()
        return Side(side.ids, undeclared, undeclared)


@contextmanager
def trained(
    recipe: Recipe, validator: Validator, device: str, global_seed: int | None = None
) -> Iterator[tuple[Method, Task]]:
    """For runs, checks and serving alike. Inside the block, global generators still follow the seed."""
    with globally_seeded(recipe.seed if global_seed is None else global_seed):
        method, task = recipe.build(), recipe.task(validator, device)
        method.fit(task)
        yield method, task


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
