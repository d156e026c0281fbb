"""A row's overall gain is its mean gain over the baseline on several datasets, as a share of the baseline's score.

`overalls_of` is the entry point.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnar.reports.naming import data_of
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.schema import RowName
from mnar.reports.score import Floats
from mnar.reports.statistics.differences import holm, mean_of_independent
from mnar.reports.statistics.ranking import Ranking, gain_column
from mnar.reports.statistics.verdicts import Comparison


@dataclass(frozen=True)
class OverallRow:
    """One method's overall gain, with its test and its mean rank."""

    cells: list[ResultCell]  # its result on each dataset
    gain: float  # above 0 is better, for errors too
    test: Comparison | None  # None for the baseline, and where any dataset has no verdicts
    mean_rank: float  # among the rows that ran on every dataset


@dataclass(frozen=True, eq=False)
class Overall:
    """One study's rankings on several datasets, all with the same protocol, average, metric and baseline."""

    columns: list[Ranking]
    left_out: dict[ResultTable, str]  # the tables of the study's other datasets, each with the reason

    @property
    def has_answer(self) -> bool:
        """Whether there are overall gains: some row is compared with the baseline on at least two datasets."""
        return len(self.columns) > 1 and bool(self.compared_rows)

    @property
    def table(self) -> ResultTable:
        """The first dataset's table, which stands for all of them in whatever they share."""
        return self.columns[0].table

    @cached_property
    def rows(self) -> list[OverallRow]:
        """The rows that are ranked on every dataset, with the baseline among them, the highest gain first."""
        by_row = [{cell.row: cell for cell in column.cells} for column in self.columns]
        names = [name for name in by_row[0] if all(name in cells for cells in by_row)]
        cells = {name: [of_dataset[name] for of_dataset in by_row] for name in names}
        gains = np.array([list(map(Ranking.relative_gain, self.columns, cells[name])) for name in names])
        mean_ranks = _ranks(gains).mean(1)
        tests = self._tests({name: cells[name] for name in names if name != self.columns[0].reference.row})
        rows = [
            OverallRow(cells[name], float(gain), tests.get(name), float(mean_rank))
            for name, gain, mean_rank in zip(names, gains.mean(1), mean_ranks, strict=True)
        ]
        return sorted(rows, key=lambda row: -row.gain)

    @property
    def compared_rows(self) -> list[OverallRow]:
        """All the rows but the baseline's."""
        return [row for row in self.rows if not self.is_baseline(row)]

    def is_baseline(self, row: OverallRow) -> bool:
        """Whether this is the row that the gains are measured from."""
        return row.cells[0] is self.columns[0].baseline

    def _tests(self, cells: dict[RowName, list[ResultCell]]) -> dict[RowName, Comparison]:
        """Test each row's overall gain, with Holm's correction for their number. `cells` has a cell for each dataset.

        The result is empty if any dataset's differences are not tested.
        """
        if not cells or not all(column.tested for column in self.columns):
            return {}
        by_dataset = zip(*cells.values(), strict=True)
        gains = mean_of_independent(list(map(Ranking.relative_gains, self.columns, by_dataset)))
        values = np.column_stack([gains.estimate, gains.half_width, gains.p, holm(gains.p)]).tolist()
        return {
            name: Comparison(gain, half_width, p, p_among_pairs=p_holm, p_against_baseline=p_holm, direction=1, size=1)
            for name, (gain, half_width, p, p_holm) in zip(cells, values, strict=True)
        }


def overalls_of(results: Results) -> list[Overall]:
    """Return an `Overall` for each study and protocol that ran on several datasets, and has a baseline on any.

    Tables of averages are kept apart from those of single models.
    """
    groups: dict[tuple[str, str, int], list[ResultTable]] = defaultdict(list)
    for table in results.plain_tables:
        groups[table.study, table.protocol, table.average].append(table)
    by_dataset = map(_one_for_each_dataset, groups.values())
    return [_combined(tables) for tables in by_dataset if len(tables) > 1 and any(map(_kind_of_gain, tables))]


def reliability(table: ResultTable) -> tuple[bool, ...]:
    """Return the reasons to prefer a table to another of the same data, the weightiest first."""
    baseline = gain_column(table).baseline
    return bool(baseline), bool(baseline and not baseline.stale), table.splits > 1, table.is_finished


def _one_for_each_dataset(tables: list[ResultTable]) -> list[ResultTable]:
    """Keep each dataset's most reliable table, and among equals the latest."""

    def merits(table: ResultTable) -> tuple[object, ...]:
        return *reliability(table), table.changed_threshold is None, table.n_fits, table.ran_at

    best = {table.dataset.unique_name: table for table in sorted(tables, key=merits)}  # the last one stays
    return [table for table in tables if table in best.values()]


def _kind_of_gain(table: ResultTable) -> tuple[str, RowName] | None:
    """Return the metric and the baseline of a table's gains, or None if it has no gains to give as percentages."""
    column = gain_column(table)
    if column.baseline and column.has_enough_rows and column.means[column.baseline]:
        return column.metric.name, column.baseline.row
    return None


def _combined(tables: list[ResultTable]) -> Overall:
    """Combine these tables of different datasets, without those whose gains cannot join the others'.

    Of two datasets that share most of their test rows, the one with the shorter log is left out. Counted as
    independent, they would make the interval too narrow.
    """
    ((usual_kind, _),) = Counter(filter(None, map(_kind_of_gain, tables))).most_common(1)
    kept: list[ResultTable] = []
    left_out = {}
    for table in sorted(tables, key=lambda table: -table.dataset.log_rows):
        if _kind_of_gain(table) is None:
            left_out[table] = "it has no gains over a baseline"
        elif _kind_of_gain(table) != usual_kind:
            left_out[table] = "its gains are in another metric, or over another baseline"
        elif twins := [other for other in kept if other.dataset.shares_test_rows_with(table.dataset)]:
            left_out[table] = f"it shares most of its test rows with {data_of(twins[0])}"
        else:
            kept.append(table)
    return Overall([gain_column(table) for table in tables if table in kept], left_out)


def _ranks(gains: Floats) -> Floats:
    """Rank the rows within each column of `gains`, from 1 for the highest. Equal rows get the mean of their ranks."""
    gains = gains.round(10)
    above = (gains[:, None] < gains).sum(1)
    equal = (gains[:, None] == gains).sum(1)
    ranks: Floats = above + (equal + 1) / 2
    return ranks
