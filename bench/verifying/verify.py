"""Carries out `bench verify`: it plans a folder's runs again, trains their final fits, and compares the scores."""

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
from mnar.bench.verifying.folder import Folder, RowSplit, ScoreKey
from mnar.bench.verifying.judging import NUDGES, Judgement, fail_suspect_rows, judge_scores, needs_nudges
from mnar.bench.verifying.matching import Finding, Refit, match_rows, missing_row, nudged, replan
from mnar.bench.verifying.retraining import Retrainer
from mnar.bench.verifying.summary import notes_on_what_is_trusted, outcome_in_words
from mnar.datasets.errors import InputError, unknown
from mnar.studies.suite import checked_count


def verify_folder(
    whole: Folder, options: Options, sample: int | None, seed: int | None, warn: Callable[[str], None]
) -> pd.DataFrame:
    """Retrain a results folder's tuned models, or a `sample` of them, and print whether its scores are reproduced.

    The result has a line for each score that was checked, and for each row and split that could not be.
    """
    for flag, count in (("--sample", sample), ("--jobs", options.jobs)):
        if count is not None:
            checked_count(flag, count)
    LoadedCode(options.plugins)  # load them now: a faulty plugin is the caller's error, not a finding on the folder
    folder = _narrow_folder(whole, options)
    with TemporaryDirectory() as scratch:
        matches = list(_match_all_runs(folder, options, Path(scratch)))
        refits = [match for match in matches if isinstance(match, Refit)]
        devices, refits, unchecked = _choose_devices(refits, options, warn)
        drawn = _draw_sample(refits, sample, seed)
        retrainer = Retrainer(folder, devices, Path(scratch))
        judgements = fail_suspect_rows(list(_retrain_and_judge(drawn, folder, retrainer)))
    findings = [match for match in matches if isinstance(match, Finding)] + unchecked
    for finding in findings:
        judgements.append(Judgement(finding.where, "differs" if finding.is_fault else "not checked", finding.cause))
    print(outcome_in_words(judgements, notes_on_what_is_trusted(folder, drawn), is_sample=len(drawn) < len(refits)))
    return _as_frame(judgements)


def _narrow_folder(folder: Folder, options: Options) -> Folder:
    """Keep only the folder's results for --datasets and --methods. Refuse a name that has no results."""
    rows = {where.row for where in folder.scores}.union(*(run.rows for run in folder.runs))
    for column, wanted in (("dataset", options.datasets), ("method", options.methods)):
        present = {getattr(row, column) for row in rows}
        if absent := set(wanted) - present:
            raise InputError(f"results.csv has no such rows. {unknown(column, next(iter(absent)), present)}")
        rows = {row for row in rows if getattr(row, column) in (wanted or present)}
    scores = {where: values for where, values in folder.scores.items() if where.row in rows}
    return replace(folder, scores=scores, datasets=options.datasets, methods=options.methods)


def _match_all_runs(folder: Folder, options: Options, scratch: Path) -> Iterator[Refit | Finding]:
    """Yield for each of the folder's results, split by split, the job that retrains it or the reason why none can.

    It does so by planning each of the folder's runs again.
    """
    present = {where.row for where in folder.scores}
    seen: set[CellName] = set()
    for run in folder.runs:
        rows = set(filter(folder.covers, run.rows)) - seen
        seen |= rows
        yield from (missing_row(folder, RowSplit(row, 0)) for row in sorted(rows - present))
        if rows & present:
            datasets = {row.dataset for row in rows} | {name.rpartition(", ")[0] for name in run.data}
            replanning = replan(run, datasets & set(folder.datasets or datasets), options, folder.path, scratch)
            yield from match_rows(folder, replace(run, rows=tuple(rows & present)), replanning)
    cause = "runs.json lists no run that made these rows. They may come from a release before 0.3.0"
    yield from (Finding(where, cause, is_fault=False) for where in folder.scores if where.row not in seen)


