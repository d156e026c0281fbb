"""These sentences say what is missing from a table, or out of date in it, and how to fix that."""

from collections import defaultdict
from collections.abc import Iterator

from mnar.reports.naming import listed, short_name
from mnar.reports.numbers import counted
from mnar.reports.results import ResultCell, ResultTable, Staleness


def problems_of(table: ResultTable) -> list[str]:
    """Return a message for each problem in a results table, such as a failed, unfinished or out-of-date result."""
    problems = [f"Failed: {_full_name(table, cell)}: {cell.cause}" for cell in table.cells if cell.status == "failed"]
    if unfinished := sum(cell.status == "unfinished" for cell in table.cells):
        problems.append(f"Unfinished: {counted(unfinished, 'row')}. Repeat the 'bench run' command to finish.")
    problems += [*_fewer_trials(table), *_stale_rows(table), *_unscored_rows(table)]
    problems += _rows_without_probabilities(table)
    return [*problems, *(f"Not run: {cause}" for cause in table.not_run.values())]


def stale_warning(tables: list[ResultTable]) -> str:
    """Return a warning naming the methods whose code has changed since they ran, or "" if there are none.

    results.csv has no column for that.
    """
    names = list(dict.fromkeys(cell.method for table in tables for cell in table.cells if cell.stale))
    if not names:
        return ""
    return f"The results hold stale rows of {listed(names)}. stale.csv lists them, with the command that renews each."


def _fewer_trials(table: ResultTable) -> Iterator[str]:
    """Yield a message for each finished method of which some tuning trials raised an error."""
    for cell in table.cells:
        if cell.status != "done":
            continue
        statuses = [fit.status for run in cell.splits for fit in run.trials]
        if errors := statuses.count("error"):
            yield (
                f"Tuned with fewer trials: {_full_name(table, cell)}: "
                f"{errors} of {len(statuses)} trials raised an error."
            )


def _stale_rows(table: ResultTable) -> Iterator[str]:
    """Yield a message for each reason why results are out of date with the code, with the command that renews them."""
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
    if table.has_other_variants and all(cell.stale for cell in table.cells):
        yield f"If a table of another variant has replaced this one, 'bench forget {table.variant}' removes it."


def _unscored_rows(table: ResultTable) -> Iterator[str]:
    """Yield a message for each shown metric that some methods were never scored by, naming those methods."""
    for metric in table.columns:
        lacking = [cell for cell in table.cells if any(metric not in fit.scores for fit in cell.finals)]
        if names := list(dict.fromkeys(cell.method for cell in lacking if metric not in cell.withheld)):
            yield f"Not scored by {table.metrics[metric].title}: {listed(names)}. Run them again to add this metric."


def _rows_without_probabilities(table: ResultTable) -> Iterator[str]:
    """Yield a message for each shown metric of probabilities, naming the methods that do not predict probabilities."""
    for name in table.columns:
        if not table.metrics[name].reads_probabilities:
            continue
        scored = [cell for cell in table.cells if cell.finals and all(name in fit.scores for fit in cell.finals)]
        lacking = [cell.method for cell in scored if not len(cell.values(table.main_subset, name))]
        if lacking:
            yield (
                f"{table.metrics[name].title} has no value for {listed(list(dict.fromkeys(lacking)))}: "
                "it needs probabilities, and some predictions lie outside 0 to 1."
            )


def _full_name(table: ResultTable, cell: ResultCell) -> str:
    """Return a method's name followed by any condition of the data that it ran under, as in "IPS ratio=0.3"."""
    return f"{short_name(table, cell)} {cell.data_setting}".strip()
