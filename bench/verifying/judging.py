"""Gives each claimed score a verdict, by telling differences of rounding from edits.

Rounding reaches a score only through the predictions, so it also moves the fit's errors, MSE and MAE. How far those
moved is the fit's *drift*, and a fit that hardly drifted is *steady*. Most fits keep rounding small. Some amplify it,
and they do the same to a *nudge*, a tiny change of their parameters. So nudged fits show how far rounding can go.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from statistics import median
from typing import Literal, NamedTuple

from mnar.bench.code.fingerprints import version_of
from mnar.bench.execution.devices import hardware
from mnar.bench.verifying.folder import RowSplit, ScoreKey
from mnar.bench.verifying.matching import Refit
from mnar.bench.verifying.retraining import Retrained

Verdict = Literal["same", "rounding", "differs", "not checked"]
ScoreValues = Mapping[ScoreKey, float]  # the scores of one fit, unless a docstring says otherwise

NUDGES = (1e-6, -1e-6, 1e-5, -1e-5, 1e-4, -1e-4, 1e-3, -1e-3)  # as shares of a parameter. Float32 rounds at 1e-7
# These four limits are relative gaps between two scores.
SAME = 1e-6
TOO_SMALL_TO_PRINT = 5e-4
_IDENTICAL_DRIFT = 1e-12
_STEADY_DRIFT = 1e-4
_MARGIN = 5  # rounding may explain a gap of up to this many times what the nudges did
_ERROR_METRICS = ("mse", "mae")  # every prediction moves these
_RANDOM_LIBRARIES = ("torch", "numpy")  # another version of one of these may draw other random numbers
_UNEXPLAINED = (
    "a fit's scores differ by more than rounding was seen to explain. "
    "To settle this, verify on the same kind of processor as the run used"
)
_NOT_FROM_HERE = (
    "a fit's scores differ as if by rounding, but the run recorded the same kind of processor as this one, "
    "which should round the same way"
)
_this_hardware = cache(hardware)


class Judgement(NamedTuple):
    """A verdict on whether retraining reproduced one score, or a method's whole result on one split."""

    where: RowSplit
    verdict: Verdict
    cause: str = ""
    key: ScoreKey | None = None  # None where the verdict is on the whole row and split
    claimed: float | None = None  # the value in results.csv
    retrained: float | None = None


def judge_scores(
    claimed: ScoreValues, again: Retrained, nudged: Sequence[Retrained], expected: Collection[tuple[str, str]]
) -> Iterator[Judgement]:
    """Compare a method's claimed scores on one split with the retrained scores, and yield a verdict on each.

    That covers all its seeds, and each score that results.csv lacks.
    `expected` has the subsets and metrics that results.csv must have, wherever training gives them a value.
    """
    where = again.refit.where
    if again.failure:
        yield Judgement(where, "not checked", f"training failed on this machine: {again.failure}")
        return
    for key, value in again.scores.items():
        if value is not None and key not in claimed and (key.subset, key.metric) in expected:
            yield Judgement(where, "differs", "results.csv lacks this score", key, retrained=value)
    for seed, of_fit in _group_by_seed(claimed).items():
        retrained = _scores_of_seed(again.scores, seed)
        nudged_scores = [_scores_of_seed(nudge.scores, seed) for nudge in nudged]
        if _predicts_the_same(of_fit, retrained):
            nudged_scores = []
        unexplained = beyond_amplified_rounding(of_fit, retrained, nudged_scores)
        is_steady = _is_steady(of_fit, retrained)
        for key, value in of_fit.items():
            if key not in retrained:
                verdict, cause = _verdict_on_absent_score(key, again)
            elif relative_gap(value, retrained[key]) <= SAME:
                verdict, cause = "same", ""
            else:
                verdict, cause = _verdict_on_gap(again.refit, is_steady=is_steady, is_explained=key not in unexplained)
            yield Judgement(where, verdict, cause, key, value, retrained.get(key))


def needs_nudges(claimed: ScoreValues, again: Retrained) -> bool:
    """Whether claimed and retrained scores differ enough to test, by perturbed refits, if rounding is the cause.

    That is so if any seed has a gap that only amplified rounding could excuse.
    """
    for seed, of_fit in _group_by_seed(claimed).items():
        retrained = _scores_of_seed(again.scores, seed)
        if _beyond_plain_rounding(of_fit, retrained) and not _predicts_the_same(of_fit, retrained):
            return True
    return False


def fail_suspect_rows(judgements: list[Judgement]) -> list[Judgement]:
    """Change a method's verdicts to "differs" where its scores have unexplained gaps in most of its checked splits.

    It takes at least two such splits.
    Rounding may move a single fit further than the nudges did, but not most fits of a row.
    """
    checked_splits = defaultdict(set)
    unexplained_splits = defaultdict(set)
    for judgement in judgements:
        row, split = judgement.where
        checked_splits[row].add(split)
        if judgement.cause == _UNEXPLAINED:
            unexplained_splits[row].add(split)
    suspect = {row for row, splits in unexplained_splits.items() if len(splits) > max(1, len(checked_splits[row]) / 2)}
    return [
        judgement._replace(verdict="differs", cause="")
        if judgement.cause == _UNEXPLAINED and judgement.where.row in suspect
        else judgement
        for judgement in judgements
    ]


