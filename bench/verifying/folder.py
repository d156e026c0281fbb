"""Reads what a results folder claims. The folder may come from anyone, so it is read as data and never run."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from mnar.bench.planning.saved_csv import CellName, PastSearch, as_number, file_in, read_saved_csv, searches_in
from mnar.datasets.errors import InputError
from mnar.datasets.spellings import without_apostrophe
from mnar.reports.formats.csv_files import RUNS_FILE
from mnar.reports.schema import RunInfo


class ScoreKey(NamedTuple):
    """The seed, subset of test rows and metric that identify one of a method's scores on a split."""

    seed: int
    subset: str
    metric: str


class RowSplit(NamedTuple):
    """Identifies one method's result on one data split: its row in a results table, and the split's number."""

    row: CellName
    split: int


@dataclass(frozen=True)
class ListedRun(RunInfo):
    """A run as runs.json records it, with the names of the results that it wrote."""

    rows: tuple[CellName, ...] = ()  # the rows that this run was the last to write


@dataclass(frozen=True)
class Folder:
    """The runs, scores and parameters that a results folder claims, and the datasets and methods to verify in it."""

    path: Path
    runs: list[ListedRun]
    scores: dict[RowSplit, dict[ScoreKey, float]]
    searches: dict[RowSplit, PastSearch]
    # The parameters that --tuned took from another run, as borrowed.csv has them: a set for each model of a final fit.
    reused_params: dict[RowSplit, list[dict[str, Any]]]
    datasets: Sequence[str] = ()  # if given, only their rows are checked
    methods: Sequence[str] = ()  # if given, only their rows are checked

    def covers(self, row: CellName) -> bool:
        """Whether a result's dataset and method are among those that are to be verified."""
        return (not self.datasets or row.dataset in self.datasets) and (not self.methods or row.method in self.methods)


def read_folder(path: Path) -> Folder:
    """Read a folder's runs.json, trials.csv, results.csv and borrowed.csv. Refuse a file that is malformed."""
    if not file_in(path, "results.csv").is_file():
        raise InputError(f"{path} has no results.csv. Give the folder of a run, or a published one.")
    runs = _read_runs(path / RUNS_FILE)
    searches = {RowSplit(search.cell, search.split): search for search in searches_in(file_in(path, "trials.csv"))}
    return Folder(path, runs, _read_scores(file_in(path, "results.csv")), searches, _read_reused_params(path))


def _read_runs(file: Path) -> list[ListedRun]:
    """Parse runs.json into its list of runs. Refuse a file that is missing or malformed."""
    try:
        return TypeAdapter(list[ListedRun]).validate_json(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(
            f"{file.parent} has no {RUNS_FILE}, which says how its results were made. "
            "Runs have written that file since release 0.3.0."
        ) from None
    except (OSError, UnicodeDecodeError, ValidationError):
        raise InputError(f"{file} cannot be read, or is not in the format that a run writes.") from None


def _read_scores(file: Path) -> dict[RowSplit, dict[ScoreKey, float]]:
    """Return the scores in results.csv, for each method's result on each split. Refuse two values for one score."""
    scores: dict[RowSplit, dict[ScoreKey, float]] = defaultdict(dict)
    for line, cells in read_saved_csv(file, "results.csv", (*CellName._fields, "split", *ScoreKey._fields, "value")):
        try:
            split, seed = int(cells["split"]), int(cells["seed"])
            value = as_number(cells["value"])
            if not math.isfinite(value):
                raise ValueError
        except ValueError:
            raise InputError(f"{file.name}, line {line}: split, seed and value must be numbers.") from None
        key = ScoreKey(seed, without_apostrophe(cells["subset"]), cells["metric"])
        if scores[RowSplit(CellName.of(cells), split)].setdefault(key, value) != value:
            raise InputError(f"{file.name}, line {line}: an earlier line gives another value for the same score.")
    if not scores:
        raise InputError(f"{file} has no scores to check.")
    return dict(scores)


def _read_reused_params(folder: Path) -> dict[RowSplit, list[dict[str, Any]]]:
    """Read from borrowed.csv the hyperparameters that each method reused from another run, for each split.

    A folder need not have that file. A line's `params` is one JSON object, or a list of them for an average.
    """
    file = file_in(folder, "borrowed.csv")
    if not file.is_file():
        return {}
    params = {}
    for line, cells in read_saved_csv(file, "borrowed.csv", (*CellName._fields, "split", "params")):
        try:
            parsed = json.loads(cells["params"])
            members = parsed if parsed and isinstance(parsed, list) else [parsed]
            params[RowSplit(CellName.of(cells), int(cells["split"]))] = list(map(dict, members))
        except (ValueError, TypeError):
            raise InputError(
                f"{file.name}, line {line}: split must be a whole number, and params must be JSON."
            ) from None
    return params
