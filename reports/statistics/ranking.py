"""One column of a table: who is best, and which differences the data can tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mnar.reports.naming import DIRECTION, number
from mnar.reports.schema import PER_USER, ResultCell, ResultTable
from mnar.reports.statistics.bootstrap import LEVEL, Differences, Sample, compare


@dataclass(frozen=True)
class PairedDifference:
    """One cell's score minus another's."""

    estimate: float
    half_width: float
    p: float
    p_holm: float
    direction: int

    @property
    def verdict(self) -> int:
        """1 if the first is better, −1 if it is worse, and 0 if they cannot be told apart."""
        return self.uncorrected_verdict if self.p_holm < LEVEL else 0

    @property
    def uncorrected_verdict(self) -> int:
        """The same, had this been the only comparison: what its interval shows."""
        return int(np.sign(self.estimate)) * self.direction if self.p < LEVEL else 0

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimate - self.half_width, self.estimate + self.half_width

    def __str__(self) -> str:
        size = 10 * max(map(abs, self.interval))
        estimate, low, high = (number(each, signed=True, like=size) for each in (self.estimate, *self.interval))
        return f"{estimate} [{low}, {high}]"


class Ranking:
    def __init__(self, cells: Sequence[ResultCell], subset: str, metric: str) -> None:
        self.subset, self.metric, self.direction = subset, metric, DIRECTION.get(metric, 0)
        self.means = {cell: float(values.mean()) for cell in cells if len(values := cell.values(subset, metric))}
        self.cells = sorted(self.means, key=lambda cell: -self.direction * self.means[cell])
        self.tested = metric in PER_USER and len(self.cells) > 1

    def place(self, cell: ResultCell) -> int:
        """1 for the best and 2 for the second best. Equal scores share a place."""
        levels = {round(self.direction * mean, 10) for mean in self.means.values()}
        return sum(level >= round(self.direction * self.means[cell], 10) for level in levels)

    def gap(self, first: ResultCell, second: ResultCell) -> PairedDifference:
        at, found = (self.cells.index(first), self.cells.index(second)), self._differences
        estimate, half_width, p, p_holm = (
            float(matrix[at]) for matrix in (found.estimate, found.half_width, found.p, found.p_holm)
        )
        return PairedDifference(estimate, half_width, p, p_holm, self.direction)

    def is_level_with_best(self, cell: ResultCell) -> bool:
        return self.tested and cell is not self.cells[0] and not self.gap(cell, self.cells[0]).verdict

    @cached_property
    def _differences(self) -> Differences:
        return compare([self._sample(cell) for cell in self.cells])

    def _sample(self, cell: ResultCell) -> Sample:
        values = np.array([[fit.by_user(self.subset, self.metric) for fit in run.finals] for run in cell.splits])
        if self.metric in ("mse", "mae"):  # pooled over rows, so a user counts once for each
            weights = np.array([run.finals[0].by_user(self.subset, "rows") for run in cell.splits])
        else:
            weights = np.isfinite(values[:, 0])
        return Sample(np.nan_to_num(values).astype(np.float64), np.nan_to_num(weights.astype(np.float64)))


@lru_cache(maxsize=256)
def column(table: ResultTable, setting: str, subset: str, metric: str) -> Ranking:
    return Ranking([cell for cell in table.cells if cell.data_setting == setting], subset, metric)


def across_settings(table: ResultTable, like: ResultCell, subset: str, metric: str) -> Ranking:
    """One method against itself, under each of the study's data settings."""
    row = (like.method, like.backbone, like.swept)
    return Ranking([cell for cell in table.cells if (cell.method, cell.backbone, cell.swept) == row], subset, metric)
