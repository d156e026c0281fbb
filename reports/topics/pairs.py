"""This topic compares every two rows of a table in advance, so that a reader can pick any pair in the page.

The records go into the page as JSON, where compare.js reads them by their fields' names.
"""

import itertools
from dataclasses import dataclass

from mnar.reports.naming import short_name, subset_name
from mnar.reports.numbers import number, signed
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import RowName
from mnar.reports.statistics.ranking import Ranking, column_of, ranking_column


@dataclass(frozen=True)
class PairedColumn:
    """Each method's score in one metric, and the difference between every two methods, as text."""

    title: str
    scores: list[str]  # each row's score; empty where it has none
    gaps: list[list[tuple[str, str]]]  # [first][second]: the first's score minus the second's, and the verdict


@dataclass(frozen=True)
class Pairs:
    """The precomputed data with which the HTML report lets a reader compare any two methods of a table."""

    rows: list[str]  # the rows' names, the best first
    second: int  # the row that the best is compared with until the reader picks another
    columns: list[PairedColumn]


def pairs_of(table: ResultTable) -> Pairs | None:
    """Compare every two methods of a table in every shown metric, or return None if fewer than two have final fits."""
    main_ranking = ranking_column(table, table.data_settings[0])
    rows = {cell.row: short_name(table, cell) for cell in (*main_ranking.cells, *table.cells) if cell.finals}
    if len(rows) < 2:
        return None
    columns = []
    for subset, metric, setting in itertools.product(table.shown_subsets, table.columns, table.data_settings):
        ranking = column_of(table, setting, subset, metric)
        if ranking.subset == subset and ranking.means:
            where = subset_name(table, subset) if len(table.shown_subsets) > 1 else ""
            arrow = {1: " ↑", 0: "", -1: " ↓"}[ranking.direction]
            title = ", ".join(filter(None, [ranking.metric.title + arrow, setting, where]))
            columns.append(_paired_column(title, ranking, list(rows)))
    baseline = list(rows).index(main_ranking.baseline.row) if main_ranking.baseline else 0
    return Pairs(list(rows.values()), baseline or 1, columns)


def _paired_column(title: str, ranking: Ranking, rows: list[RowName]) -> PairedColumn:
    """Format each method's score and every pairwise difference in a ranking, with the methods ordered as in `rows`."""
    scored = {cell.row: cell for cell in ranking.means}
    cells = [scored.get(row) for row in rows]
    scores = [number(ranking.means[cell], like=ranking.size) if cell else "" for cell in cells]
    return PairedColumn(title, scores, [[_gap(ranking, first, second) for second in cells] for first in cells])


def _gap(ranking: Ranking, first: ResultCell | None, second: ResultCell | None) -> tuple[str, str]:
    """Format the first method's score minus the second's, and the verdict. Both are "" without two distinct results."""
    if first is None or second is None or first is second:
        return "", ""
    if comparison := ranking.compare(first, second):
        return comparison.difference_in_words(), comparison.verdict
    return signed(ranking.means[first] - ranking.means[second], ranking.size), "not tested"
