"""This topic shows how each cell was tuned: what it chose, whether that is on an edge, and small plots of the search.

The macro `tuning` in parts.html.jinja calls most of these functions by name.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from mnar.reports.figures.small_plots import SmallPlot, small_plot
from mnar.reports.naming import listed, short_name
from mnar.reports.results import ResultCell, ResultTable, SplitRun
from mnar.reports.schema import Searched

_EDGE = 0.03  # a value is on an edge if it is within this share of the range's length from an end


@dataclass(frozen=True)
class Tuning:
    """The outcome of one method's hyperparameter search on one split, ready for display."""

    split: int
    trial: int  # the best trial
    params: str  # the chosen parameters, in words
    edges: list[str]  # the parameters whose chosen values are on an edge of their range
    score: float  # the best trial's validation score
    failed_trials: int
    history: SmallPlot | None  # the validation score of each trial
    curve: SmallPlot | None  # the best trial's validation score as it trained


def cells_with_parameters(table: ResultTable) -> list[ResultCell]:
    """Return the results that have hyperparameters to show, searched or fixed, with only one for a whole sweep."""
    cells = [cell for cell in table.cells if cell.splits and (cell.space or fixed_in_words(table, cell))]
    return list({name_of(table, cell): cell for cell in cells}.values())


def name_of(table: ResultTable, cell: ResultCell) -> str:
    """Name a hyperparameter search by its method and any condition of the data, leaving out any swept value."""
    return f"{short_name(table, replace(cell, swept_values={}))} {cell.data_setting}".strip()


def tunings(table: ResultTable, cell: ResultCell) -> list[Tuning]:
    """Return the outcome of a method's hyperparameter search on each split where it chose a best trial."""
    return [_tuning(table, cell, run) for run in cell.splits if run.chosen is not None]


def reused_choices(table: ResultTable, cell: ResultCell) -> dict[int, str]:
    """Map each split on which a method reused an earlier search's hyperparameters to those values, as text."""
    chosen: dict[int, dict[str, Any]] = defaultdict(dict)
    for row in _cells_sharing_search(table, cell):
        for run in row.splits:
            if run.tuned_by:
                # A row of a sweep has replaced one of the parameters, which the other rows may still have.
                params = run.finals[0].params
                chosen[run.split] |= {name: params[name] for name in params if name not in row.swept_values}
    return {split: _chosen_in_words(table, cell, params) for split, params in chosen.items()}


def score_name(table: ResultTable) -> str:
    """Return the title of the metric that tuned the methods, or "score" if an older release did not record it.

    An older store does not say which way its metric points, so its scores stay negated where lower is better.
    """
    return table.selector.title if table.selector else "score"


def on_edge(value: Any, searched: Searched) -> bool:
    """Whether a chosen hyperparameter value lies at the edge of its search space.

    That is near an end of its range, or the lowest or highest of three or more numeric choices.
    """
    if choices := searched.values:
        ordered = len(choices) > 2 and all(type(choice) in (int, float) for choice in choices)
        return ordered and value in (min(choices), max(choices))
    if not _is_in_range(value, searched):
        return False
    low, high = searched.low, searched.high
    if searched.log:
        low, value, high = math.log(low), math.log(value), math.log(high)
    return not _EDGE < (value - low) / (high - low) < 1 - _EDGE


def space_in_words(cell: ResultCell) -> str:
    """Write a method's hyperparameter search space, as in "lr 0.001 to 0.1 (log); dim ∈ {5, 10}"."""
    return "; ".join(f"{name} {_searched_in_words(searched)}" for name, searched in cell.space.items())


def sweeps_in_words(table: ResultTable, cell: ResultCell) -> str:
    """Say which values a parameter sweep tried after tuning the method, or "" if the method has no sweep."""
    swept = [
        f"{name} = {listed([_value_in_words(value) for value in values])}"
        for name, values in _swept_values(table, cell).items()
    ]
    if not swept:
        return ""
    return f"{'; '.join(swept)}. Each row sets one of these values, and takes the rest from the search."


