"""Reads delimited text, such as CSV, as people save it: with titles, comments and repeated headers among its rows.

Arrow splits the text into cells a block at a time. Only the unusual records are then looked at one by one, in Python.
A record is a line, or several lines that a quoted cell runs across.
"""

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
    is_comment,
    trimmed,
)
from mnar.datasets.readers.table import LINES_INSPECTED, Table, cells_from_arrow, not_utf8_error
from mnar.datasets.readers.text_layout import ROW_NAME, TextLayout
from mnar.datasets.readers.wanted import WantedColumns

_CHARACTERS_AT_ONCE = 2**24
_END_MARK = "\x1e"  # starts an extra line after each block. A cell swallows it if its quotation mark is still open
_ESCAPED_BYTE = r"\udc"  # the text with which a byte that is not UTF-8 starts, once it is escaped in a cell
# A first cell that is empty, or starts with #, %, a byte order mark, //, --- or "(12 row". Its line may not be a row.
_UNUSUAL_FIRST_CELL = "^\\s*([#%\ufeff]|//|---|\\(\\d+ row|$)"


def read_text(head: list[str], rest: IO[str], source: str, wanted: WantedColumns) -> Table:
    """Read the `wanted` columns of a CSV-like file into a `Table`, detecting its delimiter and header.

    `head` holds its first lines, and `rest` the others.
    """
    separator = choose_separator(head, wanted.expected_width, wanted.is_header, wanted.known_ids)
    layout = wanted.find_in_text(head, separator, source)
    skipped = Counter({"lines above the rows": layout.title_lines})
    start = layout.lines_before_rows
    blocks = _read_blocks("".join(head[start:]), rest, layout.separator, layout.width, start + 1, source)
    cells = cells_from_arrow((_rows_of_block(block, layout, source, skipped) for block in blocks), source)
    table = Table(source, cells, str(layout.columns), skipped, columns=layout.columns)
    if ROW_NAME in cells:
        cause = (
            "the rows have one field more than the header, and the first field is not a unique row name. "
            "Give every column a name in the header"
        )
        table.refuse_rows(cells[ROW_NAME].duplicated().to_numpy(), cause)
    return table


def read_head(text: Iterator[str], source: str) -> list[str]:
    """Take the first lines from `text`, and return them. Refuse a file that is empty, UTF-16 or binary."""
    head = list(itertools.islice(text, LINES_INSPECTED))
    if "\0" in "".join(head[:2]):
        raise InputError(
            f"{source}: the file is not UTF-8 text, but UTF-16 or a binary format. Save it as CSV in UTF-8, "
            "or as .parquet."
        )
    if not "".join(head).strip("\t;,| \r\n"):
        raise InputError(f"{source}: the file is empty.")
    return head


@dataclass(frozen=True)
class _Block:
    """A stretch of the file's text, which Arrow has split into records and cells."""

    text: str
    first_line: int
    bounds: Indices  # the line on which each record starts, and then the line after the last
    has_right_width: Mask  # for each record, whether it has as many cells as the file has columns
    cells: pa.Table  # the cells of the records that have the right width

    def text_of(self, record: int) -> str:
        """Return the raw text of the block's CSV record at this position, which may span several lines."""
        start, stop = self.bounds[record : record + 2] - self.first_line
        return "\n".join(self.lines[start:stop])

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")


def _read_blocks(text: str, rest: IO[str], separator: str, width: int, line: int, source: str) -> Iterator[_Block]:
    """Parse a CSV-like file in large blocks, and yield each block split into records and fields.

    The file is `text`, which starts on `line`, and then `rest`. A record whose quotation mark is still open at the end
    of a block is carried over to the next.
    """
    while True:
        more = rest.read(_CHARACTERS_AT_ONCE) + rest.readline()
        text += more
        if not text:
            return
        block, has_open_quote = _parse_block(text if text.endswith("\n") else f"{text}\n", separator, width, line)
        yield block
        line = int(block.bounds[-1])
        text = "\n".join(block.lines[line - block.first_line :]) if has_open_quote else ""
        if has_open_quote and (not more or len(text) > _CHARACTERS_AT_ONCE):
            raise InputError(
                f"{source}, line {line}: the line is badly quoted. A quotation mark opens here and never closes."
            )


def _parse_block(text: str, separator: str, width: int, first_line: int) -> tuple[_Block, bool]:
    """Parse a block of CSV text with Arrow. Return its complete records, and whether it ends inside a quoted field."""
    wrong_width: dict[int, str] = {}  # the text of each record that has too few or too many cells, by its position

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        wrong_width[row.number - 1] = row.text
        return "skip"

    delimiter = separator if len(separator) == 1 else UNIT_SEPARATOR
    end_line = _END_MARK + delimiter * width  # it is too wide for a row, so Arrow sets it aside
    data = (_rewrite_for_arrow(text, separator) + end_line).encode(errors="backslashreplace")
    names = list(map(str, range(width)))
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
    n_records = len(cells) + len(wrong_width)  # the last is the end line, or the open record that swallowed it
    has_right_width = np.ones(n_records, bool)
    has_right_width[list(wrong_width)] = False
    line_counts = np.ones(n_records, np.int64)
    if n_records <= text.count("\n"):  # some record runs across several lines
        line_counts[has_right_width] += sum(pc.count_substring(column, "\n").to_numpy() for column in cells.columns)
        line_counts[list(wrong_width)] += np.array([record.count("\n") for record in wrong_width.values()], np.int64)
    bounds = first_line + line_counts.cumsum() - line_counts
    block = _Block(text, first_line, bounds, has_right_width[:-1], cells.slice(0, has_right_width[:-1].sum()))
    return block, wrong_width.get(n_records - 1) != end_line


