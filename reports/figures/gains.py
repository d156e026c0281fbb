"""Draws each method's gain over the baseline. This chart opens a report, and serves its summary and its tables."""

import itertools
import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np

from mnar.reports.figures.style import MARKERS, PALETTE, Chart, label_text, legend_handle, panels
from mnar.reports.naming import average_of, capitalised, data_of, feedback_of, short_name, variant_age
from mnar.reports.numbers import signed
from mnar.reports.results import ResultCell
from mnar.reports.statistics.gains import MethodGains, methods_in
from mnar.reports.statistics.ranking import Ranking

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_OPENING_HEIGHT = 3.3  # inches. The figure that opens a page must fit a phone's screen beneath the answer
_AROUND_A_PANEL = 0.52  # inches, for a panel's title and axis
_LINE_HEIGHT = 0.14  # inches, for each further line of text
_FEWEST_ROWS = 3  # in a panel of the figure that opens a page
_MOST_LETTERS = 42  # in a line of a title

_Panel = tuple[list[Ranking], list[MethodGains]]  # the columns that one panel draws, and its methods in order


def gains_chart(columns: list[Ranking], *, only_the_best: bool = False) -> Chart | None:
    """Plot each method's gain over the baseline in these rankings, with intervals, or return None if none has gains.

    There is a panel for each study and protocol, and a colour for each dataset or setting. With `only_the_best` it is
    cut down to fit the top of a report.
    """
    whole = _panels(columns)
    shown = _trim_for_opening_chart(whole) if only_the_best else whole
    if not shown:
        return None
    series = list(
        dict.fromkeys(_series_name(column) for of_panel, _ in shown if len(of_panel) > 1 for column in of_panel)
    )
    styles = {name: _series_style(index) for index, name in enumerate(series)}
    has_studies = len({column.table.study for column in columns}) > 1
    texts = [(_panel_title(of_panel, with_study=has_studies), _axis_name(of_panel[0])) for of_panel, _ in shown]

    heights = [_row_height(of_panel) * max(len(methods), 2) for of_panel, methods in shown]
    legend_columns = max(60 // (max(map(len, series), default=0) + 4), 1)
    more_lines = math.ceil(len(series) / legend_columns) + sum((title + label).count("\n") for title, label in texts)
    height = sum(heights) + _AROUND_A_PANEL * len(shown) + _LINE_HEIGHT * more_lines

    figure, grid = panels(len(shown), 1, height, height_ratios=heights)
    for axes, (of_panel, methods), (title, label) in zip(grid.flat, shown, texts, strict=True):
        _draw_panel(axes, of_panel, methods, styles)
        axes.set(title=title, xlabel=label)
    if series:
        handles = [legend_handle(linestyle="", **style) for style in styles.values()]
        figure.legend(handles, [label_text(name) for name in series], loc="outside lower center", ncols=legend_columns)

    caption = "Right is better."
    if any(column.tested for column in columns):
        caption += " Lines are 95% intervals, and one that crosses 0 is no clear difference."
    if shown != whole:
        caption += " The sections below have the other methods" + (" and tables." if len(shown) < len(whole) else ".")
    return Chart("gains", caption, figure)


def opening_chart_shows_all(columns: list[Ranking]) -> bool:
    """Whether the small chart of gains at the top of a report has room for every method in these rankings."""
    whole = _panels(columns)
    return _trim_for_opening_chart(whole) == whole


def _panels(columns: list[Ranking]) -> list[_Panel]:
    """Group the rankings into the panels of the chart of gains, by study, protocol, size of average and axis label."""
    groups: dict[tuple[str, ...], list[Ranking]] = defaultdict(list)
    for column in filter(_has_gains, columns):
        groups[column.table.study, column.table.protocol, average_of(column.table), _axis_name(column)].append(column)
    return [(group, [method for method in methods_in(group) if method.relative_gains]) for group in groups.values()]


def _has_gains(column: Ranking) -> bool:
    """Whether a ranking has gains to plot: enough test rows, and a method besides the one they are measured from."""
    return column.has_order and column.has_enough_rows and bool(methods_in([column]))


def _trim_for_opening_chart(whole: list[_Panel]) -> list[_Panel]:
    """Trim the chart of gains to fit the top of a report, keeping the first panels and the best methods of each."""
    least_heights = itertools.accumulate(_AROUND_A_PANEL + _FEWEST_ROWS * _row_height(columns) for columns, _ in whole)
    kept = whole[: max(sum(height <= _OPENING_HEIGHT for height in least_heights), 1)]
    room = _OPENING_HEIGHT / max(len(kept), 1) - _AROUND_A_PANEL
    return [(columns, methods[: max(int(room / _row_height(columns)), _FEWEST_ROWS)]) for columns, methods in kept]


def _row_height(columns: list[Ranking]) -> float:
    """Return the height in inches of one method's row in the chart of gains, which has a point for each ranking."""
    return 0.085 + 0.05 * len(columns)


def _series_style(index: int) -> dict[str, Any]:
    """Return the colour and marker of the series with this index."""
    return {"color": PALETTE[index % len(PALETTE)], "marker": MARKERS[index % len(MARKERS)], "markersize": 3.2}


def _series_name(column: Ranking) -> str:
    """Name a ranking in the chart's legend: by its data condition if the study varies that, or else by its dataset."""
    table = column.table
    name = column.reference.data_setting if len(table.data_settings) > 1 else data_of(table)
    return f"{variant_age(table)} {table.variant}: {name}" if table.has_other_variants else name


def _axis_name(column: Ranking) -> str:
    """Return the label of a panel's axis, such as "Gain in NDCG@5 over MF". A long one has two lines."""
    gain = f"Gain in {label_text(column.metric.title)}"
    reference = label_text(short_name(column.table, column.reference))
    return f"{gain} over {reference}" if len(gain + reference) < 30 else f"{gain}\nover {reference}"


def _panel_title(columns: list[Ranking], *, with_study: bool) -> str:
    """Return the title of one panel of the chart of gains, which names its dataset if it has only one.

    A long title has a line for each part.
    """
    table = columns[0].table
    datasets = {data_of(column.table) for column in columns}
    data = [datasets.pop()] if len(datasets) == 1 else []
    words = [table.title, *data] if with_study else [*data, feedback_of(table)]
    words += [f"average of {table.average} models"] if table.average > 1 else []
    title = capitalised(", ".join(words))
    if len(title) <= _MOST_LETTERS:
        return label_text(title, _MOST_LETTERS)
    return "\n".join(label_text(capitalised(line), _MOST_LETTERS) for line in words)


def _draw_panel(
    axes: "Axes", columns: list[Ranking], methods: list[MethodGains], styles: dict[str, dict[str, Any]]
) -> None:
    """Draw one panel of the chart of gains: a row for each method, with its gain and interval in each ranking.

    `styles` is keyed by the names in the legend.
    """
    shifts = np.linspace(-0.5, 0.5, len(columns) + 2)[1:-1]
    points = []
    for row, method in enumerate(methods):
        for column, shift in zip(columns, shifts, strict=True):
            cell = method.cells.get(column)
            if cell and cell in column.cells:
                points.append((row + shift, column, cell))
    alone = _series_style(0) | (
        {"color": "#333333"} if styles else {}
    )  # for a panel of one column, which its title names
    left = _left_edge([(column, cell) for _, column, cell in points])
    for y, column, cell in points:
        gain = column.gain(cell, column.reference)
        style = styles.get(_series_name(column), alone)
        if gain < left:
            axes.text(left, y, f" ◂ {signed(gain, column.size)}", color=style["color"], fontsize=5.5, va="center")
        else:
            axes.errorbar(gain, y, xerr=_half_width(column, cell) or None, elinewidth=0.8, **style)
    for y in range(1, len(methods), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.axvline(0, color="#333333", linewidth=0.6)
    if axes.texts:
        axes.set_xlim(left=left)
    axes.set_ylim(len(methods) - 0.5, -0.5)
    axes.set_yticks(range(len(methods)), [label_text(_marked_name(method)) for method in methods])
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="y", visible=False)


def _marked_name(method: MethodGains) -> str:
    """Return a method's name, followed by "(stale)" if the code has changed since any of its results was made."""
    return f"{method.name} (stale)" if any(cell.stale for cell in method.cells.values()) else method.name


def _half_width(column: Ranking, cell: ResultCell) -> float:
    """Return the half width of the 95% interval of a method's gain over the baseline, or 0 if it is not tested."""
    comparison = column.compare(cell, column.reference)
    return comparison.half_width if comparison else 0.0


def _left_edge(cells: list[tuple[Ranking, ResultCell]]) -> float:
    """Return the lowest gain that the chart's axis may show, so that outliers do not squeeze the other points.

    A simple reference model, such as popularity, can lie far behind the rest.
    """
    reaches = [
        abs(column.gain(cell, column.reference)) + _half_width(column, cell)
        for column, cell in cells
        if cell.role != "reference" and column.tested
    ]
    return -2 * (max(reaches, default=0) or math.inf)
