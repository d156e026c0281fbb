"""How each cell was tuned: its choice, whether that sits on an edge, and small plots of the way there."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from mnar.reports.figures.small_plots import SmallPlot, small_plot
from mnar.reports.naming import listed, short_name
from mnar.reports.results import ResultCell, ResultTable, SplitRun
from mnar.reports.schema import Searched

_EDGE = 0.03  # of a range's length


@dataclass(frozen=True)
class Tuning:
    split: int
    trial: int
    params: str
    edges: list[str]
    score: float
    failed_trials: int
    history: SmallPlot | None
    curve: SmallPlot | None


def cells_with_parameters(table: ResultTable) -> list[ResultCell]:
    """The rows of a sweep share one search, so one stands for them all."""
    cells = [cell for cell in table.cells if cell.splits and (cell.space or fixed_in_words(table, cell))]
    return list({name_of(table, cell): cell for cell in cells}.values())


def name_of(table: ResultTable, cell: ResultCell) -> str:
    return f"{short_name(table, replace(cell, swept_values={}))} {cell.data_setting}".strip()


def tunings(table: ResultTable, cell: ResultCell) -> list[Tuning]:
    return [_tuning(table, cell, run) for run in cell.splits if run.chosen is not None]


def reused_choices(table: ResultTable, cell: ResultCell) -> dict[int, str]:
    """Return the parameters of each split that took them from an earlier search."""
    chosen: dict[int, dict[str, Any]] = defaultdict(dict)
    for row in _sharing_its_search(table, cell):
        for run in (run for run in row.splits if run.tuned_by):  # a row of a sweep has replaced one of them
            params = run.finals[0].params
            chosen[run.split] |= {name: params[name] for name in params if name not in row.swept_values}
    return {split: _chosen_in_words(table, cell, params) for split, params in chosen.items()}


def score_name(table: ResultTable) -> str:
    """An older store does not say which way its metric points, so its scores stay negated where lower is better."""
    return table.selector.title if table.selector else "score"


def on_edge(value: Any, searched: Searched) -> bool:
    if choices := searched.values:
        ordered = len(choices) > 2 and all(type(choice) in (int, float) for choice in choices)
        return ordered and value in (min(choices), max(choices))
    if not _is_in_range(value, searched):
        return False
    low, at, high = (math.log(x) if searched.log else x for x in (searched.low, value, searched.high))
    return not _EDGE < (at - low) / (high - low) < 1 - _EDGE


def space_in_words(cell: ResultCell) -> str:
    return "; ".join(f"{name} {_searched_in_words(searched)}" for name, searched in cell.space.items())


def sweeps_in_words(table: ResultTable, cell: ResultCell) -> str:
    swept = [f"{name} = {listed([_short(value) for value in values])}" for name, values in _swept(table, cell).items()]
    return (
        f"{'; '.join(swept)}. Each row sets one of these values, and takes the rest from the search." if swept else ""
    )


def _sharing_its_search(table: ResultTable, cell: ResultCell) -> list[ResultCell]:
    search = cell.method, cell.backbone, cell.data_values
    return [row for row in table.cells if (row.method, row.backbone, row.data_values) == search]


def _swept(table: ResultTable, cell: ResultCell) -> dict[str, list[Any]]:
    """The values of each parameter, over the rows that share the cell's search."""
    swept = defaultdict(list)
    for row in _sharing_its_search(table, cell):
        for name, value in row.swept_values.items():
            swept[name].append(value)
    return swept


def _in_no_row(table: ResultTable, cell: ResultCell) -> list[str]:
    """Where one parameter alone is swept, no row has the search's value of it."""
    return names if len(names := list(_swept(table, cell))) == 1 else []


def fixed_in_words(table: ResultTable, cell: ResultCell) -> str:
    """The parameters that no trial varied."""
    params = next((fit.params for run in cell.splits for fit in (*run.trials, *run.finals)), {})
    varied = {*cell.space, *_in_no_row(table, cell)}
    return ", ".join(f"{name} = {_short(value)}" for name, value in params.items() if name not in varied)


def _searched_in_words(searched: Searched) -> str:
    if searched.values:
        return f"∈ {{{', '.join(map(_short, searched.values))}}}"
    return f"{searched.low:g} to {searched.high:g}{' (log)' if searched.log else ''}"


def _tuning(table: ResultTable, cell: ResultCell, run: SplitRun) -> Tuning:
    assert run.chosen is not None
    best, sign = run.trials[run.chosen], table.selector.direction if table.selector else 1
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
    return [name for name in cell.space if name not in _in_no_row(table, cell)]


def _chosen_in_words(table: ResultTable, cell: ResultCell, params: dict[str, Any]) -> str:
    words = []
    for name in (name for name in _chosen_by_search(table, cell) if name in params):
        is_outside = not _is_in_range(params[name], cell.space[name])
        words.append(f"{name} = {_short(params[name])}" + (" (its default, outside the range)" if is_outside else ""))
    return ", ".join(words)


def _is_in_range(value: Any, searched: Searched) -> bool:
    return bool(searched.values) or searched.low <= value <= searched.high


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
