"""Reads results back from the store, and marks those that are stale. It imports no torch."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from mnar.bench.code.fingerprints import version_of
from mnar.bench.code.records import SHARED_CODE, CodeRecord
from mnar.bench.code.sources import installed_digest
from mnar.bench.store.database import Store
from mnar.bench.store.lookup import fit_commands
from mnar.bench.store.opening import reading
from mnar.bench.store.records import PAPERS_KEY, CellRecord, TableRecord, sliced_scorer_key
from mnar.bench.store.titles import with_titles
from mnar.datasets.errors import InputError
from mnar.datasets.folders import data_folder
from mnar.reports.results import FitSummary, ResultCell, Results, ResultTable, SplitRun, Staleness, Variant
from mnar.reports.schema import CellFacts, MissingDataset, Papers, RunInfo, TableFacts


@contextmanager
def open_results(out: Path) -> Iterator[Results]:
    """Yield the results of the folder `out`, and refuse a folder that has none.

    Their statistics can be worked out only inside the block, which keeps the store open.
    """
    with reading(out) as store:
        results = read_results(store, out)
        if not results.tables and not results.emptied:
            raise InputError(f"{out} holds no results. Run 'bench run' first, or give its folder with --out.")
        yield results


def read_results(store: Store, out: Path) -> Results:
    """Return all that a report needs from a store. `out` is its folder, for the commands that the report suggests."""
    # A run writes code, tables and cells in that order, so reading in reverse finds all that a cell refers to.
    cells = store.all(CellRecord)
    tables = store.all(TableRecord)
    keys_with_cells = {cell.table for cell in cells}
    filled = with_titles([table for table in tables if table.key in keys_with_cells])
    emptied: list[TableFacts] = [table for table in tables if table.key not in keys_with_cells]
    reader = _CellReader(store, out, _data_dirs(cells, tables), fit_commands(cells, filled, store.all(RunInfo), out))
    present = {(table.study, table.dataset.name) for table in tables}
    missing = [record for record in store.all(MissingDataset) if (record.study, record.dataset) not in present]
    oldest_first = sorted(filled, key=lambda table: table.ran_at)
    result_tables = [
        ResultTable(
            **_inherited_fields(TableFacts, table),
            metrics={scorer.metric.name: scorer.metric for scorer in table.scorers},
            cells=[reader.read(cell, table) for cell in cells if cell.table == table.key],
            not_run={record.dataset: record.cause for record in missing if record.study == table.study},
            files="" if table.source.dataset == table.dataset.name else table.source.in_words(),
            variants=[_as_variant(other, cells) for other in oldest_first if _same_but_for_variant(other, table)],
        )
        for table in filled
    ]
    papers = store.get(Papers, PAPERS_KEY) or Papers([], {})
    run_keys = {cell.run for cell in cells}
    # In older stores a cell names no run and a run has no suite, so any such run may have written such a cell.
    runs = [run for run in store.all(RunInfo) if run.key in run_keys or (not run.suite and "" in run_keys)]
    return Results(result_tables, missing, papers, runs, emptied)


class _CellReader:
    """Turns stored cells into a report's cells, with their fits, their scores and whether they are stale."""

    def __init__(self, store: Store, out: Path, data_dirs: dict[str, str], commands: dict[CellRecord, str]) -> None:
        self._out = out
        self._data_dirs = data_dirs  # the data folder of each stored command
        self._fit_commands = commands
        self._fit = cache(store.fit)
        self._scores = cache(store.scores)
        self._code = CurrentCode(store)

    def read(self, cell: CellRecord, table: TableRecord) -> ResultCell:
        """Load one method's stored result for a report, with its fits, its scores and whether its code has changed."""
        splits = [
            SplitRun(
                split=outcome.split,
                trials=[self._fit_summary(key, cell, table) for key in outcome.trials],
                chosen=outcome.chosen,
                finals=[self._fit_summary(key, cell, table) for key in outcome.finals],
                tuned_by=outcome.tuned_by,
                search=outcome.search,
            )
            for outcome in cell.outcomes
        ]
        return ResultCell(
            **_inherited_fields(CellFacts, cell),
            splits=splits,
            cause=cell.cause,
            stale=self._staleness(cell, table),
            fit_command=self._fit_commands.get(cell, ""),
        )

    def _fit_summary(self, key: str, cell: CellRecord, table: TableRecord) -> FitSummary:
        """Load one stored fit for a report, with its scores by metric name, except metrics withheld from its method."""
        fit, stored = self._fit(key), self._scores(key)
        assert fit is not None, "a cell is recorded after its fits"
        scores = {
            scorer.metric.name: stored[scorer.key] | stored.get(sliced_scorer_key(scorer.key, table.slices_key), {})
            for scorer in table.scorers
            if scorer.key in stored and scorer.metric.name not in cell.withheld
        }
        others = [member.params for member in fit.averaged_with]
        return FitSummary(
            fit.status, fit.params, fit.seed, fit.score, fit.curve, fit.seconds, scores, fit.terms, fit.worth, others
        )

    def _staleness(self, cell: CellRecord, table: TableRecord) -> Staleness | None:
        """Return what code has changed since a result was trained or scored, and the command to redo it, or None."""
        if not cell.outcomes:
            return None
        if change := self._code.change_since(cell.code):
            return Staleness(change, self._with_folder_flags(cell.command))
        final_fits = [key for outcome in cell.outcomes for key in outcome.finals]
        for key in final_fits:
            used = {scorer.metric.name: scorer for scorer in table.scorers if scorer.key in self._scores(key)}
            for scorer in used.values():
                if change := self._code.change_since(scorer.code):
                    return Staleness(change, self._with_folder_flags(scorer.command))
        return None

    def _with_folder_flags(self, command: str) -> str:
        """Add --out and --data-dir to a stored command line, which lacks them so that reports do not show them."""
        folders = ["--out", str(self._out)]
        data_dir = self._data_dirs.get(command)
        if data_dir and Path(data_dir) != data_folder().resolve():
            folders = ["--data-dir", data_dir, *folders]
        return f"{command} {shlex.join(folders)}" if command else ""


