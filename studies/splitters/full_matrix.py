"""Drawing a log from a fully observed matrix, by KuaiRec's rules of exposure (Gao et al., CIKM 2022)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.splitters.base import (
    MOST_BUDGET_ROWS,
    Draws,
    Parts,
    Purpose,
    Source,
    Splitter,
    TrainingRows,
    smallest,
)

_UNIFORM_TEST, _BUDGET = 0.1, 0.02  # as shares of the matrix


@dataclass(frozen=True)
class FullMatrix(Splitter):
    """The test rows are the cells that were not exposed, and a uniform set that stays the same at every ratio."""

    ratio: float  # of the cells that are exposed
    exposure: str
    kind: Literal["full-matrix"] = "full-matrix"
    test_sources: ClassVar[dict[str, Source]] = {"all": "unbiased", "uniform": "unbiased"}
    draws_its_log = True

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        users, user_of = _occurring(dataset.unbiased.users)
        items, item_of = _occurring(dataset.unbiased.items)
        cells = Interactions(user_of, item_of, dataset.unbiased.labels)
        uniform, rest = draws.divide(cells, round(_UNIFORM_TEST * len(cells)), Purpose.UNIFORM_TEST)
        budget, rest = draws.divide(rest, min(round(_BUDGET * len(cells)), MOST_BUDGET_ROWS), Purpose.BUDGET)
        # The smallest of these keys are a weighted draw.
        weights = EXPOSURE_RULES[self.exposure](dataset, items)[rest.items]
        keys = draws.stream(Purpose.EXPOSURE).standard_exponential(len(rest)) / weights
        exposed = smallest(keys, int(self.ratio * len(rest)))
        log, tests = training.shown(rest.where(exposed), dataset), {"all": rest.where(~exposed), "uniform": uniform}
        return training.set_aside(Parts(log, budget, tests, renumbered=(users, items)), draws)

    def in_words(self, dataset: Dataset) -> str:
        return (
            f"The log is drawn from the full matrix by the {self.exposure} exposure rule, after setting aside "
            f"{_UNIFORM_TEST:.0%} of the cells as a fixed test set and {_BUDGET:.0%} (at most {MOST_BUDGET_ROWS:,}) "
            "as the unbiased budget."
        )

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        return self.ratio * len(training.shown(dataset.unbiased, dataset))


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
