"""The splitter that draws a log from a full matrix with known propensities, exposing each pair independently."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.splitters.base import Draws, KnownData, Parts, Purpose, Splitter, TrainingRows, Truth
from mnar.studies.splitters.full_matrix import SET_ASIDE_IN_WORDS, DividedMatrix

Cause = Literal["label", "popularity", "both"]  # what a pair's chance of being logged rises with
# Unless a study sets a ratio, the log has this share of the pairs, and at most this many rows.
_USUAL_RATIO = 0.1
_MOST_USUAL_ROWS = 100_000


@dataclass(frozen=True)
class KnownExposure(Splitter):
    """The splitter that simulates a biased log from a fully observed matrix, with known propensities.

    Each user-item pair is logged with the chance c·10^(strength·x), capped at 1. x is the pair's label, its item's rank
    by popularity, or their sum, each scaled to run from 0 to 1. c gives the log its size. The test rows are a uniform
    draw, which is the same at every strength.
    """

    rises_with: Cause
    strength: float
    ratio: float | None = None  # the expected share of the pairs that are exposed; None for the usual share
    kind: Literal["known-exposure"] = "known-exposure"
    draws_its_log = True

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Split the full matrix, and simulate a log by exposing each user-item pair independently with its propensity.

        The log has the exposed pairs that were not set aside for tests or validation.
        """
        matrix = DividedMatrix.of(dataset, draws)
        pairs = matrix.pairs
        chances = self._chances(dataset, pairs, matrix.items)
        is_exposed = draws.stream(Purpose.EXPOSURE).random(len(pairs)) < chances
        exposed = pairs.where(is_exposed)
        log = training.visible_rows(exposed.where(exposed.also_in(matrix.rest)), dataset)
        as_drawn = replace(dataset, log=exposed, propensities=chances[is_exposed])
        parts = Parts(
            log,
            matrix.validation,
            {"all": matrix.test},
            renumbered=(matrix.users, matrix.items),
            known=KnownData(as_drawn, as_drawn, as_drawn),
            truth=Truth(pairs, chances),
        )
        return training.set_aside(parts, draws)

    def in_words(self, dataset: Dataset) -> str:
        """Describe how the log is simulated with known propensities, for the note beneath a results table."""
        return (
            f"The log is drawn from the full matrix with known propensities, {SET_ASIDE_IN_WORDS}. At strength s, the "
            "highest label is 10^s times as likely to be logged as the lowest, or the most popular item is 10^s times "
            "as likely as the least popular, or both."
        )

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        return self._exposed_share(dataset.full_matrix) * len(training.visible_rows(dataset.full_matrix, dataset))

    def _exposed_share(self, pairs: Interactions) -> float:
        """Return the expected share of the matrix's user-item pairs that are logged: `ratio`, or else a default."""
        return self.ratio or min(_USUAL_RATIO, _MOST_USUAL_ROWS / len(pairs))

    def _chances(self, dataset: Dataset, pairs: Interactions, items: Indices) -> Floats:
        """Return each user-item pair's propensity, which rises with its label, its item's popularity or both.

        `items` has the dataset's index of each item of the matrix.
        """
        x = np.zeros(len(pairs))
        if self.rises_with != "popularity":
            x += _scale_from_0_to_1(pairs.labels)
        if self.rises_with != "label":
            counts = np.bincount(dataset.log.items, minlength=dataset.n_items)[items]
            _, level, ties = np.unique(counts, return_inverse=True, return_counts=True)
            x += _scale_from_0_to_1(ties.cumsum() - ties / 2)[level][pairs.items]  # tied items share their mean rank
        return _chances_summing_to(10 ** (self.strength * x), self._exposed_share(pairs) * len(pairs))


def _scale_from_0_to_1(values: Floats) -> Floats:
    scaled: Floats = (values - values.min()) / (np.ptp(values) or 1)
    return scaled


def _chances_summing_to(weights: Floats, total: float) -> Floats:
    """Scale the weights into probabilities that sum to `total`, capping each at 1.

    The result is min(c·weights, 1) for a constant c, so a capped pair's excess goes to the rest.
    """
    chances: Floats = weights * (total / weights.sum())
    while chances.max() > 1:
        is_certain = chances >= 1
        scale = (total - np.count_nonzero(is_certain)) / weights[~is_certain].sum()
        chances = np.where(is_certain, 1, scale * weights)
    return chances
