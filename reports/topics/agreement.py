"""This topic says how far a log can be trusted, by comparing its ranking of the methods with that of random rows."""

import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mnar.reports.figures.style import Chart, label_text, legend_handle, method_style, panels
from mnar.reports.grids.layout import Entry, Grid, Header
from mnar.reports.grids.leaderboard import grid_of_subsets, grids_of
from mnar.reports.naming import listed, short_name
from mnar.reports.numbers import number
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import setting_in_words
from mnar.reports.score import Floats
from mnar.reports.statistics.ranking import column_of

_RANKED_BY = {"log": "plain", "weighted": "weighted"}  # the kind of score that each subset gives
_TUNED_ON = {"log": "plain", "weighted-log": "weighted"}  # the kind that each source of validation rows gives
_FEWEST_METHODS = 3
_SCALE_OF_TAU = "Kendall's τ is 1 for full agreement, and 0 for chance."


# Statistics


@dataclass(frozen=True, eq=False)
class Agreement:
    """The same methods' scores on logged rows and on randomly shown rows, for comparing the two rankings.

    Each split is compared on its own, since a user has only one. The scores are means over seeds.
    """

    setting: str
    subset: str  # the log's rows that give `by_log`: "log" or "weighted"
    direction: int
    cells: list[ResultCell]
    by_log: Floats  # methods × splits
    by_random: Floats  # methods × splits

    @property
    def tuned_on(self) -> str:
        """Whether "plain" or propensity-"weighted" scores on the log tuned the methods, or "" if that is not set."""
        return _TUNED_ON.get(self.cells[0].data_values.get("validation", ""), "")

    @property
    def rest_of_setting(self) -> str:
        """The data setting as text, such as "ratio=0.3", without the kind of validation rows that `tuned_on` gives."""
        values = self.cells[0].data_values
        return setting_in_words({name: values[name] for name in values if name != "validation" or not self.tuned_on})

    @property
    def taus(self) -> Floats:
        """Kendall's τ between the methods' ranking on logged rows and that on randomly shown rows, for each split."""
        return np.array(list(map(kendall_tau, self.by_log.T, self.by_random.T)))

    @property
    def choices(self) -> list[ResultCell]:
        """The method that scores best on the held-out logged rows, for each split."""
        return [self.cells[index] for index in self._chosen]

    @property
    def winners(self) -> list[ResultCell]:
        """The method that scores best on the randomly shown rows, for each split."""
        return [self.cells[index] for index in self._regrets.argmin(axis=0)]

    @property
    def costs(self) -> Floats:
        """The regret of picking the method that is best on the log, measured on randomly shown rows, by split."""
        return self._regrets[self._chosen, np.arange(self._regrets.shape[1])]

    @property
    def random_choice_cost(self) -> float:
        """The mean regret of picking a method at random: how far it falls short of the best on randomly shown rows."""
        return float(self._regrets.mean())

    @property
    def _chosen(self) -> list[int]:
        """The index of the method that is best on the log, on each split."""
        return list((self.direction * self.by_log).argmax(axis=0))

    @property
    def _regrets(self) -> Floats:
        """How far each method's score falls short of the best on the randomly shown rows, as methods × splits."""
        scores = self.direction * self.by_random
        regrets: Floats = scores.max(axis=0) - scores
        return regrets


def agreements(table: ResultTable, metric: str) -> list[Agreement]:
    """Pair the methods' scores on logged rows with their scores on randomly shown rows, to compare the rankings.

    There is an agreement for each data setting and each kind of log score, plain or weighted, that at least three
    methods have.
    """
    comparisons = []
    for setting, subset in itertools.product(table.data_settings, _RANKED_BY):
        ranking = column_of(table, setting, table.main_subset, metric)
        cells = [cell for cell in table.cells if cell in ranking.cells and cell.role != "chance"]
        cells = [cell for cell in cells if len(cell.values(subset, metric))]
        if ranking.direction and len(cells) >= _FEWEST_METHODS:
            by_log = _means_by_split(table, cells, subset, metric)
            by_random = _means_by_split(table, cells, table.main_subset, metric)
            comparisons.append(Agreement(setting, subset, ranking.direction, cells, by_log, by_random))
    return comparisons


def _means_by_split(table: ResultTable, cells: list[ResultCell], subset: str, metric: str) -> Floats:
    """Return the methods' scores in one metric as an array of methods × splits, each a mean over the seeds."""
    return np.array([cell.values(subset, metric).reshape(table.splits, -1).mean(axis=1) for cell in cells])


def _main_agreements(table: ResultTable) -> list[Agreement]:
    """Return the comparisons of the log's ranking with the unbiased ranking that a report features.

    They are in the table's main metric, and rank the models by the kind of score, plain or weighted, that tuned them.
    It is empty unless the table is scored on the log as well as on random rows.
    """
    if not table.is_also_scored_on_log:
        return []
    return [
        agreement
        for agreement in agreements(table, table.ranked_by)
        if agreement.tuned_on in ("", _RANKED_BY[agreement.subset])
    ]


def kendall_tau(first: Floats, second: Floats) -> float:
    """Return Kendall's τ-b, or 0 if one side is all ties. Importing scipy.stats would take longer than most reports."""
    a = np.sign(first[:, None] - first)
    b = np.sign(second[:, None] - second)
    return float((a * b).sum() / max(np.sqrt(np.count_nonzero(a) * np.count_nonzero(b)), 1))


# Sentences


