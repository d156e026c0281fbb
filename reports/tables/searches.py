"""How each cell was tuned: its choice, whether that sits on an edge, and small plots of the way there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from mnar.reports.schema import ResultCell, Searched, SplitRun

_EDGE = 0.03  # of a range's length
_WIDTH, _HEIGHT, _MARGIN = 150, 40, 4
Point = tuple[float, float]


@dataclass(frozen=True)
class Tuning:
    split: int
    params: str
    edges: list[str]
    score: float | None
    failed_trials: int
    history: list[Point]
    chosen: Point | None
    curve: list[Point]


def tunings(cell: ResultCell) -> list[Tuning]:
    return [_tuning(cell, run) for run in cell.splits if run.chosen is not None]


def on_edge(value: Any, searched: Searched) -> bool:
    if choices := searched.values:
        ordered = len(choices) > 2 and all(type(choice) in (int, float) for choice in choices)
        return ordered and value in (min(choices), max(choices))
    if not searched.low <= value <= searched.high:  # a parameter that was left off
        return True
    low, at, high = (math.log(x) if searched.log else x for x in (searched.low, value, searched.high))
    return not _EDGE < (at - low) / (high - low) < 1 - _EDGE


def space_in_words(cell: ResultCell) -> str:
    return "; ".join(f"{name} {_searched_in_words(searched)}" for name, searched in cell.space.items())


def _searched_in_words(searched: Searched) -> str:
    if searched.values:
        return f"∈ {{{', '.join(map(_short, searched.values))}}}"
    return f"{searched.low:g} to {searched.high:g}{' (log)' if searched.log else ''}"


def _tuning(cell: ResultCell, run: SplitRun) -> Tuning:
    assert run.chosen is not None
    best = run.trials[run.chosen]
    history = _scaled([fit.score for fit in run.trials])
    return Tuning(
        split=run.split,
        params=", ".join(f"{name} = {_short(best.params[name])}" for name in cell.space),
        edges=[name for name, searched in cell.space.items() if on_edge(best.params[name], searched)],
        score=best.score,
        failed_trials=sum(fit.status != "ok" for fit in run.trials),
        history=list(filter(None, history)),
        chosen=history[run.chosen],
        curve=list(filter(None, _scaled(best.curve))),
    )


def _scaled(scores: Sequence[float | None]) -> list[Point | None]:
    """Coordinates in a small plot. The worst fifth lies on its floor, so that the rest can be told apart."""
    ranked = sorted(score for score in scores if score is not None)
    if not ranked:
        return []
    floor, top = ranked[len(ranked) // 5], ranked[-1]
    step, span = (_WIDTH - 2 * _MARGIN) / max(len(scores) - 1, 1), _HEIGHT - 2 * _MARGIN
    return [
        None
        if score is None
        else (round(_MARGIN + at * step, 1), round(_MARGIN + span * (top - max(score, floor)) / (top - floor or 1), 1))
        for at, score in enumerate(scores)
    ]


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
