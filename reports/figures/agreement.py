"""Each method's score on the log's held-out rows, against its score on randomly shown ones."""

import math

from matplotlib.lines import Line2D

from mnar.reports.figures.style import Chart, look, panels, plain
from mnar.reports.naming import short_name
from mnar.reports.results import ResultTable
from mnar.reports.statistics.agreement import RANKED_BY, like_with_like


def log_against_random(table: ResultTable) -> Chart | None:
    if not (found := like_with_like(table)[:2]):
        return None
    title, cells = plain(table.metrics[table.ranked_by].title), found[0].cells
    figure, (row,) = panels(1, len(found), 1.9 + 0.14 * math.ceil(len(cells) / 4), sharey=True)
    for axes, each in zip(row, found, strict=True):
        for cell, by_log, by_random in zip(each.cells, each.by_log, each.by_random, strict=True):
            axes.plot(by_log.mean(), by_random.mean(), linestyle="", **look(cell.method))
        axes.set_xlabel(f"On the log, {RANKED_BY[each.subset]}")
        axes.locator_params(nbins=4)
    row[0].set_ylabel(f"{title} on random rows")
    handles = [Line2D([], [], linestyle="", **look(cell.method)) for cell in cells]
    figure.legend(handles, [plain(short_name(table, cell)) for cell in cells], loc="outside lower center", ncols=4)
    caption = (
        "The same models, scored on the log and on random rows. Were the log to be trusted, they would rise in a line."
    )
    return Chart("agreement", caption, figure)
