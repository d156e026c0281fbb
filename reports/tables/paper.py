"""One table for a paper: datasets side by side, and one row tested against the best of the others."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from mnar.reports.naming import FEATURES, STALE, USERS_OWN, nature_in
from mnar.reports.results import ResultCell
from mnar.reports.schema import NO_BACKBONE, MetricInfo
from mnar.reports.statistics.panels import Panel, PaperColumn, RowName
from mnar.reports.tables.grids import Entry, Grid, Header, entry_of, relative_gain


def paper_grid(columns: list[PaperColumn], rows: list[RowName], ours: RowName | None, names: Mapping[str, str]) -> Grid:
    """`names` renames methods, datasets, data settings and metrics."""
    has_backbones = len({row.backbone for row in rows} - {NO_BACKBONE}) > 1
    body = []
    for row in rows:
        cells = [each.panel.cells[row] for each in columns if row in each.panel.cells]
        body.append(
            [Entry(_label(cells, names, with_backbone=has_backbones)), *(_entry(each, row) for each in columns)]
        )
    headers = [Header("Method"), *(_header(each.panel, each.metric, names) for each in columns)]
    gains = [[Entry("Gain"), *map(_gain, columns)]] if ours else []
    if rows[-1] == ours:
        return Grid("", headers, 1, [body[:-1]], [body[-1], *gains])
    return Grid("", headers, 1, [body], gains)


def _header(panel: Panel, metric: MetricInfo, names: Mapping[str, str]) -> Header:
    dataset = panel.table.dataset
    title = [
        names.get(dataset.shown_as, dataset.shown_as) + nature_in(panel.table),
        names.get(panel.setting, panel.setting),
    ]
    return Header(names.get(metric.name, metric.title), metric.direction, group=", ".join(filter(None, title)))


def _label(cells: Sequence[ResultCell], names: Mapping[str, str], *, with_backbone: bool) -> str:
    cell = cells[0]
    details = ", ".join(filter(None, [cell.backbone_title if with_backbone else "", cell.swept]))
    marks = {"†": cell.needs_sample, "‡": any(each.tuned_by for each in cells), "§": cell.reconstructed}
    words = [
        names.get(cell.method, cell.method),
        USERS_OWN if "method" in cell.users_own and cell.method not in names else "",
        f"({details})" if details else "",
        FEATURES if any(each.had_features for each in cells) else "",
        STALE if any(each.stale for each in cells) else "",
        "".join(mark for mark, applies in marks.items() if applies),
    ]
    return " ".join(filter(None, words))


def _entry(column: PaperColumn, row: RowName) -> Entry:
    if (cell := column.panel.cells.get(row)) is None:
        return Entry("–")
    return replace(entry_of(column.shown, cell), starred=cell is column.ours and column.ours_wins, aside=False)


def _gain(column: PaperColumn) -> Entry:
    means = column.shown.means
    if not (column.ours and column.rival and means[column.rival]):
        return Entry("–")
    return Entry(relative_gain(means[column.ours], means[column.rival], column.metric.direction))
