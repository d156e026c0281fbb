"""Writing the CSV files, printing the tables and building the report. Nothing here imports torch."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mnar.bench.execution.status_line import StatusLine
from mnar.bench.reporting.paper_table import BASELINE_FILE
from mnar.bench.store.reading import results_in
from mnar.datasets.errors import InputError, unknown
from mnar.reports.formats.csv_files import write_measurements
from mnar.reports.formats.files import write_files
from mnar.reports.formats.saving import save
from mnar.reports.formats.terminal import answer_as_text, as_text
from mnar.reports.numbers import counted
from mnar.reports.results import Results
from mnar.reports.schema import TableName


def write_report(out: Path, shown: Collection[TableName] | None = None, baseline: str | None = None) -> Results:
    """Write every file, and print the tables in `shown`, or all of them."""
    with results_in(out) as stored:
        if baseline is not None and baseline not in (
            rows := {cell.method for each in stored.tables for cell in each.cells}
        ):
            raise InputError(f"--baseline is not among these results. {unknown('method', baseline, rows)}")
        with _writing_to(out):  # first, so that they outlive whatever befalls the rest
            write_measurements(stored, out)
        results = stored.so_far(baseline)
        answer = _print_tables(results, shown)
        with _writing_to(out), StatusLine() as status:
            write_files(results, out, lambda part: status.show(f"Building the report: {part}"))
            _note_baseline(out, baseline)
    print(f"{answer}\nReport: {out / 'report' / 'index.html'}")
    return stored


def _print_tables(results: Results, shown: Collection[TableName] | None) -> str:
    """Print the tables, and return their answer. That is printed last, where a terminal leaves it in sight."""
    if not (tables := [table for table in results.tables if shown is None or table.name in shown]):
        return ""
    for table in tables:
        print(as_text(table), flush=True)
    return answer_as_text(replace(results, tables=tables))


def write_report_so_far(out: Path, splits: int, warn: Callable[[str], None]) -> None:
    """Write an interim report during a run. It prints no tables, and a file that cannot be replaced only warns."""
    try:
        with results_in(out) as stored:
            write_measurements(stored, out)
            write_files(stored.so_far(), out, lambda _: None)
            _note_baseline(out, None)
    except OSError as error:
        warn(f"{_cannot_write(error, out)} The run continues, and will write the report again later.")
    else:
        print(f"A partial report, of {counted(splits, 'repeat')} so far: {out / 'report' / 'index.html'}", flush=True)


def _note_baseline(out: Path, baseline: str | None) -> None:
    if baseline:
        save(out / BASELINE_FILE, baseline)
    else:
        (out / BASELINE_FILE).unlink(missing_ok=True)


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{_cannot_write(error, out)} The stored fits are kept, and 'bench report' writes the report from them."
        ) from None


def _cannot_write(error: OSError, out: Path) -> str:
    advice = " If another program has it open, close it there." if isinstance(error, PermissionError) else ""
    return f"Cannot write the report's file {error.filename or out}: {error.strerror}.{advice}"
