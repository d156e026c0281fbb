"""Who gains and who loses: a row for each slice."""

from mnar.reports.naming import short_name
from mnar.reports.numbers import number
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.ranking import Ranking
from mnar.reports.statistics.slices import by_slice
from mnar.reports.tables.entries import NOTHING, gain_entry, in_two_columns
from mnar.reports.tables.layout import VERDICT, Entry, Grid, Header


def grids_of_slices(table: ResultTable) -> list[Grid]:
    if not (found := by_slice(table)):
        return []
    cells, metric = [found.leader, found.other], found.overall.metric
    leader, other = (short_name(table, cell) for cell in cells)
    is_tested = any(ranking.compare(*cells) for ranking in found.slices.values())
    headers = [Header("Slice"), Header("Gain", beneath="[95% interval]" if is_tested else "")]
    if is_tested:
        headers.append(Header(VERDICT))
    headers += [Header(name, metric.direction) for name in (leader, other)]
    headers += [Header("Users", beneath="with a score"), Header("Test rows")]
    blocks: dict[str, list[list[Entry]]] = {}
    for place, (facts, ranking) in enumerate(found.slices.items()):
        gain = gain_entry(ranking, *cells)
        row = [Entry(facts.name, title=facts.meaning, value=place), *(in_two_columns(gain) if is_tested else [gain])]
        row += [_score(ranking, cell, like=found.overall.size) for cell in cells]
        row += [Entry(f"{count:,}", value=count) for count in (found.scored_users(facts), facts.rows)]
        blocks.setdefault(facts.name.partition("=")[0], []).append(row)
    return [Grid(f"Who gains: {leader} against {other}, in {metric.title}", headers, 1, list(blocks.values()), [])]


def _score(ranking: Ranking, cell: ResultCell, like: float) -> Entry:
    mean = ranking.means.get(cell)
    return NOTHING if mean is None else Entry(number(mean, like=like), value=mean)
