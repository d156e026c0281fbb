"""The figure that opens a report on several datasets."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mnar.reports.figures.style import MARKERS, PALETTE, Chart, panels, plain
from mnar.reports.naming import number
from mnar.reports.results import ResultCell
from mnar.reports.statistics.gains import GainColumn, MethodGains, Summary


def gains_over_yardstick(summary: Summary) -> Chart | None:
    """A panel for each protocol and metric, and a colour for each dataset."""
    methods = [method for method in summary.methods if method.verdicts]
    if not methods:
        return None
    groups: dict[tuple[str, str], list[GainColumn]] = defaultdict(list)
    for column in summary.columns:
        groups[column.table.protocol, column.ranking.metric.title].append(column)
    looks: dict[str, dict[str, Any]] = {
        name: {"color": PALETTE[at % len(PALETTE)], "marker": MARKERS[at % len(MARKERS)], "markersize": 3.2}
        for at, name in enumerate(dict.fromkeys(column.dataset for column in summary.columns))
    }
    across = min(len(groups), 2)
    down, row_height = math.ceil(len(groups) / across), 0.06 + 0.06 * max(map(len, groups.values()))
    height = down * (0.6 + row_height * len(methods)) + 0.15 * math.ceil(len(looks) / 2)
    figure, grid = panels(down, across, height, sharey=True)

    for axes, ((protocol, metric), columns) in zip(grid.flat, groups.items(), strict=False):
        _draw(axes, columns, methods, looks)
        axes.set(title=plain(protocol), xlabel=f"Gain in {plain(metric)}", ylim=(len(methods) - 0.5, -0.5))
        axes.set_yticks(range(len(methods)), [plain(method.name) for method in methods])
        axes.locator_params(axis="x", nbins=3 if across > 1 else 6)
    for axes in grid.flat[len(groups) :]:
        axes.set_visible(False)
    handles = [Line2D([], [], linestyle="", **look) for look in looks.values()]
    legend_columns = 3 if sum(map(len, looks)) < 40 else 2
    figure.legend(handles, [plain(name) for name in looks], loc="outside lower center", ncols=legend_columns)
    caption = f"Gain over {summary.yardstick}, with 95% intervals. Right is better. Hollow: a tie."
    return Chart("gains", caption, figure)


def _draw(axes: Axes, columns: list[GainColumn], methods: list[MethodGains], looks: dict[str, dict[str, Any]]) -> None:
    shifts = np.linspace(-0.5, 0.5, len(columns) + 2)[1:-1]
    points = [
        (y + shift, column, method)
        for y, method in enumerate(methods)
        for column, shift in zip(columns, shifts, strict=True)
        if column in method.verdicts
    ]
    left = _left_edge([(column, method.cells[column]) for _, column, method in points])
    for y, column, method in points:
        gain, look = column.gain(method.cells[column]), looks[column.dataset]
        if gain.estimate < left:
            axes.text(left, y, f" ◂ {number(gain.estimate)}", color=look["color"], fontsize=5, va="center")
        else:
            fill: dict[str, Any] = {} if method.verdicts[column] else {"markerfacecolor": "white"}
            axes.errorbar(gain.estimate, y, xerr=gain.half_width, markeredgewidth=0.7, elinewidth=0.8, **look | fill)
    for y in range(1, len(methods), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
    axes.axvline(0, color="#333333", linewidth=0.6)
    if axes.texts:
        axes.set_xlim(left=left)
    axes.grid(axis="y", visible=False)


def _left_edge(cells: list[tuple[GainColumn, ResultCell]]) -> float:
    """`bias` can lie so far behind that it would squeeze all other rows into one spot."""
    bounds = [column.gain(cell).bound for column, cell in cells if cell.role != "reference"]
    return -2 * max(bounds, default=math.inf)
