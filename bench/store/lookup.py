"""Finds the one finished cell that a caller means, and the `bench fit` command that selects a given cell."""

import contextlib
import itertools
import shlex
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from mnar.bench.data_source import DataSource
from mnar.bench.fitting.result import SplitOutcome
from mnar.bench.options import Options
from mnar.bench.store.database import Store
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.bench.store.titles import with_titles
from mnar.datasets.errors import InputError, unknown
from mnar.reports.numbers import counted
from mnar.reports.schema import RunInfo

_MOST_CHOICES = 20


@dataclass(frozen=True)
class FoundCell:
    """One method's stored result (a cell), together with the results table that it is in."""

    table: TableRecord
    cell: CellRecord

    @cached_property
    def identity(self) -> dict[str, str]:
        """The names that identify this stored result: its method, study, dataset, protocol and so on.

        Each key is also a flag or an argument of `fit`.
        """
        return {
            "method": self.cell.method,
            "study": self.table.study,
            "dataset": self.table.dataset.name,
            "protocol": self.table.protocol,
            "variant": self.table.variant,
            "backbone": self.cell.backbone,
            "setting": self.cell.setting,
        }

    @cached_property
    def source(self) -> DataSource:
        """Where this result's data came from, with the label threshold for a positive filled in.

        The threshold is the one that the run used, whether it was given or only assumed.
        """
        return replace(self.table.source, positive_above=self.table.dataset.positive_above)

    def run_in_words(self) -> str:
        """Describe the run behind this result: its study, dataset, protocol, numbers of splits and trials, and time."""
        table = self.table
        when = f", run on {table.ran_at[:10]} at {table.ran_at[11:16]} UTC" if table.ran_at else ""
        average = f" and an average of {table.average} models" if table.average > 1 else ""
        return (
            f"the study {table.study} on {table.dataset.display_name}, under {table.protocol}, "
            f"with {counted(table.splits, 'split')} of {counted(table.trials, 'trial')}{average}{when}"
        )

    def outcome(self, split: int | None) -> SplitOutcome:
        """Return the record of this method's tuning trials and final fits on one split of the data.

        The default split is the first, or the last if later splits have more data.
        """
        if split is None:
            return self.cell.outcomes[0 if self.cell.split_spec.splitter.splits_are_alike else -1]
        if split not in range(len(self.cell.outcomes)):
            raise InputError(f"{self.cell.method} has the splits 0 to {len(self.cell.outcomes) - 1}, not {split}.")
        return self.cell.outcomes[split]


def find_cell(store: Store, wanted: dict[str, str], out: object, *, to_ship: bool = False) -> FoundCell:
    """Find the one finished result whose method, dataset and other names match `wanted`, preferring the latest run.

    `to_ship` is for `bench fit`: the cell must be of the latest run's data, and one that was tuned to rank is
    preferred. `out` names the folder in messages.
    """
    tables = {table.key: table for table in with_titles(store.all(TableRecord))}
    every_cell = [FoundCell(tables[cell.table], cell) for cell in store.all(CellRecord)]
    return _pick_one_cell(every_cell, wanted, out, to_ship=to_ship)


def _pick_one_cell(every_cell: list[FoundCell], wanted: dict[str, str], out: object, *, to_ship: bool) -> FoundCell:
    """Pick the one finished result that matches `wanted`, preferring the latest run, or raise and list the choices.

    The rules are those of `find_cell`.
    """
    cells = _finished_matches(every_cell, wanted, out)
    if to_ship:
        cells = _tuned_on_latest_data(cells, every_cell, wanted)
    cells = _of_latest_run(cells)
    if to_ship:
        cells = [found for found in cells if found.table.base_protocol != "rating"] or cells
    if _keys_that_differ(cells) == ["backbone"]:  # a backbone that needs features is taken only if it is named
        cells = [found for found in cells if not found.cell.had_features] or cells
    if len(cells) > 1:
        raise InputError(f"Several rows match. {_choices_in_words(cells, _keys_that_differ(cells))}")
    return cells[0]


def _finished_matches(cells: list[FoundCell], wanted: dict[str, str], out: object) -> list[FoundCell]:
    """Return the finished results whose method, dataset and other names match `wanted`, or raise if none do."""
    statuses = {found.cell.status for found in cells if found.cell.method == wanted["method"]}
    if statuses and "done" not in statuses:
        raise InputError(
            f"{wanted['method']} has no result in {out}: its rows are marked as {' or '.join(sorted(statuses))}."
        )
    matches = [found for found in cells if found.cell.status == "done"]
    if not matches:
        raise InputError(f"{out} holds no finished result.")
    for key, name in wanted.items():
        if key not in matches[0].identity:
            raise unknown("argument", key, matches[0].identity)
        known = {found.identity[key] for found in matches}
        if name not in known:
            raise unknown(key, str(name), known)
        matches = [found for found in matches if found.identity[key] == name]
    return matches


