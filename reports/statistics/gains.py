"""Each method's gain over the baseline in several tables, for the summary across datasets and for the figures."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnar.reports.naming import data_of, row_name
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import Ranking, gain_column


@dataclass(frozen=True)
class MethodGains:
    """One method's cell in each of several columns."""

    name: str
    cells: dict[Ranking, ResultCell]

    @property
    def mean_place(self) -> float:
        places = [column.place(cell) for column, cell in self.cells.items() if cell in column.cells]
        return float(np.mean(places)) if places else np.inf


@dataclass(frozen=True)
class Summary:
    columns: list[Ranking]  # one for each dataset and protocol, and each has a baseline
    left_out: list[ResultTable]  # for want of a baseline

    @property
    def by_protocol(self) -> dict[str, list[Ranking]]:
        found = defaultdict(list)
        for column in self.columns:
            found[column.table.protocol].append(column)
        return found


def summary_of(results: Results) -> Summary | None:
    """Return the gains across datasets, or None unless the report ranks methods on several.

    A table is left out if a later run has described its test rows otherwise, as --biased-test does.
    """
    kinds = {(dataset.name, dataset.checksum, dataset.test_rows_are) for dataset in results.datasets}
    plain = [
        table
        for table in results.tables
        if table.is_plain and (table.dataset.name, table.dataset.checksum, table.dataset.test_rows_are) in kinds
    ]
    tables = _one_of_each([table for table in plain if not table.ablation or gain_column(table).baseline])
    columns = [column for column in map(gain_column, tables) if column.baseline]
    if len({column.table.dataset.shown_as for column in columns}) < 2:
        return None
    return Summary(columns, [table for table in tables if not gain_column(table).baseline])


def methods_in(columns: list[Ranking]) -> list[MethodGains]:
    """Return the methods that have a gain in any of the columns, in the order of their mean place."""
    has_backbones = len({name for column in columns for name in column.table.backbones}) > 1
    rows: dict[str, dict[Ranking, ResultCell]] = defaultdict(dict)
    for column in columns:
        for cell in column.table.cells:
            if cell.role != "chance" and cell.data_setting == column.reference.data_setting:
                rows[row_name(cell, with_backbone=has_backbones)][column] = cell
    methods = [
        MethodGains(name, cells)
        for name, cells in rows.items()
        if any(cell is not column.reference for column, cell in cells.items())
    ]
    return sorted(methods, key=lambda method: method.mean_place)


def _one_of_each(tables: list[ResultTable]) -> list[ResultTable]:
    """Keep a table for each dataset and protocol, so that no result counts twice. Among equals it is the latest."""

    def merits(table: ResultTable) -> tuple[int, ...]:
        baseline = gain_column(table).baseline
        is_current = bool(baseline and not baseline.stale)
        reach = len({other.dataset.shown_as for other in tables if other.study == table.study})
        fits = table.splits * (table.trials + table.seeds)
        return bool(baseline), is_current, table.splits > 1, table.is_finished, not table.ablation, reach, fits

    alike: dict[tuple[str, str], list[ResultTable]] = defaultdict(list)
    for table in tables:
        alike[data_of(table), table.protocol].insert(0, table)
    chosen = [max(group, key=lambda table: (*merits(table), table.ran_at)) for group in alike.values()]
    protocols = [table.protocol for table in chosen]
    return sorted(chosen, key=lambda table: protocols.index(table.protocol))
