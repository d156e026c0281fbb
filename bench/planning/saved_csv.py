"""Reading a run's CSV files back, as they were written or as a spreadsheet saved them, and the searches in them."""

import contextlib
import csv
import gzip
import io
import json
import math
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.limits import require_text_within_limits
from mnar.datasets.readers.separators import cells_of, choose_separator
from mnar.datasets.readers.table import LINES_INSPECTED
from mnar.datasets.spellings import without_apostrophe
from mnar.studies.papers import PUBLISHED_TRIALS

_MOST_BYTES = 500 * 10**6
PUBLISHED = "published"
_NEVER_CHOSEN = ("stopped", "diverged", "error", "lost", "timeout")


class CellName(NamedTuple):
    study: str
    dataset: str
    protocol: str
    variant: str
    method: str
    backbone: str
    setting: str

    @staticmethod
    def of(cells: dict[str, str]) -> "CellName":
        return CellName(*(without_apostrophe(cells[column]) for column in CellName._fields))


def as_number(text: str) -> float:
    return float(text.replace(",", "."))


def file_in(folder: Path, name: str) -> Path:
    """A published folder holds it compressed."""
    compressed = folder / f"{name}.gz"
    return compressed if compressed.is_file() and not (folder / name).is_file() else folder / name


def records(path: Path, kind: str, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number, with its cells by their columns. `kind` is the name that a run gives such a file."""

    def is_header(cells: list[str]) -> bool:
        return set(columns) <= {cell.strip().lower() for cell in cells}

    lines = _lines(path, kind)
    separator = choose_separator(lines[:LINES_INSPECTED], len(columns), is_header)[0]  # csv takes one character
    header_line = next((number for number, line in enumerate(lines, 1) if is_header(cells_of(line, separator))), None)
    if header_line is None:
        raise InputError(f"{path} is not a run's {kind}: it has no header with the columns {', '.join(columns)}.")
    header = [cell.strip().lower() for cell in cells_of(lines[header_line - 1], separator)]
    reader = csv.reader(lines[header_line:], delimiter=separator, skipinitialspace=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells) and [cell.lower() for cell in cells] != header:  # joined files repeat the header
                yield header_line + reader.line_num, defaultdict(str, zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path.name}, line {header_line + reader.line_num}: {error}.") from None


def _lines(path: Path, kind: str) -> list[str]:
    unpack: Any = gzip.open if path.suffix.lower() == ".gz" else nullcontext
    try:
        with path.open("rb") as file, unpack(file) as text:
            require_text_within_limits(text, file.tell, path.stat().st_size, path.name, _MOST_BYTES)
            text.seek(0)
            return io.TextIOWrapper(text, encoding="utf-8-sig", newline="").readlines()
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a {kind}: {getattr(error, 'strerror', None) or error}.") from None


_COLUMNS = (*CellName._fields, "split", "trial", "params", "chosen")


@dataclass
class PastSearch:
    """One cell's search on one split."""

    cell: CellName
    split: int
    key: str  # of its SearchIdentity. Release 0.2.0 wrote none
    trials: dict[int, dict[str, Any]] = field(default_factory=dict)  # parameters, by the trial's number
    chosen: int | None = None
    # On the validation rows; −∞ for a trial that did not end well.
    scores: dict[int, float] = field(default_factory=dict)


@dataclass(frozen=True)
class TrialsFile:
    path: Path
    name: str  # as it ends up beneath a paper's table, where a whole path does not belong
    is_published: bool
    by_key: dict[str, list[PastSearch]]
    by_method: dict[str, list[PastSearch]]


def read_trials(given: str | Path) -> TrialsFile:
    path = PUBLISHED_TRIALS if given == PUBLISHED else Path(given).expanduser()
    file = file_in(path, "trials.csv") if path.is_dir() else path
    if not file.exists():
        raise InputError(f"--tuned needs 'published' or a trials.csv, but {file} does not exist.")
    name = f"{file.resolve().parent.name}/{file.name}" if file.name.startswith("trials.csv") else file.name
    by_key, by_method = defaultdict(list), defaultdict(list)
    for search in searches_in(file):
        by_key[search.key].append(search)
        by_method[search.cell.method].append(search)
    is_published = given == PUBLISHED
    return TrialsFile(file, "the published leaderboards" if is_published else name, is_published, by_key, by_method)


def published_search_keys() -> set[str]:
    """Return the keys of the searches that `--tuned published` has, without reading their trials."""
    return set(pd.read_csv(PUBLISHED_TRIALS, usecols=["search"])["search"])


def searches_in(path: Path) -> list[PastSearch]:
    searches: dict[tuple[CellName, int, str], PastSearch] = {}
    for line, cells in records(path, "trials.csv", _COLUMNS):
        try:
            split, trial, params = int(cells["split"]), int(cells["trial"]), json.loads(cells["params"])
            is_chosen = {"0": False, "1": True, "false": False, "true": True}[cells["chosen"].lower()]
            if not isinstance(params, dict):
                raise TypeError
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path.name}, line {line}: split and trial must be whole numbers, params must be JSON, "
                "and chosen must be 0 or 1."
            ) from None
        name = CellName.of(cells)
        which = name, split, cells["search"].lower()
        search = searches.setdefault(which, PastSearch(*which))
        if search.trials.setdefault(trial, params) != params or (is_chosen and search.chosen not in (None, trial)):
            raise InputError(
                f"{path.name}, line {line}: this line contradicts an earlier line of the same search of {name.method}."
            )
        if is_chosen:
            search.chosen = trial
        if cells["status"].lower() in _NEVER_CHOSEN:
            search.scores[trial] = -math.inf
        else:
            with contextlib.suppress(ValueError):
                if math.isfinite(score := as_number(cells["score"])):
                    search.scores[trial] = score
    return list(searches.values())
