"""Drawing a log from a fully observed matrix, by KuaiRec's rules of exposure (Gao et al., CIKM 2022)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.splitters.base import (
    MOST_VALIDATION_ROWS,
    Draws,
    Known,
    Parts,
    Purpose,
    Source,
    Splitter,
    TrainingRows,
    smallest,
)

_UNIFORM_TEST, _BUDGET = 0.1, 0.02  # as shares of the matrix
SET_ASIDE_IN_WORDS = (
    f"after setting aside {_UNIFORM_TEST:.0%} of its cells as a fixed test set and {_BUDGET:.0%} (at most "
    f"{MOST_VALIDATION_ROWS:,}) as the validation rows"
)


@dataclass(frozen=True, eq=False)
class Matrix:
    """A dataset's full matrix, among its own users and items, and its cells by their use."""

    users: Indices  # the dataset's index of each
    items: Indices
    cells: Interactions
    uniform: Interactions  # the fixed test set
    budget: Interactions
    rest: Interactions  # those that a log may hold

    @staticmethod
    def of(dataset: Dataset, draws: Draws) -> "Matrix":
        users, user_of = _occurring(dataset.full_matrix.users)
        items, item_of = _occurring(dataset.full_matrix.items)
        cells = Interactions(user_of, item_of, dataset.full_matrix.labels)
        uniform, rest = draws.divide(cells, round(_UNIFORM_TEST * len(cells)), Purpose.UNIFORM_TEST)
        budget, rest = draws.divide(rest, min(round(_BUDGET * len(cells)), MOST_VALIDATION_ROWS), Purpose.BUDGET)
        return Matrix(users, items, cells, uniform, budget, rest)


@dataclass(frozen=True)
class FullMatrix(Splitter):
    """The test rows are the cells that were not exposed, and a uniform set that stays the same at every ratio."""

    ratio: float  # of the cells that are exposed
    exposure: str
    kind: Literal["full-matrix"] = "full-matrix"
    test_sources: ClassVar[dict[str, Source]] = {"all": "unbiased", "uniform": "unbiased"}
    draws_its_log = True

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        matrix = Matrix.of(dataset, draws)
        # The smallest of these keys are a weighted draw.
        rest, weights = matrix.rest, EXPOSURE_RULES[self.exposure](dataset, matrix.items)
        keys = draws.stream(Purpose.EXPOSURE).standard_exponential(len(rest)) / weights[rest.items]
        exposed = smallest(keys, int(self.ratio * len(rest)))
        log = training.shown(rest.where(exposed), dataset)
        tests = {"all": rest.where(~exposed), "uniform": matrix.uniform}
        known = Known(*[replace(dataset, propensities=None)] * 3)  # its own are those of another log
        parts = Parts(log, matrix.budget, tests, renumbered=(matrix.users, matrix.items), known=known)
        return training.set_aside(parts, draws)

    def in_words(self, dataset: Dataset) -> str:
        return f"The log is drawn from the full matrix by the exposure rule '{self.exposure}', {SET_ASIDE_IN_WORDS}."

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        return self.ratio * len(training.shown(dataset.full_matrix, dataset))


def _occurring(indices: Indices) -> tuple[Indices, Indices]:
    """The distinct indices, and each entry's position among them."""
    present = np.bincount(indices) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[indices]


def _positive(dataset: Dataset, items: Indices) -> Floats:
    """An item's positives in the log, and at least 1."""
    liked = dataset.log.items[dataset.log.labels > dataset.positive_above]
    return np.bincount(liked, minlength=dataset.n_items)[items].clip(1).astype(np.float64)


def _popularity(dataset: Dataset, items: Indices) -> Floats:
    """An item's rank by rows in the log, to the power −½."""
    counts = np.bincount(dataset.log.items, minlength=dataset.n_items)[items]
    weights: Floats = (1.0 + np.argsort(np.argsort(-counts, kind="stable"))) ** -0.5
    return weights


def _uniform(dataset: Dataset, items: Indices) -> Floats:
    return np.ones(len(items))


EXPOSURE_RULES: dict[str, Callable[[Dataset, Indices], Floats]] = {
    "positive": _positive,
    "popularity": _popularity,
    "uniform": _uniform,
}
