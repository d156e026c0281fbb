"""These figures place a table's rows side by side. A function returns None if it has no row to draw."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from mnar.reports.figures.style import Chart, label_text, legend_handle, method_style, panels
from mnar.reports.naming import STALE, method_name, short_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.score import Floats

_MOST_PANELS = 4
# A marker's fill tells the backbones of a table apart, in this order.
_FILLS: dict[str, dict[str, Any]] = {
    "Full": {},
    "Hollow": {"markerfacecolor": "white"},
    "Half full": {"fillstyle": "bottom", "markerfacecoloralt": "white", "markersize": 5.5},
    "Large": {"markersize": 7},
    "Large and hollow": {"markerfacecolor": "white", "markersize": 7},
}


class _TwoScores(NamedTuple):
    """The two scores that a figure compares for one method, each given by a result and a subset of the test rows."""

    first: ResultCell
    first_subset: str
    second: ResultCell
    second_subset: str


def cells_to_draw(table: ResultTable, metric: str) -> list[ResultCell]:
    """Return the methods' results that have a score in the metric, leaving out the methods `random` and `constant`.

    Those two would squeeze all other rows into one spot.
    """
    return [cell for cell in table.cells if cell.role != "chance" and len(_scores_of_final_fits(table, cell, metric))]


def all_against_unseen(table: ResultTable) -> Chart | None:
    """Draw each method's score on all test rows beside its score on those whose user-item pair is not in the log.

    Return None if no test row is in the log.
    """
    caption = "All test rows, and only those that are not in the log. Bars: ± sd."
    has_overlap = table.dataset.overlap and not table.in_catalogue
    return _two_subsets(table, "unseen", "all", caption) if has_overlap else None


def with_and_without_weights(table: ResultTable) -> Chart | None:
    """Draw each method's score on the log's held-out rows, with and without inverse propensity weights."""
    caption = "Held-out rows of the log, as they are and weighted by inverse propensities. Bars: ± sd."
    return _two_subsets(table, "weighted", "as they are", caption)


def _two_subsets(table: ResultTable, subset: str, name_of_all: str, caption: str) -> Chart | None:
    """Draw each method's score on all test rows beside its score on `subset`. `name_of_all` is for the legend."""
    metric = table.ranked_by
    cells = [cell for cell in cells_to_draw(table, metric) if len(cell.values(subset, metric))]
    rows = [_TwoScores(cell, "all", cell, subset) for cell in cells]
    return _draw_two_scores(
        table, rows, (name_of_all, "not in the log" if subset == "unseen" else subset), subset, caption
    )


def two_settings(table: ResultTable) -> Chart | None:
    """Draw each method's score under both of the study's data settings, such as two kinds of validation rows."""
    first, second = table.data_settings
    cells = {
        (cell.method, cell.backbone, cell.swept, cell.data_setting): cell
        for cell in cells_to_draw(table, table.ranked_by)
    }
    rows = []
    for (method, backbone, swept, setting), cell in cells.items():
        other = cells.get((method, backbone, swept, second))
        if setting == first and other:
            rows.append(_TwoScores(cell, table.main_subset, other, table.main_subset))
    return _draw_two_scores(table, rows, (first, second), "settings", "Each method under both settings. Bars: ± sd.")


def quality_against_time(table: ResultTable) -> Chart | None:
    """Draw each method's score against its training time. Reference methods, such as popularity, are level lines."""
    metric = table.ranked_by
    # The references train in a millisecond, which would stretch the axis. Given scores were trained elsewhere.
    cells = [cell for cell in cells_to_draw(table, metric) if cell.role != "reference" and not cell.is_given]
    if not cells:
        return None
    stale = {cell.method for cell in cells if cell.stale}
    methods: dict[str, str] = {}
    for cell in cells:
        methods.setdefault(cell.method, method_name(cell))
    fills = dict(zip(table.backbones, itertools.cycle(_FILLS)))
    figure, ((axes,),) = panels(1, 1, 2.3 + 0.14 * math.ceil(len(methods) / (2 if stale else 3)))
    for cell in cells:
        seconds = np.mean([fit.seconds for fit in cell.finals])
        values = _scores_of_final_fits(table, cell, metric)
        style = _marker_style(cell, filled=True) | _FILLS[fills.get(cell.backbone, "Full")]
        axes.errorbar(seconds, values.mean(), yerr=_sd(values), **style)

    caption = "Quality against training time. Bars: ± sd."
    references = [cell for cell in cells_to_draw(table, metric) if cell.role == "reference"]
    for cell, line in zip(references, itertools.cycle(("dashed", "dotted"))):
        axes.axhline(_scores_of_final_fits(table, cell, metric).mean(), color="#6b6b6b", linestyle=line, linewidth=0.8)
        caption += f" {line.capitalize()}: {short_name(table, cell)}."

    axes.set(xscale="log", xlabel="Seconds to train the tuned model", ylabel=label_text(table.metrics[metric].title))
    fastest, slowest = axes.get_xlim()
    steps = (1, 2, 5) if slowest < 100 * fastest else (1,)  # over more decades, their labels would collide
    axes.xaxis.set(major_locator=LogLocator(subs=steps), major_formatter="{x:g}", minor_locator=NullLocator())

    handles = [legend_handle(linestyle="", **method_style(method)) for method in methods]
    labels = [label_text(f"{methods[method]} {STALE}" if method in stale else methods[method]) for method in methods]
    figure.legend(handles, labels, loc="outside lower center", ncols=2 if stale else 3)
    for backbone, fill in list(fills.items())[1:]:
        caption += f" {fill}: {table.backbones[backbone]}."
    return Chart("time", caption, figure)


