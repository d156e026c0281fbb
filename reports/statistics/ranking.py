"""One column of a table: who is best, and which differences the data can tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from mnar.reports.naming import number
from mnar.reports.schema import MetricInfo, ResultCell, ResultTable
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
    """Stale cells keep their means, but are ranked only where no cell is current."""

    def __init__(self, cells: Sequence[ResultCell], subset: str, metric: MetricInfo) -> None:
        self.subset, self.metric, self.direction = subset, metric, metric.direction
        self.means = {cell: float(values.mean()) for cell in cells if len(values := cell.values(subset, metric.name))}
        ranked = [cell for cell in self.means if not cell.stale] or list(self.means)
        self.cells = sorted(ranked, key=lambda cell: -self.direction * self.means[cell])

    @property
    def tested(self) -> bool:
        return len(self.cells) > 1 and bool(self.direction) and self._differences is not None

    def place(self, cell: ResultCell) -> int:
        """1 for the best and 2 for the second best. Equal scores share a place."""
        levels = {round(self.direction * self.means[each], 10) for each in self.cells}
        return sum(level >= round(self.direction * self.means[cell], 10) for level in levels)

    def difference(self, first: ResultCell, second: ResultCell) -> PairedDifference:
        at, found = (self.cells.index(first), self.cells.index(second)), self._differences
        assert found is not None, "only a tested column has differences"
        estimate, half_width, p, p_holm = (
            float(matrix[at]) for matrix in (found.estimate, found.half_width, found.p, found.p_holm)
        )
        return PairedDifference(estimate, half_width, p, p_holm, self.direction)

    def is_level_with_best(self, cell: ResultCell) -> bool:
        return self.tested and cell in self.cells[1:] and not self.difference(cell, self.cells[0]).verdict

    @cached_property
    def _differences(self) -> Differences | None:
        samples = [sample for cell in self.cells if (sample := self._sample(cell))]
        return compare(samples) if len(samples) == len(self.cells) else None

    def _sample(self, cell: ResultCell) -> Sample | None:
        """None unless the metric is a mean over users, with the same weights for every seed."""
        scores = [[fit.score_of(self.subset, self.metric.name) for fit in run.finals] for run in cell.splits]
        if not all(score.per_user for of_split in scores for score in of_split):
            return None
        by_user = np.array([[score.by_user() for score in of_split] for of_split in scores])
        values, weights = by_user[:, :, 0], by_user[:, :, 1]
        return Sample(values, weights[:, 0]) if (weights == weights[:, :1]).all() else None


@lru_cache(maxsize=256)
def column(table: ResultTable, setting: str, subset: str, metric: str) -> Ranking:
    return Ranking([cell for cell in table.cells if cell.data_setting == setting], subset, table.metrics[metric])


def across_settings(table: ResultTable, like: ResultCell, subset: str, metric: str) -> Ranking:
    """One method against itself, under each of the study's data settings."""
    row = (like.method, like.backbone, like.swept)
    cells = [cell for cell in table.cells if (cell.method, cell.backbone, cell.swept) == row]
    return Ranking(cells, subset, table.metrics[metric])
