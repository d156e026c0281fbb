"""The gains of every method across datasets, with a grid for each protocol."""

from mnar.reports.naming import capitalised, data_of, feedback_of, short_name
from mnar.reports.numbers import number
from mnar.reports.statistics.gains import MethodGains, Summary, methods_in
from mnar.reports.statistics.ranking import Ranking
from mnar.reports.tables.entries import NOTHING, gain_entry, name_entry
from mnar.reports.tables.layout import Entry, Grid, Header, in_pages

STEM = "summary"
_MOST_COLUMNS = 4


def grids_of_summary(summary: Summary) -> list[Grid]:
    return [
        _grid(page, methods)
        for columns in summary.by_protocol.values()
        if (methods := methods_in(columns))
        for page in in_pages(columns, _MOST_COLUMNS)
    ]


def _grid(columns: list[Ranking], methods: list[MethodGains]) -> Grid:
    headers = [Header("Method")]
    for column in columns:
        gain = f"{column.metric.title} over {short_name(column.table, column.reference)}"
        headers.append(Header(data_of(column.table), beneath=gain))
    rows = [
        [name_entry(method.name, list(method.cells.values())), *(_gain(method, column) for column in columns)]
        for method in methods
    ]
    own_scores = [Entry(number(column.means[column.reference], like=column.size), aside=True) for column in columns]
    footer = [[Entry("The baseline's own score"), *own_scores]]
    return Grid(capitalised(feedback_of(columns[0].table)), headers, 1, [rows], footer)


def _gain(method: MethodGains, column: Ranking) -> Entry:
    cell = method.cells.get(column)
    if cell is None or not column.has_enough_rows:
        return NOTHING
    return gain_entry(column, cell, column.reference) if cell.status == "done" else Entry(cell.status, aside=True)