def ablation(table: ResultTable) -> Chart | None:
    """Draw an ablation study: each method's mean ± sd, with a panel for each of up to four metrics.

    A probe's baseline is a dashed line.
    """
    metrics = [name for name in table.columns if not table.metrics[name].yardstick_for]
    if len(metrics) > _MOST_PANELS:  # the first column, and probes before the others
        metrics = [metrics[0], *sorted(metrics[1:], key=lambda name: not table.metrics[name].is_probe)][:_MOST_PANELS]
    baseline_metrics = {info.yardstick_for: name for name, info in table.metrics.items() if info.yardstick_for}
    cells = [cell for cell in cells_to_draw(table, metrics[0]) if cell.role != "reference"] if metrics else []
    if not cells:
        return None
    n_columns = 2 if len(metrics) == _MOST_PANELS and max(len(short_name(table, cell)) for cell in cells) < 16 else 1
    n_rows = len(metrics) // n_columns
    figure, grid = panels(n_rows, n_columns, n_rows * _panel_height(cells), sharey=True)
    for axes, metric in zip(grid.flat, metrics, strict=True):
        for y, cell in enumerate(cells):
            values = _scores_of_final_fits(table, cell, metric)
            if len(values):
                axes.errorbar(values.mean(), y, xerr=_sd(values), **method_style(cell.method))
        baseline_values = cells[-1].values("all", baseline_metrics.get(metric, ""))
        if len(baseline_values):
            axes.axvline(baseline_values.mean(), color="#6b6b6b", linestyle="--", linewidth=0.8)
        axes.set_xlabel(label_text(table.metrics[metric].title))
        axes.locator_params(axis="x", nbins=3 if n_columns > 1 else 5)
        _label_y_axis(axes, table, cells)
    caption = "Mean ± sd over the final fits."
    if dashed := [
        table.metrics[baseline_metrics[metric]].title.lower() for metric in metrics if metric in baseline_metrics
    ]:
        caption += f" Dashed: the {' and the '.join(dashed)}."
    return Chart("ablation", caption, figure)


def _draw_two_scores(
    table: ResultTable, rows: list[_TwoScores], legend: tuple[str, str], name: str, caption: str
) -> Chart | None:
    """Draw two scores for each method, as mean ± sd: the first with a filled marker, the second with a hollow one."""
    if not rows:
        return None
    metric = table.ranked_by
    cells = [row.second if row.second.stale else row.first for row in rows]  # a name says so if either is stale
    figure, ((axes,),) = panels(1, 1, 0.2 + _panel_height(cells))
    for y, row in enumerate(rows):
        first, second = row.first.values(row.first_subset, metric), row.second.values(row.second_subset, metric)
        axes.errorbar(first.mean(), y - 0.15, xerr=_sd(first), **_marker_style(row.first, filled=True))
        axes.errorbar(second.mean(), y + 0.15, xerr=_sd(second), **_marker_style(row.first, filled=False))
    axes.set_xlabel(label_text(table.metrics[metric].title))
    _label_y_axis(axes, table, cells)
    handles = [legend_handle(linestyle="", marker="o", color="#333333", mfc=fill) for fill in ("#333333", "white")]
    figure.legend(handles, legend, loc="outside upper right", ncols=2)
    return Chart(name, caption, figure)


def _scores_of_final_fits(table: ResultTable, cell: ResultCell, metric: str) -> Floats:
    """Return a method's score in the metric for each split and seed, on the table's main subset of the test rows."""
    return cell.values(table.subset_for(metric), metric)


def _label_y_axis(axes: Axes, table: ResultTable, cells: list[ResultCell]) -> None:
    """Label the y axis with the methods' names, the first at the top."""
    axes.set_yticks(range(len(cells)), [label_text(short_name(table, cell)) for cell in cells])
    axes.set_ylim(len(cells) - 0.5, -0.5)


def _marker_style(cell: ResultCell, *, filled: bool) -> dict[str, Any]:
    """Return the matplotlib colour and marker for a result's method, filled or hollow."""
    return method_style(cell.method) | ({} if filled else {"markerfacecolor": "white"}) | {"markeredgewidth": 0.8}


def _panel_height(cells: list[ResultCell]) -> float:
    """Return the height in inches that a panel needs to list these methods one beneath another."""
    return 0.5 + 0.15 * len(cells)


def _sd(values: Any) -> float:
    """Return the sample standard deviation, or 0 for a single value."""
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0
