"""The entries that all tables share: a method's name, a score, a gain and a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from mnar.reports.numbers import number, signed
from mnar.reports.results import ResultCell
from mnar.reports.statistics.ranking import Ranking
from mnar.reports.tables.layout import Entry

NOTHING = Entry("–", aside=True)


def name_entry(name: str, cells: Sequence[ResultCell], planned_splits: int = 0) -> Entry:
    """Start the row of these cells. If `planned_splits` is given, an unfinished row says how many it has."""
    first, tags = cells[0], []
    if any(cell.had_features for cell in cells):
        tags.append("with features")
    if first.reconstructed:
        tags.append("reconstructed")
    if any(cell.stale for cell in cells):
        tags.append("stale")
    finished = min((len(cell.with_all_splits().splits) for cell in cells if cell.finals), default=planned_splits)
    if finished < planned_splits:
        tags.append(f"{finished} of {planned_splits} runs")
    return Entry(f"{name} †" if first.needs_sample else name, title=first.title, slug=first.method, tags=tuple(tags))


def score_entry(ranking: Ranking, cell: ResultCell) -> Entry:
    """Return a row's mean, sd and place, over all the splits that it has."""
    values = cell.with_all_splits().values(ranking.subset, ranking.metric.name)
    if not len(values):
        return NOTHING if cell.finals else Entry(cell.status, aside=True)
    is_ranked = cell in ranking.cells
    return Entry(
        number(values.mean(), like=ranking.size),
        sd=number(values.std(ddof=1), like=ranking.size) if len(values) > 1 else "",
        value=values.mean(),
        place=ranking.place(cell) if is_ranked and ranking.has_order and ranking.has_enough_rows else 0,
        aside=not is_ranked,
    )


def gain_entry(ranking: Ranking, cell: ResultCell, over: ResultCell) -> Entry:
    """Return one row's gain over another, with its interval and verdict if the column is tested."""
    if cell is over:
        return Entry("baseline" if over is ranking.baseline else "best row", value=0, aside=True)
    if cell not in ranking.cells or over not in ranking.cells:
        return NOTHING
    gain, comparison = ranking.gain(cell, over), ranking.compare(cell, over)
    entry = Entry(signed(gain, ranking.size), value=gain)
    if comparison is None:
        return entry
    return replace(entry, interval=comparison.interval_around(comparison.gain), verdict=comparison.verdict)


def in_two_columns(gain: Entry) -> list[Entry]:
    """Move a gain's verdict to a column of its own."""
    level = gain.verdict.level if gain.verdict else None
    return [replace(gain, verdict=None), Entry("", verdict=gain.verdict, value=level)]


def relative_gain(own: float, other: float, direction: int) -> float:
    return direction * (own - other) / abs(other)
