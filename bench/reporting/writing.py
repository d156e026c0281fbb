"""Writing the CSV files, printing the tables and building the report. Nothing here imports torch."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from mnar.bench.execution.status_line import StatusLine
from mnar.bench.store.reading import results_in
from mnar.datasets.errors import InputError
from mnar.reports.formats.csv_files import write_measurements
from mnar.reports.formats.files import write_files
from mnar.reports.formats.terminal import as_text, summary_as_text
from mnar.reports.schema import Results, TableName
from mnar.reports.statistics.gains import summary_of


def write_report(out: Path, shown: Collection[TableName] | None = None) -> Results:
    """Prints the tables in `shown`, or all of them."""
    with results_in(out) as results:
        with _writing_to(out):  # first, so that they outlive whatever befalls the rest
            write_measurements(results.tables, out)
        for table in results.tables:
            if shown is None or table.name in shown:
                print(as_text(table), flush=True)
        if shown != () and (summary := summary_of(results)):  # last, where a terminal leaves it in sight
            print(summary_as_text(summary), flush=True)
        with _writing_to(out), StatusLine() as status:
            write_files(results, out, lambda part: status.show(f"Building the report: {part}"))
    print(f"\nReport: {out / 'report' / 'index.html'}")
    return results


@contextmanager
def _writing_to(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write the report to {out}: {error.strerror}. The stored fits are kept.") from None