def sentences_on(table: ResultTable) -> list[str]:
    """Say how well the methods' ranking on logged rows agrees with that on randomly shown rows, if both exist."""
    main = _main_agreements(table)
    if not main:
        return []
    return [f"The log's ranking of the methods agrees with the true one at {_mean_taus(main)}.", _SCALE_OF_TAU]


def over_all_tables(tables: list[ResultTable]) -> list[str]:
    """Say how well rankings on logged rows agree with unbiased rankings, as a mean Kendall's τ over the tables.

    The list is empty unless several tables are scored on the log too.
    """
    by_table = list(filter(None, map(_main_agreements, tables)))
    if len(by_table) < 2:
        return []
    pooled = [agreement for of_table in by_table for agreement in of_table]
    return [f"On average, it is {_mean_taus(pooled)}. {_SCALE_OF_TAU}"]


def key_to(table: ResultTable) -> list[str]:
    """Return the legend of the tables on what it costs to choose a method by the log, if the study has such tables."""
    if not _main_agreements(table):
        return []
    return [
        "The cost of a choice is how far it falls short of the best method on the randomly shown rows. It is a little "
        "overstated, since the best is partly lucky. Brackets beside τ and the cost hold the lowest and highest split."
    ]


def _tau_in_words(value: float) -> str:
    return f"{value:z.2f}".replace("-", "−")


def _mean_taus(compared: list[Agreement]) -> str:
    """Write the mean Kendall's τ for plain and for weighted log scores, as in "τ = 0.40 by plain scores, and ..."."""
    parts = []
    for subset, name in _RANKED_BY.items():
        if taus := [agreement.taus.mean() for agreement in compared if agreement.subset == subset]:
            parts.append(f"τ = {_tau_in_words(sum(taus) / len(taus))} by {name} scores")
    return ", and ".join(parts)


# Tables


def grids_for(table: ResultTable) -> list[Grid]:
    """Lay out how the methods' ranking on logged rows agrees with that on randomly shown rows, then both scores.

    A table that is not scored on both gets no grids.
    """
    main = _main_agreements(table)
    if not main:
        return []
    title = table.metrics[table.ranked_by].title
    log_columns = [
        (agreement.setting, agreement.subset, f"{_RANKED_BY[agreement.subset]} scores") for agreement in main
    ]
    grids = list(filter(None, (_grid_of_agreements(table, metric) for metric in table.columns)))
    n_usual_grids = 2 if len(table.data_settings) > 1 else 1  # with several settings, the gains have their own grid
    for grid in grids_of(table)[:n_usual_grids]:
        grids.append(replace(grid, caption=f"On the randomly shown rows: {grid.caption or 'all columns'}"))
    return [*grids, grid_of_subsets(table, f"On the log's held-out rows: {title}", log_columns)]


def _grid_of_agreements(table: ResultTable, metric: str) -> Grid | None:
    """Lay out the rank correlation and the regret of choosing a method by its score on the log, in one metric.

    It is None if too few methods have scores on the log.
    """
    compared = agreements(table, metric)
    if not compared:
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
            Entry(f"{agreement.tuned_on} {agreement.rest_of_setting}".strip() or "the log"),
            Entry(_RANKED_BY[agreement.subset]),
            _mean_and_range(agreement.taus, _tau_in_words),
            Entry(_names(table, agreement.winners)),
            Entry(_names(table, agreement.choices)),
            _mean_and_range(agreement.costs, partial(number, like=agreement.by_random.mean())),
            Entry(
                number(agreement.random_choice_cost, like=agreement.by_random.mean()),
                value=agreement.random_choice_cost,
            ),
        ]
        for agreement in compared
    ]
    return Grid(f"Choosing by the log: {table.metrics[metric].title}", list(map(Header, headers)), 2, [rows], [])


def _mean_and_range(of_splits: Floats, in_words: Callable[[float], str]) -> Entry:
    """Build the table cell with the mean of a value over the splits, and its lowest and highest in brackets."""
    span = f"[{in_words(of_splits.min())}, {in_words(of_splits.max())}]" if len(of_splits) > 1 else ""
    return Entry(in_words(of_splits.mean()), interval=span, value=of_splits.mean())


def _names(table: ResultTable, cells: list[ResultCell]) -> str:
    """Join the distinct method names of these results into a phrase, the most frequent first."""
    return listed([name for name, _ in Counter(short_name(table, cell) for cell in cells).most_common()])


# Figure


def log_against_random(table: ResultTable) -> Chart | None:
    """Plot each method's score on randomly shown rows against its score on logged rows, or None without both."""
    shown = _main_agreements(table)[:2]
    if not shown:
        return None
    title = label_text(table.metrics[table.ranked_by].title)
    cells = shown[0].cells
    figure, (row,) = panels(1, len(shown), 1.9 + 0.14 * math.ceil(len(cells) / 4), sharey=True)
    for axes, agreement in zip(row, shown, strict=True):
        for cell, by_log, by_random in zip(agreement.cells, agreement.by_log, agreement.by_random, strict=True):
            axes.plot(by_log.mean(), by_random.mean(), linestyle="", **method_style(cell.method))
        axes.set_xlabel(f"On the log, {_RANKED_BY[agreement.subset]}")
        axes.locator_params(nbins=4)
    row[0].set_ylabel(f"{title} on random rows")
    handles = [legend_handle(linestyle="", **method_style(cell.method)) for cell in cells]
    figure.legend(handles, [label_text(short_name(table, cell)) for cell in cells], loc="outside lower center", ncols=4)
    caption = (
        "The same models, scored on the log and on random rows. Were the log to be trusted, they would rise in a line."
    )
    return Chart("agreement", caption, figure)
