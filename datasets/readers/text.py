"""Reading a row for each pair from delimited text, as people save it."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from mnar.datasets.dataset import Indices, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.separators import (
    COMMENT_MARK,
    UNIT_SEPARATOR,
    cells_of,
    choose_separator,
    filled,
    is_comment,
)
from mnar.datasets.readers.table import LINES_INSPECTED, Table, as_cells, not_utf8
from mnar.datasets.readers.text_layout import ROW_NAME, TextLayout
from mnar.datasets.readers.wanted import Wanted

_CHARACTERS_AT_ONCE = 2**24
_END = "\x1e"  # a line after each block. A cell takes it in if its quotation mark is still open
NOT_UTF8 = r"\udc"  # how a stray byte starts in a cell


@dataclass(frozen=True)
class Block:
    """Its records are lines, but for those that a quoted cell continues."""

    text: str
    first_line: int
    bounds: Indices  # the line on which each record starts, and then the line after the last
    is_cut: Mask  # the records that have as many cells as there are columns
    cells: pa.Table  # of those

    def text_of(self, record: int) -> str:
        start, stop = self.bounds[record : record + 2] - self.first_line
        return "\n".join(self.lines[start:stop])

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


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


def blocks_of(text: str, rest: IO[str], separator: str, width: int, line: int, source: str) -> Iterator[Block]:
    """`text` starts on this line, and `rest` follows it."""
    while text := text + (more := rest.read(_CHARACTERS_AT_ONCE) + rest.readline()):
        block, is_open = _cut(text if text.endswith("\n") else f"{text}\n", separator, width, line)
        yield block
        line = int(block.bounds[-1])
        text = "\n".join(block.lines[line - block.first_line :]) if is_open else ""
        if is_open and (not more or len(text) > _CHARACTERS_AT_ONCE):
            raise InputError(
                f"{source}, line {line}: the line is badly quoted. A quotation mark opens here and never closes."
            )


def _cut(text: str, separator: str, width: int, first_line: int) -> tuple[Block, bool]:
    """Its whole records, and whether an open one follows them."""
    uneven: dict[int, str] = {}  # by record

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        uneven[row.number - 1] = row.text
        return "skip"

    delimiter = separator if len(separator) == 1 else UNIT_SEPARATOR
    end = _END + delimiter * width  # too wide for a row
    data, names = (_for_arrow(text, separator) + end).encode(errors="backslashreplace"), list(map(str, range(width)))
    cells = pyarrow.csv.read_csv(
        pa.py_buffer(data),
        pyarrow.csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
        pyarrow.csv.ParseOptions(
            delimiter=delimiter,
            quote_char='"' if len(separator) == 1 else False,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False),
    )
    is_cut, heights = np.ones(len(cells) + len(uneven), bool), np.ones(len(cells) + len(uneven), np.int64)
    is_cut[list(uneven)] = False
    if len(heights) <= text.count("\n"):
        heights[is_cut] += sum(pc.count_substring(column, "\n").to_numpy() for column in cells.columns)
        heights[list(uneven)] += np.array([each.count("\n") for each in uneven.values()], np.int64)
    bounds = first_line + heights.cumsum() - heights
    block = Block(text, first_line, bounds, is_cut[:-1], cells.slice(0, is_cut[:-1].sum()))
    return block, uneven.get(len(heights) - 1) != end


def _for_arrow(text: str, separator: str) -> str:
    """It takes a separator of one character, and no space before a quoted cell or between aligned ones."""
    if len(separator) > 1:
        return text.replace(separator, UNIT_SEPARATOR)
    padding = ("  ", "\n ") if separator == " " else (f'{separator} "', '  "', '\n "')
    if " " in text and (text.startswith(" ") or any(each in text for each in padding)):
        text = re.sub(rf'(?m)(?:^|(?<={re.escape(separator)})) *("[^"]*(?:""[^"]*)*")?', r"\1", text)
    return text.replace(" \n", "\n") if separator == " " else text