def _rewrite_for_arrow(text: str, separator: str) -> str:
    """Prepare text for Arrow's CSV parser, which needs a one-character delimiter and no padding around fields."""
    if len(separator) > 1:
        return text.replace(separator, UNIT_SEPARATOR)
    signs_of_padding = ("  ", "\n ") if separator == " " else (f'{separator} "', '  "', '\n "')
    if " " in text and (text.startswith(" ") or any(sign in text for sign in signs_of_padding)):
        # Drop the spaces that start a cell, and step over a quoted cell: `1,  "a,  b"` becomes `1,"a,  b"`.
        text = re.sub(rf'(?m)(?:^|(?<={re.escape(separator)})) *("[^"]*(?:""[^"]*)*")?', r"\1", text)
    return text.replace(" \n", "\n") if separator == " " else text


def _rows_of_block(block: _Block, layout: TextLayout, source: str, skipped: Counter[str]) -> pa.Table:
    """Extract the data rows from a parsed block of CSV, as a table of line numbers and the wanted columns.

    Other records, such as comments, are counted in `skipped`.
    """
    positions = layout.columns.positions
    cells_by_role = {role: block.cells[position] for role, position in positions.items()}
    rows = pa.table({"line": block.bounds[:-1][block.has_right_width]} | cells_by_role)
    is_usual = _is_usual_record(block, layout)
    if not is_usual.all():
        unusual_rows = _read_unusual_records(block, ~is_usual, layout, source, skipped)
        rows = rows.filter(is_usual[block.has_right_width])
        if unusual_rows:
            rows = pa.concat_tables([rows, pa.Table.from_pylist(unusual_rows, rows.schema)]).sort_by("line")
    if not block.text.isascii():
        has_bad_byte = np.any([pc.match_substring(rows[role], _ESCAPED_BYTE).to_numpy() for role in positions], axis=0)
        if has_bad_byte.any():
            raise not_utf8_error(source, rows["line"][has_bad_byte.argmax()].as_py())
    return rows


def _is_usual_record(block: _Block, layout: TextLayout) -> Mask:
    """Return a mask of a CSV block's records that are plainly data, and so need no checking one by one.

    Such a record is one line of the right width, which starts like no comment or header.
    """
    header = trimmed(layout.header)
    first_cells = block.cells[0]
    is_usual: Mask = block.has_right_width & (np.diff(block.bounds) == 1)
    is_usual[block.has_right_width] &= ~pc.match_substring_regex(first_cells, _UNUSUAL_FIRST_CELL).to_numpy()
    if header:
        is_usual[block.has_right_width] &= pc.not_equal(pc.ascii_trim_whitespace(first_cells), header[0]).to_numpy()
    return is_usual


def _read_unusual_records(
    block: _Block, is_unusual: Mask, layout: TextLayout, source: str, skipped: Counter[str]
) -> list[dict[str, object]]:
    """Parse a CSV block's irregular records one by one, and return those that are data rather than, say, comments.

    Each is a dict of its line and its cells by role. The others are counted in `skipped`.
    """
    header = trimmed(layout.header)
    rows = []
    for record in np.flatnonzero(is_unusual).tolist():
        line = int(block.bounds[record])
        cells = _cells_of_record(block.text_of(record), layout, f"{source}, line {line}")
        if cause := _cause_to_skip(cells, header, layout):
            skipped[cause] += 1
            continue
        if len(trimmed(cells)) > layout.width:
            raise InputError(
                f"{source}, line {line}: this line has {len(cells)} fields, but the file has {layout.width} columns."
            )
        row: dict[str, object] = {"line": line}
        for role, position in layout.columns.positions.items():
            row[role] = cells[position] if position < len(cells) else ""
        rows.append(row)
    return rows


def _cells_of_record(text: str, layout: TextLayout, where: str) -> list[str]:
    """Split one CSV record into its fields, and refuse bad quoting. `where` names its line in the error."""
    cells = cells_of(text.encode(errors="backslashreplace").decode(), layout.separator, where)
    if "\n" in text:
        _refuse_merged_rows(cells, layout, where)
    return cells


def _refuse_merged_rows(cells: list[str], layout: TextLayout, where: str) -> None:
    """Refuse a multi-line CSV record in which stray quotation marks seem to have merged several data rows.

    Two stray quotation marks make one cell of all the rows between them. The sign is that more than one of the record's
    lines looks like a row.
    """
    unquoted = [cell if "\n" in cell else cell.replace(layout.separator, "") for cell in cells]
    lines = layout.separator.join(unquoted).splitlines()
    if sum(layout.could_be_row(cells_of(line, layout.separator)) for line in lines) > 1:
        raise InputError(
            f"{where}: a quotation mark opens here, and turns the next {len(lines) - 1} lines into one cell. "
            "Close or remove it."
        )


def _cause_to_skip(cells: list[str], header: list[str], layout: TextLayout) -> str:
    """Return why a CSV line is to be skipped (it is empty, a comment or a repeated header), or "" if it is data."""
    values = trimmed(cells)
    if not values:
        return "empty lines"
    if header and values[1:] == header[1:] and values[0].lstrip("\ufeff") == header[0]:
        return "repeats of the header"
    # A row may start with a comment's mark too, in a column that is not read or in an id.
    starts_with_free_text = 0 not in layout.columns.positions.values() and layout.could_be_row(cells)
    is_marked = is_comment(values[0]) or (len(values) == 1 < layout.width and COMMENT_MARK.match(values[0]))
    return "comments" if is_marked and not starts_with_free_text and values[0] not in layout.known_ids else ""