def fixed_in_words(table: ResultTable, cell: ResultCell) -> str:
    """Write the method's hyperparameters that no tuning trial varied, as in "dim = 5", or "" if there are none."""
    params = next((fit.params for run in cell.splits for fit in (*run.trials, *run.finals)), {})
    varied = {*cell.space, *_overridden_in_every_row(table, cell)}
    return ", ".join(f"{name} = {_value_in_words(value)}" for name, value in params.items() if name not in varied)


def _cells_sharing_search(table: ResultTable, cell: ResultCell) -> list[ResultCell]:
    """Return the results that share this result's hyperparameter search: all of its sweep, or else itself alone."""
    search = cell.method, cell.backbone, cell.data_values
    return [row for row in table.cells if (row.method, row.backbone, row.data_values) == search]


def _swept_values(table: ResultTable, cell: ResultCell) -> dict[str, list[Any]]:
    """Map each parameter that was swept after this method's tuning to the values that the sweep tried."""
    swept = defaultdict(list)
    for row in _cells_sharing_search(table, cell):
        for name, value in row.swept_values.items():
            swept[name].append(value)
    return swept


def _overridden_in_every_row(table: ResultTable, cell: ResultCell) -> list[str]:
    """Return the hyperparameters whose tuned values no result uses, because the whole sweep overrides them.

    That is the swept parameter if only one is swept, and else none.
    """
    names = list(_swept_values(table, cell))
    return names if len(names) == 1 else []


def _searched_in_words(searched: Searched) -> str:
    """Write one hyperparameter's search space, as in "∈ {5, 10}" or "0.001 to 0.1 (log)"."""
    if searched.values:
        return f"∈ {{{', '.join(map(_value_in_words, searched.values))}}}"
    return f"{searched.low:g} to {searched.high:g}{' (log)' if searched.log else ''}"


def _tuning(table: ResultTable, cell: ResultCell, run: SplitRun) -> Tuning:
    """Summarise a method's hyperparameter search on one split: its best trial, chosen values and small plots.

    Stored scores are negated where lower is better, which is undone here.
    """
    assert run.chosen is not None
    best = run.trials[run.chosen]
    sign = table.selector.direction if table.selector else 1
    history = {trial: sign * fit.score for trial, fit in enumerate(run.trials) if fit.score is not None}
    curve = {check: sign * score for check, score in enumerate(best.curve, 1)}
    return Tuning(
        split=run.split,
        trial=run.chosen,
        params=_chosen_in_words(table, cell, best.params),
        edges=[name for name in _chosen_by_search(table, cell) if on_edge(best.params[name], cell.space[name])],
        score=history[run.chosen],
        failed_trials=sum(fit.score is None for fit in run.trials),
        history=small_plot(history, marked=run.chosen),
        curve=small_plot(curve, marked=max(curve, key=lambda check: sign * curve[check])) if curve else None,
    )


def _chosen_by_search(table: ResultTable, cell: ResultCell) -> list[str]:
    """Return the names of a method's tuned hyperparameters, except any that a sweep overrides in every result."""
    return [name for name in cell.space if name not in _overridden_in_every_row(table, cell)]


def _chosen_in_words(table: ResultTable, cell: ResultCell, params: dict[str, Any]) -> str:
    """Write the values in `params` of the hyperparameters that were tuned, as in "lr = 0.01, dim = 5"."""
    words = []
    for name in _chosen_by_search(table, cell):
        if name in params:
            remark = "" if _is_in_range(params[name], cell.space[name]) else " (its default, outside the range)"
            words.append(f"{name} = {_value_in_words(params[name])}{remark}")
    return ", ".join(words)


def _is_in_range(value: Any, searched: Searched) -> bool:
    """Whether a value lies in the searched range. With a list of choices, every value counts as inside."""
    return bool(searched.values) or searched.low <= value <= searched.high


def _value_in_words(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