def _data_dirs(cells: list[CellRecord], tables: list[TableRecord]) -> dict[str, str]:
    """Map each stored command line to the data folder that it was run with, leaving out commands that read none."""
    dir_by_table = {table.key: table.source.data_dir for table in tables}
    commands = [(cell.command, cell.table) for cell in cells]
    commands += [(scorer.command, table.key) for table in tables for scorer in table.scorers]
    return {command: dir_by_table[table] for command, table in commands if dir_by_table[table]}


def _as_variant(table: TableRecord, cells: list[CellRecord]) -> Variant:
    """Summarise how a results table was run, to tell it from others of the same study, dataset and protocol.

    The summary has its counts, data, settings, time and commands.
    """
    counts = {"trials": table.trials, "seeds": table.seeds, "splits": table.splits}
    basics = {key: str(count) for key, count in counts.items()}
    basics |= {"positive_above": f"{table.dataset.positive_above:g}", "data checksum": table.dataset.checksum[:7]}
    basics["test rows"] = table.dataset.test_rows_are
    commands = dict.fromkeys(cell.command for cell in cells if cell.table == table.key and cell.command)
    return Variant(table.variant, basics, table.settings, table.ran_at, list(commands))


def _same_but_for_variant(first: TableRecord, second: TableRecord) -> bool:
    """Whether two results tables have the same study, dataset and protocol, whatever their other settings.

    A table of averages is no other version of a table of single models. Their headings already tell them apart.
    """
    same_dataset = first.dataset.unique_name == second.dataset.unique_name
    return same_dataset and (first.study, first.protocol, first.average) == (
        second.study,
        second.protocol,
        second.average,
    )


def _inherited_fields(base: type[Any], record: object) -> dict[str, Any]:
    """Return the values of the record's fields that its base class `base` declares, by name."""
    return {field.name: getattr(record, field.name) for field in fields(base)}


class CurrentCode:
    """The code as the latest runs recorded it and as it is on disk now, which tells whether a result is stale."""

    def __init__(self, store: Store) -> None:
        version_of.cache_clear()
        self._latest = {record.name: record for record in store.all(CodeRecord)}
        digest_of_module = cache(installed_digest)  # most records share most of their modules
        self._change_on_disk = cache(lambda name: self._latest[name].change_on_disk(digest_of_module))

    def change_since(self, code: dict[str, str]) -> str:
        """Say in words which code has changed since a result recorded the digests in `code`, or return "" if none."""
        for name in sorted(code, key=lambda name: name != SHARED_CODE):  # shared code first: all else depends on it
            if name not in self._latest or self._latest[name].digest != code[name]:
                return f"{name} has changed"
            if change := self._change_on_disk(name):
                return change
        return ""
