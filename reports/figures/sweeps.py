"""A sweep's figure draws scores against a setting: the observed ratio, the log's size, or a swept parameter."""

import itertools
import math
import textwrap
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from mnar.reports.figures.rows import cells_to_draw
from mnar.reports.figures.style import Chart, label_text, legend_handle, method_style, panels
from mnar.reports.naming import STALE, row_name, subset_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.statistics.ranking import ranking_column

_AXIS_NAMES = {"ratio": "Observed ratio", "log_share": "Share of the log", "random_rows": "Randomly shown rows"}
_LINE_STYLES = ("-", "-.", ":")  # for the backbones of a table, in their order
_DASHES = ("--", ":")  # for the references of a table, in their order
_Series = tuple[str, str, str]  # one line of the figure: its method, its backbone, and the rest of the setting


def sweep(table: ResultTable, others: list[ResultTable]) -> Chart | None:
    """Draw each metric against the parameter or data setting that the study varies, with a line for each method.

    A sweep that lacks the baseline takes it from `others`.
    """
    table = _with_baseline(table, others)
    metrics = [name for name in table.columns if not table.metrics[name].yardstick_for]
    cells = cells_to_draw(table, table.ranked_by)
    positions = [_varied_value(cell, table) for cell in cells]
    varied = list(dict.fromkeys(parameter for parameter, _ in positions if parameter))
    if not varied or not metrics:
        return None

    panel_columns = [(parameter, subset) for parameter in varied for subset in table.subsets]
    all_series = list(dict.fromkeys(_series_of(cell, table) for cell in cells))
    labels = [_legend_label(table, series) for series in all_series]
    legend_columns = 4 if max(len(label) for label in labels) < 12 else 2
    height = 0.3 + 1.15 * len(metrics) + 0.14 * math.ceil(len(all_series) / legend_columns)
    figure, grid = panels(
        len(metrics), len(panel_columns), height, sharex="col", sharey="row" if len(varied) > 1 else False
    )

    for row, metric in zip(grid, metrics, strict=True):
        for axes, (parameter, subset) in zip(row, panel_columns, strict=True):
            subset = table.subset_for(metric, subset)
            for series in all_series:
                on_line = [cell for cell in cells if _series_of(cell, table) == series]
                _draw_series(axes, table, on_line, parameter, subset, metric)
            axes.set(xlabel=label_text(_AXIS_NAMES.get(parameter, parameter)), ylabel="")
            axes.locator_params(axis="y", nbins=4)
        row[0].set_ylabel(label_text(table.metrics[metric].title))
    for axes, (parameter, subset) in zip(grid[0], panel_columns, strict=True):
        if len(table.subsets) > 1:
            axes.set_title(textwrap.fill(subset_name(table, subset).capitalize(), 28))
        _set_x_scale(axes, [x for name, x in positions if name == parameter], parameter)
    handles = [legend_handle(**_line_style(table, series)) for series in all_series]
    figure.legend(handles, labels, loc="outside lower center", ncols=legend_columns)
    return Chart("sweep", "Means, with bands of ± sd over the final fits.", figure)


def _with_baseline(table: ResultTable, others: list[ResultTable]) -> ResultTable:
    """Return the results table, with the baseline method's result added from a comparable table if it lacks one.

    A comparable table has the same data, protocol and variant.
    """
    if table.data_settings != [""] or ranking_column(table).baseline:
        return table
    comparable = (other for other in others if other.is_plain and other.name[1:] == table.name[1:])
    baseline = next(filter(None, (ranking_column(other).baseline for other in comparable)), None)
    is_lacking = baseline and all(cell.method != baseline.method for cell in table.cells)
    return replace(table, cells=[*table.cells, baseline]) if baseline and is_lacking else table


