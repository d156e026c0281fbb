"""Puts the outcome of `bench verify` into words."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from mnar.bench.planning.saved_csv import CellName
from mnar.bench.verifying.folder import Folder
from mnar.bench.verifying.judging import TOO_SMALL_TO_PRINT, Judgement, relative_gap
from mnar.bench.verifying.matching import Refit
from mnar.reports.naming import cell_in_words, listed_in_short
from mnar.reports.numbers import counted, percent

_MOST_LINES = 20


def outcome_in_words(judgements: list[Judgement], notes: Iterable[str], *, is_sample: bool) -> str:
    """Return what `bench verify` prints: what differs, what was not checked, notes, counts and the overall verdict."""
    counts = Counter(judgement.verdict for judgement in judgements)
    if counts["differs"]:
        answer = "Failed: some results differ. See the lines above that start with 'Differs'."
    elif counts["not checked"]:
        answer = "Not confirmed: some results could not be checked. See the lines above that start with 'Not checked'."
    elif is_sample:
        answer = "Confirmed: the sampled scores were reproduced."
    else:
        answer = "Confirmed: the scores were reproduced."
    problems = [*_lines_on_differences(judgements), *_lines_on_unchecked_rows(judgements)]
    return "\n".join([*problems, *notes, *_lines_of_counts(judgements), answer])


def notes_on_what_is_trusted(folder: Folder, refits: list[Refit]) -> Iterator[str]:
    """Yield a note on each thing that `bench verify` does not check, such as parameters reused from another run."""
    methods = {refit.where.row.method for refit in refits if refit.where in folder.reused_params}
    if methods:
        yield (
            f"Note: the parameters of {listed_in_short(sorted(methods))} were reused from another run, "
            "whose searches are not in this folder."
        )
    yield "Note: only results.csv is checked. The report's pages, tables and figures are not read."


def _lines_on_differences(judgements: list[Judgement]) -> Iterator[str]:
    """Yield a line for each of the largest mismatches that verification found, and a line that counts the rest."""
    differing = [judgement for judgement in judgements if judgement.verdict == "differs"]
    differing.sort(key=lambda judgement: -_gap(judgement))
    for judgement in differing[:_MOST_LINES]:
        place = f"{_row_in_words(judgement.where.row)}, split {judgement.where.split}"
        what = judgement.cause
        if key := judgement.key:
            place += f", seed {key.seed}, {key.metric} on {key.subset}"
            if not what:
                what = f"results.csv has {judgement.claimed:.6g}, but training again gives {judgement.retrained:.6g}"
        yield f"Differs: {place}: {what}."
    if rest := differing[_MOST_LINES:]:
        yield f"{len(rest):,} more differ, in {_rows_in_words(judgement.where.row for judgement in rest)}."


def _lines_on_unchecked_rows(judgements: list[Judgement]) -> Iterator[str]:
    """Yield a line for each reason why results could not be verified, with the methods that it affected."""
    rows_by_cause = defaultdict(list)
    for judgement in judgements:
        if judgement.verdict == "not checked":
            rows_by_cause[judgement.cause].append(judgement.where.row)
    for cause, rows in rows_by_cause.items():
        yield f"Not checked: {_rows_in_words(rows)}. Cause: {cause.rstrip('.')}."


def _lines_of_counts(judgements: list[Judgement]) -> Iterator[str]:
    """Yield a line that counts the matching and differing scores, and a caveat if training amplified rounding."""
    compared = [
        judgement for judgement in judgements if judgement.claimed is not None and judgement.retrained is not None
    ]
    counts = Counter(judgement.verdict for judgement in compared)
    beyond = len(compared) - counts["same"] - counts["rounding"]
    yield (
        f"Of {counted(len(compared), 'score')} from {counted(_count_fits(compared), 'final fit')}, "
        f"{counts['same']:,} are the same, {counts['rounding']:,} differ by rounding, and {beyond:,} differ by more."
    )
    rounded = [judgement for judgement in compared if judgement.verdict == "rounding"]
    amplified = [judgement for judgement in rounded if _gap(judgement) > TOO_SMALL_TO_PRINT]
    if amplified:
        yield (
            f"Training amplifies rounding errors in {counted(_count_fits(amplified), 'fit')} of "
            f"{_rows_in_words(judgement.where.row for judgement in amplified)}. Those scores differ by up to "
            f"{percent(max(map(_gap, amplified)))}. A tiny change to the parameters moves them about as far, "
            "so this check would not detect an edit of that size."
        )


def _count_fits(judgements: list[Judgement]) -> int:
    """Count the distinct trained models, one for each method, split and seed, that the judged scores come from."""
    return len({(judgement.where, judgement.key.seed) for judgement in judgements if judgement.key})


def _gap(judgement: Judgement) -> float:
    """Return the relative gap between the claimed and the retrained score, or 1 if either is missing."""
    if judgement.claimed is None or judgement.retrained is None:
        return 1
    return relative_gap(judgement.claimed, judgement.retrained)


def _row_in_words(row: CellName) -> str:
    """Name one method's result for a message, with its table, backbone and setting."""
    return cell_in_words(row[:4], row.method, row.backbone, row.setting)


def _rows_in_words(rows: Iterable[CellName]) -> str:
    """Name the methods of these results, grouped by dataset, as in "ips and naive on coat"."""
    methods: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        methods[row.dataset].add(row.method)
    return "; ".join(f"{listed_in_short(sorted(names))} on {dataset}" for dataset, names in sorted(methods.items()))
