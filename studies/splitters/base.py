"""The base class of the splitters, and the parts that they share.

A `Splitter` divides a dataset into `Parts`. `make_split`, in split.py, then labels and weights those to make a `Split`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask

MOST_VALIDATION_ROWS = 100_000
HELD_OUT_FOR_VALIDATION = 0.1  # the share of the log that is held out, when methods are tuned on the log
# Where held-out rows come from. "unbiased" means the random rows, or the test or validation file in their place.
Source = Literal["unbiased", "log", "weighted-log"]


class Purpose(IntEnum):
    """What a random draw is for. Each purpose has its own random stream, so that draws never affect each other.

    The numbers seed the streams, so they must never change.
    """

    VALIDATION = 0  # the validation rows, from the random rows or from a full matrix
    SAMPLE = 1  # the half of the validation rows that a method may train on
    LOG_VALIDATION = 2  # the rows that are held out of the log for validation
    LOG_SHARE = 3  # the rows that are kept when a study trains on a share of the log
    EXPOSURE = 4  # the pairs of a full matrix that become the log
    MATCHED_VALIDATION = 5  # the validation rows that are kept, so that both sources give equally many
    UNIFORM_TEST = 6  # the fixed test set of a full matrix
    LOG_TEST = 7  # the rows that are held out of the log for testing
    VALIDATED_USERS = 8  # the users for whom a large catalogue is ranked in validation
    SAMPLED_ITEMS = 9  # the items that validation rows are ranked against
    FEWER_VALIDATION_ROWS = 10  # the validation rows that are kept when a study limits their number
    TESTED_USERS = 11  # the users for whom a large catalogue is ranked in the test
    FRESH_LOGS = 12  # the logs from which the metric true-mse estimates a loss


@dataclass(frozen=True)
class Draws:
    """The seeded random generators of one train/test split, which depend only on its number and a draw's purpose."""

    split: int

    def stream(self, purpose: Purpose) -> np.random.Generator:
        """Return a new generator, which always starts from the same state for this split and purpose."""
        return np.random.default_rng([self.split, purpose])

    def divide(self, rows: Interactions, count: int, purpose: Purpose) -> tuple[Interactions, Interactions]:
        """Split the rows at random into `count` rows and the rest.

        The draw is uniform, and a smaller count draws a subset of a larger one's rows.
        """
        drawn = mask_of_smallest(self.stream(purpose).random(len(rows)), count)
        return rows.where(drawn), rows.where(~drawn)


class KnownData(NamedTuple):
    """Three versions of the dataset, with only what training, validation and testing may each see without leakage.

    Each stage takes its propensities and item counts from its own version. In a split by time, that hides later rows.
    """

    in_training: Dataset
    in_validation: Dataset
    in_testing: Dataset


class Truth(NamedTuple):
    """The fully observed matrix that a log was simulated from, with each user-item pair's true propensity."""

    pairs: Interactions
    chances: Floats


@dataclass(frozen=True)
class Parts:
    """A dataset's training, validation and test rows, fresh from a splitter and not yet binarised or weighted."""

    log: Interactions  # the training rows
    validation: Interactions
    tests: dict[str, Interactions]  # the test rows of each subset
    sample: Interactions | None = None  # the random rows that a method may train on
    all_validation_rows: Interactions | None = None  # all the random rows that a method is given, to train or tune on
    # If the rows number users and items anew: the dataset's index of each user, and of each item.
    renumbered: tuple[Indices, Indices] | None = None
    known: KnownData | None = None  # None if every stage may know the whole dataset
    truth: Truth | None = None  # only for a log that was drawn with known chances