def _draw_series(
    axes: Axes, table: ResultTable, cells: list[ResultCell], parameter: str, subset: str, metric: str
) -> None:
    """Draw one method's scores against the swept `parameter`, or a level line if the sweep does not affect it."""
    style = _line_style(table, _series_of(cells[0], table))
    points = []
    for cell in cells:
        varied, x = _varied_value(cell, table)
        if varied == parameter:
            points += [(x, value) for value in cell.values(subset, metric)]
    if points:
        scores = pd.DataFrame(points, columns=["x", "y"]).groupby("x", sort=not isinstance(points[0][0], str))["y"]
        means, sds = scores.mean(), scores.std()
        axes.plot(means.index, means, markeredgewidth=0, **style)
        axes.fill_between(means.index, means - sds, means + sds, color=style["color"], alpha=0.15, linewidth=0)
    elif not _varied_value(cells[0], table)[0]:
        values = cells[0].values(subset, metric)
        if len(values):
            axes.axhline(values.mean(), **style)


def _set_x_scale(axes: Axes, positions: list[float | str], parameter: str) -> None:
    """Set the scale and ticks of a sweep's x axis to suit the swept values.

    It is logarithmic for the number of randomly shown rows, and for a range of 100 times or more.
    """
    numbers = sorted({x for x in positions if isinstance(x, float)})
    if parameter == "random_rows":
        axes.set_xscale("log")
        axes.minorticks_off()
        apart = [x for x in numbers if numbers[-1] / x >= 2 or x == numbers[-1]]
        axes.set_xticks(apart, [f"{x:,.0f}" for x in apart])
    elif numbers and numbers[0] > 0 and numbers[-1] / numbers[0] >= 100:
        axes.set_xscale("log")
        axes.minorticks_off()
        ticks = numbers[:: math.ceil(len(numbers) / 3)]
        axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
    elif 0 < len(numbers) <= 5:
        axes.set_xticks(numbers)


def _varied_value(cell: ResultCell, table: ResultTable) -> tuple[str, float | str]:
    """Return the name of the swept parameter or data setting and its value in this result, or two empty strings."""
    is_sweep = any(other.swept for other in table.cells)
    values = cell.swept_values if is_sweep else cell.data_values
    name, value = next(iter(values.items()), ("", ""))
    return name, float(value) if type(value) in (int, float) else label_text(str(value))


def _series_of(cell: ResultCell, table: ResultTable) -> _Series:
    """Return the key of the figure's line that a result lies on: its method, its backbone and its unswept settings."""
    varied, _ = _varied_value(cell, table)
    rest = {name: value for name, value in cell.data_values.items() if name != varied}
    return cell.method, cell.backbone, setting_in_words(rest)


def _cells_of(table: ResultTable, series: _Series) -> list[ResultCell]:
    """Return the table's results that lie on one line of a sweep's figure."""
    return [cell for cell in table.cells if _series_of(cell, table) == series]


def _legend_label(table: ResultTable, series: _Series) -> str:
    """Return the legend's label for one line of a sweep's figure: its method, and any backbone or setting."""
    cells = _cells_of(table, series)
    _, _, rest = series
    name = row_name(replace(cells[0], swept_values={}), with_backbone=len(table.backbones) > 1)
    return label_text(" ".join(filter(None, (name, rest, STALE if any(cell.stale for cell in cells) else ""))))


def _line_style(table: ResultTable, series: _Series) -> dict[str, Any]:
    """Return the matplotlib style of one method's line in a sweep's figure.

    The baseline is thick and black, and each reference method has dashes of its own.
    """
    cell = _cells_of(table, series)[0]
    styles = dict(zip(table.backbones, itertools.cycle(_LINE_STYLES)))
    style = method_style(cell.method) | {"linestyle": styles.get(cell.backbone, "-")}
    if cell.role == "reference":
        references = list(dict.fromkeys(other.method for other in table.cells if other.role == "reference"))
        style["linestyle"] = _DASHES[references.index(cell.method) % len(_DASHES)]
    elif cell.role in ("baseline", "papers-baseline"):
        style |= {"color": "black", "linewidth": 1.6, "zorder": 3}
    return style if _varied_value(cell, table)[0] else style | {"marker": ""}
