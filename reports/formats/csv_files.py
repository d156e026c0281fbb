"""Results, trials, curves, comparisons, and borrowed and stale rows as flat tables; and the runs that made them."""

import itertools
import json
from dataclasses import asdict
from functools import cache
from pathlib import Path

import pandas as pd

from mnar.reports.formats.saving import save
from mnar.reports.formats.spreadsheets import never_a_formula
from mnar.reports.results import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import column_of

RUNS_FILE = "runs.json"
_TABLE = ["study", "dataset", "protocol", "variant"]
_CELL = [*_TABLE, "method", "backbone", "setting"]


def write_measurements(results: Results, out: Path) -> None:
    """The files that need no statistics and no figures."""
    for name, frame_of in MEASUREMENTS.items():
        save(out / name, as_csv(frame_of(results.tables)))
    save(out / RUNS_FILE, runs_as_json(results))


def runs_as_json(results: Results) -> str:
    """Each run with its rows."""
    rows = {_identity(table, cell): cell.run for table in results.tables for cell in table.cells}
    runs = [asdict(run) | {"rows": sorted(row for row in rows if rows[row] == run.key)} for run in results.runs]
    return json.dumps(runs, indent=1, ensure_ascii=False) + "\n"


def results_frame(tables: list[ResultTable]) -> pd.DataFrame:
    rows = (
        (*_identity(table, cell), run.split, seed, subset, metric, score.value)
        for table in tables
        for cell in table.cells
        if cell.finals
        for run in cell.splits
        for seed, fit in enumerate(run.finals, 1)
        for metric, by_subset in fit.scores.items()
        for subset, score in by_subset.items()
        if score.value is not None
    )
    return pd.DataFrame(sorted(rows), columns=[*_CELL, "split", "seed", "subset", "metric", "value"])


def trials_frame(tables: list[ResultTable]) -> pd.DataFrame:
    rows = (
        (*_identity(table, cell), run.split, trial, json.dumps(fit.params, sort_keys=True), fit.score,
         int(trial == run.chosen), fit.status, run.search)
        for table in tables
        for cell in table.cells
        for run in cell.splits
        for trial, fit in enumerate(run.trials)
    )  # fmt: skip
    return pd.DataFrame(
        sorted(rows), columns=[*_CELL, "split", "trial", "params", "score", "chosen", "status", "search"]
    )


def curves_frame(tables: list[ResultTable]) -> pd.DataFrame:
    rows = (
        (*_identity(table, cell), run.split, seed, term, step, value)
        for table in tables
        for cell in table.cells
        for run in cell.splits
        for seed, fit in enumerate(run.finals, 1)
        for term, points in ({"validation": list(enumerate(fit.curve, 1))} | fit.terms).items()
        for step, value in points
    )
    return pd.DataFrame(sorted(rows), columns=[*_CELL, "split", "seed", "term", "step", "value"])


def reused_parameters_frame(tables: list[ResultTable]) -> pd.DataFrame:
    rows = (
        (*_identity(table, cell), run.split, run.tuned_by, json.dumps(run.finals[0].params, sort_keys=True))
        for table in tables
        for cell in table.cells
        for run in cell.splits
        if run.tuned_by
    )
    return pd.DataFrame(sorted(rows), columns=[*_CELL, "split", "source", "params"])


def comparisons_frame(tables: list[ResultTable]) -> pd.DataFrame:
    """Every pair of every tested column, the better mean first."""
    rows = []
    for table in tables:
        for setting, subset, metric in itertools.product(table.data_settings, table.shown_subsets, table.columns):
            ranking = column_of(table, setting, subset, metric)
            for first, second in itertools.combinations(ranking.cells if ranking.subset == subset else [], 2):
                if found := ranking.compare(first, second):
                    pair = (*_identity(table, first), *_identity(table, second)[len(_TABLE) :], subset, metric)
                    interval = (found.difference - found.half_width, found.difference + found.half_width)
                    tests = (found.p, found.p_among_pairs, found.p_against_baseline, found.bound)
                    rows.append((*pair, found.difference, *interval, *tests, str(found.verdict)))
    other = ["other_method", "other_backbone", "other_setting"]
    results = ["difference", "low", "high", "p", "p_holm", "p_mf", "bound", "verdict"]
    return pd.DataFrame(rows, columns=[*_CELL, *other, "subset", "metric", *results])


def stale_frame(tables: list[ResultTable]) -> pd.DataFrame:
    rows = (
        (*_identity(table, cell), cell.stale.reason, cell.stale.command)
        for table in tables
        for cell in table.cells
        if cell.stale
    )
    return pd.DataFrame(sorted(rows), columns=[*_CELL, "reason", "command"])


MEASUREMENTS = {
    "results.csv": results_frame,
    "trials.csv": trials_frame,
    "stale.csv": stale_frame,
    "borrowed.csv": reused_parameters_frame,
    "curves.csv": curves_frame,
}


def as_csv(frame: pd.DataFrame) -> str:
    """A name that a spreadsheet would run as a formula gets a leading apostrophe."""
    users_text = ("study", "dataset", "method", "other_method", "term", "source", "subset")
    names = [name for name in users_text if name in frame and len(frame)]
    guarded = {name: frame[name].map(cache(never_a_formula)) for name in names}
    return frame.assign(**guarded).to_csv(index=False, lineterminator="\n")


def _identity(table: ResultTable, cell: ResultCell) -> tuple[str, ...]:
    return *table.name, cell.method, cell.backbone, cell.setting
