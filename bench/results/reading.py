"""From the store to a report. Nothing here imports torch."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any

from mnar.bench.store.database import Note, Store, reading
from mnar.datasets.errors import InputError
from mnar.reports.formats.files import write_files
from mnar.reports.formats.terminal import as_text
from mnar.reports.schema import FitSummary, ResultCell, Results, ResultTable, SplitRun


def write_report(out: Path, shown: Collection[tuple[str, str, str]] | None = None) -> Results:
    """Prints the tables in `shown`, each given as study, dataset and variant; or all of them."""
    with reading(out) as store:
        results = _results(store)
    if not results.tables:
        raise InputError(f"{out} holds no results. Run 'bench run' first, or give its folder with --out.")
    for table in results.tables:
        if shown is None or (table.study, table.dataset["name"], table.variant) in shown:
            print(as_text(table))
    try:
        write_files(results, out)
    except OSError as error:
        raise InputError(f"Cannot write the report to {out}: {error.strerror}. The stored fits are kept.") from None
    print(f"\nReport: {out / 'report' / 'index.html'}")
    return results


def _results(store: Store) -> Results:
    @cache
    def fit(key: str) -> FitSummary:
        return FitSummary(**_fields_of(FitSummary, vars(store.fit(key))))

    # A run writes tables before their cells, so reading in reverse finds the table of every cell.
    cells, tables = store.notes("cell"), store.notes("table")
    present = {(table["study"], table["dataset"]["name"]) for table in tables}
    missing = [each for each in store.notes("missing") if (each["study"], each["dataset"]) not in present]
    names = Counter(map(_name, tables))
    read = [
        ResultTable(
            **_fields_of(ResultTable, table),
            cells=[_cell(cell, fit) for cell in cells if cell["table"] == table["key"]],
            not_run={each["dataset"]: each["cause"] for each in missing if each["study"] == table["study"]},
            has_namesake=names[_name(table)] > 1,
        )
        for table in tables
    ]
    claims = store.note("claims", "papers") or {}
    return Results([table for table in read if table.cells], missing, claims, store.notes("run"))


def _name(table: Note) -> tuple[str, str, str]:
    return table["study"], table["dataset"]["name"], table["protocol"]


def _cell(note: Note, fit: Callable[[str], FitSummary]) -> ResultCell:
    splits = [
        SplitRun(each["split"], list(map(fit, each["trials"])), each["chosen"], list(map(fit, each["finals"])))
        for each in note["splits"]
    ]
    cause = next((each["cause"] for each in note["splits"] if each["cause"]), "")
    return ResultCell(**_fields_of(ResultCell, note | {"splits": splits, "cause": cause}))


def _fields_of(kind: Any, note: Note) -> Note:
    return {each.name: note[each.name] for each in fields(kind) if each.name in note}
