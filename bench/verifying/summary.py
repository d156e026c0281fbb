"""The outcome of a check, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from mnar.bench.planning.saved_csv import CellName
from mnar.bench.verifying.folder import Folder
from mnar.bench.verifying.judging import TOO_SMALL_TO_PRINT, Judged, gap
from mnar.bench.verifying.matching import Refit
from mnar.reports.naming import cell_in_words, listed_in_short
from mnar.reports.numbers import counted, percent

_MOST_LINES = 20


def outcome_in_words(verdicts: list[Judged], notes: Iterable[str], *, is_sample: bool) -> str:
    counts = Counter(each.verdict for each in verdicts)
    if counts["differs"]:
        answer = "Failed: some results differ. See the lines above that start with 'Differs'."
    elif counts["not checked"]:
        answer = "Not confirmed: some results could not be checked. See the lines above that start with 'Not checked'."
    else:
        answer = (
            "Confirmed: the sampled scores were reproduced." if is_sample else "Confirmed: the scores were reproduced."
        )
    return "\n".join([*_differences(verdicts), *_not_checked(verdicts), *notes, *_tally(verdicts), answer])


def what_is_not_shown(folder: Folder, refits: list[Refit]) -> Iterator[str]:
    """Yield a note on each thing that the check takes on trust."""
    if borrowed := {refit.where.row.method for refit in refits if refit.where in folder.borrowed}:
        yield (
            f"Note: the parameters of {listed_in_short(sorted(borrowed))} were reused from another run, "
            "whose searches are not in this folder."
        )
    yield "Note: only results.csv is checked. The report's pages, tables and figures are not read."


def _differences(verdicts: list[Judged]) -> Iterator[str]:
    differing = sorted((each for each in verdicts if each.verdict == "differs"), key=lambda each: -_gap(each))
    for each in differing[:_MOST_LINES]:
        place, what = f"{_row(each.where.row)}, split {each.where.split}", each.cause
        if figure := each.figure:
            place += f", seed {figure.seed}, {figure.metric} on {figure.subset}"
            what = what or f"results.csv has {each.given:.6g}, but training again gives {each.retrained:.6g}"
        yield f"Differs: {place}: {what}."
    if rest := differing[_MOST_LINES:]:
        yield f"{len(rest):,} more differ, in {_rows(each.where.row for each in rest)}."


def _not_checked(verdicts: list[Judged]) -> Iterator[str]:
    rows = defaultdict(list)
    for each in (each for each in verdicts if each.verdict == "not checked"):
        rows[each.cause].append(each.where.row)
    yield from (f"Not checked: {_rows(its_rows)}. Cause: {cause.rstrip('.')}." for cause, its_rows in rows.items())


def _tally(verdicts: list[Judged]) -> Iterator[str]:
    compared = [each for each in verdicts if each.given is not None and each.retrained is not None]
    counts = Counter(each.verdict for each in compared)
    beyond = len(compared) - counts["same"] - counts["rounding"]
    yield (
        f"Of {counted(len(compared), 'score')} from {counted(_fits(compared), 'final fit')}, "
        f"{counts['same']:,} are the same, {counts['rounding']:,} differ by rounding, and {beyond:,} differ by more."
    )
    if amplified := [each for each in compared if each.verdict == "rounding" and _gap(each) > TOO_SMALL_TO_PRINT]:
        yield (
            f"Training amplifies rounding errors in {counted(_fits(amplified), 'fit')} of "
            f"{_rows(each.where.row for each in amplified)}. Those scores differ by up to "
            f"{percent(max(map(_gap, amplified)))}. A tiny change to the parameters moves them about as far, "
            "so this check would not detect an edit of that size."
        )


def _fits(verdicts: list[Judged]) -> int:
    return len({(each.where, each.figure.seed) for each in verdicts if each.figure})


def _gap(each: Judged) -> float:
    return 1 if each.given is None or each.retrained is None else gap(each.given, each.retrained)


def _row(row: CellName) -> str:
    return cell_in_words(row[:4], row.method, row.backbone, row.setting)


def _rows(rows: Iterable[CellName]) -> str:
    methods: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        methods[row.dataset].add(row.method)
    return "; ".join(f"{listed_in_short(sorted(names))} on {dataset}" for dataset, names in sorted(methods.items()))
