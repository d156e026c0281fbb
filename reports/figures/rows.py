"""Figures that place a table's rows side by side."""

import itertools
import math
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from mnar.reports.figures.style import Chart, legend_handle, look, panels, plain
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


def contenders(table: ResultTable, metric: str) -> list[ResultCell]:
    """Without `random` and `constant`, which would squeeze all other rows into one spot."""
    return [cell for cell in table.cells if cell.role != "chance" and len(_values(table, cell, metric))]


def all_against_unseen(table: ResultTable) -> Chart | None:
    """Return None where no test row is in the log."""
    caption = "All test rows, and only those that are not in the log. Bars: ± sd."
    has_overlap = table.dataset.overlap and not table.in_catalogue
    return _two_subsets(table, "unseen", "all", caption) if has_overlap else None


def with_and_without_weights(table: ResultTable) -> Chart | None:
    caption = "Held-out rows of the log, as they are and weighted by inverse propensities. Bars: ± sd."
    return _two_subsets(table, "weighted", "as they are", caption)


def _two_subsets(table: ResultTable, subset: str, name_of_all: str, caption: str) -> Chart | None:
    metric = table.ranked_by
    rows = [(cell, "all", cell, subset) for cell in contenders(table, metric) if len(cell.values(subset, metric))]
    return _paired(table, rows, (name_of_all, "not in the log" if subset == "unseen" else subset), subset, caption)


def two_settings(table: ResultTable) -> Chart | None:
    first, second = table.data_settings
    cells = {
        (cell.method, cell.backbone, cell.swept, cell.data_setting): cell for cell in contenders(table, table.ranked_by)
    }
    rows = [
        (cell, table.main_subset, cells[*key[:3], second], table.main_subset)
        for key, cell in cells.items()
        if key[3] == first and (*key[:3], second) in cells
    ]
    return _paired(table, rows, (first, second), "settings", "Each method under both settings. Bars: ± sd.")


def quality_against_time(table: ResultTable) -> Chart | None:
    metric = table.ranked_by
    # The references train in a millisecond, which would stretch the axis. Given scores were trained elsewhere.
    cells = [cell for cell in contenders(table, metric) if cell.role != "reference" and not cell.is_given]
    if not cells:
        return None
    stale = {cell.method for cell in cells if cell.stale}
    methods: dict[str, str] = {}
    for cell in cells:
        methods.setdefault(cell.method, method_name(cell))
    fills = dict(zip(table.backbones, itertools.cycle(_FILLS)))
    figure, ((axes,),) = panels(1, 1, 2.3 + 0.14 * math.ceil(len(methods) / (2 if stale else 3)))
    for cell in cells:
        seconds, values = np.mean([fit.seconds for fit in cell.finals]), _values(table, cell, metric)
        style = _filled(cell, True) | _FILLS[fills.get(cell.backbone, "Full")]
        axes.errorbar(seconds, values.mean(), yerr=_sd(values), **style)
    caption = "Quality against training time. Bars: ± sd."
    references = [cell for cell in contenders(table, metric) if cell.role == "reference"]
    for cell, line in zip(references, itertools.cycle(("dashed", "dotted"))):
        axes.axhline(_values(table, cell, metric).mean(), color="#6b6b6b", linestyle=line, linewidth=0.8)
        caption += f" {line.capitalize()}: {short_name(table, cell)}."
    axes.set(xscale="log", xlabel="Seconds to train the tuned model", ylabel=plain(table.metrics[metric].title))
    fastest, slowest = axes.get_xlim()
    steps = (1, 2, 5) if slowest < 100 * fastest else (1,)  # over more decades, their labels would collide
    axes.xaxis.set(major_locator=LogLocator(subs=steps), major_formatter="{x:g}", minor_locator=NullLocator())
    handles = [legend_handle(linestyle="", **look(method)) for method in methods]
    labels = [plain(f"{methods[method]} {STALE}" if method in stale else methods[method]) for method in methods]
    figure.legend(handles, labels, loc="outside lower center", ncols=2 if stale else 3)
    for backbone, fill in list(fills.items())[1:]:
        caption += f" {fill}: {table.backbones[backbone]}."
    return Chart("time", caption, figure)


