"""The splitters that train on the log, and test on rows that were shown at random."""

from dataclasses import dataclass
from typing import Literal

from mnar.datasets.dataset import NO_ROWS, Dataset
from mnar.studies.splitters.base import (
    MOST_VALIDATION_ROWS,
    Draws,
    Parts,
    Purpose,
    Splitter,
    TrainingRows,
    kind_of_test_rows,
)


@dataclass(frozen=True)
class RandomRows(Splitter):
    """The default splitter: it trains on the log, and divides the randomly shown rows into validation and test rows.

    If the dataset has a validation file, that gives the validation rows, and all the random rows are test rows.
    """

    budget: float | None = None  # the share of the random rows that is for validation; None takes the dataset's
    kind: Literal["random-rows"] = "random-rows"

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Train on the log, and test on the randomly shown rows, less a share for validation if no file gives that."""
        validation = dataset.validation
        test = dataset.unbiased
        if validation is None:
            count = min(round(self._validation_share(dataset) * len(test)), MOST_VALIDATION_ROWS)
            validation, test = draws.divide(test, count, Purpose.VALIDATION)
        return training.set_aside(Parts(training.visible_rows(dataset.log, dataset), validation, {"all": test}), draws)

    def in_words(self, dataset: Dataset) -> str:
        """Say which rows are used for validation and which for testing, for the note beneath a results table."""
        rows = kind_of_test_rows(dataset).replace("unbiased", "randomly shown")
        if dataset.validation:
            return "The validation rows are those of the validation file, and every row of the test file is scored."
        share = self._validation_share(dataset)
        capped = f", capped at {MOST_VALIDATION_ROWS:,}" if share * len(dataset.unbiased) > MOST_VALIDATION_ROWS else ""
        return f"The validation rows are {100 * share:g}% of the {rows} rows{capped}, and the rest are the test rows."

    def _validation_share(self, dataset: Dataset) -> float:
        """Return the share of the randomly shown rows used for validation: the protocol's, or else the dataset's."""
        return dataset.binary_budget if self.budget is None else self.budget


@dataclass(frozen=True)
class AllRandomRows(Splitter):
    """The splitter that tests on every randomly shown row, so that validation rows must come from the log."""

    kind: Literal["score-all"] = "score-all"

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Train and validate on the log, and test on every randomly shown row."""
        parts = Parts(training.visible_rows(dataset.log, dataset), NO_ROWS, {"all": dataset.unbiased})
        return training.set_aside(parts, draws)

    def in_words(self, dataset: Dataset) -> str:
        """Say that every test row is scored and none is used for tuning, for the note beneath a results table."""
        rows = kind_of_test_rows(dataset).replace("unbiased", "randomly shown")
        return f"Every {rows} test row is scored, and none is used for training or tuning."

    def tuning_in_words(self, *, on_log: bool, rows: str) -> str:
        return f"tuned on the log, with every {rows} row scored"