def _choose_devices(
    refits: list[Refit], options: Options, warn: Callable[[str], None]
) -> tuple[list[str], list[Refit], list[Finding]]:
    """Return a device for each worker, the retraining jobs that can run here, and a finding on each that lacks a GPU.

    A GPU draws other random numbers than a CPU, so a fit can be repeated only on the kind of device that made it.
    """
    needs_gpu = any(refit.is_on_gpu for refit in refits)
    devices = worker_devices(options.device if needs_gpu else "cpu", options.jobs, warn)
    if devices[0] != "cpu":
        return devices, refits, []
    cause = "the run trained on a GPU, whose random numbers a CPU cannot repeat. Verify on a machine with a GPU"
    unchecked = [Finding(refit.where, cause, is_fault=False) for refit in refits if refit.is_on_gpu]
    return devices, [refit for refit in refits if not refit.is_on_gpu], unchecked


def _draw_sample(refits: list[Refit], sample: int | None, seed: int | None) -> list[Refit]:
    """Draw `sample` of the retraining jobs at random and print the seed, or keep all if `sample` is None or too large.

    The default seed is one that the folder's author cannot foresee.
    """
    if sample is None or sample >= len(refits):
        return refits
    seed = random.randrange(10**6) if seed is None else seed
    print(
        f"Checking {sample:,} of the {len(refits):,} results, drawn at random with --seed {seed}. "
        "Each result is one method in one split.",
        flush=True,
    )
    return random.Random(seed).sample(sorted(refits, key=lambda refit: refit.where), sample)


def _retrain_and_judge(refits: list[Refit], folder: Folder, retrainer: Retrainer) -> Iterator[Judgement]:
    """Retrain the methods, and yield a verdict on whether each claimed score was reproduced.

    Those with large gaps are also trained with nudges, tiny changes of their parameters.
    """
    retrained = retrainer.retrain(refits)
    in_doubt = [again.refit for again in retrained if needs_nudges(folder.scores[again.refit.where], again)]
    nudges = retrainer.retrain([nudged(refit, share) for refit in in_doubt for share in NUDGES])
    in_any_split: dict[CellName, set[tuple[str, str]]] = defaultdict(set)  # each row's claimed subsets and metrics
    for where, scores in folder.scores.items():
        in_any_split[where.row] |= {(key.subset, key.metric) for key in scores}
    for again in retrained:
        where = again.refit.where
        its_nudges = [nudge for nudge in nudges if nudge.refit.where == where]
        expected = in_any_split[where.row] | _expected_scores(again.refit, folder)
        yield from judge_scores(folder.scores[where], again, its_nudges, expected)


def _expected_scores(refit: Refit, folder: Folder) -> set[tuple[str, str]]:
    """Return the (subset of test rows, metric) pairs that results.csv should have for this method, where defined.

    Slices count only in a folder of one run, since a later run of the same table replaces them.
    """
    table = refit.table
    metrics = {metric.full_name for metric in table.metrics} - set(metrics_withheld_from(refit.cell, table))
    promised = set(itertools.product([*refit.cell.split_spec.splitter.test_sources, "unseen"], metrics))
    slices = refit.plan.details[table].slices
    if slices and len(folder.runs) == 1:
        promised |= set(itertools.product([part.name for part in slices.sizes], metrics.intersection(table.columns)))
    return promised


def _as_frame(judgements: list[Judgement]) -> pd.DataFrame:
    """Return the verdicts as the DataFrame that `verify` returns, sorted by table, method and split."""
    lines = []
    for where, verdict, cause, key, claimed, retrained in sorted(judgements, key=lambda judgement: judgement.where):
        seed, subset, metric = key or (None, None, None)
        lines.append((*where.row, where.split, seed, subset, metric, claimed, retrained, verdict, cause))
    columns = [*CellName._fields, "split", *ScoreKey._fields, "value", "retrained", "verdict", "cause"]
    return pd.DataFrame(lines, columns=columns)
