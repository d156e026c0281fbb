"""One column of a table: who is best, who might be, and who differs from the yardstick."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from mnar.reports.naming import number
from mnar.reports.results import ResultCell, ResultTable, SplitRun
from mnar.reports.schema import Role
from mnar.reports.score import Floats
from mnar.reports.statistics.corrections import against_one, for_the_best, over_all_pairs
from mnar.reports.statistics.differences import LEVEL, Differences, Sample, compare

_BASELINES: tuple[Role, ...] = ("strong-baseline", "baseline", "papers-baseline")


class _NoMeanOverUsers(Exception):
    pass


@dataclass(frozen=True)
class PairedDifference:
    """One cell's score minus another's."""

    estimate: float
    half_width: float
    p: float  # before any correction
    direction: int
    size: float = 1.0  # of the scores themselves

    @property
    def gain(self) -> float:
        """Positive if the first did better."""
        return self.direction * self.estimate

    @property
    def interval(self) -> tuple[float, float]:
        return self.estimate - self.half_width, self.estimate + self.half_width

    @property
    def bound(self) -> float:
        """The largest difference, either way, that the interval allows."""
        return abs(self.estimate) + self.half_width

    def verdict(self, p: float) -> int:
        """By a p-value for this pair: 1 if the first is better, −1 if it is worse, 0 if the data cannot tell."""
        return int(np.sign(self.gain)) if p < LEVEL else 0

    def __str__(self) -> str:
        like = float(np.clip(10 * self.bound, self.size / 100, self.size))
        estimate, low, high = (number(each, signed=True, like=like) for each in (self.estimate, *self.interval))
        return f"{estimate} [{low}, {high}]"


class Ranking:
    """Stale cells keep their means, but are ranked only where no cell is current."""

    def __init__(self, table: ResultTable, cells: Sequence[ResultCell], subset: str, metric: str) -> None:
        self.subset, self.metric = table.subset_for(metric, subset), table.metrics[metric]
        self._baseline, self.direction = table.baseline, self.metric.direction
        self.has_enough_rows = table.bears_verdicts(self.subset)
        self.means = {cell: float(values.mean()) for cell in cells if len(values := cell.values(self.subset, metric))}
        self._size = max(map(abs, self.means.values()), default=0) or 1.0  # what is rounding depends on the unit
        ranked = [cell for cell in self.means if not cell.stale] or list(self.means)
        self.cells = sorted(ranked, key=lambda cell: -self.direction * self.means[cell])

    @property
    def tested(self) -> bool:
        """Never on one split, whose seeds share one search: its luck would be in no interval."""
        return self._ranks and len(self.cells[0].splits) > 1 and self.has_enough_rows and self._compared is not None

    def place(self, cell: ResultCell) -> int:
        """1 for the best and 2 for the second best. Equal scores share a place."""
        levels = {each: round(self.direction * self.means[each] / self._size, 10) for each in (*self.cells, cell)}
        return sum(level >= levels[cell] for level in {levels[each] for each in self.cells})

    def difference(self, first: ResultCell, second: ResultCell, level: float | None = None) -> PairedDifference:
        at, found = self._at(first, second), self._differences
        half_widths = found.half_width_at(level) if level else found.half_width
        estimate, half_width, p = (float(matrix[at]) for matrix in (found.estimate, half_widths, found.p))
        size = max(abs(self.means[first]), abs(self.means[second])) or self._size
        return PairedDifference(estimate, half_width, p, self.direction, size)

    @cached_property
    def top_group(self) -> list[ResultCell]:
        """The leader, and the rows that none rules out as the best."""
        if not self.tested:
            return []
        in_doubt = self._might_lead & ~(self._p_best < LEVEL).any(0)
        return [cell for cell, stays in zip(self.cells, in_doubt, strict=True) if stays]

    @cached_property
    def yardstick(self) -> ResultCell | None:
        """The row that a user chose, or else the strongest plain model. It is on MF if it ran there."""
        if self._baseline:
            found = [cell for cell in self.cells if cell.method == self._baseline and not cell.swept]
        else:
            found = [cell for cell in self.cells if cell.role in _BASELINES and not cell.swept]
        found.sort(key=lambda cell: (cell.role != "strong-baseline", cell.backbone != "mf", cell.backbone))
        return found[0] if found and self._ranks else None

    @cached_property
    def against_yardstick(self) -> dict[ResultCell, int]:
        """1 for a row that beats it, −1 for one that loses to it, and 0 for a tie."""
        if self.yardstick is None:
            return {}
        return {cell: self.difference(cell, self.yardstick).verdict(p) for cell, p in self._p_yardstick.items()}

    def corrected(self, first: ResultCell, second: ResultCell) -> dict[str, float]:
        """A pair's p-value within each family of comparisons; NaN where it is no member."""
        at = self._at(first, second)
        rival = second if first is self.yardstick else first
        return {
            "p_holm": float(self._p_all_pairs[at]),
            "p_best": float(self._p_best[at]),
            "p_mf": self._p_yardstick.get(rival, np.nan) if self.yardstick in (first, second) else np.nan,
        }

    @property
    def _ranks(self) -> bool:
        return len(self.cells) > 1 and bool(self.direction)

    def _at(self, first: ResultCell, second: ResultCell) -> tuple[int, int]:
        return self.cells.index(first), self.cells.index(second)

    @cached_property
    def _family(self) -> NDArray[np.bool_]:
        return np.array([cell.role != "chance" for cell in self.cells])

    @cached_property
    def _might_lead(self) -> NDArray[np.bool_]:
        """Where chance leads, it can rule the others out like any leader."""
        return np.array([True, *self._family[1:]])

    @cached_property
    def _p_all_pairs(self) -> Floats:
        return over_all_pairs(self._differences.p)

    @cached_property
    def _p_best(self) -> Floats:
        return for_the_best(self.direction * self._differences.estimate, self._differences.p, self._might_lead)

    @cached_property
    def _p_yardstick(self) -> dict[ResultCell, float]:
        if self.yardstick is None or not self.tested:
            return {}
        adjusted = against_one(self._differences.p, self.cells.index(self.yardstick), self._family)
        return {cell: float(p) for cell, p in zip(self.cells, adjusted, strict=True) if not np.isnan(p)}

    @property
    def _differences(self) -> Differences:
        assert self._compared, "only a tested column has differences"
        return self._compared

    @cached_property
    def _compared(self) -> Differences | None:
        """None unless the metric is a mean over users, with the same weights for every seed."""
        runs = self.cells[0].splits
        share_seeds = len({run.finals[0].seed for run in runs}) < len(runs)  # as in stores of older releases
        splits = ([self._sample(cell.splits[split]) for cell in self.cells] for split in range(len(runs)))
        try:
            return compare(splits, self._family, splits_share_seeds=share_seeds)
        except _NoMeanOverUsers:
            return None

    def _sample(self, run: SplitRun) -> Sample:
        seeds = [each for fit in run.finals if (each := fit.score_of(self.subset, self.metric.name).by_user())]
        if len(seeds) < len(run.finals):
            raise _NoMeanOverUsers
        users, _, weights = seeds[0]
        if not all(np.array_equal(each.users, users) and np.array_equal(each.weights, weights) for each in seeds):
            raise _NoMeanOverUsers
        return Sample.of(users, np.array([each.values for each in seeds], np.float64), weights.astype(np.float64))


@lru_cache(maxsize=256)
def column(table: ResultTable, setting: str, subset: str, metric: str) -> Ranking:
    cells = [cell for cell in table.cells if cell.data_setting == setting]
    return Ranking(table, cells, subset, metric)


def across_settings(table: ResultTable, like: ResultCell, subset: str, metric: str) -> Ranking:
    """One method against itself, under each of the study's data settings."""
    row = (like.method, like.backbone, like.swept)
    cells = [cell for cell in table.cells if (cell.method, cell.backbone, cell.swept) == row]
    return Ranking(table, cells, subset, metric)