@dataclass(frozen=True)
class TrainingRows:
    """The settings that decide which rows a method trains on, and which rows it is validated on."""

    clicks_only: bool = False  # only the log's positives are kept
    validation: Source = "unbiased"  # where the validation rows come from
    matched: bool = False  # every source of validation rows gives the same training rows, and as many validation rows
    with_sample: bool = False  # half of the random validation rows become a sample to train on
    unseen_only: bool = False  # validation leaves out the pairs that are also in the log
    budget_rows: int | None = None  # the number of random validation rows to keep; None keeps them all

    def visible_rows(self, log: Interactions, dataset: Dataset) -> Interactions:
        """Return the logged rows that methods get to see: all of them, or with `clicks_only` just the positives."""
        return log.where(log.labels > dataset.positive_above) if self.clicks_only else log

    def set_aside(self, parts: Parts, draws: Draws) -> Parts:
        """Choose the validation rows, and any randomly shown rows to train on, and return `parts` updated with them.

        On entry, `parts.validation` holds all the randomly shown rows that may be used for tuning. Validation rows that
        come from the log are taken out of it.
        """
        log = parts.log
        random_rows = parts.validation
        if self.budget_rows:
            random_rows, _ = draws.divide(random_rows, self.budget_rows, Purpose.FEWER_VALIDATION_ROWS)
        sample = None
        validation = random_rows
        if self.with_sample:
            sample, validation = draws.divide(random_rows, len(random_rows) // 2, Purpose.SAMPLE)
        if self.unseen_only:
            validation = validation.where(~validation.also_in(log))
        if self.validation == "unbiased" and not self.matched:
            return replace(parts, sample=sample, validation=validation, all_validation_rows=random_rows)

        count = min(round(HELD_OUT_FOR_VALIDATION * len(log)), MOST_VALIDATION_ROWS)
        held_out, log = draws.divide(log, count, Purpose.LOG_VALIDATION)
        matched_count = min(len(held_out), len(validation))
        if self.validation != "unbiased":
            validation = held_out
        if self.matched:
            validation, _ = draws.divide(validation, matched_count, Purpose.MATCHED_VALIDATION)
        return replace(parts, log=log, sample=sample, validation=validation, all_validation_rows=sample)


@dataclass(frozen=True)
class Splitter(ABC):
    """The base class of the ways to split a dataset into training, validation and test rows.

    Its fields are all that decides the division, which never depends on a test label. Stores hold those fields. Each
    stored subclass has a field called `kind`, by which a store finds the class again.
    """

    test_sources: ClassVar[dict[str, Source]] = {"all": "unbiased"}  # where each subset of test rows comes from
    draws_its_log: ClassVar[bool] = False  # it draws a log from a full matrix, in place of the dataset's own log
    splits_are_alike: ClassVar[bool] = True  # every split is a random draw from the same rows, unlike windows of time

    @abstractmethod
    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Split the dataset into training, validation and test rows, taking any randomness from `draws`."""

    @abstractmethod
    def in_words(self, dataset: Dataset) -> str:
        """Say which rows are the test rows, for the note beneath a table."""

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        """Return the rough number of training rows. Rows that are later held out of the log still count."""
        return len(training.visible_rows(dataset.log, dataset))

    def validation_rows_in_words(self, dataset: Dataset) -> str:
        """Return a phrase for a report that names the validation rows, when they are not held out of the log.

        It follows the sentence from `in_words`.
        """
        are_random = kind_of_test_rows(dataset) == "unbiased"
        return "those validation rows" + (" (so tuning itself uses random rows)" if are_random else "")

    def log_validation_in_words(self) -> str:
        """Return a report's phrase for validation rows taken from the log, such as "a held-out 10% of the log"."""
        return f"a held-out {HELD_OUT_FOR_VALIDATION:.0%} of the log"

    def tuning_in_words(self, *, on_log: bool, rows: str) -> str:
        """Return a phrase for a table's caption that says what the methods were tuned on, as in "tuned on the log".

        `rows` is the word from `kind_of_test_rows`. The phrase is empty for tuning on randomly shown rows, which goes
        without saying.
        """
        if on_log:
            return "tuned on the log"
        return "" if rows == "unbiased" else f"tuned on {rows} rows"

    def advice_in_words(self) -> str:
        """Return advice to append to the error about an unusable split. It is empty, or else starts with a space."""
        return ""


def kind_of_test_rows(dataset: Dataset) -> Literal["unbiased", "weighted", "held-out"]:
    """Return the adjective by which reports describe the dataset's test rows.

    They are "unbiased" only if shown at random with equal chances.
    """
    if dataset.biased_test:
        return "held-out"
    return "unbiased" if dataset.unbiased_propensities is None else "weighted"


def mask_of_smallest(keys: Floats, count: int) -> Mask:
    """Return a mask that is true at the `count` smallest keys."""
    chosen = np.zeros(len(keys), dtype=bool)
    if count:
        chosen[np.argpartition(keys, count - 1)[:count]] = True
    return chosen
