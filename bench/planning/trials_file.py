"""Reading a trials.csv back, as it was written or as a spreadsheet saved it."""

import contextlib
import csv
import gzip
import json
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from mnar.datasets.errors import InputError
from mnar.studies.papers import PUBLISHED_TRIALS

PUBLISHED = "published"
_MOST_BYTES = 500 * 10**6
_NEVER_CHOSEN = ("stopped", "diverged", "error", "lost", "timeout")


class CellName(NamedTuple):
    study: str
    dataset: str
    protocol: str
    variant: str
    method: str
    backbone: str
    setting: str


_COLUMNS = (*CellName._fields, "split", "trial", "params", "chosen")


@dataclass
class PastSearch:
    """One cell's search on one split."""

    cell: CellName
    split: int
    key: str  # of its SearchIdentity. Release 0.2.0 wrote none
    trials: dict[int, dict[str, Any]] = field(default_factory=dict)  # parameters, by the trial's number
    chosen: int | None = None
    scores: dict[int, float] = field(
        default_factory=dict
    )  # on the validation rows; −∞ for a trial that did not end well


@dataclass(frozen=True)
class TrialsFile:
    name: str  # as it ends up beneath a paper's table, where a whole path does not belong
    is_published: bool
    by_key: dict[str, list[PastSearch]]
    by_method: dict[str, list[PastSearch]]


def read_trials(given: str | Path) -> TrialsFile:
    path = PUBLISHED_TRIALS if given == PUBLISHED else Path(given).expanduser()
    file = path / "trials.csv" if path.is_dir() else path
    name = f"{file.resolve().parent.name}/{file.name}" if file.name == "trials.csv" else file.name
    by_key, by_method = defaultdict(list), defaultdict(list)
    for search in _searches(file):
        by_key[search.key].append(search)
        by_method[search.cell.method].append(search)
    is_published = given == PUBLISHED
    return TrialsFile("the published leaderboards" if is_published else name, is_published, by_key, by_method)


def _searches(path: Path) -> list[PastSearch]:
    searches: dict[tuple[CellName, int, str], PastSearch] = {}
    for line, cells in _records(path):
        try:
            split, trial, params = int(cells["split"]), int(cells["trial"]), json.loads(cells["params"])
            is_chosen = {"0": False, "1": True, "false": False, "true": True}[cells["chosen"].lower()]
            if not isinstance(params, dict):
                raise TypeError
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path.name}, line {line}: split and trial must be whole numbers, params JSON, and chosen 0 or 1."
            ) from None
        name = CellName(*(re.sub(r"^'(?=\s*[=+\-@])", "", cells[column]) for column in CellName._fields))
        which = name, split, cells["search"].lower()
        search = searches.setdefault(which, PastSearch(*which))
        if search.trials.setdefault(trial, params) != params or (is_chosen and search.chosen not in (None, trial)):
            raise InputError(f"{path.name}, line {line}: an earlier line has another search of {name.method} there.")
        if is_chosen:
            search.chosen = trial
        if cells["status"].lower() in _NEVER_CHOSEN:
            search.scores[trial] = -math.inf
        else:
            with contextlib.suppress(ValueError):
                if math.isfinite(score := float(cells["score"].replace(",", "."))):
                    search.scores[trial] = score
    return list(searches.values())


def _records(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    lines = _lines(path)
    for at, line in enumerate(lines):
        for separator in ",;\t|":
            header = [cell.strip(' "\r\n').lower() for cell in line.split(separator)]
            if set(_COLUMNS) <= set(header):
                reader = csv.reader(lines[at + 1 :], delimiter=separator, skipinitialspace=True)
                try:
                    for row in ([cell.strip() for cell in row] for row in reader):
                        if any(row) and [cell.lower() for cell in row] != header:  # joined files repeat it
                            yield at + 1 + reader.line_num, defaultdict(str, zip(header, row, strict=False))
                except csv.Error as error:
                    raise InputError(f"{path.name}, line {at + 1 + reader.line_num}: {error}.") from None
                return
    raise InputError(f"{path} is not a run's trials.csv: no line names the columns {', '.join(_COLUMNS)}.")


def _lines(path: Path) -> list[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding="utf-8-sig", newline=""
        ) as file:
            lines: list[str] = file.readlines(_MOST_BYTES)
            if file.read(1):
                raise InputError(f"{path.name}: larger than {_MOST_BYTES // 10**6} MB, which is the limit.")
            return lines
    except UnicodeDecodeError:
        raise InputError(f"{path.name}: not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"--tuned takes 'published' or a trials.csv, and {path} cannot be read: {cause}.") from None
