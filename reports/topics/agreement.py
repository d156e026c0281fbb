"""How far a log can be trusted: the ranking of methods that its own rows give, against that of randomly shown rows."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mnar.reports.figures.style import Chart, legend_handle, look, panels, plain
from mnar.reports.grids.layout import Entry, Grid, Header
from mnar.reports.grids.leaderboard import grid_of_subsets, grids_of
from mnar.reports.naming import listed, short_name
from mnar.reports.numbers import number
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.score import Floats
from mnar.reports.statistics.ranking import column_of

RANKED_BY = {"log": "plain", "weighted": "weighted"}  # the kind of score, by subset
_TUNED_ON = {"log": "plain", "weighted-log": "weighted"}  # and by the source of the validation rows
_FEWEST_METHODS = 3


@dataclass(frozen=True, eq=False)
class Agreement:
    """A user has one split, so each is judged apart. Scores are means over seeds: a row a method, a column a split."""

    setting: str
    subset: str
    direction: int
    cells: list[ResultCell]
    by_log: Floats
    by_random: Floats

    @property
    def tuned_on(self) -> str:
        """The kind of score, if the study has a setting for each."""
        return _TUNED_ON.get(self.cells[0].data_values.get("validation", ""), "")

    @property
    def rest_of_setting(self) -> str:
        values = self.cells[0].data_values
        return setting_in_words({name: values[name] for name in values if name != "validation" or not self.tuned_on})

    @property
    def taus(self) -> Floats:
        return np.array(list(map(kendall_tau, self.by_log.T, self.by_random.T)))

    @property
    def choices(self) -> list[ResultCell]:
        return [self.cells[at] for at in self._chosen]

    @property
    def winners(self) -> list[ResultCell]:
        return [self.cells[at] for at in self._losses.argmin(axis=0)]

    @property
    def costs(self) -> Floats:
        """How far the log's choice falls short of the best, on the random rows."""
        return self._losses[self._chosen, np.arange(self._losses.shape[1])]

    @property
    def blind_cost(self) -> float:
        """The cost of picking a method at random."""
        return float(self._losses.mean())

    @property
    def _chosen(self) -> list[int]:
        return list((self.direction * self.by_log).argmax(axis=0))

    @property
    def _losses(self) -> Floats:
        scores = self.direction * self.by_random
        losses: Floats = scores.max(axis=0) - scores
        return losses


def agreements(table: ResultTable, metric: str) -> list[Agreement]:
    found = []
    for setting, subset in itertools.product(table.data_settings, RANKED_BY):
        ranking = column_of(table, setting, table.main_subset, metric)
        cells = [cell for cell in table.cells if cell in ranking.cells and cell.role != "chance"]
        cells = [cell for cell in cells if len(cell.values(subset, metric))]
        if ranking.direction and len(cells) >= _FEWEST_METHODS:
            by_log, by_random = (
                np.array([cell.values(each, metric).reshape(table.splits, -1).mean(axis=1) for cell in cells])
                for each in (subset, table.main_subset)
            )
            found.append(Agreement(setting, subset, ranking.direction, cells, by_log, by_random))
    return found


def like_with_like(table: ResultTable) -> list[Agreement]:
    """On the ranking column, where models are ranked by the kind of score that they were tuned on."""
    found = agreements(table, table.ranked_by) if table.judges_the_log else []
    return [each for each in found if each.tuned_on in ("", RANKED_BY[each.subset])]


def kendall_tau(first: Floats, second: Floats) -> float:
    """τ-b, and 0 where one of them ranks nothing. Importing scipy.stats would take longer than most reports."""
    a, b = (np.sign(each[:, None] - each) for each in (first, second))
    return float((a * b).sum() / max(np.sqrt(np.count_nonzero(a) * np.count_nonzero(b)), 1))


def sentences_on(table: ResultTable) -> list[str]:
    """Say how well the log ranks the methods. It is empty unless the table judges the log."""
    if not (found := like_with_like(table)):
        return []
    return [f"The log's ranking of the methods agrees with the true one at {_mean_taus(found)}.", _SCALE]


def over_all_tables(tables: list[ResultTable]) -> list[str]:
    """Return a sentence with the mean agreement, if several tables judge the log."""
    of_tables = [found for table in tables if (found := like_with_like(table))]
    if len(of_tables) < 2:
        return []
    return [f"On average, it is {_mean_taus([agreement for found in of_tables for agreement in found])}. {_SCALE}"]


def key_to(table: ResultTable) -> list[str]:
    if not like_with_like(table):
        return []
    return [
        "The cost of a choice is how far it falls short of the best method on the randomly shown rows. It is a little "
        "overstated, since the best is partly lucky. Brackets beside τ and the cost hold the lowest and highest split."
    ]


def tau_in_words(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


_SCALE = "Kendall's τ is 1 for full agreement, and 0 for chance."


def _mean_taus(found: list[Agreement]) -> str:
    parts = []
    for subset, name in RANKED_BY.items():
        if taus := [agreement.taus.mean() for agreement in found if agreement.subset == subset]:
            parts.append(f"τ = {tau_in_words(sum(taus) / len(taus))} by {name} scores")
    return ", and ".join(parts)


def grids_for(table: ResultTable) -> list[Grid]:
    """Return no grid unless the table judges the log."""
    if not (found := like_with_like(table)):
        return []
    title = table.metrics[table.ranked_by].title
    by_log = [(each.setting, each.subset, f"{RANKED_BY[each.subset]} scores") for each in found]
    return [
        *(grid for metric in table.columns if (grid := _grid(table, metric))),
        *(
            replace(grid, caption=f"On the randomly shown rows: {grid.caption or 'all columns'}")
            for grid in grids_of(table)[: 2 if len(table.data_settings) > 1 else 1]
        ),
        grid_of_subsets(table, f"On the log's held-out rows: {title}", by_log),
    ]


def _grid(table: ResultTable, metric: str) -> Grid | None:
    if not (found := agreements(table, metric)):
        return None
    headers = [
        "Tuned on",
        "Ranked by",
        "Kendall's τ",
        "True best",
        "The log's choice",
        "Its cost",
        "Cost of a random choice",
    ]
    rows = [
        [
            Entry(f"{each.tuned_on} {each.rest_of_setting}".strip() or "the log"),
            Entry(RANKED_BY[each.subset]),
            _spread(each.taus, tau_in_words),
            Entry(_names(table, each.winners)),
            Entry(_names(table, each.choices)),
            _spread(each.costs, partial(number, like=each.by_random.mean())),
            Entry(number(each.blind_cost, like=each.by_random.mean()), value=each.blind_cost),
        ]
        for each in found
    ]
    return Grid(f"Choosing by the log: {table.metrics[metric].title}", list(map(Header, headers)), 2, [rows], [])


def _spread(of_splits: Floats, in_words: Callable[[float], str]) -> Entry:
    span = f"[{in_words(of_splits.min())}, {in_words(of_splits.max())}]" if len(of_splits) > 1 else ""
    return Entry(in_words(of_splits.mean()), interval=span, value=of_splits.mean())


def _names(table: ResultTable, cells: list[ResultCell]) -> str:
    """The most frequent first."""
    return listed([name for name, _ in Counter(short_name(table, cell) for cell in cells).most_common()])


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
    handles = [legend_handle(linestyle="", **look(cell.method)) for cell in cells]
    figure.legend(handles, [plain(short_name(table, cell)) for cell in cells], loc="outside lower center", ncols=4)
    caption = (
        "The same models, scored on the log and on random rows. Were the log to be trusted, they would rise in a line."
    )
    return Chart("agreement", caption, figure)
