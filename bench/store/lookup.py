"""Finding the one finished cell that a caller means, and the `bench fit` command that finds a given cell."""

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
    table: TableRecord
    cell: CellRecord

    @cached_property
    def identity(self) -> dict[str, str]:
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
        """With its threshold, even if the run only assumed that."""
        return replace(self.table.source, positive_above=self.table.dataset.positive_above)

    def run_in_words(self) -> str:
        table = self.table
        when = f", run on {table.ran_at[:10]} at {table.ran_at[11:16]} UTC" if table.ran_at else ""
        return (
            f"the study {table.study} on {table.dataset.called}, under {table.protocol}, "
            f"with {counted(table.splits, 'split')} of {counted(table.trials, 'trial')}{when}"
        )

    def outcome(self, split: int | None) -> SplitOutcome:
        """By default the first; but where later splits know more, the last."""
        if split is None:
            return self.cell.outcomes[0 if self.cell.split_spec.splitter.splits_are_alike else -1]
        if split not in range(len(self.cell.outcomes)):
            raise InputError(f"{self.cell.method} has the splits 0 to {len(self.cell.outcomes) - 1}, not {split}.")
        return self.cell.outcomes[split]


def find_cell(store: Store, wanted: dict[str, str], out: object, *, to_ship: bool = False) -> FoundCell:
    """Return the finished cell that matches `wanted`. Of several runs that have one, the latest counts.

    A model `to_ship` must be of the latest run's data, and is one that was tuned to rank where there is a choice.
    """
    tables = {table.key: table for table in with_titles(store.all(TableRecord))}
    return _pick([FoundCell(tables[cell.table], cell) for cell in store.all(CellRecord)], wanted, out, to_ship=to_ship)


def flags_to_ship(target: FoundCell, every_cell: list[FoundCell]) -> list[str]:
    """Return the fewest flags with which `bench fit` takes this finished cell."""

    def finds_it(keys: list[str]) -> bool:
        with contextlib.suppress(InputError):
            wanted = {key: target.identity[key] for key in ("method", *keys)}
            return _pick(every_cell, wanted, "", to_ship=True).cell is target.cell
        return False

    keys = [] if finds_it([]) else ["variant", "setting", "study", "dataset", "protocol", "backbone"]
    for key in list(keys):
        if finds_it(fewer := [other for other in keys if other != key]):
            keys = fewer
    return [word for key in keys for word in (f"--{key}", target.identity[key])]


def _pick(every_cell: list[FoundCell], wanted: dict[str, str], out: object, *, to_ship: bool) -> FoundCell:
    matching = _matching(every_cell, wanted, out)
    found = _of_latest_data(matching, every_cell, wanted) if to_ship else matching
    found = _of_latest_run(found)
    if to_ship:
        found = [each for each in found if each.table.base_protocol != "rating"] or found
    if _keys_that_differ(found) == ["backbone"]:  # a backbone that needs features is taken only by its name
        found = [each for each in found if not each.cell.had_features] or found
    if len(found) > 1:
        raise InputError(f"Several rows match. {_choices_in_words(found, _keys_that_differ(found))}")
    return found[0]


def _matching(cells: list[FoundCell], wanted: dict[str, str], out: object) -> list[FoundCell]:
    statuses = {each.cell.status for each in cells if each.cell.method == wanted["method"]}
    if statuses and "done" not in statuses:
        raise InputError(
            f"{wanted['method']} has no result in {out}: its rows are marked as {' or '.join(sorted(statuses))}."
        )
    found = [each for each in cells if each.cell.status == "done"]
    if not found:
        raise InputError(f"{out} holds no finished result.")
    for key, name in wanted.items():
        if key not in found[0].identity:
            raise unknown("argument", key, found[0].identity)
        if name not in (known := {each.identity[key] for each in found}):
            raise unknown(key, str(name), known)
        found = [each for each in found if each.identity[key] == name]
    return found


def _of_latest_run(cells: list[FoundCell]) -> list[FoundCell]:
    latest = max(each.table.ran_at for each in cells)
    return [each for each in cells if each.table.ran_at == latest]


def _of_latest_data(matching: list[FoundCell], every_cell: list[FoundCell], wanted: dict[str, str]) -> list[FoundCell]:
    """Keep the cells that were tuned on the latest run's data. A named study, dataset or variant narrows the runs."""
    chosen = {key: wanted[key] for key in ("study", "dataset", "variant") if key in wanted}
    latest = _of_latest_run([each for each in every_cell if chosen.items() <= each.identity.items()])
    data = dict.fromkeys(each.source.in_words() for each in latest)
    logs = {(each.source.dataset, each.source.train, each.source.kept_as) for each in latest}
    if found := [each for each in matching if (each.source.dataset, each.source.train, each.source.kept_as) in logs]:
        return found
    raise InputError(
        f"The latest run, on {' and '.join(data)}, has no matching finished row of {wanted['method']}. "
        "Run the method on that data, or use a row of an earlier run. "
        f"{_choices_in_words(matching, ['variant', *_keys_that_differ(matching)])}"
    )


def _keys_that_differ(cells: list[FoundCell]) -> list[str]:
    """The keys that are needed to tell the cells apart. The variant is tried last, since its code says least."""
    keys: list[str] = []
    for key in ("dataset", "study", "protocol", "backbone", "setting", "variant"):
        before, after = ({tuple(map(each.identity.get, some)) for each in cells} for some in (keys, [*keys, key]))
        if len(after) > len(before):
            keys.append(key)
    return keys


def _choices_in_words(cells: list[FoundCell], keys: list[str]) -> str:
    lines = ["Choose one by adding its flags (in Python, keyword arguments):"]
    for each in cells[:_MOST_CHOICES]:
        flags = shlex.join(word for key in dict.fromkeys(keys) for word in (f"--{key}", each.identity[key]))
        lines.append(f"  {flags}  for {each.run_in_words()}")
    if len(cells) > _MOST_CHOICES:
        lines.append(f"  and {len(cells) - _MOST_CHOICES} more, which results.csv lists")
    return "\n".join(lines)


def fit_commands(
    cells: list[CellRecord], tables: list[TableRecord], runs: list[RunInfo], out: Path
) -> dict[CellRecord, str]:
    """Return the command that trains each finished cell on all rows. Given scores cannot be trained."""
    by_key, plugins = {table.key: table for table in tables}, {run.key: run.plugins for run in runs}
    every_cell = [FoundCell(by_key[cell.table], cell) for cell in cells]
    commands = {}
    for found in every_cell:
        cell = found.cell
        if found.table.source.is_users_own and cell.status == "done" and not cell.is_given and not cell.setting:
            flags = flags_to_ship(found, every_cell)
            if {cell.implements, cell.backbone} & set(plugins.get(cell.run, ())):
                flags += _plugin_flags(cell.command)
            if str(out) != Options.out:
                flags += ["--out", str(out)]
            flags += ["--save", "model.mnar"]
            words = [*flags, "--", cell.method] if cell.method.startswith("-") else [cell.method, *flags]
            commands[cell] = shlex.join(["bench", "fit", *words])
    return commands


def _plugin_flags(command: str) -> list[str]:
    return [word for pair in itertools.pairwise(shlex.split(command)) if pair[0] == "--plugin" for word in pair]
