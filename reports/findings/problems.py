"""What is missing from a table, or out of date in it, and how to mend that."""

from collections import defaultdict
from collections.abc import Iterator

from mnar.reports.naming import listed, short_name
from mnar.reports.numbers import counted
from mnar.reports.results import ResultCell, ResultTable, Staleness


def problems_of(table: ResultTable) -> list[str]:
    found = [f"Failed: {_full_name(table, cell)}: {cell.cause}" for cell in table.cells if cell.status == "failed"]
    if unfinished := sum(cell.status == "unfinished" for cell in table.cells):
        found.append(f"Unfinished: {counted(unfinished, 'row')}. Repeat the 'bench run' command to finish.")
    found += [*_fewer_trials(table), *_stale(table), *_unscored(table)]
    return [*found, *(f"Not run: {cause}" for cause in table.not_run.values())]


def stale_warning(tables: list[ResultTable]) -> str:
    """For those who take the figures from results.csv, which has no column for it."""
    names = list(dict.fromkeys(cell.method for table in tables for cell in table.cells if cell.stale))
    if not names:
        return ""
    return f"The results hold stale rows of {listed(names)}. stale.csv lists them, with the command that renews each."


def _fewer_trials(table: ResultTable) -> Iterator[str]:
    for cell in (cell for cell in table.cells if cell.status == "done"):
        statuses = [fit.status for run in cell.splits for fit in run.trials]
        if errors := statuses.count("error"):
            yield (
                f"Tuned with fewer trials: {_full_name(table, cell)}: "
                f"{errors} of {len(statuses)} trials raised an error."
            )


def _stale(table: ResultTable) -> Iterator[str]:
    rows: dict[Staleness, list[str]] = defaultdict(list)
    for cell in table.cells:
        if cell.stale:
            rows[cell.stale].append(cell.method)
    for stale, names in rows.items():
        renewal = f"this again: {stale.command}" if stale.command else "the command that made it again."
        yield (
            f"Stale: {listed(list(dict.fromkeys(names)))}, since {stale.reason}. "
            f"'bench forget METHOD' removes a row. To renew it, run {renewal}"
        )
    if table.has_namesake and all(cell.stale for cell in table.cells):
        yield f"If a table of another variant has replaced this one, 'bench forget {table.variant}' removes it."


def _unscored(table: ResultTable) -> Iterator[str]:
    for metric in table.columns:
        lacking = [cell for cell in table.cells if any(metric not in fit.scores for fit in cell.finals)]
        if names := list(dict.fromkeys(cell.method for cell in lacking if metric not in cell.withheld)):
            yield f"Not scored by {table.metrics[metric].title}: {listed(names)}. Run them again to add this metric."


def _full_name(table: ResultTable, cell: ResultCell) -> str:
    return f"{short_name(table, cell)} {cell.data_setting}".strip()
