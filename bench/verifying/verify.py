"""The check from start to end: read, plan, draw a sample, train, judge and tell."""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from mnar.bench.options import Options
from mnar.bench.planning.saved_csv import CellName
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.verifying.folder import Figure, Folder, read_folder
from mnar.bench.verifying.judging import Judged, judged, needs_nudges, with_suspect_rows
from mnar.bench.verifying.matching import Finding, Refit, matched, nudged
from mnar.bench.verifying.replanning import replan
from mnar.bench.verifying.retraining import Retrainer
from mnar.bench.verifying.rounding import NUDGES
from mnar.bench.verifying.telling import outcome_in_words, what_is_not_shown
from mnar.datasets.errors import InputError, unknown
from mnar.studies.suite import checked_count


def verify_folder(
    path: Path, given: Options, sample: int | None, seed: int | None, warn: Callable[[str], None]
) -> pd.DataFrame:
    """A line for each figure that was checked, and for each row and split that could not be."""
    for flag, count in (("--sample", sample), ("--jobs", given.jobs)):
        if count is not None:
            checked_count(flag, count)
    LoadedCode(given.plugins)  # a faulty plugin is the caller's error, and no finding about the folder
    folder = _narrowed(read_folder(path), given)
    with TemporaryDirectory() as scratch:
        found = list(_matched(folder, given, Path(scratch)))
        refits = [each for each in found if isinstance(each, Refit)]
        drawn = _drawn(refits, sample, seed)
        verdicts = with_suspect_rows(list(_checked(drawn, folder, Retrainer(folder, given, Path(scratch), warn))))
    findings = [each for each in found if isinstance(each, Finding)]
    verdicts += [Judged(each.where, "differs" if each.is_fault else "not checked", each.cause) for each in findings]
    print(outcome_in_words(verdicts, what_is_not_shown(folder, drawn), is_sample=len(drawn) < len(refits)))
    return _as_frame(verdicts)


def _narrowed(folder: Folder, given: Options) -> Folder:
    """To --datasets and --methods."""
    figures = folder.figures
    for column, wanted in (("dataset", given.datasets), ("method", given.methods)):
        present = {getattr(where.row, column) for where in figures}
        for name in set(wanted) - present:
            raise InputError(f"results.csv has no such rows. {unknown(column, name, present)}")
        figures = {where: each for where, each in figures.items() if getattr(where.row, column) in (wanted or present)}
    return replace(folder, figures=figures, is_whole=not given.datasets and not given.methods)


def _matched(folder: Folder, given: Options, scratch: Path) -> Iterator[Refit | Finding]:
    unlisted = {where.row for where in folder.figures}
    for run in folder.runs:
        if rows := unlisted.intersection(run.rows):
            unlisted -= rows
            replanning = replan(run, {row.dataset for row in rows}, given, folder.path, scratch)
            yield from matched(folder, replace(run, rows=tuple(rows)), replanning)
    cause = "runs.json lists no run that made it. A release before 0.3.0 may have"
    yield from (Finding(where, cause, is_fault=False) for where in folder.figures if where.row in unlisted)


def _drawn(refits: list[Refit], sample: int | None, seed: int | None) -> list[Refit]:
    """By default with a seed that the folder's author could not foresee."""
    if sample is None or sample >= len(refits):
        return refits
    seed = random.randrange(10**6) if seed is None else seed
    print(f"Drawing {sample:,} of {len(refits):,} rows and splits, with --seed {seed}.", flush=True)
    return random.Random(seed).sample(sorted(refits, key=lambda refit: refit.where), sample)


def _checked(refits: list[Refit], folder: Folder, retrainer: Retrainer) -> Iterator[Judged]:
    retrained = retrainer.retrain(refits)
    in_doubt = [each.refit for each in retrained if needs_nudges(folder.figures[each.refit.where], each)]
    moved = retrainer.retrain([nudged(refit, share) for refit in in_doubt for share in NUDGES])
    of_rows: dict[CellName, set[tuple[str, str]]] = defaultdict(set)
    for where, figures in folder.figures.items():
        of_rows[where.row] |= {(figure.subset, figure.metric) for figure in figures}
    for again in retrained:
        where = again.refit.where
        its_moves = [each for each in moved if each.refit.where == where]
        yield from judged(folder.figures[where], again, its_moves, of_rows[where.row])


def _as_frame(verdicts: list[Judged]) -> pd.DataFrame:
    rows = [
        (*each.where.row, each.where.split, *(each.figure or [None] * 3), each.given, each.retrained, *each[1:3])
        for each in sorted(verdicts, key=lambda each: each.where)
    ]
    columns = [*CellName._fields, "split", *Figure._fields, "value", "retrained", "verdict", "cause"]
    return pd.DataFrame(rows, columns=columns)
