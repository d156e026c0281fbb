"""One column of a table: who is best, who might be, and who differs from tuned MF."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from mnar.reports.naming import number
from mnar.reports.schema import MetricInfo, ResultCell, ResultTable, SplitRun
from mnar.reports.score import Floats
from mnar.reports.statistics.corrections import against_one, for_the_best, over_all_pairs
from mnar.reports.statistics.differences import LEVEL, Differences, Sample, compare


@dataclass(frozen=True)
class PairedDifference:
    """One cell's score minus another's."""

    estimate: float
    half_width: float
    p: float  # before any correction
    direction: int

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
        like = 10 * self.bound
        estimate, low, high = (number(each, signed=True, like=like) for each in (self.estimate, *self.interval))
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
        return len(self.cells) > 1 and bool(self.direction) and self._compared is not None

    def place(self, cell: ResultCell) -> int:
        """1 for the best and 2 for the second best. Equal scores share a place."""
        levels = {round(self.direction * self.means[each], 10) for each in self.cells}
        return sum(level >= round(self.direction * self.means[cell], 10) for level in levels)

    def difference(self, first: ResultCell, second: ResultCell) -> PairedDifference:
        at, found = self._at(first, second), self._differences
        estimate, half_width, p = (float(matrix[at]) for matrix in (found.estimate, found.half_width, found.p))
        return PairedDifference(estimate, half_width, p, self.direction)

    @cached_property
    def top_group(self) -> list[ResultCell]:
        """The leader, and the rows that none rules out as the best."""
        if not self.tested:
            return []
        in_doubt = self._might_lead & ~(self._p_best < LEVEL).any(0)
        return [cell for cell, stays in zip(self.cells, in_doubt, strict=True) if stays]

    @cached_property
    def tuned_mf(self) -> ResultCell | None:
        """The strongest plain model that the column has: MF with a resting score, or else `naive`, on MF if it ran."""
        plain = [cell for cell in self.cells if cell.role in ("baseline", "strong-baseline") and not cell.swept]
        plain.sort(key=lambda cell: (cell.role == "baseline", cell.backbone != "mf", cell.backbone))
        return plain[0] if plain and self.tested else None

    @cached_property
    def against_mf(self) -> dict[ResultCell, int]:
        """1 for a row that beats tuned MF, −1 for one that loses to it, and 0 for a tie."""
        return {cell: self.difference(cell, mf).verdict(p) for cell, p in self._p_mf.items() if (mf := self.tuned_mf)}

    def corrected(self, first: ResultCell, second: ResultCell) -> dict[str, float]:
        """A pair's p-value within each family of comparisons; NaN where it is no member."""
        at = self._at(first, second)
        rival = second if first is self.tuned_mf else first
        return {
            "p_holm": float(self._p_all_pairs[at]),
            "p_best": float(self._p_best[at]),
            "p_mf": self._p_mf.get(rival, np.nan) if self.tuned_mf in (first, second) else np.nan,
        }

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
    def _p_mf(self) -> dict[ResultCell, float]:
        if self.tuned_mf is None:
            return {}
        adjusted = against_one(self._differences.p, self.cells.index(self.tuned_mf), self._family)
        return {cell: float(p) for cell, p in zip(self.cells, adjusted, strict=True) if not np.isnan(p)}

    @property
    def _differences(self) -> Differences:
        assert self._compared, "only a tested column has differences"
        return self._compared

    @cached_property
    def _compared(self) -> Differences | None:
        """None unless the metric is a mean over users, with the same weights for every seed."""
        samples = []
        for cell in self.cells:
            of_splits = [sample for run in cell.splits if (sample := self._sample(run))]
            if len(of_splits) < len(cell.splits):
                return None
            samples.append(Sample.over(of_splits))
        runs = self.cells[0].splits
        share_seeds = len({run.finals[0].seed for run in runs}) < len(runs)  # as in stores of older releases
        return compare(samples, self._family, splits_share_seeds=share_seeds)

    def _sample(self, run: SplitRun) -> Sample | None:
        seeds = [each for fit in run.finals if (each := fit.score_of(self.subset, self.metric.name).by_user())]
        if len(seeds) < len(run.finals):
            return None
        users, _, weights = seeds[0]
        if not all(np.array_equal(each.users, users) and np.array_equal(each.weights, weights) for each in seeds):
            return None
        values = np.array([each.values for each in seeds], np.float64)
        return Sample.of_split(users, values, weights.astype(np.float64))


@lru_cache(maxsize=256)
def column(table: ResultTable, setting: str, subset: str, metric: str) -> Ranking:
    return Ranking([cell for cell in table.cells if cell.data_setting == setting], subset, table.metrics[metric])


def across_settings(table: ResultTable, like: ResultCell, subset: str, metric: str) -> Ranking:
    """One method against itself, under each of the study's data settings."""
    row = (like.method, like.backbone, like.swept)
    cells = [cell for cell in table.cells if (cell.method, cell.backbone, cell.swept) == row]
    return Ranking(cells, subset, table.metrics[metric])
