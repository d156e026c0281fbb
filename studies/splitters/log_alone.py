"""The splitters that test on rows which are held out of the log at random."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS, NO_ROWS, Dataset, Interactions
from mnar.studies.splitters.base import (
    HELD_OUT_FOR_VALIDATION,
    Draws,
    Parts,
    Purpose,
    Source,
    Splitter,
    TrainingRows,
    kind_of_test_rows,
)


@dataclass(frozen=True)
class _TestsOnTheLog(Splitter):
    """The base class of the splitters that hold test rows out of the log at random.

    A subclass names its test sets in `test_sources`.
    """

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Set the validation rows aside, and then hold test rows out of what remains of the log.

        A subclass may test on the randomly shown rows as well.
        """
        whole_log = training.visible_rows(dataset.log, dataset)
        parts = training.set_aside(Parts(whole_log, dataset.validation or NO_ROWS, {}), draws)
        held_out, log = draws.divide(parts.log, round(HELD_OUT_FOR_TESTS * len(whole_log)), Purpose.LOG_TEST)
        rows: dict[Source, Interactions] = {"unbiased": dataset.unbiased, "log": held_out, "weighted-log": held_out}
        return replace(parts, log=log, tests={subset: rows[source] for subset, source in self.test_sources.items()})

    def log_validation_in_words(self) -> str:
        return f"another {HELD_OUT_FOR_VALIDATION:.0%} of the log"

    def held_out_in_words(self, dataset: Dataset) -> str:
        """Name the test rows that come from the log, and say how they are scored."""
        return f"a held-out {HELD_OUT_FOR_TESTS:.0%} of the log, scored {weights_in_words(dataset)}"


@dataclass(frozen=True)
class LogAlone(_TestsOnTheLog):
    """The splitter for a dataset in which no row was shown at random. All its test rows come from the log."""

    kind: Literal["log-alone"] = "log-alone"
    test_sources: ClassVar[dict[str, Source]] = {"all": "log", "weighted": "weighted-log"}

    def in_words(self, dataset: Dataset) -> str:
        """Say that the test rows are held out of the log and share its bias, for the note beneath a results table."""
        held_out = self.held_out_in_words(dataset)
        return f"No row was shown at random. The test rows are {held_out}. They share the log's bias."

    def validation_rows_in_words(self, dataset: Dataset) -> str:
        return "the validation file"

    def tuning_in_words(self, *, on_log: bool, rows: str) -> str:
        return "tuned on the log" if on_log else "tuned on the validation file"


@dataclass(frozen=True)
class LogThenRandomRows(_TestsOnTheLog):
    """The splitter that tests each model twice: on held-out logged rows, and on all the randomly shown rows.

    It divides the log as if no row had been shown at random. The scores on the randomly shown rows show how far the
    scores on the log can be trusted.
    """

    kind: Literal["log-then-random-rows"] = "log-then-random-rows"
    test_sources: ClassVar[dict[str, Source]] = {"all": "unbiased", "log": "log", "weighted": "weighted-log"}

    def in_words(self, dataset: Dataset) -> str:
        """Say that models are tested on held-out logged rows and then on the test file, for a results table's note."""
        held_out = self.held_out_in_words(dataset)
        rows = kind_of_test_rows(dataset).replace("unbiased", "randomly shown")
        return f"Each model is first tested on {held_out}. It is then tested on every {rows} test row."

    def tuning_in_words(self, *, on_log: bool, rows: str) -> str:
        return f"tuned on the log, with every {rows} row scored"


def weights_in_words(dataset: Dataset) -> str:
    """Say how held-out rows of the log are weighted, in a phrase that follows the word "scored"."""
    weights = "estimated from the items' popularity" if dataset.propensities is None else "the dataset's own"
    return f"both unweighted and weighted by self-normalised inverse propensities ({weights})"
