"""Each row's gain over the baseline, as the exposure's bias grows."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from mnar.reports.figures.style import PALETTE, Chart, panels, plain
from mnar.reports.naming import data_of, short_name
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.statistics.reweighting import Curve, compared_by, curves, settings_by_strength

_COLOURS = dict(zip(("true", "from the log", "from random rows", "noisy"), PALETTE, strict=False))
_STYLES = (("-", "o"), ("--", "s"), (":", "^"), ("-.", "D"))


def gains_by_strength(table: ResultTable) -> Chart | None:
    """A colour for each kind of propensity, and a style for each loss."""
    metrics, causes = compared_by(table), settings_by_strength(table)
    if not metrics or all(len(settings) < 2 for settings in causes.values()):
        return None
    everything = [curve for metric in metrics for curve in curves(table, metric)]
    cells = {short_name(table, curve.cell): curve.cell for curve in everything}
    looks: dict[str, dict[str, Any]] = {}
    for kind in dict.fromkeys([*_COLOURS, ""]):
        alike = sorted(
            (name for name in cells if cells[name].propensities == kind), key=lambda name: _turn(cells, name)
        )
        for at, name in enumerate(alike):
            line, marker = _STYLES[at % len(_STYLES)]
            looks[name] = {"color": _COLOURS.get(kind, "#6b6b6b"), "linestyle": line, "marker": marker}

    shifts = dict(zip(looks, np.linspace(-0.06, 0.06, len(looks) + 2)[1:-1], strict=True))  # keeps intervals apart
    height = 0.6 + 1.3 * len(metrics) + 0.14 * math.ceil(len(looks) / 2)
    figure, grid = panels(len(metrics), len(causes), height, sharex=True)
    for row, metric in zip(grid, metrics, strict=True):
        for axes, cause in zip(row, causes, strict=True):
            axes.axhline(0, color="black", linewidth=0.6)
            for curve in (curve for curve in curves(table, metric) if curve.cause == cause):
                name = short_name(table, curve.cell)
                _draw(axes, curve, looks[name], shifts[name] * np.ptp(list(causes[cause])))
            axes.set_xticks(list(causes[cause]), [f"{each:g}" for each in causes[cause]])
            axes.locator_params(axis="y", nbins=5)
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        row[0].set_ylabel(f"Gain in {plain(table.metrics[metric].title)}")
    for axes, cause in zip(grid[-1], causes, strict=True):
        axes.set_xlabel(textwrap.fill(f"Strength of the bias by {cause}", 56 // len(causes)))
    figure.suptitle(textwrap.fill(data_of(table), 56).replace("$", r"\$"), fontsize=7)
    labels = [plain(f"{name} ({kind})" if (kind := cells[name].propensities) else name) for name in looks]
    figure.legend([Line2D([], [], **look) for look in looks.values()], labels, loc="outside lower center", ncols=2)
    caption = f"The gain over {short_name(table, everything[0].baseline)} as the bias grows. Up is better."
    return Chart("strength", f"{caption} Upright lines are 95% intervals." if table.splits > 1 else caption, figure)


def _turn(cells: dict[str, ResultCell], name: str) -> tuple[int, str]:
    """The loss that has the most rows comes first in each colour, and so keeps its style."""
    loss = cells[name].informed_row
    return -sum(cell.informed_row == loss for cell in cells.values()), loss


def _draw(axes: Axes, curve: Curve, look: dict[str, Any], shift: float) -> None:
    x, gains = np.array(list(curve.gains)) + shift, curve.gains.values()
    y, reach = np.array([[each.estimate, each.half_width or 0] for each in gains]).T
    axes.vlines(x, y - reach, y + reach, color=look["color"], alpha=0.6, linewidth=0.6)
    axes.plot(x, y, markeredgewidth=0, **look)
