"""The tables of a study that ranks methods by the log, and then judges them on randomly shown rows."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mnar.reports.naming import listed, short_name
from mnar.reports.numbers import number
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.score import Floats
from mnar.reports.statistics.agreement import RANKED_BY, agreements, like_with_like
from mnar.reports.tables.grids import grid_of_subsets, grids_of
from mnar.reports.tables.layout import Entry, Grid, Header
from mnar.reports.text.agreement import tau_in_words


def grids_for(table: ResultTable) -> list[Grid]:
    """Return no grid unless the table judges the log."""
    if not (found := like_with_like(table)):
        return []
    title = table.metrics[table.ranked_by].title
    by_log = [(each.setting, each.subset, f"{RANKED_BY[each.subset]} scores") for each in found]
    return [
        *(grid for metric in table.columns if (grid := _grid(table, metric))),
        *(
            replace(grid, caption=f"On the randomly shown rows: {grid.caption or 'all columns'}")
            for grid in grids_of(table)[: 2 if len(table.data_settings) > 1 else 1]
        ),
        grid_of_subsets(table, f"On the log's held-out rows: {title}", by_log),
    ]


def _grid(table: ResultTable, metric: str) -> Grid | None:
    if not (found := agreements(table, metric)):
        return None
    headers = [
        "Tuned on",
        "Ranked by",
        "Kendall's τ",
        "True best",
        "The log's choice",
        "Its cost",
        "Cost of a random choice",
    ]
    rows = [
        [
            Entry(f"{each.tuned_on} {each.rest_of_setting}".strip() or "the log"),
            Entry(RANKED_BY[each.subset]),
            _spread(each.taus, tau_in_words),
            Entry(_names(table, each.winners)),
            Entry(_names(table, each.choices)),
            _spread(each.costs, partial(number, like=each.by_random.mean())),
            Entry(number(each.blind_cost, like=each.by_random.mean()), value=each.blind_cost),
        ]
        for each in found
    ]
    return Grid(f"Choosing by the log: {table.metrics[metric].title}", list(map(Header, headers)), 2, [rows], [])


def _spread(of_splits: Floats, in_words: Callable[[float], str]) -> Entry:
    span = f"[{in_words(of_splits.min())}, {in_words(of_splits.max())}]" if len(of_splits) > 1 else ""
    return Entry(in_words(of_splits.mean()), interval=span, value=of_splits.mean())


def _names(table: ResultTable, cells: list[ResultCell]) -> str:
    """The most frequent first."""
    return listed([name for name, _ in Counter(short_name(table, cell) for cell in cells).most_common()])
