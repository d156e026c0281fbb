"""Finding, among the searches of an earlier run, one that is the very search that a cell would make."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mnar.bench.planning.search import Search
from mnar.bench.planning.trials_file import PastSearch, RowName, read_trials
from mnar.methods.builtin.naive import Naive
from mnar.methods.space import defaults_of
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.papers import PUBLISHED_TRIALS
from mnar.studies.parameters import MethodSetup

PUBLISHED = "published"
_REPLAYED = 10  # trials, which are drawn whatever the scores, and so alike on every machine
_MOST_SEEDS = 200


@dataclass(frozen=True, order=True)
class Mismatch:
    nearness: int  # how many of the checks passed
    reason: str


class Lender:
    def __init__(self, given: str | Path) -> None:
        self.is_published = given == PUBLISHED
        path = PUBLISHED_TRIALS if self.is_published else Path(given).expanduser()
        file = path / "trials.csv" if path.is_dir() else path
        self.name = "the published leaderboards" if self.is_published else _short_name(file)
        self._rows = read_trials(file)
        self._splits: dict[str, int] = {}  # of each variant
        for name, by_split in self._rows.items():
            self._splits[name.variant] = max(self._splits.get(name.variant, 0), max(by_split) + 1)
        self._is_alike = cache(self._differs_in_repeats_alone)

    def find(self, table: PlannedTable, cell: PlannedCell, split: int) -> PastSearch | Mismatch:
        if self.is_published and not cell.setup.method.__module__.startswith("mnar."):
            return Mismatch(0, "it is not a built-in method")
        nearest = Mismatch(0, "no row there has its name, backbone and setting")
        for name in self._namesakes(table, cell):
            mismatch = self._mismatch(name, table, cell, split)
            if mismatch is None:
                return self._rows[name][split]
            if name.method == cell.name:
                nearest = max(nearest, mismatch)
        return nearest

    def _namesakes(self, table: PlannedTable, cell: PlannedCell) -> Iterator[RowName]:
        """A suite's extra row may be its method under another name. The study's own rows come first."""
        for name in sorted(self._rows, key=lambda name: name.study != table.study.name):
            is_its_row = name.method in (cell.name, cell.setup.method.name) and name.backbone == cell.backbone
            if is_its_row and name.setting in (cell.setting, cell.data_setting):
                yield name

    def _mismatch(self, name: RowName, table: PlannedTable, cell: PlannedCell, split: int) -> Mismatch | None:
        # Equal rows depend on which methods the study declares, and the variant does not tell.
        is_alike = self._is_alike(name.variant, table) and (
            name.study == table.study.name or not table.study.equal_rows
        )
        search, trials = self._rows[name].get(split), table.study.trials
        if name.dataset != table.dataset.name and not is_alike:
            return Mismatch(1, "it was tuned there on other data")
        if name.protocol != table.protocol.name:
            return Mismatch(2, f"it was tuned there under another protocol, {name.protocol}")
        if search is None:
            return Mismatch(3, "that split was not run there")
        if sorted(search.trials) != list(range(trials)):
            return Mismatch(4, f"its budget there was {len(search.trials)} trials, not {trials}")
        if not _is_of_this_space(search, cell, split):
            return Mismatch(5, "its search space there differs, or where its search starts")
        if not is_alike:
            return Mismatch(6, "the data, the protocol's settings, the validation rows or the shared space differ")
        if search.chosen is None:
            return Mismatch(7, "no trial was chosen there")
        if any(score > search.scores.get(search.chosen, -math.inf) for score in search.scores.values()):
            return Mismatch(8, "the trial chosen there is not the best one on the validation rows")
        return None

    def _differs_in_repeats_alone(self, variant: str, table: PlannedTable) -> bool:
        """A variant also digests the numbers of seeds and splits, on which no search depends."""
        counts = dict.fromkeys((self._splits[variant], table.study.splits))
        seeds = (table.study.seeds, *range(1, _MOST_SEEDS + 1))
        return any(table.variant_with(each, splits) == variant for splits in counts for each in seeds)


def _short_name(file: Path) -> str:
    """It ends up beneath a paper's table, where a whole path does not belong."""
    return f"{file.resolve().parent.name}/{file.name}" if file.name == "trials.csv" else file.name


def _is_of_this_space(search: PastSearch, cell: PlannedCell, split: int) -> bool:
    """The file names no space. But the sampler is seeded, so only the same space draws the same trials."""
    setup = cell.setup
    trials = {trial: _completed(params, setup) for trial, params in search.trials.items()}
    if not all(_is_allowed(params, setup) for params in trials.values()):
        return False
    shared = cell.backbone_alone.space if cell.backbone_alone else {}
    tuned = {name: trials[1][name] for name in shared if name in setup.space}
    replay = Search(setup.space, setup.start, min(len(trials), _REPLAYED), split, tuned)
    drawn: list[dict[str, Any]] = []
    while batch := replay.ask():
        drawn += batch
        replay.tell([0.0] * len(batch))
    return all(
        _is_close(value, trials[trial][name]) for trial, each in enumerate(drawn) for name, value in each.items()
    )


def _completed(params: dict[str, Any], setup: MethodSetup) -> dict[str, Any]:
    """An older file may lack a shared parameter, which then had what is now its default."""
    shared = defaults_of(Naive) if setup.backbone else {}
    return {name: value for name, value in shared.items() if name not in setup.space} | params


def _is_allowed(params: dict[str, Any], setup: MethodSetup) -> bool:
    if params.keys() != setup.start.keys():
        return False
    changed = {name: value for name, value in params.items() if value != setup.start[name]}
    try:
        return all(name in setup.space and setup.space[name].nearest(value) == value for name, value in changed.items())
    except TypeError:  # text, where a range has numbers
        return False


def _is_close(first: Any, second: Any) -> bool:
    both_floats = isinstance(first, float) and isinstance(second, float)
    return math.isclose(first, second, rel_tol=1e-9) if both_floats else bool(first == second)