def _verdict_on_gap(refit: Refit, *, is_steady: bool, is_explained: bool) -> tuple[Verdict, str]:
    """Return the verdict and its cause for a score whose retrained value differs from the claimed value.

    `is_steady` says that the predictions hardly moved, and `is_explained` that rounding can explain the gap.
    A score that moved while its fit stayed steady was edited. If the whole fit moved, the verdict depends on whether
    this machine should round as the run's did.
    """
    library_change = _library_change(refit.run.versions)
    # A GPU does not repeat its own sums to the last bit.
    may_round_otherwise = refit.is_on_gpu or library_change or refit.change_since_run
    rounds_alike = refit.run.hardware == _this_hardware() and not may_round_otherwise
    if is_explained:
        if rounds_alike and not is_steady:
            return "not checked", _NOT_FROM_HERE
        return "rounding", ""
    if refit.change_since_run:
        return "not checked", f"the scores differ, but {refit.change_since_run}"
    if library_change and not is_steady:
        return "not checked", f"the scores differ, but {library_change}"
    if is_steady or rounds_alike:
        return "differs", ""
    return "not checked", _UNEXPLAINED


def _verdict_on_absent_score(key: ScoreKey, again: Retrained) -> tuple[Verdict, str]:
    """Return the verdict and its cause for a claimed score to which training again gave no value."""
    if key in again.scores or not 1 <= key.seed <= again.refit.table.study.seeds:
        return "differs", "results.csv has this score, but the recorded run does not produce it"
    if not again.refit.plan.code.components.knows_metric(key.metric):
        return "not checked", f"the metric {key.metric} needs its plugin, which you can pass with --plugin"
    return "not checked", f"the recorded run did not score {key.metric} on those test rows, though another run may have"


def _library_change(recorded_versions: Mapping[str, str]) -> str:
    """Return in words how the version of torch or NumPy differs from the run's, or "" if neither does."""
    for name in _RANDOM_LIBRARIES:
        then = recorded_versions.get(name, "").partition("+")[0]
        now = version_of(name)
        if then and then != now:
            return f"the run used {name} {then}, and this machine has {now}"
    return ""


def _group_by_seed(scores: Mapping[ScoreKey, float]) -> dict[int, dict[ScoreKey, float]]:
    grouped: dict[int, dict[ScoreKey, float]] = defaultdict(dict)
    for key, value in scores.items():
        grouped[key.seed][key] = value
    return grouped


def _scores_of_seed(scores: Mapping[ScoreKey, float | None], seed: int) -> dict[ScoreKey, float]:
    """Return one seed's scores, leaving out those that have no value."""
    return {key: value for key, value in scores.items() if key.seed == seed and value is not None}


def beyond_amplified_rounding(
    claimed: ScoreValues, retrained: ScoreValues, nudged: Sequence[ScoreValues]
) -> list[ScoreKey]:
    """Return the scores whose claimed and retrained values differ by more than even amplified rounding can explain.

    Such a gap is beyond plain rounding, and also far beyond what the nudges did.
    In a steady fit, two items may still have changed places. Only nudged fits that are also steady can show that,
    so the others are then ignored.
    """
    if _is_steady(claimed, retrained):
        nudged = [scores for scores in nudged if _is_steady(scores, retrained)]
    nudge_gaps = [_gaps(scores, retrained) for scores in nudged]
    typical_gap = max((median(gaps.values()) for gaps in nudge_gaps if gaps), default=0)
    unexplained = []
    for key in _beyond_plain_rounding(claimed, retrained):
        largest_nudge_gap = max([typical_gap, *(gaps.get(key, 0) for gaps in nudge_gaps)])
        if relative_gap(claimed[key], retrained[key]) > _MARGIN * largest_nudge_gap:
            unexplained.append(key)
    return unexplained


def _beyond_plain_rounding(claimed: ScoreValues, retrained: ScoreValues) -> list[ScoreKey]:
    """Return the scores whose claimed and retrained values differ by more than ordinary rounding error."""
    limit = SAME if _predicts_the_same(claimed, retrained) else TOO_SMALL_TO_PRINT
    return [key for key, gap in _gaps(claimed, retrained).items() if gap > limit]


def _predicts_the_same(claimed: ScoreValues, retrained: ScoreValues) -> bool:
    """Whether the claimed and the retrained MSE or MAE match so closely that the predictions must be identical.

    Rounding can then explain nothing.
    """
    return any(key.metric in _ERROR_METRICS for key in claimed) and _drift(claimed, retrained) <= _IDENTICAL_DRIFT


def _is_steady(first: ScoreValues, second: ScoreValues) -> bool:
    """Whether the scores of two trainings of the same model show that its predictions hardly moved."""
    return _drift(first, second) <= _STEADY_DRIFT


def _drift(first: ScoreValues, second: ScoreValues) -> float:
    """Estimate how far the predictions moved between two trainings, by the relative change in their MSE or MAE.

    That is the gap of the error metric that moved least, or else the median gap of all scores.
    An error metric counts by its largest gap in any subset. The median is for a fit that has no error metric.
    """
    gaps = _gaps(first, second)
    gaps_by_error = [[gap for key, gap in gaps.items() if key.metric == name] for name in _ERROR_METRICS]
    largest_by_error = [max(of_error) for of_error in gaps_by_error if of_error]
    if largest_by_error:
        return min(largest_by_error)
    return median(gaps.values()) if gaps else 0


def _gaps(first: ScoreValues, second: ScoreValues) -> dict[ScoreKey, float]:
    """Return the relative difference between two fits' values, for each score that both fits have."""
    return {key: relative_gap(value, second[key]) for key, value in first.items() if key in second}


def relative_gap(first: float, second: float) -> float:
    """Return the absolute difference of two values, divided by the larger of their magnitudes."""
    return abs(first - second) / (max(abs(first), abs(second)) or 1)