def ablation(table: ResultTable) -> Chart | None:
    metrics = [name for name in table.columns if not table.metrics[name].yardstick_for]
    if len(metrics) > _MOST_PANELS:  # the first column, and probes before the others
        metrics = [metrics[0], *sorted(metrics[1:], key=lambda name: not table.metrics[name].is_probe)][:_MOST_PANELS]
    yardsticks = {each.yardstick_for: name for name, each in table.metrics.items() if each.yardstick_for}
    cells = [cell for cell in contenders(table, metrics[0]) if cell.role != "reference"] if metrics else []
    if not cells:
        return None
    across = 2 if len(metrics) == _MOST_PANELS and max(len(short_name(table, cell)) for cell in cells) < 16 else 1
    down = len(metrics) // across
    figure, grid = panels(down, across, down * _height(cells), sharey=True)
    for axes, metric in zip(grid.flat, metrics, strict=True):
        for y, cell in enumerate(cells):
            if len(values := _values(table, cell, metric)):
                axes.errorbar(values.mean(), y, xerr=_sd(values), **look(cell.method))
        if len(beside := cells[-1].values("all", yardsticks.get(metric, ""))):
            axes.axvline(beside.mean(), color="#6b6b6b", linestyle="--", linewidth=0.8)
        axes.set_xlabel(plain(table.metrics[metric].title))
        axes.locator_params(axis="x", nbins=3 if across > 1 else 5)
        _name_rows(axes, table, cells)
    caption = "Mean ± sd over the final fits."
    if dashed := [table.metrics[yardsticks[metric]].title.lower() for metric in metrics if metric in yardsticks]:
        caption += f" Dashed: the {' and the '.join(dashed)}."
    return Chart("ablation", caption, figure)


def _paired(
    table: ResultTable,
    rows: list[tuple[ResultCell, str, ResultCell, str]],
    names: tuple[str, str],
    name: str,
    caption: str,
) -> Chart | None:
    if not rows:
        return None
    metric, cells = table.ranked_by, [other if other.stale else cell for cell, _, other, _ in rows]
    figure, ((axes,),) = panels(1, 1, 0.2 + _height(cells))
    for y, (cell, subset, other, other_subset) in enumerate(rows):
        for values, shift in ((cell.values(subset, metric), -0.15), (other.values(other_subset, metric), 0.15)):
            axes.errorbar(values.mean(), y + shift, xerr=_sd(values), **_filled(cell, shift < 0))
    axes.set_xlabel(plain(table.metrics[metric].title))
    _name_rows(axes, table, cells)
    handles = [legend_handle(linestyle="", marker="o", color="#333333", mfc=fill) for fill in ("#333333", "white")]
    figure.legend(handles, names, loc="outside upper right", ncols=2)
    return Chart(name, caption, figure)


def _values(table: ResultTable, cell: ResultCell, metric: str) -> Floats:
    return cell.values(table.subset_for(metric), metric)


def _name_rows(axes: Axes, table: ResultTable, cells: list[ResultCell]) -> None:
    axes.set_yticks(range(len(cells)), [plain(short_name(table, cell)) for cell in cells])
    axes.set_ylim(len(cells) - 0.5, -0.5)


def _filled(cell: ResultCell, filled: bool) -> dict[str, Any]:
    return look(cell.method) | ({} if filled else {"markerfacecolor": "white"}) | {"markeredgewidth": 0.8}


def _height(cells: list[ResultCell]) -> float:
    return 0.5 + 0.15 * len(cells)


def _sd(values: Any) -> float:
    return float(values.std(ddof=1)) if len(values) > 1 else 0.0
