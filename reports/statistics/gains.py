"""One answer across datasets: each method's gain over the yardstick, in each table's first column."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnar.reports.naming import STALE, data_of, listed, method_name, yardstick_name
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import PairedDifference, Ranking
from mnar.reports.statistics.ranking import column as ranking_of

MOST_COLUMNS = 4  # in one table or figure


@dataclass(frozen=True, eq=False)
class GainColumn:
    """One table's ranking column, with the row that its gains are over."""

    table: ResultTable
    ranking: Ranking
    yardstick: ResultCell

    @property
    def dataset(self) -> str:
        return f"{data_of(self.table)} {STALE}" if self.yardstick.stale else data_of(self.table)

    def lead(self, cell: ResultCell) -> float:
        """The estimate of `gain`, which needs no test."""
        return self.ranking.direction * (self.ranking.means[cell] - self.ranking.means[self.yardstick])

    def gain(self, cell: ResultCell) -> PairedDifference:
        """Above 0 where the cell is the better, whichever way the metric points."""
        found = self.ranking.difference(cell, self.yardstick)
        return PairedDifference(found.gain, found.half_width, found.p, direction=1, size=found.size)


@dataclass(frozen=True)
class MethodGains:
    """One method's cell in each column of the summary."""

    name: str
    cells: dict[GainColumn, ResultCell]

    @property
    def verdicts(self) -> dict[GainColumn, int]:
        """Where it was compared: 1 for a win, 0 for a tie and −1 for a loss."""
        marks = {column: column.ranking.against_yardstick.get(cell) for column, cell in self.cells.items()}
        return {column: mark for column, mark in marks.items() if mark is not None}

    @property
    def result(self) -> tuple[bool, int, float, float]:
        """Wins less losses, and then the mean gain in units of its uncertainty, which all metrics share.

        Where nothing is tested, the mean place decides.
        """
        gains = [column.gain(self.cells[column]) for column in self.verdicts]
        margin = float(np.mean([gain.estimate / gain.half_width for gain in gains])) if gains else 0.0
        places = [each.ranking.place(cell) for each, cell in self.cells.items() if cell in each.ranking.cells]
        return bool(gains), sum(self.verdicts.values()), margin, -float(np.mean(places)) if places else -np.inf


@dataclass(frozen=True)
class Summary:
    columns: list[GainColumn]
    methods: list[MethodGains]  # the best first
    left_out: list[ResultTable]  # for want of a yardstick

    @property
    def yardstick(self) -> str:
        """What the gains are over."""
        names = [yardstick_name(column.table, column.yardstick) for column in self.columns]
        chosen = [f"the baseline {table.baseline}" for table in self.left_out if table.baseline]
        return listed(list(dict.fromkeys(names or chosen or ["tuned MF"])), "or")

    @property
    def parts(self) -> dict[str, "Summary"]:
        """Too many columns for a page are split by protocol, which then names each part."""
        if len(self.columns) <= MOST_COLUMNS:
            return {"": self}
        by_protocol: dict[str, list[GainColumn]] = defaultdict(list)
        for column in self.columns:
            by_protocol[column.table.protocol].append(column)
        return {protocol: Summary(each, _methods(each), []) for protocol, each in by_protocol.items()}


def summary_of(results: Results) -> Summary | None:
    """None unless the report ranks methods on several datasets."""
    summary = against_yardstick(results)
    tables = [*(column.table for column in summary.columns), *summary.left_out]
    return summary if len({table.dataset.shown_as for table in tables}) > 1 else None


def against_yardstick(results: Results) -> Summary:
    """Each method's gains over the baseline, on any number of datasets.

    A table is left out if a later run has described its test rows otherwise, as --biased-test does.
    """
    kinds = {(each.name, each.checksum, each.test_rows_are) for each in results.datasets}
    plain = [
        table
        for table in results.tables
        if table.is_plain and (table.dataset.name, table.dataset.checksum, table.dataset.test_rows_are) in kinds
    ]
    tables = _one_of_each([table for table in plain if not table.ablation or _ranking(table).yardstick])
    columns = [GainColumn(table, _ranking(table), row) for table in tables if (row := _ranking(table).yardstick)]
    return Summary(columns, _methods(columns), [table for table in tables if not _ranking(table).yardstick])


def _ranking(table: ResultTable) -> Ranking:
    return ranking_of(table, "", table.main_subset, table.ranked_by)


def _one_of_each(tables: list[ResultTable]) -> list[ResultTable]:
    """A table for each dataset and protocol, so that no result counts twice. Among equals it is the latest."""

    def worth(table: ResultTable) -> tuple[int, ...]:
        row = _ranking(table).yardstick
        is_finished = not table.planned_splits and all(cell.status != "unfinished" for cell in table.cells)
        reach = len({each.dataset.shown_as for each in tables if each.study == table.study})
        fits = table.splits * (table.trials + table.seeds)
        return bool(row), bool(row and not row.stale), table.splits > 1, is_finished, not table.ablation, reach, fits

    rivals: dict[tuple[str, str], list[ResultTable]] = defaultdict(list)
    for table in tables:
        rivals[data_of(table), table.protocol].insert(0, table)
    chosen = [max(each, key=lambda table: (*worth(table), table.ran_at)) for each in rivals.values()]
    protocols = [table.protocol for table in chosen]
    return sorted(chosen, key=lambda table: protocols.index(table.protocol))


def _methods(columns: list[GainColumn]) -> list[MethodGains]:
    rows: dict[tuple[str, str], dict[GainColumn, ResultCell]] = defaultdict(dict)
    for column in columns:
        for cell in column.table.cells:
            if cell.role != "chance":
                rows[method_name(cell), cell.backbone_title][column] = cell
    backbones = {name for column in columns for name in column.table.backbones}
    methods = [
        MethodGains(f"{method} ({backbone})" if len(backbones) > 1 and backbone else method, cells)
        for (method, backbone), cells in rows.items()
        if any(cell is not column.yardstick for column, cell in cells.items())
    ]
    return sorted(methods, key=lambda method: method.result, reverse=True)
