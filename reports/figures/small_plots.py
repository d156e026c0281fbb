"""Computes the coordinates of the small plots that show a search's progress.

A page has hundreds, so they are inline SVG and not matplotlib's figures.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

# The area within the axes, in the units of the template's viewBox.
LEFT, RIGHT, TOP, BOTTOM = 52, 222, 7, 77
Point = tuple[float, float]
Tick = tuple[float, str]  # its coordinate and its label


@dataclass(frozen=True)
class SmallPlot:
    """The points and ticks of one small inline SVG plot, in the units of the template's viewBox."""

    points: list[Point]
    marked: Point
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def small_plot(values: Mapping[int, float], marked: int) -> SmallPlot:
    """Compute the SVG coordinates of a small plot of `values` (x to y), with the point at x = `marked` highlighted.

    Every value lies at its true height, between the lowest and the highest tick.
    """
    low, high = min(values.values()), max(values.values())
    margin = 0.0 if high > low else 0.01 * (abs(high) or 1)
    y_ticks = [float(tick) for tick in MaxNLocator(3).tick_values(low - margin, high + margin)]
    first, last = min(values), max(values)

    def x_of(position: float) -> float:
        return round(LEFT + 4 + (RIGHT - LEFT - 8) * (position - first) / (last - first or 1), 1)

    def y_of(value: float) -> float:
        return round(BOTTOM - (BOTTOM - TOP) * (value - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]), 1)

    return SmallPlot(
        points=[(x_of(position), y_of(value)) for position, value in values.items()],
        marked=(x_of(marked), y_of(values[marked])),
        x_ticks=[(x_of(position), str(position)) for position in dict.fromkeys((first, (first + last) // 2, last))],
        y_ticks=[(y_of(tick), f"{tick:z.5g}".replace("-", "−")) for tick in y_ticks],
    )
