"""A `Ranking` is one column of a table: the order of its rows, its baseline, and the comparison of any two rows."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np

from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, ResultCell, ResultTable, SplitRun
from mnar.reports.schema import Role
from mnar.reports.score import Floats
from mnar.reports.statistics.differences import Differences, Sample, compare, holm_against_baseline, holm_over_all_pairs
from mnar.reports.statistics.verdicts import Comparison, Verdict

BASELINE_ROLES: tuple[Role, ...] = ("strong-baseline", "baseline", "papers-baseline")


class _Untestable(Exception):
    """Raised when a method lacks the per-user scores that a paired test needs."""


class Ranking:
    """Methods' results ranked by one metric, the best first, with paired significance tests between them.

    Every row with a score has a mean. One that is unfinished is not ranked, nor is a stale one beside current ones.
    """

    def __init__(
        self, table: ResultTable, cells: Sequence[ResultCell], subset: str, metric: str, n_rankings: int = 1
    ) -> None:
        self._n_rankings = n_rankings  # how many such rankings the table has, which the correction allows for
        self.table = table
        self.subset = table.subset_for(metric, subset)
        self.metric = table.metrics[metric]
        self.direction = self.metric.direction
        self.has_enough_rows = table.allows_verdicts(self.subset)
        scores = {cell: cell.values(self.subset, metric) for cell in cells}
        self.means = {cell: float(values.mean()) for cell, values in scores.items() if len(values)}
        finished = [cell for cell in self.means if cell.status == "done"]
        ranked = [cell for cell in finished if not cell.stale] or finished
        self.cells = sorted(ranked, key=lambda cell: -self.direction * self.means[cell])

    @cached_property
    def size(self) -> float:
        """The magnitude of the scores, which decides how many decimals are shown. It is the best score, unless 0."""
        best = abs(self.means[self.cells[0]]) if self.cells and self.direction else 0
        return best or max(map(abs, self.means.values()), default=0) or 1.0

    @property
    def has_order(self) -> bool:
        """Whether at least two methods are ranked, by a metric in which higher or lower is better."""
        return len(self.cells) > 1 and bool(self.direction)

    @property
    def tested(self) -> bool:
        """Whether the differences between the methods have significance tests, which takes at least two splits.

        With one split, no interval would include the luck of its one search.
        """
        has_splits = self.has_order and len(self.cells[0].splits) > 1
        return has_splits and self.has_enough_rows and self._differences is not None

    @cached_property
    def baseline(self) -> ResultCell | None:
        """The result to compare methods with: the user's chosen baseline, or else the strongest undebiased model.

        It is on MF if it ran there.
        """
        if not self.has_order or len({cell.data_setting for cell in self.cells}) > 1:
            return None
        if self.table.baseline:
            candidates = [cell for cell in self.cells if cell.method == self.table.baseline and not cell.swept]
        else:
            candidates = [cell for cell in self.cells if cell.role in BASELINE_ROLES and not cell.swept]
        candidates.sort(key=lambda cell: (cell.role != "strong-baseline", cell.backbone != "mf", cell.backbone))
        return candidates[0] if candidates else None

    @property
    def reference(self) -> ResultCell:
        """The result that gains are measured from: the baseline, or the best method if there is no baseline."""
        return self.baseline or self.cells[0]

    def place(self, cell: ResultCell) -> int:
        """Return a method's rank: 1 for the best, 2 for the second best, and so on. Equal scores share a rank."""
        levels = {row: round(self.direction * self.means[row] / self.size, 10) for row in (*self.cells, cell)}
        return sum(level >= levels[cell] for level in {levels[row] for row in self.cells})

    def gain(self, first: ResultCell, second: ResultCell) -> float:
        """Return how much better the first method's mean score is than the second's, with no significance test."""
        return self.direction * (self.means[first] - self.means[second])

    def compare(self, first: ResultCell, second: ResultCell) -> Comparison | None:
        """Return the difference between two methods with its interval and p-values, or None if it is not tested.

        Every verdict of a report comes from here.
        """
        if first is second or first not in self.cells or second not in self.cells or not self.tested:
            return None
        assert self._differences
        pair = self.cells.index(first), self.cells.index(second)
        p_against_baseline = None
        if self.baseline in (first, second):
            other = second if first is self.baseline else first
            p_against_baseline = float(self._p_against_baseline[self.cells.index(other)])
        return Comparison(
            difference=float(self._differences.estimate[pair]),
            half_width=float(self._differences.half_width[pair]),
            p=float(self._differences.p[pair]),
            p_among_pairs=float(self._p_among_pairs[pair]),
            p_against_baseline=p_against_baseline,
            direction=self.direction,
            size=self.size,
        )

    def relative_gain(self, cell: ResultCell) -> float:
        """Return a method's gain over the reference, as a share of the reference's score. It is NaN if that is 0."""
        return self.gain(cell, self.reference) / (abs(self.means[self.reference]) or np.nan)

    def relative_gains(self, cells: Sequence[ResultCell]) -> Differences:
        """Return these methods' gains over the baseline with their uncertainty, as shares of the baseline's score.

        The ranking must be tested, and have a baseline.
        """
        assert self._differences and self.baseline
        pairs = [self.cells.index(cell) for cell in cells], self.cells.index(self.baseline)
        errors = self._differences.error[pairs] / abs(self.means[self.baseline])
        return Differences(np.array(list(map(self.relative_gain, cells))), errors, self._differences.df[pairs])

    def verdict(self, first: ResultCell, second: ResultCell) -> Verdict | None:
        """Say how the first method compares with the second, such as "likely better", or None if it is not tested."""
        comparison = self.compare(first, second)
        return comparison.verdict if comparison else None

    @cached_property
    def _p_among_pairs(self) -> Floats:
        """The p-value of each pair of methods, corrected for the number of pairs and of rankings like this one."""
        assert self._differences
        return (self._n_rankings * holm_over_all_pairs(self._differences.p)).clip(max=1)

    @cached_property
    def _p_against_baseline(self) -> Floats:
        """Each method's p-value against the baseline, Holm-corrected for the number of methods."""
        assert self._differences and self.baseline
        return holm_against_baseline(self._differences.p, self.cells.index(self.baseline))

    @cached_property
    def _differences(self) -> Differences | None:
        """The paired tests of all pairs of methods, or None if their per-user scores allow no such test.

        The metric must be a mean over users, weighted alike for every seed.
        """
        runs = self.cells[0].splits
        share_seeds = len({run.finals[0].seed for run in runs}) < len(runs)  # as in stores of older releases
        splits = ([self._sample(cell.splits[split]) for cell in self.cells] for split in range(len(runs)))
        alike = np.array([cell.role != "chance" for cell in self.cells])
        try:
            return compare(splits, alike, splits_share_seeds=share_seeds)
        except _Untestable:
            return None

    def _sample(self, run: SplitRun) -> Sample:
        """Gather one method's per-user scores on one split for a paired test. Raise `_Untestable` if unfit for it."""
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
    """Rank a table's methods by one metric, on one subset of the test rows and under one condition of the data."""
    cells = [cell for cell in table.cells if cell.data_setting == setting]
    return Ranking(table, cells, subset, metric)


def ranking_column(table: ResultTable, setting: str = "") -> Ranking:
    """Rank a table's methods by its main metric on its main test rows, under one condition of the data."""
    return column_of(table, setting, table.main_subset, table.ranked_by)


def gain_column(table: ResultTable, setting: str = "", subset: str = "") -> Ranking:
    """Rank a table's methods by the metric in which gains over the baseline are shown, normally the main metric.

    If the baseline has no score in it, the first shown metric in which it has one is used. That happens when the
    baseline is a file of given scores, which has no MSE.
    """
    columns = [
        column_of(table, setting, subset or table.main_subset, name) for name in (table.ranked_by, *table.columns)
    ]
    return next((ranking for ranking in columns if ranking.baseline), columns[0])


def across_settings(table: ResultTable, like: ResultCell, subset: str, metric: str) -> Ranking:
    """Rank the results of one method, that of `like`, across the data conditions that the study varies.

    Each of the table's rows has such a ranking, so the correction allows for their number too.
    """
    cells = [cell for cell in table.cells if cell.row == like.row]
    return Ranking(table, cells, subset, metric, n_rankings=len({cell.row for cell in table.cells}))
