"""One table for a paper: datasets side by side, and one row compared with the best of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mnar.reports.naming import nature_in, row_name
from mnar.reports.numbers import signed_percent
from mnar.reports.results import ResultCell
from mnar.reports.schema import NO_BACKBONE, RowName
from mnar.reports.statistics.panels import PaperColumn
from mnar.reports.tables.entries import name_entry, relative_gain, score_entry
from mnar.reports.tables.layout import Entry, Grid, Header


def paper_grid(
    columns: list[PaperColumn], rows: list[RowName], ours: RowName | None, names: Mapping[str, str], *, in_words: bool
) -> Grid:
    """Lay the table out. `names` renames methods, datasets, data settings, swept parameters and metrics.

    The verdicts are stars, and with `in_words` they get a line of their own too.
    """
    has_backbones = len({row.backbone for row in rows} - {NO_BACKBONE}) > 1

    def name_of(cell: ResultCell) -> str:
        swept = {names.get(parameter, parameter): value for parameter, value in cell.swept_values.items()}
        return row_name(replace(cell, swept_values=swept), with_backbone=has_backbones, name=names.get(cell.method, ""))

    body = []
    for row in rows:
        shown = [column.panel for column in columns if row in column.panel.cells]
        cells, planned = [panel.cells[row] for panel in shown], shown[0].table.planned_splits or shown[0].table.splits
        body.append([_label(name_of(cells[0]), cells, planned), *(_score(column, row) for column in columns)])
    headers = [Header("Method"), *(_header(column, names) for column in columns)]
    if not ours:
        return Grid("", headers, 1, [body], [])
    footer = _gain_lines(columns, [name_of(column.rival) if column.rival else "" for column in columns])
    if in_words and any(column.verdict for column in columns):
        footer.append([Entry("Verdict"), *(Entry(column.verdict or "–") for column in columns)])
    if rows[-1] == ours:
        return Grid("", headers, 1, [body[:-1]], [body[-1], *footer])
    return Grid("", headers, 1, [body], footer)


def _header(column: PaperColumn, names: Mapping[str, str]) -> Header:
    table, setting, metric = column.panel.table, column.panel.setting, column.metric
    title = [names.get(table.dataset.shown_as, table.dataset.called) + nature_in(table), names.get(setting, setting)]
    return Header(names.get(metric.name, metric.title), metric.direction, group=", ".join(filter(None, title)))


def _label(name: str, cells: Sequence[ResultCell], planned_splits: int) -> Entry:
    return replace(name_entry(name, cells, planned_splits), title="", slug="")


def _score(column: PaperColumn, row: RowName) -> Entry:
    if (cell := column.panel.cells.get(row)) is None:
        return Entry("–")
    stars = max(column.verdict.level, 0) if cell is column.ours and column.verdict else 0
    return replace(score_entry(column.shown, cell), stars=stars, aside=False)


def _gain_lines(columns: list[PaperColumn], rivals: list[str]) -> list[list[Entry]]:
    """Return the line of gains, which names its rival. Where columns have different ones, they get a line too."""
    gains = [_gain(column) for column in columns]
    if len(distinct := set(filter(None, rivals))) == 1:
        return [[Entry(f"Gain over {distinct.pop()}"), *gains]]
    return [[Entry("Best other row"), *(Entry(name or "–") for name in rivals)], [Entry("Gain over it"), *gains]]


def _gain(column: PaperColumn) -> Entry:
    means = column.shown.means
    if not (column.ours and column.rival and means[column.rival]):
        return Entry("–")
    return Entry(signed_percent(relative_gain(means[column.ours], means[column.rival], column.metric.direction), 1))
