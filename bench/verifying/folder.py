"""What a results folder claims. It comes from a stranger, so it is data and never code."""

import json
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from mnar.bench.planning.saved_csv import CellName, PastSearch, as_number, file_in, records, searches_in
from mnar.datasets.errors import InputError
from mnar.datasets.spellings import without_apostrophe
from mnar.reports.formats.csv_files import RUNS_FILE
from mnar.reports.schema import RunInfo


class Figure(NamedTuple):
    seed: int
    subset: str
    metric: str


class RowSplit(NamedTuple):
    """One row of a table, on one split."""

    row: CellName
    split: int


@dataclass(frozen=True)
class ListedRun(RunInfo):
    rows: tuple[CellName, ...] = ()  # those that it was the last to write


@dataclass(frozen=True)
class Folder:
    path: Path
    runs: list[ListedRun]
    figures: dict[RowSplit, dict[Figure, float]]
    searches: dict[RowSplit, PastSearch]
    borrowed: dict[RowSplit, dict[str, Any]]  # parameters that --tuned took from elsewhere
    datasets: Sequence[str] = ()  # if given, only their rows are checked
    methods: Sequence[str] = ()  # likewise

    def covers(self, row: CellName) -> bool:
        """Whether a row is among those that are checked."""
        return (not self.datasets or row.dataset in self.datasets) and (not self.methods or row.method in self.methods)


def read_folder(path: Path) -> Folder:
    if not file_in(path, "results.csv").is_file():
        raise InputError(f"{path} has no results.csv. Give the folder of a run, or a published one.")
    runs = _runs(path / RUNS_FILE)
    searches = {RowSplit(each.cell, each.split): each for each in searches_in(file_in(path, "trials.csv"))}
    return Folder(path, runs, _figures(file_in(path, "results.csv")), searches, _borrowed(path))


def _runs(file: Path) -> list[ListedRun]:
    try:
        return TypeAdapter(list[ListedRun]).validate_json(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(
            f"{file.parent} has no {RUNS_FILE}, which says how its results were made. "
            "Runs have written that file since release 0.3.0."
        ) from None
    except (OSError, UnicodeDecodeError, ValidationError):
        raise InputError(f"{file} cannot be read, or is not in the format that a run writes.") from None


def _figures(file: Path) -> dict[RowSplit, dict[Figure, float]]:
    figures: dict[RowSplit, dict[Figure, float]] = defaultdict(dict)
    for line, cells in records(file, "results.csv", (*CellName._fields, "split", *Figure._fields, "value")):
        try:
            split, seed, value = int(cells["split"]), int(cells["seed"]), as_number(cells["value"])
            if not math.isfinite(value):
                raise ValueError
        except ValueError:
            raise InputError(f"{file.name}, line {line}: split, seed and value must be numbers.") from None
        figure = Figure(seed, without_apostrophe(cells["subset"]), cells["metric"])
        if figures[RowSplit(CellName.of(cells), split)].setdefault(figure, value) != value:
            raise InputError(f"{file.name}, line {line}: an earlier line gives another value for the same score.")
    if not figures:
        raise InputError(f"{file} has no scores to check.")
    return dict(figures)


def _borrowed(folder: Path) -> dict[RowSplit, dict[str, Any]]:
    file, borrowed = file_in(folder, "borrowed.csv"), {}
    for line, cells in records(file, "borrowed.csv", (*CellName._fields, "split", "params")) if file.is_file() else ():
        try:
            borrowed[RowSplit(CellName.of(cells), int(cells["split"]))] = dict(json.loads(cells["params"]))
        except (ValueError, TypeError):
            raise InputError(
                f"{file.name}, line {line}: split must be a whole number, and params must be JSON."
            ) from None
    return borrowed
