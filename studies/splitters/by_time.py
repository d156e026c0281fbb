"""The splitter that trains on the past of a log, and tests on the rows that follow."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS, NO_ROWS, Dataset, Interactions
from mnar.datasets.errors import InputError
from mnar.studies.splitters.base import HELD_OUT_FOR_VALIDATION, Draws, KnownData, Parts, Source, Splitter, TrainingRows
from mnar.studies.splitters.log_alone import weights_in_words

_MOST_TESTED_SHARE = 0.5  # all windows together hold at most this share of the rows


@dataclass(frozen=True)
class ByTime(Splitter):
    """The temporal splitter: each split tests on one time window near the log's end, and trains on earlier rows.

    A split knows nothing that happened after its own window.
    """

    windows: int
    kind: Literal["by-time"] = "by-time"
    test_sources: ClassVar[dict[str, Source]] = {"all": "log", "weighted": "weighted-log"}
    splits_are_alike = False

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Split by time: train and validate on rows before this split's time window, and test on its new pairs."""
        validation_start, test_start, test_end = self._cut_times(dataset, draws.split)
        validates_on_file = training.validation == "unbiased"
        training_end = test_start if validates_on_file else validation_start
        snapshots = [dataset.before(time) for time in (training_end, test_start, test_end)]

        # Users and items that first appear after the window are left out, and the others are numbered anew.
        file_rows = dataset.validation or NO_ROWS
        users = np.flatnonzero(np.bincount(np.append(snapshots[-1].log.users, file_rows.users)))
        items = np.flatnonzero(np.bincount(np.append(snapshots[-1].log.items, file_rows.items)))
        file_rows = file_rows.among(users, items)
        known = KnownData(
            *(replace(snapshot, log=snapshot.log.among(users, items), validation=file_rows) for snapshot in snapshots)
        )

        log = training.visible_rows(known.in_training.log, dataset)
        before_window = training.visible_rows(known.in_validation.log, dataset)
        through_window = training.visible_rows(known.in_testing.log, dataset)
        validation = file_rows if validates_on_file else _without_pairs_of(before_window, log)
        test = _without_pairs_of(_without_pairs_of(through_window, before_window), log)
        return Parts(log, validation, dict.fromkeys(self.test_sources, test), renumbered=(users, items), known=known)

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        """Estimate the number of rows in the whole log, using only the early rows that every time split trains on.

        The size sets the most steps that a method may take, and methods are told those. So no later row may affect it.
        """
        assert dataset.history and dataset.history.times is not None
        validation_start, _, _ = self._cut_times(dataset, 0)
        share = float(np.mean(dataset.history.times < validation_start))
        return super().log_size(dataset.before(validation_start), training) / share

    @property
    def _window_share(self) -> float:
        """The share of the log's rows that each time window of test rows holds."""
        return min(HELD_OUT_FOR_TESTS, _MOST_TESTED_SHARE / self.windows)

    def _cut_times(self, dataset: Dataset, window: int) -> tuple[float, float, float]:
        """Return the timestamps (validation start, test start, test end) of the temporal split number `window`.

        Rows with the same time always stay together.
        """
        assert dataset.history and dataset.history.times is not None
        times, counts = np.unique(dataset.history.times, return_counts=True)
        if len(times) < self.windows + 2:
            raise InputError(
                f"{dataset.files[0]} has only {len(times)} different times, but {self.windows} split(s) by time need "
                f"at least {self.windows + 2}.{self.advice_in_words()}"
            )
        # Each distinct time is placed at the middle of its rows, as a share of the log.
        middles = (counts.cumsum() - counts / 2) / counts.sum()
        start_shares = 1 - self._window_share * np.arange(self.windows, 0, -1)
        # These are indices into `times`. Two times must stay before the first window, and each window needs one of its
        # own. Subtracting the windows' numbers and adding them back makes the starts rise strictly.
        numbers = np.arange(self.windows)
        starts = (middles.searchsorted(start_shares) - numbers).clip(2, len(times) - self.windows)
        starts = np.maximum.accumulate(starts) + numbers
        validation_start = middles.searchsorted(start_shares[window] - HELD_OUT_FOR_VALIDATION)
        validation_start = validation_start.clip(1, starts[window] - 1)
        return times[validation_start], times[starts[window]], np.append(times[starts], np.inf)[window + 1]

    def in_words(self, dataset: Dataset) -> str:
        """Describe the split by time and how its test rows are scored, for the note beneath a results table."""
        share = f"{100 * self._window_share:.3g}% of its rows"
        rows = f"the last {share}"
        if self.windows != 1:
            rows = f"the next of {self.windows} time windows (each holds {share})"
        return (
            "No row was shown at random. The log is split by time: each split trains on earlier rows, and tests on "
            f"the new pairs in {rows}. The test rows share the log's bias. "
            f"They are scored {weights_in_words(dataset)}."
        )

    def validation_rows_in_words(self, dataset: Dataset) -> str:
        return "the validation file"

    def log_validation_in_words(self) -> str:
        return f"the {HELD_OUT_FOR_VALIDATION:.0%} of the log just before the test rows"

    def tuning_in_words(self, *, on_log: bool, rows: str) -> str:
        return f"split by time, and tuned on the {'log' if on_log else 'validation file'}"

    def advice_in_words(self) -> str:
        return " The log is split by time: try fewer --splits, or --split random."


def _without_pairs_of(rows: Interactions, earlier: Interactions) -> Interactions:
    """Return the rows whose user-item pair does not occur in `earlier`."""
    return rows.where(~rows.also_in(earlier))
