"""The summary: each method's gain over the baseline in several tables, as a table and as a figure."""

import itertools
import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mnar.reports.figures.style import MARKERS, PALETTE, Chart, legend_handle, panels, plain
from mnar.reports.findings.notes import data_warnings, effective_rows_in_words, no_verdict, trust_in
from mnar.reports.grids.layout import NOTHING, Entry, Grid, Header, gain_entry, in_pages, name_entry
from mnar.reports.naming import age_of, capitalised, data_of, feedback_of, listed, row_name, short_name, table_name
from mnar.reports.numbers import number, signed
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import Ranking, gain_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes
TITLE = "Gains across datasets"
STEM = "summary"
_MOST_COLUMNS = 4
# In inches. The figure that opens a page must fit a phone's screen beneath the answer.
_OPENING_HEIGHT, _AROUND_A_PANEL, _LINE = 3.3, 0.52, 0.14
_FEWEST_ROWS = 3
_MOST_LETTERS = 42  # in a line of a title


@dataclass(frozen=True)
class MethodGains:
    """One method's cell in each of several columns."""

    name: str
    cells: dict[Ranking, ResultCell]

    @property
    def mean_place(self) -> float:
        places = [column.place(cell) for column, cell in self.cells.items() if cell in column.cells]
        return float(np.mean(places)) if places else np.inf


@dataclass(frozen=True)
class Summary:
    columns: list[Ranking]  # one for each dataset and protocol, and each has a baseline
    left_out: list[ResultTable]  # for want of a baseline

    @property
    def by_protocol(self) -> dict[str, list[Ranking]]:
        found = defaultdict(list)
        for column in self.columns:
            found[column.table.protocol].append(column)
        return found


def summary_of(results: Results) -> Summary | None:
    """Return the gains across datasets, or None unless the report ranks methods on several.

    A table is left out if a later run has described its test rows otherwise, as --biased-test does.
    """
    kinds = {(dataset.name, dataset.checksum, dataset.test_rows_are) for dataset in results.datasets}
    plain = [
        table
        for table in results.tables
        if table.is_plain and (table.dataset.name, table.dataset.checksum, table.dataset.test_rows_are) in kinds
    ]
    tables = _one_of_each([table for table in plain if not table.ablation or gain_column(table).baseline])
    columns = [column for column in map(gain_column, tables) if column.baseline]
    if len({column.table.dataset.shown_as for column in columns}) < 2:
        return None
    return Summary(columns, [table for table in tables if not gain_column(table).baseline])


def methods_in(columns: list[Ranking]) -> list[MethodGains]:
    """Return the methods that have a gain in any of the columns, in the order of their mean place."""
    has_backbones = len({name for column in columns for name in column.table.backbones}) > 1
    rows: dict[str, dict[Ranking, ResultCell]] = defaultdict(dict)
    for column in columns:
        for cell in column.table.cells:
            if cell.role != "chance" and cell.data_setting == column.reference.data_setting:
                rows[row_name(cell, with_backbone=has_backbones)][column] = cell
    methods = [
        MethodGains(name, cells)
        for name, cells in rows.items()
        if any(cell is not column.reference for column, cell in cells.items())
    ]
    return sorted(methods, key=lambda method: method.mean_place)


def _one_of_each(tables: list[ResultTable]) -> list[ResultTable]:
    """Keep a table for each dataset and protocol, so that no result counts twice. Among equals it is the latest."""

    def merits(table: ResultTable) -> tuple[int, ...]:
        baseline = gain_column(table).baseline
        is_current = bool(baseline and not baseline.stale)
        reach = len({other.dataset.shown_as for other in tables if other.study == table.study})
        fits = table.splits * (table.trials + table.seeds)
        return bool(baseline), is_current, table.splits > 1, table.is_finished, not table.ablation, reach, fits

    alike: dict[tuple[str, str], list[ResultTable]] = defaultdict(list)
    for table in tables:
        alike[data_of(table), table.protocol].insert(0, table)
    chosen = [max(group, key=lambda table: (*merits(table), table.ran_at)) for group in alike.values()]
    protocols = [table.protocol for table in chosen]
    return sorted(chosen, key=lambda table: protocols.index(table.protocol))


