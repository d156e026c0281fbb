"""The splitter that draws a log from a full matrix, by KuaiRec's rules of exposure (Gao et al., CIKM 2022)."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.studies.splitters.base import (
    MOST_VALIDATION_ROWS,
    Draws,
    KnownData,
    Parts,
    Purpose,
    Source,
    Splitter,
    TrainingRows,
    mask_of_smallest,
)

# These shares of the matrix are set aside before a log is drawn.
_TEST_SHARE = 0.1
_VALIDATION_SHARE = 0.02
SET_ASIDE_IN_WORDS = (
    f"after setting aside {_TEST_SHARE:.0%} of its cells as a fixed test set and {_VALIDATION_SHARE:.0%} (at most "
    f"{MOST_VALIDATION_ROWS:,}) as the validation rows"
)


@dataclass(frozen=True, eq=False)
class DividedMatrix:
    """A fully observed user-item matrix, divided into test pairs, validation pairs and the pairs that a log may hold.

    Its users and items are numbered anew, without those of the dataset that have no pair.
    """

    users: Indices  # the dataset's index of each user
    items: Indices  # the dataset's index of each item
    pairs: Interactions  # every user-item pair of the matrix, with its label
    test: Interactions  # the fixed test set, which is a uniform draw
    validation: Interactions
    rest: Interactions  # the pairs that a log may hold

    @staticmethod
    def of(dataset: Dataset, draws: Draws) -> "DividedMatrix":
        """Draw one split's test and validation pairs uniformly from the dataset's fully observed user-item matrix."""
        users, user_of_pair = _renumber(dataset.full_matrix.users)
        items, item_of_pair = _renumber(dataset.full_matrix.items)
        pairs = Interactions(user_of_pair, item_of_pair, dataset.full_matrix.labels)
        test, rest = draws.divide(pairs, round(_TEST_SHARE * len(pairs)), Purpose.UNIFORM_TEST)
        validation_count = min(round(_VALIDATION_SHARE * len(pairs)), MOST_VALIDATION_ROWS)
        validation, rest = draws.divide(rest, validation_count, Purpose.VALIDATION)
        return DividedMatrix(users, items, pairs, test, validation, rest)


@dataclass(frozen=True)
class FullMatrix(Splitter):
    """The splitter that simulates a log by sampling a share of a fully observed user-item matrix.

    The subset `all` has the pairs that were not exposed. `uniform` is a fixed test set, the same at every ratio.
    """

    ratio: float  # the share that is exposed, of the pairs that were not set aside
    exposure: str  # a key of `EXPOSURE_RULES`
    kind: Literal["full-matrix"] = "full-matrix"
    test_sources: ClassVar[dict[str, Source]] = {"all": "unbiased", "uniform": "unbiased"}
    draws_its_log = True

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Set test and validation pairs aside from the full matrix, and draw a simulated log from the rest.

        The draw is weighted by the rule of exposure.
        """
        matrix = DividedMatrix.of(dataset, draws)
        rest = matrix.rest
        item_weights = EXPOSURE_RULES[self.exposure](dataset, matrix.items)
        # Taking the smallest of these keys is a weighted draw without replacement.
        keys = draws.stream(Purpose.EXPOSURE).standard_exponential(len(rest)) / item_weights[rest.items]
        is_exposed = mask_of_smallest(keys, int(self.ratio * len(rest)))
        log = training.visible_rows(rest.where(is_exposed), dataset)
        tests = {"all": rest.where(~is_exposed), "uniform": matrix.test}
        as_drawn = replace(dataset, propensities=None)  # the dataset's propensities belong to another log
        known = KnownData(as_drawn, as_drawn, as_drawn)
        parts = Parts(log, matrix.validation, tests, renumbered=(matrix.users, matrix.items), known=known)
        return training.set_aside(parts, draws)

    def in_words(self, dataset: Dataset) -> str:
        """Describe how the log is simulated from the full matrix, for the note beneath a results table."""
        return f"The log is drawn from the full matrix by the exposure rule '{self.exposure}', {SET_ASIDE_IN_WORDS}."

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        return self.ratio * len(training.visible_rows(dataset.full_matrix, dataset))


def _renumber(indices: Indices) -> tuple[Indices, Indices]:
    """Return the distinct indices, and each entry's position among them."""
    present = np.bincount(indices) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[indices]


def _weights_by_positives(dataset: Dataset, items: Indices) -> Floats:
    """Return each item's exposure weight: its number of positives in the dataset's own log, and at least 1."""
    liked = dataset.log.items[dataset.log.labels > dataset.positive_above]
    return np.bincount(liked, minlength=dataset.n_items)[items].clip(1).astype(np.float64)


def _weights_by_popularity(dataset: Dataset, items: Indices) -> Floats:
    """Return each item's exposure weight: 1/√rank, where rank 1 is the most popular item in the dataset's own log."""
    counts = np.bincount(dataset.log.items, minlength=dataset.n_items)[items]
    weights: Floats = (1.0 + np.argsort(np.argsort(-counts, kind="stable"))) ** -0.5
    return weights


def _equal_weights(dataset: Dataset, items: Indices) -> Floats:
    return np.ones(len(items))


# Each rule gives every item a weight, which sets how likely its pairs are to be drawn.
EXPOSURE_RULES: dict[str, Callable[[Dataset, Indices], Floats]] = {
    "positive": _weights_by_positives,
    "popularity": _weights_by_popularity,
    "uniform": _equal_weights,
}
