"""One table for a paper: datasets side by side, and one row tested against the best of the others."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from mnar.reports.naming import STALE, listed, nature_of, subset_name
from mnar.reports.schema import NO_BACKBONE, MetricInfo, ResultCell, ResultTable
from mnar.reports.statistics.differences import LEVEL
from mnar.reports.statistics.ranking import Ranking, column
from mnar.reports.tables.findings import borrowed_parameters, caveat, data_warnings
from mnar.reports.tables.grids import Entry, Header, entry_of, relative_gain

Row = tuple[str, str, str]  # its method, backbone and swept parameter


@dataclass(frozen=True)
class Panel:
    """The columns of one dataset under one data setting."""

    table: ResultTable
    setting: str
    subset: str
    cells: dict[Row, ResultCell]  # of the rows shown

    @staticmethod
    def of(table: ResultTable, setting: str, subset: str | None, rows: list[Row]) -> "Panel":
        cells = {row_of(cell): cell for cell in table.cells if cell.data_setting == setting}
        return Panel(table, setting, subset or table.main_subset, {row: cells[row] for row in rows if row in cells})


@dataclass(frozen=True)
class PaperRow:
    name: str
    marks: str
    entries: list[Entry]
    is_ours: bool = False


@dataclass(frozen=True)
class PaperTable:
    caption: str
    panels: list[str]  # their titles
    headers: list[Header]  # of one panel
    rows: list[PaperRow]
    gains: list[str]  # of our row, for each column; none without one
    notes: list[str]  # what the marks mean, and any warning about the data
    background: list[str]  # the protocols and caveats in full, for the paper's text


def row_of(cell: ResultCell) -> Row:
    return cell.method, cell.backbone, cell.swept


def lay_out(
    panels: list[Panel], rows: list[Row], metrics: list[MetricInfo], ours: Row | None, names: Mapping[str, str]
) -> PaperTable:
    """`names` renames methods, datasets, data settings and metrics."""
    columns = [_Column(panel, panel.table.metrics[each.name], ours) for panel in panels for each in metrics]
    cells = {row: [panel.cells[row] for panel in panels if row in panel.cells] for row in rows}
    has_backbones = len({backbone for _, backbone, _ in rows} - {NO_BACKBONE}) > 1
    labels = {row: _label(cells[row], names, with_backbone=has_backbones) for row in rows}
    return PaperTable(
        caption=f"{_what_is_shown(panels, names)}. {_how_to_read(columns, labels[ours] if ours else '')}.",
        panels=[_title(panel, names) for panel in panels],
        headers=[Header(names.get(metric.name, metric.title), metric.direction) for metric in metrics],
        rows=[
            PaperRow(labels[row], _marks(cells[row]), [each.entry(row) for each in columns], row == ours)
            for row in rows
        ],
        gains=[each.gain() for each in columns] if ours else [],
        notes=[*_notes([cell for row in rows for cell in cells[row]], names), *_warnings(panels, metrics, names)],
        background=list(dict.fromkeys(text for panel in panels for text in _background(panel.table))),
    )


class _Column:
    def __init__(self, panel: Panel, metric: MetricInfo, ours: Row | None) -> None:
        self.table, self._cells, subset = panel.table, panel.cells, panel.subset
        self._shown = Ranking(list(panel.cells.values()), subset, metric)
        # The test is that of the whole table, so that leaving rows out does not move a p-value.
        self._whole = column(panel.table, panel.setting, subset, metric.name)
        self._ours = panel.cells.get(ours) if ours else None
        others = [cell for cell in self._shown.cells if cell is not self._ours]
        is_complete = len(self._shown.cells) == len(panel.cells)  # a row that failed or is stale might be the best
        self._rival = others[0] if self._ours and others and is_complete and metric.direction else None

    def entry(self, row: Row) -> Entry:
        if row not in self._cells:
            return Entry("–", aside=True)
        cell = self._cells[row]
        return replace(entry_of(self._shown, cell), starred=cell is self._ours and self._wins())

    def gain(self) -> str:
        if not (self._ours and self._rival):
            return "–"
        means = self._shown.means
        return (
            relative_gain(means[self._ours], means[self._rival], self._shown.direction) if means[self._rival] else "–"
        )

    @property
    def is_untested(self) -> bool:
        return bool(self._rival) and not self._tested_in().tested

    @property
    def title(self) -> str:
        return self._shown.metric.title

    def _tested_in(self) -> Ranking:
        return self._whole if set(self._shown.cells) <= set(self._whole.cells) and self._whole.tested else self._shown

    def _wins(self) -> bool:
        if not (self._ours and self._rival) or self.is_untested:
            return False
        difference = self._tested_in().difference(self._ours, self._rival)
        return difference.verdict(difference.p) > 0


def _label(cells: Sequence[ResultCell], names: Mapping[str, str], *, with_backbone: bool) -> str:
    cell = cells[0]
    details = [each for each in (cell.backbone_title if with_backbone else "", cell.swept) if each]
    words = [names.get(cell.method, cell.method), f"({', '.join(details)})" if details else ""]
    return " ".join(filter(None, [*words, STALE if any(each.stale for each in cells) else ""]))


def _marks(cells: Sequence[ResultCell]) -> str:
    marks = {"†": cells[0].needs_sample, "‡": any(cell.tuned_by for cell in cells), "§": cells[0].reconstructed}
    return "".join(mark for mark, applies in marks.items() if applies)


def _notes(cells: Sequence[ResultCell], names: Mapping[str, str]) -> Iterator[str]:
    if any(cell.needs_sample for cell in cells):
        yield "† trains on unbiased rows."
    yield from borrowed_parameters(replace(cell, method=names.get(cell.method, cell.method)) for cell in cells)
    if any(cell.reconstructed for cell in cells):
        yield "§ is a reconstruction."


def _warnings(panels: list[Panel], metrics: list[MetricInfo], names: Mapping[str, str]) -> Iterator[str]:
    for table in dict.fromkeys(panel.table for panel in panels):
        for warning in data_warnings(table, [metric.name for metric in metrics]):
            yield f"Warning about {_name_of_data(table, names)}: {warning}"


def _name_of_data(table: ResultTable, names: Mapping[str, str]) -> str:
    return names.get(table.dataset.shown_as, table.dataset.shown_as)


def _title(panel: Panel, names: Mapping[str, str]) -> str:
    name = _name_of_data(panel.table, names) + nature_of(panel.table.dataset)
    return f"{name}, {names.get(panel.setting, panel.setting)}" if panel.setting else name


def _what_is_shown(panels: list[Panel], names: Mapping[str, str]) -> str:
    tables = {_name_of_data(panel.table, names): panel.table for panel in panels}
    first = panels[0].table
    runs = {name: runs_in_words(table) for name, table in tables.items()}
    effort = runs_in_words(first)
    if len(set(runs.values())) > 1:
        effort = listed([f"{each} on {name}" for name, each in runs.items()])
    details = [
        f"positive above {table.changed_threshold:g} on {name}"
        for name, table in tables.items()
        if table.changed_threshold is not None
    ]
    uses = {name: table.use_of_rows for name, table in tables.items()}
    if len(set(uses.values())) > 1:
        details += [f"{name} {use or 'tuned on unbiased rows'}" for name, use in uses.items()]
    elif first.use_of_rows:
        details.append(first.use_of_rows)
    backbones = {cell.backbone: cell.backbone_title for panel in panels for cell in panel.cells.values()}
    backbones.pop(NO_BACKBONE, None)
    if len(backbones) == 1 and "mf" not in backbones:  # several are named in their rows
        details.append(f"on the {backbones.popitem()[1]} backbone")
    if len(first.subsets) > 1:
        details.append(f"on the {subset_name(first, panels[0].subset)}")
    if whole := [name for name, table in tables.items() if table.in_catalogue]:
        details.append("ranking the whole catalogue" + (f" of {listed(whole)}" if len(whole) < len(tables) else ""))
    protocol = f"the {first.protocol} protocol" + (f" ({'; '.join(details)})" if details else "")
    return f"{first.title.rstrip('.')}: test scores under {protocol}, from {effort}"


def runs_in_words(table: ResultTable) -> str:
    counts = {"trial": table.trials, "seed": table.seeds, "split": table.splits}
    return listed([f"{count} {noun}" if count == 1 else f"{count} {noun}s" for noun, count in counts.items()])


def _how_to_read(columns: list[_Column], ours: str) -> str:
    has_runs = all(each.table.seeds * each.table.splits > 1 for each in columns)
    sentence = f"{'Mean ± sd, the best' if has_runs else 'The best is'} in bold and the second underlined"
    if not ours:
        return sentence
    test = f"paired t test over users{' and runs' if has_runs else ' alone'}, p < {LEVEL}"
    if untested := list(dict.fromkeys(each.title for each in columns if each.is_untested)):
        test += f"; none for {listed(untested, 'or')}"
    return (
        f"{sentence}; the gain is that of {ours} over the best other row, and a star marks a significant one ({test})"
    )


def _background(table: ResultTable) -> Iterator[str]:
    yield f"{table.dataset.shown_as}: {table.wording}"
    if caveat(table):
        yield caveat(table)
