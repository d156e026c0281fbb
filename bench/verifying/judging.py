"""A verdict on each figure of a row and split."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Literal, NamedTuple

from mnar.bench.code.fingerprints import version_of
from mnar.bench.execution.devices import hardware
from mnar.bench.verifying import rounding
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


class Judged(NamedTuple):
    where: RowSplit
    verdict: Verdict
    cause: str = ""
    figure: Figure | None = None  # None where the verdict is on the whole row and split
    given: float | None = None
    retrained: float | None = None


def needs_nudges(given: rounding.Figures, again: Retrained) -> bool:
    pairs = [(figures, _of_seed(again.figures, seed)) for seed, figures in _by_seed(given).items()]
    return any(rounding.beyond_plain_rounding(*pair) and not rounding.predicts_the_same(*pair) for pair in pairs)


def judged(
    given: rounding.Figures, again: Retrained, nudged: Sequence[Retrained], expected: Collection[tuple[str, str]]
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
        if rounding.predicts_the_same(figures, retrained):
            others = []
        unexplained = rounding.beyond_amplified_rounding(figures, retrained, others)
        is_steady = rounding.is_steady(figures, retrained)
        for figure, value in figures.items():
            if figure not in retrained:
                verdict = _why_absent(figure, again)
            elif rounding.gap(value, retrained[figure]) <= rounding.SAME:
                verdict = "same", ""
            else:
                verdict = _of_a_gap(refit, is_steady=is_steady, is_explained=figure not in unexplained)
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


def _by_seed(figures: rounding.Figures) -> dict[int, dict[Figure, float]]:
    grouped: dict[int, dict[Figure, float]] = defaultdict(dict)
    for figure, value in figures.items():
        grouped[figure.seed][figure] = value
    return grouped


def _of_seed(figures: Mapping[Figure, float | None], seed: int) -> dict[Figure, float]:
    return {figure: value for figure, value in figures.items() if figure.seed == seed and value is not None}
