"""Drawing a log from a full matrix, each cell by a coin whose chance is known."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.splitters.base import Draws, Known, Parts, Purpose, Splitter, TrainingRows, Truth
from mnar.studies.splitters.full_matrix import SET_ASIDE_IN_WORDS, Matrix

Cause = Literal["label", "popularity", "both"]
_USUAL_RATIO, _MOST_USUAL_ROWS = 0.1, 100_000


@dataclass(frozen=True)
class KnownExposure(Splitter):
    """A cell's chance is c·10^(strength·x), and at most 1. The test rows are a uniform set, whatever the strength.

    x is the label or the item's rank by popularity, each from 0 to 1, or their sum. c gives the log its size.
    """

    rises_with: Cause
    strength: float
    ratio: float | None = None  # of the cells that are exposed
    kind: Literal["known-exposure"] = "known-exposure"
    draws_its_log = True

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        matrix = Matrix.of(dataset, draws)
        cells, chances = matrix.cells, self._chances(dataset, matrix.cells, matrix.items)
        is_exposed = draws.stream(Purpose.EXPOSURE).random(len(cells)) < chances
        exposed = cells.where(is_exposed)
        log = training.shown(exposed.where(exposed.also_in(matrix.rest)), dataset)
        as_drawn = replace(dataset, log=exposed, propensities=chances[is_exposed])
        parts = Parts(
            log,
            matrix.budget,
            {"all": matrix.uniform},
            renumbered=(matrix.users, matrix.items),
            known=Known(as_drawn, as_drawn, as_drawn),
            truth=Truth(cells, chances),
        )
        return training.set_aside(parts, draws)

    def in_words(self, dataset: Dataset) -> str:
        return (
            f"The log is drawn from the full matrix with known propensities, {SET_ASIDE_IN_WORDS}. At strength s, the "
            "highest label is 10^s times as likely to be logged as the lowest, or the most popular item is 10^s times "
            "as likely as the least popular, or both."
        )

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        return self._ratio(dataset.full_matrix) * len(training.shown(dataset.full_matrix, dataset))

    def _ratio(self, cells: Interactions) -> float:
        return self.ratio or min(_USUAL_RATIO, _MOST_USUAL_ROWS / len(cells))

    def _chances(self, dataset: Dataset, cells: Interactions, items: Indices) -> Floats:
        x = np.zeros(len(cells))
        if self.rises_with != "popularity":
            x += _from_0_to_1(cells.labels)
        if self.rises_with != "label":
            counts = np.bincount(dataset.log.items, minlength=dataset.n_items)[items]
            _, level, ties = np.unique(counts, return_inverse=True, return_counts=True)
            x += _from_0_to_1(ties.cumsum() - ties / 2)[level][cells.items]  # equals share their mean rank
        return _with_total(10 ** (self.strength * x), self._ratio(cells) * len(cells))


def _from_0_to_1(values: Floats) -> Floats:
    scaled: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return scaled


def _with_total(weights: Floats, total: float) -> Floats:
    """min(c·weights, 1). What a certain cell cannot take goes to the others."""
    chances: Floats = weights * (total / weights.sum())
    while chances.max() > 1:
        is_certain = chances >= 1
        scale = (total - np.count_nonzero(is_certain)) / weights[~is_certain].sum()
        chances = np.where(is_certain, 1, scale * weights)
    return chances
