"""Telling another processor's rounding from an edited figure.

Rounding reaches a figure only through the predictions, so it moves a fit's errors too. Most fits keep it small. Some
amplify it, and they do the same to a tiny nudge of their parameters, which shows how far it can carry them.
"""

from collections.abc import Mapping, Sequence
from statistics import median

from mnar.bench.verifying.folder import Figure

Figures = Mapping[Figure, float]  # of one fit

NUDGES = (1e-6, -1e-6, 1e-5, -1e-5, 1e-4, -1e-4, 1e-3, -1e-3)  # as shares of a parameter. Float32 rounds at 1e-7
SAME = 1e-6  # this and the other limits are shares of a figure
TOO_SMALL_TO_PRINT = 5e-4
_IDENTICAL, _STEADY = 1e-12, 1e-4  # of a fit's drift
_MARGIN = 5  # times what the nudges did
_OF_EVERY_PREDICTION = ("mse", "mae")


def gap(first: float, second: float) -> float:
    return abs(first - second) / (max(abs(first), abs(second)) or 1)


def beyond_plain_rounding(given: Figures, again: Figures) -> list[Figure]:
    limit = SAME if predicts_the_same(given, again) else TOO_SMALL_TO_PRINT
    return [figure for figure, size in _gaps(given, again).items() if size > limit]


def predicts_the_same(given: Figures, again: Figures) -> bool:
    """To the last bit, so that nothing is left to round."""
    return any(figure.metric in _OF_EVERY_PREDICTION for figure in given) and _drift(given, again) <= _IDENTICAL


def is_steady(given: Figures, again: Figures) -> bool:
    return _drift(given, again) <= _STEADY


def beyond_amplified_rounding(given: Figures, again: Figures, nudged: Sequence[Figures]) -> list[Figure]:
    """Where the errors hardly moved, two items may still have changed places. Only as steady a fit can show that."""
    witnesses = [each for each in nudged if is_steady(each, again)] if is_steady(given, again) else nudged
    moves = [_gaps(each, again) for each in witnesses]
    usual = max((median(each.values()) for each in moves if each), default=0)
    return [
        figure
        for figure in beyond_plain_rounding(given, again)
        if gap(given[figure], again[figure]) > _MARGIN * max([usual, *(each.get(figure, 0) for each in moves)])
    ]


def _drift(first: Figures, second: Figures) -> float:
    """How far the predictions moved: by the error that moved least, or else by the median figure."""
    gaps = _gaps(first, second)
    errors = [[size for figure, size in gaps.items() if figure.metric == name] for name in _OF_EVERY_PREDICTION]
    return min((max(each) for each in errors if each), default=median(gaps.values()) if gaps else 0)


def _gaps(first: Figures, second: Figures) -> dict[Figure, float]:
    return {figure: gap(value, second[figure]) for figure, value in first.items() if figure in second}
