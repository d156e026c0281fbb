"""Reads a workbook. A sheet is laid out as freely as a text file, and so is turned into text and read as one.

A sheet spans the cells from A1 to its last filled one, so a single stray cell can make it huge.
The library that reads workbooks sets aside memory for every cell of that span, before it can be asked for the span.
So another process opens the workbook first, and is stopped if it grows too large.
"""

import contextlib
import csv
import io
import subprocess
import sys
import time
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import IO

import pandas as pd
import psutil

from mnar.datasets.errors import InputError
from mnar.datasets.readers.limits import MOST_ROWS, require_zip_within_limits
from mnar.datasets.readers.table import Table

_ENDINGS = (".xlsx", ".xlsm", ".xlsb", ".ods")
_EMPTY_CELLS_ALLOWED = 5_000_000  # the sheets may span this many cells, and two more for each byte that they unpack to
_MEMORY_AT_START = 100 * 10**6  # the bytes that the other process may take before it holds any cell
_MEMORY_FOR_A_CELL = 40  # bytes
_PRINT_THE_SPAN = """
import contextlib, sys
sys.path[:] = sys.argv[2:]
from python_calamine import CalamineError, CalamineWorkbook
workbook, cells = CalamineWorkbook.from_filelike(open(sys.argv[1], "rb")), 0
for name in workbook.sheet_names:
    with contextlib.suppress(CalamineError):
        if end := workbook.get_sheet_by_name(name).end:
            cells += (end[0] + 1) * (end[1] + 1)
print(cells)
"""


def is_workbook(path: Path) -> bool:
    """Whether a file is an Excel or OpenDocument spreadsheet, by its extension and, for .xls, its first bytes."""
    if path.suffix.lower() == ".xls":  # many exports give that name to text
        with path.open("rb") as file:
            return file.read(2) in (b"\xd0\xcf", b"PK")
    return path.suffix.lower() in _ENDINGS


def read_workbook(path: Path, source: str, read_text: Callable[[IO[str], str], Table]) -> Table:
    """Find the one sheet of a spreadsheet file that holds the data, and read it into a `Table` with `read_text`.

    `read_text` gets each sheet's text, and its name for messages. A sheet that it refuses is taken for notes or charts,
    unless it is the longest. A sheet with a header beats one without.
    """
    require_workbook_within_limits(path, source)
    sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="calamine")
    texts = {name: _sheet_as_text(sheet) for name, sheet in sheets.items() if not sheet.empty}
    if len(texts) <= 1:
        return replace(read_text(io.StringIO("".join(texts.values())), source), unit="row")
    tables, errors = {}, {}
    for name, text in texts.items():
        try:
            tables[name] = replace(read_text(io.StringIO(text), f"{source}, sheet '{name}'"), unit="row")
        except InputError as error:
            errors[name] = error
    tables = {name: table for name, table in tables.items() if not table.positional_columns} or tables
    if len(tables) > 1:
        names = " and ".join(f"'{name}'" for name in tables)
        raise InputError(f"{source}: the sheets {names} could each hold the rows. Save each as a file of its own.")
    longest = max(texts, key=lambda name: len(texts[name]))
    if longest in errors:
        raise errors[longest]
    return tables.popitem()[1]


def _sheet_as_text(sheet: pd.DataFrame) -> str:
    """Convert a spreadsheet's sheet to tab-separated text, keeping its row numbers as line numbers for messages."""
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(
        [" ".join(str(cell).splitlines()) for cell in row] for row in sheet.fillna("").to_numpy()
    )
    return text.getvalue()


def require_workbook_within_limits(path: Path, source: str) -> None:
    """Refuse a spreadsheet file that would take too much memory, by its unpacked size or its sheets' extent."""
    unpacked = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_zip_within_limits(archive, source)
            unpacked = sum(member.file_size for member in archive.infolist())
    most_cells = min(_EMPTY_CELLS_ALLOWED + 2 * unpacked, MOST_ROWS)
    cells = _count_spanned_cells(path, _MEMORY_AT_START + _MEMORY_FOR_A_CELL * most_cells)
    if cells is None or cells > most_cells:
        raise InputError(
            f"{source}: the sheets span more than {most_cells:,} cells, which is the limit for a workbook of its "
            "size. Ctrl+End shows a sheet's last cell. Delete any stray cell that lies far from the rows, "
            "or save the rows as CSV."
        )


def _count_spanned_cells(path: Path, most_memory: int) -> int | None:
    """Count a spreadsheet file's cells, from A1 to each sheet's last filled cell, in a memory-limited subprocess.

    Return None if that takes more than `most_memory` bytes, and 0 if the workbook is damaged.
    """
    command = [sys.executable, "-I", "-c", _PRINT_THE_SPAN, str(path), *filter(None, sys.path)]
    with psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as child:
        try:
            with contextlib.suppress(psutil.NoSuchProcess):
                while child.poll() is None and child.memory_info().rss <= most_memory:
                    time.sleep(0.005)
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
        printed = child.stdout.read()
    if child.returncode == 1:  # the workbook is damaged, and the reader will say how
        return 0
    return int(printed) if printed else None
