"""Refusing a workbook whose sheets span far more cells than it holds, as when one stray cell lies a million rows down.

The library that reads workbooks sets aside memory for every cell of that span, before it can be asked for the span.
So another process opens the workbook first, and is stopped if it grows too large.
"""

import contextlib
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import psutil

from mnar.datasets.errors import InputError
from mnar.datasets.readers.limits import MOST_ROWS, require_zip_within_limits

_EMPTY_CELLS_ALLOWED = 5_000_000  # and two more cells for each byte that the workbook unpacks to
_MEMORY_AT_START, _MEMORY_FOR_A_CELL = 100 * 10**6, 40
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


def require_workbook_within_limits(path: Path, source: str) -> None:
    unpacked = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            require_zip_within_limits(archive, source)
            unpacked = sum(member.file_size for member in archive.infolist())
    most_cells = min(_EMPTY_CELLS_ALLOWED + 2 * unpacked, MOST_ROWS)
    cells = _span_of_sheets(path, _MEMORY_AT_START + _MEMORY_FOR_A_CELL * most_cells)
    if cells is None or cells > most_cells:
        raise InputError(
            f"{source}: the sheets span more than {most_cells:,} cells, which is the limit for a workbook of its "
            "size. Ctrl+End shows a sheet's last cell. Delete any stray cell that lies far from the rows, "
            "or save the rows as CSV."
        )


def _span_of_sheets(path: Path, most_memory: int) -> int | None:
    """Count the cells from A1 to each sheet's last filled one. Return None if that takes more than `most_memory`."""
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
