"""`bench forget`: taking rows out of the tables. Their fits stay in the store."""

from collections.abc import Sequence
from pathlib import Path

from mnar.bench.results.reading import write_report
from mnar.bench.store.opening import FILE_NAME, writing
from mnar.bench.store.records import CellRecord
from mnar.datasets.errors import InputError, unknown


def forget_rows(names: Sequence[str], out: Path) -> None:
    if not (out / FILE_NAME).is_file():
        raise InputError(f"{out} holds no results. Give the run's folder with --out.")
    with writing(out) as store:
        cells = store.all(CellRecord)
        known = {cell.method for cell in cells}
        wanted = [each.strip() for name in names for each in ([name] if name in known else name.split(","))]
        for name in wanted:
            if name not in known:
                raise unknown("method", name, known)
        forgotten = [cell for cell in cells if cell.method in wanted]
        store.remove(forgotten)
    print(f"Forgot {len(forgotten)} row(s) of {', '.join(dict.fromkeys(wanted))}. The fits are kept.")
    write_report(out, shown=())
