"""The check from start to end: read, plan, draw a sample, train, judge and tell."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from mnar.bench.execution.devices import worker_devices
from mnar.bench.options import Options
from mnar.bench.planning.given_scores import metrics_withheld_from
from mnar.bench.planning.saved_csv import CellName
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.verifying.folder import Figure, Folder, RowSplit
from mnar.bench.verifying.judging import NUDGES, Judged, judged, needs_nudges, with_suspect_rows
from mnar.bench.verifying.matching import Finding, Refit, matched, missing_row, nudged, replan
from mnar.bench.verifying.retraining import Retrainer
from mnar.bench.verifying.summary import outcome_in_words, what_is_not_shown
from mnar.datasets.errors import InputError, unknown
from mnar.studies.suite import checked_count


def verify_folder(
    whole: Folder, given: Options, sample: int | None, seed: int | None, warn: Callable[[str], None]
) -> pd.DataFrame:
    """A line for each figure that was checked, and for each row and split that could not be."""
    for flag, count in (("--sample", sample), ("--jobs", given.jobs)):
        if count is not None:
            checked_count(flag, count)
    LoadedCode(given.plugins)  # a faulty plugin is the caller's error, and no finding about the folder
    folder = _narrowed(whole, given)
    with TemporaryDirectory() as scratch:
        found = list(_matched(folder, given, Path(scratch)))
        devices, refits, unchecked = _on_their_devices([each for each in found if isinstance(each, Refit)], given, warn)
        drawn = _drawn(refits, sample, seed)
        verdicts = with_suspect_rows(list(_checked(drawn, folder, Retrainer(folder, devices, Path(scratch)))))
    findings = [each for each in found if isinstance(each, Finding)] + unchecked
    verdicts += [Judged(each.where, "differs" if each.is_fault else "not checked", each.cause) for each in findings]
    print(outcome_in_words(verdicts, what_is_not_shown(folder, drawn), is_sample=len(drawn) < len(refits)))
    return _as_frame(verdicts)


def _narrowed(folder: Folder, given: Options) -> Folder:
    """To --datasets and --methods."""
    rows = {where.row for where in folder.figures}.union(*(run.rows for run in folder.runs))
    for column, wanted in (("dataset", given.datasets), ("method", given.methods)):
        present = {getattr(row, column) for row in rows}
        for name in set(wanted) - present:
            raise InputError(f"results.csv has no such rows. {unknown(column, name, present)}")
        rows = {row for row in rows if getattr(row, column) in (wanted or present)}
    figures = {where: each for where, each in folder.figures.items() if where.row in rows}
    return replace(folder, figures=figures, datasets=given.datasets, methods=given.methods)


def _matched(folder: Folder, given: Options, scratch: Path) -> Iterator[Refit | Finding]:
    present, seen = {where.row for where in folder.figures}, set[CellName]()
    for run in folder.runs:
        rows = set(filter(folder.covers, run.rows)) - seen
        seen |= rows
        yield from (missing_row(folder, RowSplit(row, 0)) for row in sorted(rows - present))
        if rows & present:
            datasets = {row.dataset for row in rows} | {name.rpartition(", ")[0] for name in run.data}
            replanning = replan(run, datasets & set(folder.datasets or datasets), given, folder.path, scratch)
            yield from matched(folder, replace(run, rows=tuple(rows & present)), replanning)
    cause = "runs.json lists no run that made these rows. They may come from a release before 0.3.0"
    yield from (Finding(where, cause, is_fault=False) for where in folder.figures if where.row not in seen)


def _on_their_devices(
    refits: list[Refit], given: Options, warn: Callable[[str], None]
) -> tuple[list[str], list[Refit], list[Finding]]:
    """Return a device for each worker, the refits that those can train, and a finding for each other refit.

    A GPU draws other random numbers than a CPU, so a fit can be repeated only on the kind of device that made it.
    """
    needs_gpu = any(refit.is_on_gpu for refit in refits)
    devices = worker_devices(given.device if needs_gpu else "cpu", given.jobs, warn)
    if devices[0] != "cpu":
        return devices, refits, []
    cause = "the run trained on a GPU, whose random numbers a CPU cannot repeat. Verify on a machine with a GPU"
    unchecked = [Finding(refit.where, cause, is_fault=False) for refit in refits if refit.is_on_gpu]
    return devices, [refit for refit in refits if not refit.is_on_gpu], unchecked


def _drawn(refits: list[Refit], sample: int | None, seed: int | None) -> list[Refit]:
    """By default with a seed that the folder's author could not foresee."""
    if sample is None or sample >= len(refits):
        return refits
    seed = random.randrange(10**6) if seed is None else seed
    print(
        f"Checking {sample:,} of the {len(refits):,} results, drawn at random with --seed {seed}. "
        "Each result is one method in one split.",
        flush=True,
    )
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
        yield from judged(
            folder.figures[where], again, its_moves, of_rows[where.row] | _expected_scores(again.refit, folder)
        )


def _expected_scores(refit: Refit, folder: Folder) -> set[tuple[str, str]]:
    """The subsets and metrics that a run scores for a row, wherever they are defined.

    Slices count only in a folder of one run, since a later run of the same table replaces them.
    """
    table = refit.table
    metrics = {metric.full_name for metric in table.metrics} - set(metrics_withheld_from(refit.cell, table))
    promised = set(itertools.product([*refit.cell.split_spec.splitter.test_sources, "unseen"], metrics))
    slices = refit.plan.details[table].slices
    if slices and len(folder.runs) == 1:
        promised |= set(itertools.product([part.name for part in slices.sizes], metrics.intersection(table.columns)))
    return promised


def _as_frame(verdicts: list[Judged]) -> pd.DataFrame:
    rows = [
        (*each.where.row, each.where.split, *(each.figure or [None] * 3), each.given, each.retrained, *each[1:3])
        for each in sorted(verdicts, key=lambda each: each.where)
    ]
    columns = [*CellName._fields, "split", *Figure._fields, "value", "retrained", "verdict", "cause"]
    return pd.DataFrame(rows, columns=columns)
