"""Cutting the body of a text file with pyarrow, a block at a time, without losing count of its lines."""

import re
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
from mnar.datasets.readers.separators import UNIT_SEPARATOR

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