def _of_latest_run(cells: list[FoundCell]) -> list[FoundCell]:
    """Keep only the results that come from the most recent run among them."""
    latest = max(found.table.ran_at for found in cells)
    return [found for found in cells if found.table.ran_at == latest]


def _tuned_on_latest_data(
    matching: list[FoundCell], every_cell: list[FoundCell], wanted: dict[str, str]
) -> list[FoundCell]:
    """Keep the `matching` results that were tuned on the same data as the latest run, or raise if there are none.

    A study, dataset or variant that `wanted` names narrows the runs.
    """

    def log_of(found: FoundCell) -> tuple[str, str, str]:
        """Return what identifies the training log behind a stored result."""
        return found.source.dataset, found.source.train, found.source.kept_as

    named = {key: wanted[key] for key in ("study", "dataset", "variant") if key in wanted}
    latest = _of_latest_run([found for found in every_cell if named.items() <= found.identity.items()])
    data = dict.fromkeys(found.source.in_words() for found in latest)
    latest_logs = {log_of(found) for found in latest}
    if kept := [found for found in matching if log_of(found) in latest_logs]:
        return kept
    raise InputError(
        f"The latest run, on {' and '.join(data)}, has no matching finished row of {wanted['method']}. "
        "Run the method on that data, or use a row of an earlier run. "
        f"{_choices_in_words(matching, ['variant', *_keys_that_differ(matching)])}"
    )


def _keys_that_differ(cells: list[FoundCell]) -> list[str]:
    """Return the names, such as "dataset" or "backbone", that are needed to tell these stored results apart.

    They are keys of `identity`. The variant is tried last, since its code says least.
    """

    def count_distinct(keys: list[str]) -> int:
        return len({tuple(found.identity[key] for key in keys) for found in cells})

    needed: list[str] = []
    for key in ("dataset", "study", "protocol", "backbone", "setting", "variant"):
        if count_distinct([*needed, key]) > count_distinct(needed):
            needed.append(key)
    return needed


def _choices_in_words(cells: list[FoundCell], keys: list[str]) -> str:
    """List ambiguous results for an error message, each with the command-line flags (`keys`) that would choose it."""
    lines = ["Choose one by adding its flags (in Python, keyword arguments):"]
    for found in cells[:_MOST_CHOICES]:
        flags = shlex.join(word for key in dict.fromkeys(keys) for word in (f"--{key}", found.identity[key]))
        lines.append(f"  {flags}  for {found.run_in_words()}")
    if len(cells) > _MOST_CHOICES:
        lines.append(f"  and {len(cells) - _MOST_CHOICES} more, which results.csv lists")
    return "\n".join(lines)


def fit_commands(
    cells: list[CellRecord], tables: list[TableRecord], runs: list[RunInfo], out: Path
) -> dict[CellRecord, str]:
    """Return, for each finished result on the user's own data, the `bench fit` command that trains and saves it.

    A cell with a setting gets none. Nor does a file of given scores, which cannot be trained.
    """
    table_by_key = {table.key: table for table in tables}
    plugins_by_run = {run.key: run.plugins for run in runs}
    every_cell = [FoundCell(table_by_key[cell.table], cell) for cell in cells]
    commands = {}
    for found in every_cell:
        cell = found.cell
        if found.table.source.is_users_own and cell.status == "done" and not cell.is_given and not cell.setting:
            flags = _identifying_flags(found, every_cell)
            if {cell.implements, cell.backbone} & set(plugins_by_run.get(cell.run, ())):
                flags += plugin_flags(cell.command)
            if str(out) != Options.out:
                flags += ["--out", str(out)]
            flags += ["--save", "model.mnar"]
            words = [*flags, "--", cell.method] if cell.method.startswith("-") else [cell.method, *flags]
            commands[cell] = shlex.join(["bench", "fit", *words])
    return commands


def _identifying_flags(target: FoundCell, every_cell: list[FoundCell]) -> list[str]:
    """Return the fewest command-line flags that make `bench fit` pick the result `target` among all stored results."""

    def finds_it(keys: list[str]) -> bool:
        """Whether `bench fit` would pick the target result, given only its method's name and the flags in `keys`."""
        with contextlib.suppress(InputError):
            wanted = {key: target.identity[key] for key in ("method", *keys)}
            return _pick_one_cell(every_cell, wanted, "", to_ship=True).cell is target.cell
        return False

    keys = [] if finds_it([]) else ["variant", "setting", "study", "dataset", "protocol", "backbone"]
    for key in list(keys):
        fewer = [other for other in keys if other != key]
        if finds_it(fewer):
            keys = fewer
    return [word for key in keys for word in (f"--{key}", target.identity[key])]


def plugin_flags(command: str) -> list[str]:
    """Return each `--plugin FILE` of a stored command, as one flat list of words."""
    return [word for pair in itertools.pairwise(shlex.split(command)) if pair[0] == "--plugin" for word in pair]
