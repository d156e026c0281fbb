"""Training on the past of a log, and testing on what follows."""

from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS, NO_ROWS, Dataset, Interactions
from mnar.datasets.errors import InputError
from mnar.studies.splitters.base import HELD_OUT_FOR_VALIDATION, Draws, Known, Parts, Source, Splitter, TrainingRows
from mnar.studies.splitters.log_alone import weights_in_words

_ALL_WINDOWS = 0.5  # at most, as a share of the rows


@dataclass(frozen=True)
class ByTime(Splitter):
    """Each split tests on the next of some windows, which end with the log. It knows of nothing after its own."""

    windows: int
    kind: Literal["by-time"] = "by-time"
    test_sources: ClassVar[dict[str, Source]] = {"all": "log", "weighted": "weighted-log"}
    splits_are_alike = False

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        validates, opens, closes = self._cuts(dataset, draws.split)
        has_file = training.validation == "unbiased"
        states = [dataset.before(time) for time in (opens if has_file else validates, opens, closes)]
        file = dataset.validation or NO_ROWS
        users = np.flatnonzero(np.bincount(np.append(states[-1].log.users, file.users)))
        items = np.flatnonzero(np.bincount(np.append(states[-1].log.items, file.items)))
        file = file.among(users, items)
        known = Known(*(replace(each, log=each.log.among(users, items), validation=file) for each in states))
        log, validated, tested = (training.shown(each.log, dataset) for each in known)
        validation, test = file if has_file else _new(validated, log), _new(_new(tested, validated), log)
        return Parts(log, validation, dict.fromkeys(self.test_sources, test), renumbered=(users, items), known=known)

    def log_size(self, dataset: Dataset, training: TrainingRows) -> float:
        """Scaled up from the rows that every window trains on, since methods are told their step budget."""
        assert dataset.history and dataset.history.times is not None
        validates, _, _ = self._cuts(dataset, 0)
        share = float(np.mean(dataset.history.times < validates))
        return super().log_size(dataset.before(validates), training) / share

    @property
    def _width(self) -> float:
        return min(HELD_OUT_FOR_TESTS, _ALL_WINDOWS / self.windows)

    def _cuts(self, dataset: Dataset, window: int) -> tuple[float, float, float]:
        """When its validation rows start, and when it opens and closes. Rows of one time are never parted."""
        assert dataset.history and dataset.history.times is not None
        times, counts = np.unique(dataset.history.times, return_counts=True)
        if len(times) < self.windows + 2:
            raise InputError(
                f"{dataset.files[0]} has only {len(times)} different times, but {self.windows} split(s) by time need "
                f"at least {self.windows + 2}.{self.way_out_in_words()}"
            )
        middles = (counts.cumsum() - counts / 2) / counts.sum()
        shares, turns = 1 - self._width * np.arange(self.windows, 0, -1), np.arange(self.windows)
        # Each window has a time of its own, and two stay before the first.
        starts = (
            np.maximum.accumulate((middles.searchsorted(shares) - turns).clip(2, len(times) - self.windows)) + turns
        )
        validates = middles.searchsorted(shares[window] - HELD_OUT_FOR_VALIDATION).clip(1, starts[window] - 1)
        return times[validates], times[starts[window]], np.append(times[starts], np.inf)[window + 1]

    def in_words(self, dataset: Dataset) -> str:
        share = f"{100 * self._width:.3g}% of its rows"
        rows = (
            f"the last {share}"
            if self.windows == 1
            else f"the next of {self.windows} time windows (each holds {share})"
        )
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

    def way_out_in_words(self) -> str:
        return " The log is split by time: try fewer --splits, or --split random."


def _new(rows: Interactions, earlier: Interactions) -> Interactions:
    return rows.where(~rows.also_in(earlier))
