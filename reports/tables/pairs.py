"""The difference between any two rows of a table, for the page to look up."""

import itertools
import math
from dataclasses import dataclass

from mnar.reports.naming import number, short_name, subset_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.ranking import Ranking, column
from mnar.reports.tables.grids import entry_of

Row = tuple[str, str, str]  # method, backbone and swept setting
_VERDICTS = {1: "better", 0: "tied", -1: "worse"}


@dataclass(frozen=True)
class PairedColumn:
    title: str
    scores: list[str]  # of each row; empty where it has none
    gaps: list[list[tuple[str, str]]]  # [first][second]: the first's score minus the second's, and the verdict


@dataclass(frozen=True)
class Pairs:
    rows: list[str]  # the best first
    rival: int  # the row that the best is compared with until the reader picks another
    columns: list[PairedColumn]


def pairs_of(table: ResultTable) -> Pairs | None:
    first = column(table, table.data_settings[0], table.main_subset, table.ranked_by)
    rows = {_row(cell): short_name(table, cell) for cell in (*first.cells, *table.cells) if cell.finals}
    if len(rows) < 2:
        return None
    columns = []
    for subset, metric, setting in itertools.product(table.shown_subsets, table.columns, table.data_settings):
        ranking = column(table, setting, subset, metric)
        if ranking.subset == subset and ranking.means:
            where = subset_name(table, subset) if len(table.shown_subsets) > 1 else ""
            arrow = {1: " ↑", 0: "", -1: " ↓"}[ranking.direction]
            columns.append(
                _paired(", ".join(filter(None, [ranking.metric.title + arrow, setting, where])), ranking, rows)
            )
    rival = list(rows).index(_row(first.yardstick)) if first.yardstick else 0
    return Pairs(list(rows.values()), rival or 1, columns)


def _row(cell: ResultCell) -> Row:
    return cell.method, cell.backbone, cell.swept


def _paired(title: str, ranking: Ranking, rows: dict[Row, str]) -> PairedColumn:
    scored = {_row(cell): cell for cell in ranking.means}
    cells = [scored.get(row) for row in rows]
    scores = [entry_of(ranking, cell).text if cell else "" for cell in cells]
    return PairedColumn(title, scores, [[_gap(ranking, first, second) for second in cells] for first in cells])


def _gap(ranking: Ranking, first: ResultCell | None, second: ResultCell | None) -> tuple[str, str]:
    if first is None or second is None or first is second:
        return "", ""
    if not (ranking.tested and first in ranking.cells and second in ranking.cells):
        means = ranking.means[first], ranking.means[second]
        return number(means[0] - means[1], signed=True, like=max(map(abs, means))), "no test"
    difference, corrected = ranking.difference(first, second), ranking.corrected(first, second)
    p = corrected["p_holm"] if math.isnan(corrected["p_mf"]) else corrected["p_mf"]  # so as to agree with ▲ and ▼
    return str(difference), _VERDICTS[difference.verdict(p)]
