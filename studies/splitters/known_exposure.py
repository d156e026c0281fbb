"""The splitter that draws a log from a full matrix with known propensities, by tossing a coin for each cell."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.splitters.base import Draws, KnownData, Parts, Purpose, Splitter, TrainingRows, Truth
from mnar.studies.splitters.full_matrix import SET_ASIDE_IN_WORDS, DividedMatrix

Cause = Literal["label", "popularity", "both"]  # what a cell's chance of being logged rises with
# Unless a study sets a ratio, the log has this share of the cells, and at most this many rows.
_USUAL_RATIO = 0.1
_MOST_USUAL_ROWS = 100_000


@dataclass(frozen=True)
class KnownExposure(Splitter):
    """The splitter that logs each cell with the chance c·10^(strength·x), capped at 1.

    x is the cell's label, its item's rank by popularity, or their sum, each scaled to run from 0 to 1. c gives the log
    its size. The test rows are a uniform draw, which is the same at every strength.
    """

    rises_with: Cause
    strength: float
    ratio: float | None = None  # the expected share of the cells that are exposed; None for the usual share
    kind: Literal["known-exposure"] = "known-exposure"
    draws_its_log = True

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Toss a coin for every cell. The log has the exposed cells that were not set aside for tests or validation."""
        matrix = DividedMatrix.of(dataset, draws)
        cells = matrix.cells
        chances = self._chances(dataset, cells, matrix.items)
        is_exposed = draws.stream(Purpose.EXPOSURE).random(len(cells)) < chances
        exposed = cells.where(is_exposed)
        log = training.shown(exposed.where(exposed.also_in(matrix.rest)), dataset)
        as_drawn = replace(dataset, log=exposed, propensities=chances[is_exposed])
        parts = Parts(
            log,
            matrix.validation,
            {"all": matrix.test},
            renumbered=(matrix.users, matrix.items),
            known=KnownData(as_drawn, as_drawn, as_drawn),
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
        return self._exposed_share(dataset.full_matrix) * len(training.shown(dataset.full_matrix, dataset))

    def _exposed_share(self, cells: Interactions) -> float:
        """Return the expected share of the cells that are logged: the study's ratio, or else the usual one."""
        return self.ratio or min(_USUAL_RATIO, _MOST_USUAL_ROWS / len(cells))

    def _chances(self, dataset: Dataset, cells: Interactions, items: Indices) -> Floats:
        """Return each cell's chance of being logged. `items` has the dataset's index of each item of the matrix."""
        x = np.zeros(len(cells))
        if self.rises_with != "popularity":
            x += _scale_from_0_to_1(cells.labels)
        if self.rises_with != "label":
            counts = np.bincount(dataset.log.items, minlength=dataset.n_items)[items]
            _, level, ties = np.unique(counts, return_inverse=True, return_counts=True)
            x += _scale_from_0_to_1(ties.cumsum() - ties / 2)[level][cells.items]  # tied items share their mean rank
        return _chances_summing_to(10 ** (self.strength * x), self._exposed_share(cells) * len(cells))


def _scale_from_0_to_1(values: Floats) -> Floats:
    scaled: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return scaled


def _chances_summing_to(weights: Floats, total: float) -> Floats:
    """Return min(c·weights, 1), with the c that makes them sum to `total`. A capped cell's excess goes to the rest."""
    chances: Floats = weights * (total / weights.sum())
    while chances.max() > 1:
        is_certain = chances >= 1
        scale = (total - np.count_nonzero(is_certain)) / weights[~is_certain].sum()
        chances = np.where(is_certain, 1, scale * weights)
    return chances