def key_to(summary: Summary) -> list[str]:
    has_intervals = any(column.tested for column in summary.columns)
    intervals = ", with its 95% interval" if has_intervals else ""
    found = [f"Each value is a method's gain over the baseline{intervals}. A gain above 0 is better, for errors too."]
    tables = [column.table for column in summary.columns]
    return found + list(dict.fromkeys(filter(None, [*map(no_verdict, tables), *map(trust_in, tables)])))


def notes_on(summary: Summary) -> list[str]:
    tables, notes = [column.table for column in summary.columns], []
    if len({table.study for table in tables}) > 1 or any(table.has_namesake for table in tables):
        notes.append(
            f"The columns come from the tables {listed([f'{table.study} {table.variant}' for table in tables])}."
        )
    for table in (table for table in tables if table.main_subset in table.effective_rows):
        notes += [f"{table_name(table)}: {sentence}" for sentence in effective_rows_in_words(table)]
    featured = dict.fromkeys(data_of(table) for table in tables if any(cell.had_features for cell in table.cells))
    if featured:
        notes.append(f"Rows with features were given them on {listed(list(featured))}.")
    if summary.left_out:
        names = "; ".join(map(table_name, summary.left_out))
        notes.append(f"These tables are left out, since they have no finished baseline: {names}.")
    return notes


def warnings_on(summary: Summary) -> list[str]:
    tables = [column.table for column in summary.columns]
    found = [f"{data_of(table)}: {warning}" for table in tables for warning in data_warnings(table, [table.ranked_by])]
    return list(dict.fromkeys(found))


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


_Panel = tuple[list[Ranking], list[MethodGains]]


def _has_gains(column: Ranking) -> bool:
    return column.has_order and column.has_enough_rows and bool(methods_in([column]))


