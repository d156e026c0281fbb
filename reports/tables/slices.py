"""Who gains and who loses: a row for each slice."""

from mnar.reports.naming import number, short_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.slices import InSlice, by_slice
from mnar.reports.tables.grids import Entry, Grid, Header


def grids_of_slices(table: ResultTable) -> list[Grid]:
    if not (found := by_slice(table)):
        return []
    cells, metric = [found.leader, *filter(None, [found.baseline])], found.overall.metric
    headers = [Header("Slice"), *[Header("Difference", metric.direction)] * bool(found.baseline)]
    headers += [*(Header(short_name(table, cell), metric.direction) for cell in cells), Header("Users"), Header("Rows")]
    blocks: dict[str, list[list[Entry]]] = {}
    for each in found.slices:
        row = [Entry(each.facts.name, title=each.facts.meaning)]
        row += [_difference(each, found.leader, found.baseline)] if found.baseline else []
        row += [_score(each, cell, like=found.overall.means[found.leader]) for cell in cells]
        row += [Entry(f"{size:,}", value=size) for size in (each.facts.users, each.facts.rows)]
        blocks.setdefault(each.facts.name.partition("=")[0], []).append(row)
    return [Grid(f"Who gains: {metric.title} by slice", headers, 1, list(blocks.values()), [])]


def _score(each: InSlice, cell: ResultCell, like: float) -> Entry:
    mean = each.ranking.means.get(cell)
    return Entry("–", aside=True) if mean is None else Entry(number(mean, like=like), value=mean)


def _difference(each: InSlice, leader: ResultCell, baseline: ResultCell) -> Entry:
    means = each.ranking.means
    if each.difference:
        estimate, _, interval = str(each.difference).partition(" ")
        return Entry(estimate, interval=interval, value=each.difference.estimate, against_yardstick=each.verdict)
    if leader not in means or baseline not in means:
        return Entry("–", aside=True)
    gap = means[leader] - means[baseline]
    return Entry(number(gap, signed=True, like=means[leader]), value=gap, aside=True)
