"""One column of a table: the order of its rows, its baseline, and the comparison of any two rows."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, ResultCell, ResultTable, SplitRun
from mnar.reports.schema import Role
from mnar.reports.score import Floats
from mnar.reports.statistics.differences import Differences, Sample, against_one, compare, over_all_pairs
from mnar.reports.statistics.verdicts import Comparison, Verdict

BASELINE_ROLES: tuple[Role, ...] = ("strong-baseline", "baseline", "papers-baseline")


class _Untestable(Exception):
    pass


class Ranking:
    """Some rows in the order of one metric, the best first.

    Every row with a score has a mean. One that is unfinished is not ranked, nor is a stale one beside current ones.
    """

    def __init__(
        self, table: ResultTable, cells: Sequence[ResultCell], subset: str, metric: str, among: int = 1
    ) -> None:
        self._among = among  # how many such rankings the table has, which the correction allows for
        self.table, self.subset, self.metric = table, table.subset_for(metric, subset), table.metrics[metric]
        self.direction = self.metric.direction
        self.has_enough_rows = table.bears_verdicts(self.subset)
        self.means = {cell: float(values.mean()) for cell in cells if len(values := cell.values(self.subset, metric))}
        finished = [cell for cell in self.means if cell.status == "done"]
        ranked = [cell for cell in finished if not cell.stale] or finished
        self.cells = sorted(ranked, key=lambda cell: -self.direction * self.means[cell])

    @cached_property
    def size(self) -> float:
        """How large its scores are, which decides their digits. That is the best score, unless it is 0."""
        best = abs(self.means[self.cells[0]]) if self.cells and self.direction else 0
        return best or max(map(abs, self.means.values()), default=0) or 1.0

    @property
    def has_order(self) -> bool:
        """Whether there are rows to compare, by a metric in which higher or lower is better."""
        return len(self.cells) > 1 and bool(self.direction)

    @property
    def tested(self) -> bool:
        """Whether it has verdicts. One split has none, since no interval would include the luck of its one search."""
        has_splits = self.has_order and len(self.cells[0].splits) > 1
        return has_splits and self.has_enough_rows and self._differences is not None

    @cached_property
    def baseline(self) -> ResultCell | None:
        """The row that a user chose, or else the strongest plain model. It is on MF if it ran there."""
        if not self.has_order or len({cell.data_setting for cell in self.cells}) > 1:
            return None
        if self.table.baseline:
            found = [cell for cell in self.cells if cell.method == self.table.baseline and not cell.swept]
        else:
            found = [cell for cell in self.cells if cell.role in BASELINE_ROLES and not cell.swept]
        found.sort(key=lambda cell: (cell.role != "strong-baseline", cell.backbone != "mf", cell.backbone))
        return found[0] if found else None

    @property
    def reference(self) -> ResultCell:
        """The row that gains are measured from: the baseline, or the best row if there is no baseline."""
        return self.baseline or self.cells[0]

    def place(self, cell: ResultCell) -> int:
        """Return 1 for the best row and 2 for the second best. Equal scores share a place."""
        levels = {row: round(self.direction * self.means[row] / self.size, 10) for row in (*self.cells, cell)}
        return sum(level >= levels[cell] for level in {levels[row] for row in self.cells})

    def gain(self, first: ResultCell, second: ResultCell) -> float:
        """Return how much better the first row's mean is than the second's. This needs no test."""
        return self.direction * (self.means[first] - self.means[second])

    def compare(self, first: ResultCell, second: ResultCell) -> Comparison | None:
        """Compare two rows. Every verdict of a report comes from here. It is None unless both are tested."""
        if first is second or first not in self.cells or second not in self.cells or not self.tested:
            return None
        assert self._differences
        at = self.cells.index(first), self.cells.index(second)
        p_against_baseline = None
        if self.baseline in (first, second):
            other = second if first is self.baseline else first
            p_against_baseline = float(self._p_against_baseline[self.cells.index(other)])
        return Comparison(
            difference=float(self._differences.estimate[at]),
            half_width=float(self._differences.half_width[at]),
            p=float(self._differences.p[at]),
            p_among_pairs=float(self._p_among_pairs[at]),
            p_against_baseline=p_against_baseline,
            direction=self.direction,
            size=self.size,
        )

    def verdict(self, first: ResultCell, second: ResultCell) -> Verdict | None:
        comparison = self.compare(first, second)
        return comparison.verdict if comparison else None

    @cached_property
    def _p_among_pairs(self) -> Floats:
        assert self._differences
        return (self._among * over_all_pairs(self._differences.p)).clip(max=1)

    @cached_property
    def _p_against_baseline(self) -> Floats:
        assert self._differences and self.baseline
        return against_one(self._differences.p, self.cells.index(self.baseline))

    @cached_property
    def _differences(self) -> Differences | None:
        """The tests of all pairs. It is None unless the metric is a mean over users, weighted alike for every seed."""
        runs = self.cells[0].splits
        share_seeds = len({run.finals[0].seed for run in runs}) < len(runs)  # as in stores of older releases
        splits = ([self._sample(cell.splits[split]) for cell in self.cells] for split in range(len(runs)))
        alike = np.array([cell.role != "chance" for cell in self.cells])
        try:
            return compare(splits, alike, splits_share_seeds=share_seeds)
        except _Untestable:
            return None

    def _sample(self, run: SplitRun) -> Sample:
        seeds = [scores for fit in run.finals if (scores := fit.score_of(self.subset, self.metric.name).by_user())]
        if len(seeds) < len(run.finals):
            raise _Untestable
        users, _, weights = seeds[0]
        if not all(np.array_equal(seed.users, users) and np.array_equal(seed.weights, weights) for seed in seeds):
            raise _Untestable
        # A metric may leave out most users of a small slice, and a few may all agree by chance.
        if self.table.is_slice(self.subset) and len(users) < FEWEST_EFFECTIVE_ROWS:
            raise _Untestable
        return Sample.of(users, np.array([seed.values for seed in seeds], np.float64), weights.astype(np.float64))


@lru_cache(maxsize=256)
def column_of(table: ResultTable, setting: str, subset: str, metric: str) -> Ranking:
    cells = [cell for cell in table.cells if cell.data_setting == setting]
    return Ranking(table, cells, subset, metric)


def ranking_column(table: ResultTable, setting: str = "") -> Ranking:
    """Return the column that puts the table's rows in order."""
    return column_of(table, setting, table.main_subset, table.ranked_by)


def gain_column(table: ResultTable, setting: str = "", subset: str = "") -> Ranking:
    """Return the column that shows the gains. It is the ranking one, unless the baseline has no score there.

    That happens when the baseline is a file of given scores, which has no MSE.
    """
    columns = [
        column_of(table, setting, subset or table.main_subset, name) for name in (table.ranked_by, *table.columns)
    ]
    return next((ranking for ranking in columns if ranking.baseline), columns[0])


def across_settings(table: ResultTable, like: ResultCell, subset: str, metric: str) -> Ranking:
    """Rank one method against itself, under each of the study's data settings.

    Each of the table's rows has such a ranking, so the correction allows for their number too.
    """
    cells = [cell for cell in table.cells if cell.row == like.row]
    return Ranking(table, cells, subset, metric, among=len({cell.row for cell in table.cells}))
