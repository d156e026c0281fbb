"""The searches of a trials.csv."""

import contextlib
import json
import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from mnar.bench.planning.saved_csv import CellName, as_number, file_in, records
from mnar.datasets.errors import InputError
from mnar.studies.papers import PUBLISHED_TRIALS

PUBLISHED = "published"
_NEVER_CHOSEN = ("stopped", "diverged", "error", "lost", "timeout")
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
