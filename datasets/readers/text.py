"""Reading a row for each pair from delimited text, as people save it."""

import csv
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter

from mnar.datasets.errors import InputError
from mnar.datasets.readers.separators import COMMENT_MARK, cells_of, filled, is_comment, reader
from mnar.datasets.readers.table import LINES_INSPECTED, Table, gathered
from mnar.datasets.readers.text_layout import ROW_NAME, TextLayout
from mnar.datasets.readers.wanted import Wanted


def head_of(text: Iterator[str], source: str) -> list[str]:
    """The first lines, which `text` is then past."""
    head = list(itertools.islice(text, LINES_INSPECTED))
    if "\0" in "".join(head[:2]):
        raise InputError(
            f"{source}: not UTF-8 text, but UTF-16 or a binary format such as a workbook. "
            "Save it as CSV in UTF-8, or as .parquet."
        )
    if not "".join(head).strip("\t;,| \r\n"):
        raise InputError(f"{source}: the file is empty.")
    return head


def read_text(head: list[str], rest: Iterable[str], source: str, wanted: Wanted) -> Table:
    layout = wanted.in_text(head, source)
    passed_over = Counter({"lines above the rows": layout.titles})
    rows = _rows(itertools.chain(head[layout.lines_before_rows :], rest), layout, source, passed_over)
    cells = gathered(rows, list(layout.columns.positions), source)
    table = Table(
        source, cells, str(layout.columns), passed_over, guess=None if layout.columns.names else layout.columns
    )
    if ROW_NAME in cells:
        cause = "the rows have one field more than the header, and the first is no row name. Name every column"
        table.refuse(cells[ROW_NAME].duplicated().to_numpy(), cause)
    return table


def _rows(
    text: Iterable[str], layout: TextLayout, source: str, passed_over: Counter[str]
) -> Iterator[tuple[int, Sequence[str]]]:
    """Each row's line, and the cells that have a role. Whatever is no row is counted."""
    with_roles, width = itemgetter(*layout.columns.positions.values()), layout.width
    records = reader(text, layout.separator, strict=True)
    header, offset = filled(layout.header), layout.lines_before_rows
    unusual_starts = {"", "#", "%", "/", " ", "\t", "\ufeff", *(name[:1] for name in header[:1])}
    line = offset + 1
    try:
        for cells in records:
            last_line = offset + records.line_num
            if last_line > line:
                _require_one_row(cells, layout, f"{source}, line {line}")
            if len(cells) == width and cells[0][:1] not in unusual_starts:
                yield line, with_roles(cells)
            elif cause := _why_no_row(cells, header, layout):
                passed_over[cause] += 1
            elif len(filled(cells)) > width:
                raise InputError(f"{source}, line {line}: {len(cells)} fields, but {width} columns.")
            else:
                yield line, with_roles(cells + [""] * (width - len(cells)))
            line = last_line + 1
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: badly quoted or not text ({error}).") from None


def _why_no_row(cells: list[str], header: list[str], layout: TextLayout) -> str:
    values = filled(cells)
    if not values:
        return "empty lines"
    if header and values[1:] == header[1:] and values[0].lstrip("\ufeff") == header[0]:
        return "repeats of the header"
    starts_with_free_text = 0 not in layout.columns.positions.values() and layout.fits(cells)
    is_marked = is_comment(values[0]) or (len(values) == 1 and COMMENT_MARK.match(values[0]))
    return "comments" if is_marked and not starts_with_free_text else ""


def _require_one_row(cells: list[str], layout: TextLayout, where: str) -> None:
    """Two stray quotation marks would make one cell of all the rows between them."""
    plain = [cell if "\n" in cell or "\r" in cell else cell.replace(layout.separator, "") for cell in cells]
    lines = layout.separator.join(plain).splitlines()
    if sum(layout.fits(cells_of(line, layout.separator)) for line in lines) > 1:
        raise InputError(f"{where}: a quotation mark opens here, and takes in the rows of {len(lines) - 1} more lines.")
