"""Reading a row for each pair from delimited text, as people save it."""

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from mnar.datasets.errors import InputError
from mnar.datasets.readers.records import NOT_UTF8, Block, blocks_of
from mnar.datasets.readers.separators import COMMENT_MARK, cells_of, choose_separator, filled, is_comment
from mnar.datasets.readers.table import LINES_INSPECTED, Table, as_cells, not_utf8
from mnar.datasets.readers.text_layout import ROW_NAME, TextLayout
from mnar.datasets.readers.wanted import Wanted


def head_of(text: Iterator[str], source: str) -> list[str]:
    """The first lines, which `text` is then past."""
    head = list(itertools.islice(text, LINES_INSPECTED))
    if "\0" in "".join(head[:2]):
        raise InputError(
            f"{source}: the file is not UTF-8 text, but UTF-16 or a binary format. Save it as CSV in UTF-8, "
            "or as .parquet."
        )
    if not "".join(head).strip("\t;,| \r\n"):
        raise InputError(f"{source}: the file is empty.")
    return head


def read_text(head: list[str], rest: IO[str], source: str, wanted: Wanted) -> Table:
    layout = wanted.in_text(head, choose_separator(head, wanted.width, wanted.is_header, wanted.known), source)
    passed_over, above = Counter({"lines above the rows": layout.titles}), layout.lines_before_rows
    blocks = blocks_of("".join(head[above:]), rest, layout.separator, layout.width, above + 1, source)
    cells = as_cells((_rows(block, layout, source, passed_over) for block in blocks), source)
    table = Table(source, cells, str(layout.columns), passed_over, columns=layout.columns)
    if ROW_NAME in cells:
        cause = (
            "the rows have one field more than the header, and the first field is not a unique row name. "
            "Give every column a name in the header"
        )
        table.refuse(cells[ROW_NAME].duplicated().to_numpy(), cause)
    return table


def _rows(block: Block, layout: TextLayout, source: str, passed_over: Counter[str]) -> pa.Table:
    """Each row's line, and the cells that have a role. Whatever is no row is counted."""
    at, header, first = layout.columns.positions, filled(layout.header), block.cells[0]
    is_usual = block.is_cut & (np.diff(block.bounds) == 1)
    is_usual[block.is_cut] &= ~pc.match_substring_regex(first, "^\\s*([#%\ufeff]|//|---|\\(\\d+ row|$)").to_numpy()
    if header:
        is_usual[block.is_cut] &= pc.not_equal(pc.ascii_trim_whitespace(first), header[0]).to_numpy()
    rows = pa.table({"line": block.bounds[:-1][block.is_cut]} | {role: block.cells[at[role]] for role in at})
    if not is_usual.all():
        others = []
        for record in np.flatnonzero(~is_usual).tolist():
            line = int(block.bounds[record])
            cells = _cells_of_record(block.text_of(record), layout, f"{source}, line {line}")
            if cause := _why_no_row(cells, header, layout):
                passed_over[cause] += 1
            elif len(filled(cells)) > layout.width:
                raise InputError(
                    f"{source}, line {line}: this line has {len(cells)} fields, "
                    f"but the file has {layout.width} columns."
                )
            else:
                others.append({"line": line} | {role: cells[at[role]] if at[role] < len(cells) else "" for role in at})
        rows = rows.filter(is_usual[block.is_cut])
        if others:
            rows = pa.concat_tables([rows, pa.Table.from_pylist(others, rows.schema)]).sort_by("line")
    if not block.text.isascii():
        is_stray = np.any([pc.match_substring(rows[role], NOT_UTF8).to_numpy() for role in at], axis=0)
        if is_stray.any():
            raise not_utf8(source, rows["line"][is_stray.argmax()].as_py())
    return rows


def _cells_of_record(text: str, layout: TextLayout, where: str) -> list[str]:
    cells = cells_of(text.encode(errors="backslashreplace").decode(), layout.separator, where)
    if "\n" in text:
        _require_one_row(cells, layout, where)
    return cells


def _why_no_row(cells: list[str], header: list[str], layout: TextLayout) -> str:
    values = filled(cells)
    if not values:
        return "empty lines"
    if header and values[1:] == header[1:] and values[0].lstrip("\ufeff") == header[0]:
        return "repeats of the header"
    starts_with_free_text = 0 not in layout.columns.positions.values() and layout.fits(cells)
    is_marked = is_comment(values[0]) or (len(values) == 1 < layout.width and COMMENT_MARK.match(values[0]))
    return "comments" if is_marked and not starts_with_free_text and values[0] not in layout.known else ""


def _require_one_row(cells: list[str], layout: TextLayout, where: str) -> None:
    """Two stray quotation marks would make one cell of all the rows between them."""
    plain = [cell if "\n" in cell else cell.replace(layout.separator, "") for cell in cells]
    lines = layout.separator.join(plain).splitlines()
    if sum(layout.fits(cells_of(line, layout.separator)) for line in lines) > 1:
        raise InputError(
            f"{where}: a quotation mark opens here, and turns the next {len(lines) - 1} lines into one cell. "
            "Close or remove it."
        )
