"""Reading a user's file, in whichever format and layout."""

from pathlib import Path
from typing import IO

from mnar.datasets.errors import InputError
from mnar.datasets.readers.item_lists import read_item_lists
from mnar.datasets.readers.json_lines import is_json, read_json_lines
from mnar.datasets.readers.matrix import read_matrix
from mnar.datasets.readers.opening import naming_faults, open_text
from mnar.datasets.readers.parquet import read_parquet
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.text import head_of, read_text
from mnar.datasets.readers.wanted import Wanted
from mnar.datasets.readers.workbooks import is_workbook, read_workbook

LAYOUTS = ("rows", "matrix", "item-lists")


def read_file(
    path: Path, source: str, wanted: Wanted, layout: str = "rows", unrated: float | str | None = None
) -> Table:
    def read(text: IO[str], source: str) -> Table:
        head = head_of(text, source)
        if is_json(head):
            _require_rows(layout, source)
            return read_json_lines(head, text, source, wanted)
        if layout == "matrix":
            return read_matrix(head, text, source, unrated)
        if layout == "item-lists":
            return read_item_lists(head, text, source)
        return read_text(head, text, source, wanted)

    with naming_faults(path):
        if path.suffix.lower() in (".parquet", ".pq"):
            _require_rows(layout, source)
            return read_parquet(path, source, wanted)
        if is_workbook(path):
            return read_workbook(path, source, read)
        with open_text(path) as text:
            return read(text, source)


def _require_rows(layout: str, source: str) -> None:
    if layout != "rows":
        raise InputError(f'{source}: layout = "{layout}" is for delimited text. Parquet and JSON need a row per pair.')
