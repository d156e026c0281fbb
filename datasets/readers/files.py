"""Reading a user's file or DataFrame, in whichever format and layout."""

from pathlib import Path
from typing import IO

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.frames import read_frame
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


def read_table(
    given: Path | pd.DataFrame, source: str, wanted: Wanted, layout: str = "rows", unrated: float | str | None = None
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

    if isinstance(given, pd.DataFrame):
        return read_frame(given, source, wanted)
    with naming_faults(given):
        if given.suffix.lower() in (".parquet", ".pq"):
            _require_rows(layout, source)
            return read_parquet(given, source, wanted)
        if is_workbook(given):
            return read_workbook(given, source, read)
        with open_text(given) as text:
            return read(text, source)


def _require_rows(layout: str, source: str) -> None:
    if layout != "rows":
        raise InputError(
            f'{source}: layout = "{layout}" works only for delimited text, such as CSV. Parquet and JSON files need '
            "one row for each user-item pair."
        )
