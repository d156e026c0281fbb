"""Reading a workbook. Its sheet is laid out as freely as a text file, and so is read as one."""

import csv
import io
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.workbook_size import require_workbook_within_limits

_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".ods")


def is_workbook(path: Path) -> bool:
    if path.suffix.lower() == ".xls":  # many exports give that name to text
        with path.open("rb") as file:
            return file.read(2) in (b"\xd0\xcf", b"PK")
    return path.suffix.lower() in _ENDINGS


def read_workbook(path: Path, source: str, read: Callable[[IO[str], str], Table]) -> Table:
    """Sheets that `read` refuses are notes or charts, as long as it takes just one."""
    require_workbook_within_limits(path, source)
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    texts = {name: _as_text(sheet) for name, sheet in sheets.items() if not sheet.empty}
    if len(texts) <= 1:
        return replace(read(io.StringIO("".join(texts.values())), source), unit="row")
    tables, faults = {}, {}
    for name, text in texts.items():
        try:
            tables[name] = replace(read(io.StringIO(text), f"{source}, sheet '{name}'"), unit="row")
        except InputError as error:
            faults[name] = error
    tables = {name: table for name, table in tables.items() if not table.guess} or tables
    if len(tables) > 1:
        names = " and ".join(f"'{name}'" for name in tables)
        raise InputError(f"{source}: the sheets {names} could each hold the rows. Save each as a file of its own.")
    longest = max(texts, key=lambda name: len(texts[name]))
    if longest in faults:
        raise faults[longest]
    return tables.popitem()[1]


def _as_text(sheet: pd.DataFrame) -> str:
    """A line for each row, so that a message's line is the sheet's row."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [" ".join(str(cell).splitlines()) for cell in row] for row in sheet.fillna("").to_numpy()
    )
    return text.getvalue()
