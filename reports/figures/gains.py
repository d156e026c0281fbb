"""The figure that opens a report on several datasets."""

import math
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.lines import Line2D

from mnar.reports.figures.style import MARKERS, PALETTE, Chart, panels, plain
from mnar.reports.naming import STALE, data_of
from mnar.reports.statistics.gains import Contest, Summary


def gains_over_mf(summary: Summary) -> Chart | None:
    """A panel for each protocol and metric, and a colour for each dataset."""
    standings = [standing for standing in summary.standings if standing.verdicts]
    if not standings:
        return None
    groups: dict[tuple[str, str, str], list[Contest]] = defaultdict(list)
    for contest in summary.contests:
        groups[contest.table.study, contest.table.protocol, contest.ranking.metric.title].append(contest)
    looks: dict[str, dict[str, Any]] = {
        name: {"color": PALETTE[at % len(PALETTE)], "marker": MARKERS[at % len(MARKERS)], "markersize": 3.2}
        for at, name in enumerate(dict.fromkeys(map(_dataset, summary.contests)))
    }
    across = min(len(groups), 2)
    down, row_height = math.ceil(len(groups) / across), 0.06 + 0.06 * max(map(len, groups.values()))
    height = down * (0.6 + row_height * len(standings)) + 0.15 * math.ceil(len(looks) / 2)
    figure, grid = panels(down, across, height, sharey=True)

    for axes, ((_, protocol, metric), contests) in zip(grid.flat, groups.items(), strict=False):
        shifts = np.linspace(-0.5, 0.5, len(contests) + 2)[1:-1]
        for y, standing in enumerate(standings):
            if y % 2:
                axes.axhspan(y - 0.5, y + 0.5, color="#f4f4f4", linewidth=0, zorder=0)
            for contest, shift in zip(contests, shifts, strict=True):
                if contest in standing.verdicts:
                    gain = contest.gain(standing.cells[contest])
                    fill = {} if standing.verdicts[contest] else {"markerfacecolor": "white"}
                    style = looks[_dataset(contest)] | fill | {"markeredgewidth": 0.7, "elinewidth": 0.8}
                    axes.errorbar(gain.estimate, y + shift, xerr=gain.half_width, **style)
        axes.axvline(0, color="#333333", linewidth=0.6)
        axes.set(title=plain(protocol), xlabel=f"Gain in {plain(metric)}", ylim=(len(standings) - 0.5, -0.5))
        axes.set_yticks(range(len(standings)), [plain(standing.name) for standing in standings])
        axes.locator_params(axis="x", nbins=3 if across > 1 else 6)
        axes.grid(axis="y", visible=False)
    for axes in grid.flat[len(groups) :]:
        axes.set_visible(False)
    handles = [Line2D([], [], linestyle="", **look) for look in looks.values()]
    columns = 3 if sum(map(len, looks)) < 40 else 2
    figure.legend(handles, [plain(name) for name in looks], loc="outside lower center", ncols=columns)
    return Chart("gains", "Gain over tuned MF, with 95% intervals. Right is better. Hollow: a tie.", figure)


def _dataset(contest: Contest) -> str:
    return f"{data_of(contest.table)} {STALE}" if contest.mf.stale else data_of(contest.table)
