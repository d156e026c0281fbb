"""What every way of dividing a dataset has in common."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask

MOST_VALIDATION_ROWS = 100_000
HELD_OUT_FOR_VALIDATION = 0.1  # of the log
Source = Literal["unbiased", "log", "weighted-log"]  # of held-out rows


class Purpose(IntEnum):
    """Each draw has a random stream of its own, so that no option moves another's rows."""

    BUDGET = 0
    SAMPLE = 1
    LOG_VALIDATION = 2
    LOG_SHARE = 3
    EXPOSURE = 4
    TRIM = 5
    UNIFORM_TEST = 6
    LOG_TEST = 7
    FEW_USERS = 8
    SAMPLED_ITEMS = 9
    SMALLER_BUDGET = 10
    TESTED_USERS = 11
    FRESH_LOGS = 12


@dataclass(frozen=True)
class Draws:
    """The randomness of one split."""

    split: int

    def stream(self, purpose: Purpose) -> np.random.Generator:
        return np.random.default_rng([self.split, purpose])

    def divide(self, rows: Interactions, count: int, purpose: Purpose) -> tuple[Interactions, Interactions]:
        """`count` rows drawn uniformly, and the rest. A smaller count draws a subset of a larger one's rows."""
        drawn = smallest(self.stream(purpose).random(len(rows)), count)
        return rows.where(drawn), rows.where(~drawn)


class Known(NamedTuple):
    """The dataset as far as each use of its rows may know it. Their propensities and counts come from there."""

    in_training: Dataset
    in_validation: Dataset
    in_testing: Dataset


class Truth(NamedTuple):
    """A full matrix, with each cell's chance of being logged."""

    cells: Interactions
    chances: Floats


@dataclass(frozen=True)
class Parts:
    """A dataset's rows by their use, with the labels that the dataset gives them."""

    log: Interactions
    validation: Interactions
    tests: dict[str, Interactions]  # by subset
    sample: Interactions | None = None
    all_validation_rows: Interactions | None = (
        None  # all the unbiased rows that any method is given, to train or to tune on
    )
    renumbered: tuple[Indices, Indices] | None = None  # the dataset's index of each user, and of each item
    known: Known | None = None  # None if each knows all of it
    truth: Truth | None = None


@dataclass(frozen=True)
class TrainingRows:
    """What a method is given to train on, and to be selected by."""

    clicks_only: bool = False  # the log is cut to its positives
    validation: Source = "unbiased"
    matched: bool = False  # the same training rows, and as many validation rows, whichever their source
    with_sample: bool = False  # half of the budget is a sample to train on
    unseen_only: bool = False  # validation leaves out the pairs that are in the log too
    budget_rows: int | None = None  # only so many rows of the budget are used

    def shown(self, log: Interactions, dataset: Dataset) -> Interactions:
        return log.where(log.labels > dataset.positive_above) if self.clicks_only else log

    def set_aside(self, parts: Parts, draws: Draws) -> Parts:
        """`parts` has the whole budget as its validation rows."""
        log, sample, validation = parts.log, None, parts.validation
        if self.budget_rows:
            validation, _ = draws.divide(validation, self.budget_rows, Purpose.SMALLER_BUDGET)
        whole = validation
        if self.with_sample:
            sample, validation = draws.divide(validation, len(validation) // 2, Purpose.SAMPLE)
        if self.unseen_only:
            validation = validation.where(~validation.also_in(log))
        if uses_the_log := self.validation != "unbiased" or self.matched:
            count = min(round(HELD_OUT_FOR_VALIDATION * len(log)), MOST_VALIDATION_ROWS)
            of_log, log = draws.divide(log, count, Purpose.LOG_VALIDATION)
            fewer = min(len(of_log), len(validation))
            validation = validation if self.validation == "unbiased" else of_log
            if self.matched:
                validation, _ = draws.divide(validation, fewer, Purpose.TRIM)
        return replace(
            parts, log=log, sample=sample, validation=validation, all_validation_rows=sample if uses_the_log else whole
        )


@dataclass(frozen=True)
class Splitter(ABC):
    """A way to divide a dataset. Its fields are all that decides it, and no label of a test row takes part.

    Stores hold those fields. A subclass has one called `kind`, by which they find it again.
    """

    test_sources: ClassVar[dict[str, Source]] = {"all": "unbiased"}  # by subset
    draws_its_log: ClassVar[bool] = False  # in place of the dataset's own
    splits_are_alike: ClassVar[bool] = True  # each is a draw from the same rows

    @abstractmethod
    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts: ...

    @abstractmethod
    def in_words(self, dataset: Dataset) -> str:
        """Which rows are the test rows, for the note beneath a table."""

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        """Roughly: rows that are held out of it still count."""
        return len(training.shown(dataset.log, dataset))

    def validation_rows_in_words(self, dataset: Dataset) -> str:
        is_unbiased = rows_in_words(dataset) == "unbiased"
        return "those validation rows" + (" (so tuning itself uses random rows)" if is_unbiased else "")

    def log_validation_in_words(self) -> str:
        return f"a held-out {HELD_OUT_FOR_VALIDATION:.0%} of the log"

    def tuning_in_words(self, *, on_log: bool, rows: str) -> str:
        """For a paper's caption, where tuning on an unbiased budget goes without saying."""
        return "tuned on the log" if on_log else "" if rows == "unbiased" else f"tuned on {rows} rows"

    def way_out_in_words(self) -> str:
        """What to try where a split cannot be used."""
        return ""


def rows_in_words(dataset: Dataset) -> Literal["unbiased", "weighted", "held-out"]:
    """What the rows of its test file may be called."""
    if dataset.biased_test:
        return "held-out"
    return "unbiased" if dataset.unbiased_propensities is None else "weighted"


def smallest(keys: Floats, count: int) -> Mask:
    chosen = np.zeros(len(keys), dtype=bool)
    if count:
        chosen[np.argpartition(keys, count - 1)[:count]] = True
    return chosen