def gains_chart(columns: list[Ranking], *, only_the_best: bool = False) -> Chart | None:
    """Draw a panel for each study and protocol, with a colour for each dataset or setting."""
    whole = _panels(columns)
    if not (shown := _best_of(whole) if only_the_best else whole):
        return None
    series = list(dict.fromkeys(_series(column) for of_panel, _ in shown if len(of_panel) > 1 for column in of_panel))
    looks = {name: _look(at) for at, name in enumerate(series)}
    has_studies = len({column.table.study for column in columns}) > 1
    words = [(_title(of_panel, with_study=has_studies), _axis_name(of_panel[0])) for of_panel, _ in shown]
    heights = [_row_height(of_panel) * max(len(methods), 2) for of_panel, methods in shown]
    across = max(60 // (max(map(len, series), default=0) + 4), 1)
    more_lines = math.ceil(len(series) / across) + sum((title + label).count("\n") for title, label in words)
    height = sum(heights) + _AROUND_A_PANEL * len(shown) + _LINE * more_lines
    figure, grid = panels(len(shown), 1, height, height_ratios=heights)
    for axes, (of_panel, methods), (title, label) in zip(grid.flat, shown, words, strict=True):
        _draw(axes, of_panel, methods, looks)
        axes.set(title=title, xlabel=label)
    if series:
        handles = [legend_handle(linestyle="", **look) for look in looks.values()]
        figure.legend(handles, [plain(name) for name in series], loc="outside lower center", ncols=across)
    caption = "Right is better."
    if any(column.tested for column in columns):
        caption += " Lines are 95% intervals, and one that crosses 0 is no clear difference."
    if shown != whole:
        caption += " The sections below have the other methods" + (" and tables." if len(shown) < len(whole) else ".")
    return Chart("gains", caption, figure)


def fits_the_opening(columns: list[Ranking]) -> bool:
    """Whether the figure that opens a page has room for every method of these columns."""
    whole = _panels(columns)
    return _best_of(whole) == whole


def _panels(columns: list[Ranking]) -> list[_Panel]:
    groups: dict[tuple[str, ...], list[Ranking]] = defaultdict(list)
    for column in filter(_has_gains, columns):
        groups[column.table.study, column.table.protocol, _axis_name(column)].append(column)
    return [
        (group, [method for method in methods_in(group) if method.mean_place < np.inf]) for group in groups.values()
    ]


def _best_of(whole: list[_Panel]) -> list[_Panel]:
    """Keep as many panels as the opening has room for, and the best methods of each."""
    least = itertools.accumulate(_AROUND_A_PANEL + _FEWEST_ROWS * _row_height(columns) for columns, _ in whole)
    kept = whole[: max(sum(height <= _OPENING_HEIGHT for height in least), 1)]
    room = _OPENING_HEIGHT / max(len(kept), 1) - _AROUND_A_PANEL
    return [(columns, methods[: max(int(room / _row_height(columns)), _FEWEST_ROWS)]) for columns, methods in kept]


def _row_height(columns: list[Ranking]) -> float:
    return 0.085 + 0.05 * len(columns)


def _look(at: int) -> dict[str, Any]:
    return {"color": PALETTE[at % len(PALETTE)], "marker": MARKERS[at % len(MARKERS)], "markersize": 3.2}


def _series(column: Ranking) -> str:
    table = column.table
    name = column.reference.data_setting if len(table.data_settings) > 1 else data_of(table)
    return f"{age_of(table)} {table.variant}: {name}" if table.has_namesake else name


def _axis_name(column: Ranking) -> str:
    gain, other = f"Gain in {plain(column.metric.title)}", plain(short_name(column.table, column.reference))
    return f"{gain} over {other}" if len(gain + other) < 30 else f"{gain}\nover {other}"


def _title(columns: list[Ranking], *, with_study: bool) -> str:
    table = columns[0].table
    datasets = {data_of(column.table) for column in columns}
    data = [datasets.pop()] if len(datasets) == 1 else []
    words = [table.title, *data] if with_study else [*data, feedback_of(table)]
    if len(title := capitalised(", ".join(words))) <= _MOST_LETTERS:
        return plain(title, _MOST_LETTERS)
    return "\n".join(plain(capitalised(line), _MOST_LETTERS) for line in words)


def _draw(axes: "Axes", columns: list[Ranking], methods: list[MethodGains], looks: dict[str, dict[str, Any]]) -> None:
    shifts = np.linspace(-0.5, 0.5, len(columns) + 2)[1:-1]
    points = [
        (y + shift, column, cell)
        for y, method in enumerate(methods)
        for column, shift in zip(columns, shifts, strict=True)
        if (cell := method.cells.get(column)) and cell in column.cells
    ]
    alone = _look(0) | ({"color": "#333333"} if looks else {})  # for a panel of one column, which its title names
    left = _left_edge([(column, cell) for _, column, cell in points])
    for y, column, cell in points:
        gain, look = column.gain(cell, column.reference), looks.get(_series(column), alone)
        if gain < left:
            axes.text(left, y, f" ◂ {signed(gain, column.size)}", color=look["color"], fontsize=5.5, va="center")
        else:
            axes.errorbar(gain, y, xerr=_half_width(column, cell) or None, elinewidth=0.8, **look)
    for y in range(1, len(methods), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.axvline(0, color="#333333", linewidth=0.6)
    if axes.texts:
        axes.set_xlim(left=left)
    axes.set_ylim(len(methods) - 0.5, -0.5)
    axes.set_yticks(range(len(methods)), [plain(_marked(method)) for method in methods])
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", visible=False)


def _marked(method: MethodGains) -> str:
    return f"{method.name} (stale)" if any(cell.stale for cell in method.cells.values()) else method.name


def _half_width(column: Ranking, cell: ResultCell) -> float:
    comparison = column.compare(cell, column.reference)
    return comparison.half_width if comparison else 0.0


def _left_edge(cells: list[tuple[Ranking, ResultCell]]) -> float:
    """Return where the axis is cut. A reference can lie so far behind that it would squeeze the rest into one spot."""
    reaches = [
        abs(column.gain(cell, column.reference)) + _half_width(column, cell)
        for column, cell in cells
        if cell.role != "reference" and column.tested
    ]
    return -2 * (max(reaches, default=0) or math.inf)
