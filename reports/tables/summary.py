"""The table that opens a report on several datasets."""

from collections import Counter
from collections.abc import Iterable

from mnar.reports.naming import FEATURES, capitalised, number, short_name
from mnar.reports.statistics.gains import MOST_COLUMNS, GainColumn, MethodGains, Summary
from mnar.reports.tables.grids import Entry, Grid, Header, in_pages
from mnar.reports.text.findings import incompleteness
from mnar.reports.text.summary import details_of

STEM = "summary"


def grids_of_summary(summary: Summary) -> list[Grid]:
    return [
        _grid(part, columns, f"Under the {protocol} protocol" if protocol else "")
        for protocol, part in summary.parts.items()
        if part.methods
        for columns in in_pages(part.columns, MOST_COLUMNS)
    ]


def at_a_glance(summary: Summary) -> list[Grid]:
    """A row for each leaderboard."""
    headers = ["Dataset", "Protocol", "Metric", capitalised(summary.yardstick), "Best row", "Its score"]
    counts = [Header("Beat it", beneath="tie, lose")]
    rows = [_glance(column) for column in summary.columns]
    return [Grid("", [*map(Header, headers), *counts], 2, [rows], [])] if rows else []


def _glance(column: GainColumn) -> list[Entry]:
    table, ranking = column.table, column.ranking
    best = ranking.cells[0]
    name = short_name(table, best) + (" (incomplete)" if incompleteness(table.cells) or table.planned_splits else "")
    return [
        Entry(column.dataset),
        Entry(table.protocol),
        Entry(f"{ranking.metric.title} {'↓' if ranking.direction < 0 else '↑'}"),
        Entry(number(ranking.means[column.yardstick])),
        Entry(name + " †" * best.needs_sample + f" {FEATURES}" * best.had_features, title=best.title),
        Entry(number(ranking.means[best]), against_yardstick=ranking.against_yardstick.get(best, 0)),
        _record(ranking.against_yardstick.values()),
    ]


def _grid(summary: Summary, columns: list[GainColumn], caption: str) -> Grid:
    headers = [
        Header(each.dataset, beneath=", ".join([*details_of(summary, each), each.ranking.metric.title]))
        for each in columns
    ]
    rows = [
        [_name(method), *(_entry(method, column) for column in columns), _record(method.verdicts.values())]
        for method in summary.methods
    ]
    own_scores = [Entry(number(each.ranking.means[each.yardstick]), aside=True) for each in columns]
    footer = [[Entry(capitalised(summary.yardstick)), *own_scores, Entry("")]]
    return Grid(caption, [Header("Method"), *headers, Header("Won", beneath="tied, lost")], 1, [rows], footer)


def _name(method: MethodGains) -> Entry:
    cells = list(method.cells.values())
    return Entry(method.name + (" †" if any(cell.needs_sample for cell in cells) else ""), title=cells[0].title)


def _entry(method: MethodGains, column: GainColumn) -> Entry:
    cell = method.cells.get(column)
    if cell is None:
        return Entry("–", aside=True)
    if cell is column.yardstick:
        return Entry("baseline", aside=True)
    like = column.ranking.means[column.yardstick]
    if cell in column.ranking.cells and not column.ranking.tested:
        return Entry(number(column.lead(cell), signed=True, like=like), value=column.lead(cell))
    if column not in method.verdicts:
        return Entry("stale" if cell.stale else "–" if cell.status == "done" else cell.status, aside=True)
    gain = column.gain(cell)
    estimate, low, high = (number(each, signed=True, like=like) for each in (gain.estimate, *gain.interval))
    return Entry(estimate, interval=f"[{low}, {high}]", value=gain.estimate, against_yardstick=method.verdicts[column])


def _record(verdicts: Iterable[int]) -> Entry:
    if not (counts := Counter(verdicts)):
        return Entry("no verdict", aside=True)
    return Entry(f"{counts[1]}, {counts[0]}, {counts[-1]}", value=counts[1] - counts[-1])
