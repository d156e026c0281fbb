"""`bench forget` takes rows out of the tables, and leaves their fits in the store."""

from collections.abc import Sequence
from pathlib import Path

from mnar.bench.reporting.writing import write_report
from mnar.bench.store.opening import FILE_NAME, writing
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.datasets.errors import InputError, unknown
from mnar.reports.numbers import counted


def forget_rows(names: Sequence[str], out: Path) -> None:
    """Remove the named methods' results from the stored tables, and write the report again.

    A name may also be a table's variant, the digest of its settings, which removes all of that table's results.
    """
    if not (out / FILE_NAME).is_file():
        raise InputError(f"{out} holds no results. Give the run's folder with --out.")
    with writing(out) as store:
        cells = store.all(CellRecord)
        variants = {table.key: table.variant for table in store.all(TableRecord)}
        known = {name for cell in cells for name in (cell.method, variants[cell.table])}
        wanted: list[str] = []
        for name in names:
            parts = [name] if name in known else name.split(",")  # a known name may itself hold a comma
            wanted += [part.strip() for part in parts]
        for name in wanted:
            if name not in known:
                raise unknown("method", name, {cell.method for cell in cells})
        forgotten = [cell for cell in cells if cell.method in wanted or variants[cell.table] in wanted]
        store.remove(forgotten)
    print(f"Forgot {counted(len(forgotten), 'row')} of {', '.join(dict.fromkeys(wanted))}. The fits stay in the store.")
    write_report(out, shown=())
