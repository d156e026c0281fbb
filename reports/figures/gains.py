"""The figure of gains: each method's gain over the baseline, with its 95% interval."""

import itertools
import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mnar.reports.figures.style import MARKERS, PALETTE, Chart, panels, plain
from mnar.reports.naming import capitalised, data_of, feedback_of, short_name
from mnar.reports.numbers import signed
from mnar.reports.results import ResultCell
from mnar.reports.statistics.gains import MethodGains, methods_in
from mnar.reports.statistics.ranking import Ranking
from mnar.reports.variants import age_of

# In inches. The figure that opens a page must fit a phone's screen beneath the answer.
_OPENING_HEIGHT, _AROUND_A_PANEL, _LINE = 3.3, 0.52, 0.14
_FEWEST_ROWS = 3
_MOST_LETTERS = 42  # in a line of a title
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
        handles = [Line2D([], [], linestyle="", **look) for look in looks.values()]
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


def _draw(axes: Axes, columns: list[Ranking], methods: list[MethodGains], looks: dict[str, dict[str, Any]]) -> None:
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
