"""Writes the CSV files, prints the tables and builds the report. Nothing here imports torch."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mnar.bench.execution.status_line import StatusLine
from mnar.bench.reporting.paper_table import BASELINE_FILE
from mnar.bench.store.reading import open_results
from mnar.datasets.errors import InputError, unknown
from mnar.reports.formats.csv_files import write_measurements
from mnar.reports.formats.files import write_files
from mnar.reports.formats.saving import save
from mnar.reports.formats.terminal import answer_as_text, table_as_text
from mnar.reports.numbers import counted
from mnar.reports.results import Results
from mnar.reports.schema import TableName


def write_report(out: Path, shown: Collection[TableName] | None = None, baseline: str | None = None) -> Results:
    """Write the CSV files and the report, print the tables in `shown` or else all, and return the stored results."""
    with open_results(out) as stored:
        methods = {cell.method for table in stored.tables for cell in table.cells}
        if baseline is not None and baseline not in methods:
            raise InputError(f"--baseline is not among these results. {unknown('method', baseline, methods)}")
        with _explaining_write_errors(out):  # the CSV files come first, so that they exist even if the rest fails
            write_measurements(stored, out)
        results = stored.so_far(baseline)
        answer = _print_tables(results, shown)
        with _explaining_write_errors(out), StatusLine() as status:
            write_files(results, out, lambda part: status.show(f"Building the report: {part}"))
            _save_baseline_name(out, baseline)
    print(f"{answer}\nReport: {out / 'report' / 'index.html'}")
    return stored


def write_report_so_far(out: Path, splits: int, warn: Callable[[str], None]) -> None:
    """Write an interim report of the `splits` that a run has finished so far.

    It prints no tables, and a file that cannot be replaced only warns.
    """
    try:
        with open_results(out) as stored:
            write_measurements(stored, out)
            write_files(stored.so_far(), out, lambda _: None)
            _save_baseline_name(out, None)
    except OSError as error:
        warn(f"{_write_error_message(error, out)} The run continues, and will write the report again later.")
    else:
        print(f"A partial report, of {counted(splits, 'repeat')} so far: {out / 'report' / 'index.html'}", flush=True)


def _print_tables(results: Results, shown: Collection[TableName] | None) -> str:
    """Print the results tables, and return the text of their conclusion on which method is best.

    The caller prints that last, so it stays in sight.
    """
    tables = [table for table in results.tables if shown is None or table.name in shown]
    if not tables:
        return ""
    for table in tables:
        print(table_as_text(table), flush=True)
    return answer_as_text(replace(results, tables=tables))


def _save_baseline_name(out: Path, baseline: str | None) -> None:
    """Save the name of the report's baseline for `bench table`, or delete the saved name if there is none."""
    if baseline:
        save(out / BASELINE_FILE, baseline)
    else:
        (out / BASELINE_FILE).unlink(missing_ok=True)


@contextmanager
def _explaining_write_errors(out: Path) -> Iterator[None]:
    """Turn an `OSError` inside the block into an `InputError` that says that the stored fits are kept."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{_write_error_message(error, out)} "
            "The stored fits are kept, and 'bench report' writes the report from them."
        ) from None


def _write_error_message(error: OSError, out: Path) -> str:
    advice = " If another program has it open, close it there." if isinstance(error, PermissionError) else ""
    return f"Cannot write the report's file {error.filename or out}: {error.strerror}.{advice}"
