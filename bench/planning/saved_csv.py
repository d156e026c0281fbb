"""This module reads a run's CSV files back, as they were written or as a spreadsheet saved them.

`read_trials` reads the searches of a trials.csv for `--tuned`. `read_saved_csv` reads the lines of any such file, and
`bench verify` uses it for results.csv too.
"""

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
_NEVER_CHOSEN = ("stopped", "diverged", "error", "lost", "timeout")  # the statuses of a pruned or failed trial


class CellName(NamedTuple):
    """The CSV columns that identify one method's result in a run: its study, dataset, protocol, method and so on."""

    study: str
    dataset: str
    protocol: str
    variant: str
    method: str
    backbone: str
    setting: str

    @staticmethod
    def of(values: dict[str, str]) -> "CellName":
        """Build a `CellName` from a CSV line's values, removing apostrophes that were added to escape formulas."""
        return CellName(*(without_apostrophe(values[column]) for column in CellName._fields))


@dataclass
class PastSearch:
    """One method's hyperparameter search on one split, as read from an earlier run's trials.csv."""

    cell: CellName
    split: int
    key: str  # the key of its SearchIdentity; empty in a file of release 0.2.0
    trials: dict[int, dict[str, Any]] = field(default_factory=dict)  # parameters, by the trial's number
    chosen: int | None = None  # the number of the trial that is marked as chosen
    # Each trial's score on the validation rows. It is −∞ for a trial that was pruned or failed.
    scores: dict[int, float] = field(default_factory=dict)

    def best_first(self) -> list[dict[str, Any]]:
        """Return the parameters of the trials that finished: the chosen one, and then the others from best to worst."""
        finished = [trial for trial in sorted(self.scores) if self.scores[trial] > -math.inf]
        finished.sort(key=lambda trial: (trial != self.chosen, -self.scores[trial]))
        return [self.trials[trial] for trial in finished]


@dataclass(frozen=True)
class TrialsFile:
    """An earlier run's hyperparameter searches, read from the trials.csv given to --tuned and indexed for lookup."""

    path: Path
    name: str  # a short name for messages, since it also appears beneath a paper's table
    is_published: bool
    by_key: dict[str, list[PastSearch]]  # the searches by the key of their SearchIdentity
    by_method: dict[str, list[PastSearch]]


def read_trials(tuned: str | Path) -> TrialsFile:
    """Read earlier hyperparameter searches from the --tuned value: "published", a trials.csv, or its folder."""
    is_published = tuned == PUBLISHED
    path = PUBLISHED_TRIALS if is_published else Path(tuned).expanduser()
    file = file_in(path, "trials.csv") if path.is_dir() else path
    if not file.exists():
        raise InputError(f"--tuned needs 'published' or a trials.csv, but {file} does not exist.")
    name = f"{file.resolve().parent.name}/{file.name}" if file.name.startswith("trials.csv") else file.name
    by_key, by_method = defaultdict(list), defaultdict(list)
    for search in searches_in(file):
        by_key[search.key].append(search)
        by_method[search.cell.method].append(search)
    return TrialsFile(file, "the published leaderboards" if is_published else name, is_published, by_key, by_method)


def published_search_keys() -> set[str]:
    """Return the identity keys of the hyperparameter searches that `--tuned published` can reuse.

    Their trials are not read.
    """
    return set(pd.read_csv(PUBLISHED_TRIALS, usecols=["search"])["search"])


def searches_in(path: Path) -> list[PastSearch]:
    """Parse a trials.csv into its hyperparameter searches, and refuse a malformed or contradictory line."""
    searches: dict[tuple[CellName, int, str], PastSearch] = {}
    for line, values in read_saved_csv(path, "trials.csv", (*CellName._fields, "split", "trial", "params", "chosen")):
        try:
            split, trial, params = int(values["split"]), int(values["trial"]), json.loads(values["params"])
            is_chosen = {"0": False, "1": True, "false": False, "true": True}[values["chosen"].lower()]
            if not isinstance(params, dict):
                raise TypeError
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{path.name}, line {line}: split and trial must be whole numbers, params must be JSON, "
                "and chosen must be 0 or 1."
            ) from None
        name = CellName.of(values)
        identity = name, split, values["search"].lower()
        search = searches.setdefault(identity, PastSearch(*identity))
        earlier_params = search.trials.setdefault(trial, params)
        if earlier_params != params or (is_chosen and search.chosen not in (None, trial)):
            raise InputError(
                f"{path.name}, line {line}: this line contradicts an earlier line of the same search of {name.method}."
            )
        if is_chosen:
            search.chosen = trial
        if values["status"].lower() in _NEVER_CHOSEN:
            search.scores[trial] = -math.inf
        else:
            with contextlib.suppress(ValueError):
                if math.isfinite(score := as_number(values["score"])):
                    search.scores[trial] = score
    return list(searches.values())


def read_saved_csv(path: Path, kind: str, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Read a run's CSV file, even if a spreadsheet re-saved it, and yield each line's number and values by column.

    The header is the first line that has all of `columns`. `kind`, such as "trials.csv", names the file in errors.
    A column that a line lacks gives an empty text.
    """

    def is_header(cells: list[str]) -> bool:
        return set(columns) <= {cell.strip().lower() for cell in cells}

    lines = _read_lines(path, kind)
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


def _read_lines(path: Path, kind: str) -> list[str]:
    """Return the lines of a UTF-8 file, which may be gzipped. Refuse one that is too large or cannot be read."""
    unpack: Any = gzip.open if path.suffix.lower() == ".gz" else nullcontext
    try:
        with path.open("rb") as file, unpack(file) as text:
            require_text_within_limits(text, file.tell, path.stat().st_size, path.name, _MOST_BYTES)
            text.seek(0)
            return io.TextIOWrapper(text, encoding="utf-8-sig").readlines()
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a {kind}: {getattr(error, 'strerror', None) or error}.") from None


def file_in(folder: Path, name: str) -> Path:
    """Return the path `folder/name`, or that of its .gz copy if only the copy exists, as in a published folder."""
    compressed = folder / f"{name}.gz"
    return compressed if compressed.is_file() and not (folder / name).is_file() else folder / name


def as_number(text: str) -> float:
    """Parse a number whose decimal mark is a point or a comma."""
    return float(text.replace(",", "."))
