"""The `bench fit` command of each row that was run on a user's own data."""

import itertools
import shlex
from pathlib import Path

from mnar.bench.options import Options
from mnar.bench.store.lookup import FoundCell, flags_to_ship
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.reports.schema import RunInfo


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
