"""A verdict on each figure of a row and split.

Rounding reaches a figure only through the predictions, so it moves a fit's errors too. Most fits keep it small. Some
amplify it, and they do the same to a tiny nudge of their parameters, which shows how far it can carry them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from statistics import median
from typing import Literal, NamedTuple

from mnar.bench.code.fingerprints import version_of
from mnar.bench.execution.devices import hardware
from mnar.bench.verifying.folder import Figure, RowSplit
from mnar.bench.verifying.matching import Refit
from mnar.bench.verifying.retraining import Retrained

Verdict = Literal["same", "rounding", "differs", "not checked"]
_DRAWING_LOTS = ("torch", "numpy")  # another version may draw other random numbers
_UNEXPLAINED = (
    "a fit's scores differ by more than rounding was seen to explain. "
    "To settle this, verify on the same kind of processor as the run used"
)
_NOT_FROM_HERE = (
    "a fit's scores differ as if by rounding, but the run recorded the same kind of processor as this one, "
    "which should round the same way"
)
_this_hardware = cache(hardware)
Figures = Mapping[Figure, float]  # of one fit
NUDGES = (1e-6, -1e-6, 1e-5, -1e-5, 1e-4, -1e-4, 1e-3, -1e-3)  # as shares of a parameter. Float32 rounds at 1e-7
SAME = 1e-6  # this and the other limits are shares of a figure
TOO_SMALL_TO_PRINT = 5e-4
_IDENTICAL, _STEADY = 1e-12, 1e-4  # of a fit's drift
_MARGIN = 5  # times what the nudges did
_OF_EVERY_PREDICTION = ("mse", "mae")


class Judged(NamedTuple):
    where: RowSplit
    verdict: Verdict
    cause: str = ""
    figure: Figure | None = None  # None where the verdict is on the whole row and split
    given: float | None = None
    retrained: float | None = None


def needs_nudges(given: Figures, again: Retrained) -> bool:
    pairs = [(figures, _of_seed(again.figures, seed)) for seed, figures in _by_seed(given).items()]
    return any(beyond_plain_rounding(*pair) and not predicts_the_same(*pair) for pair in pairs)


def judged(
    given: Figures, again: Retrained, nudged: Sequence[Retrained], expected: Collection[tuple[str, str]]
) -> Iterator[Judged]:
    """`expected` are the subsets and metrics that results.csv must have, wherever training gives them a value."""
    refit, where = again.refit, again.refit.where
    if again.failure:
        yield Judged(where, "not checked", f"training failed on this machine: {again.failure}")
        return
    for figure, value in again.figures.items():
        if value is not None and figure not in given and (figure.subset, figure.metric) in expected:
            yield Judged(where, "differs", "results.csv lacks this score", figure, retrained=value)
    for seed, figures in _by_seed(given).items():
        retrained, others = _of_seed(again.figures, seed), [_of_seed(each.figures, seed) for each in nudged]
        if predicts_the_same(figures, retrained):
            others = []
        unexplained = beyond_amplified_rounding(figures, retrained, others)
        steady = is_steady(figures, retrained)
        for figure, value in figures.items():
            if figure not in retrained:
                verdict = _why_absent(figure, again)
            elif gap(value, retrained[figure]) <= SAME:
                verdict = "same", ""
            else:
                verdict = _of_a_gap(refit, is_steady=steady, is_explained=figure not in unexplained)
            yield Judged(where, *verdict, figure, value, retrained.get(figure))


def with_suspect_rows(verdicts: list[Judged]) -> list[Judged]:
    """Rounding seldom outruns the nudges. In most fits of one row it does not."""
    checked, moved = defaultdict(set), defaultdict(set)
    for each in verdicts:
        checked[each.where.row].add(each.where.split)
        if each.cause == _UNEXPLAINED:
            moved[each.where.row].add(each.where.split)
    suspect = {row for row, splits in moved.items() if len(splits) > max(1, len(checked[row]) / 2)}
    return [
        each._replace(verdict="differs", cause="") if each.cause == _UNEXPLAINED and each.where.row in suspect else each
        for each in verdicts
    ]


def _of_a_gap(refit: Refit, *, is_steady: bool, is_explained: bool) -> tuple[Verdict, str]:
    """A figure that moved alone was edited. Where its whole fit moved, that depends on the processor."""
    library = _other_library(refit.run.versions)
    # A GPU does not repeat its own sums to the last bit.
    rounds_alike = refit.run.hardware == _this_hardware() and not (refit.is_on_gpu or library or refit.doubt)
    if is_explained:
        return ("not checked", _NOT_FROM_HERE) if rounds_alike and not is_steady else ("rounding", "")
    if doubt := refit.doubt or ("" if is_steady else library):
        return "not checked", f"the scores differ, but {doubt}"
    return ("differs", "") if is_steady or rounds_alike else ("not checked", _UNEXPLAINED)


def _why_absent(figure: Figure, again: Retrained) -> tuple[Verdict, str]:
    if figure in again.figures or not 1 <= figure.seed <= again.refit.table.study.seeds:
        return "differs", "results.csv has this score, but the recorded run does not produce it"
    if not again.refit.plan.code.components.knows_metric(figure.metric):
        return "not checked", f"the metric {figure.metric} needs its plugin, which you can pass with --plugin"
    return (
        "not checked",
        f"the recorded run did not score {figure.metric} on those test rows, though another run may have",
    )


def _other_library(recorded: Mapping[str, str]) -> str:
    for name in _DRAWING_LOTS:
        then, now = recorded.get(name, "").partition("+")[0], version_of(name)
        if then and then != now:
            return f"the run used {name} {then}, and this machine has {now}"
    return ""


def _by_seed(figures: Figures) -> dict[int, dict[Figure, float]]:
    grouped: dict[int, dict[Figure, float]] = defaultdict(dict)
    for figure, value in figures.items():
        grouped[figure.seed][figure] = value
    return grouped


def _of_seed(figures: Mapping[Figure, float | None], seed: int) -> dict[Figure, float]:
    return {figure: value for figure, value in figures.items() if figure.seed == seed and value is not None}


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
