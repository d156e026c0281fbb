"""Cutting lines of text into cells. Every kind of file has its separator chosen, and its comments found, here."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Literal

from mnar.datasets.errors import InputError

SEPARATORS = ("\t", ";", ",", "|", " ", "::")  # the likelier first
UNIT_SEPARATOR = "\x1f"
COMMENT_MARK = re.compile(r"\s*(#+|%+|//)")
_COMMENT = re.compile(r"\s*((#+|%+|//)(\s|$)|---[-+|\s]*$|\(\d+ rows?( affected)?\)\s*$)")
_QUOTED_CELL = re.compile(r'(?<=[\t;,|])"[^"]*(""[^"]*)*"?')
_MOST_LINES = 0.8  # the share of lines that must have the same number of cells, for a cut to be even

Line = tuple[int, list[str]]  # its number from 1, and its cells


def choose_separator(
    head: Sequence[str],
    width: int = 3,
    is_header: Callable[[list[str]], bool] = lambda _: False,
    known: Container[str] = (),
) -> str:
    """Choose the separator of a file whose rows usually have `width` cells or more.

    Tags and sentences hold separators too, but only the right one cuts out a header and `known` ids.
    Without those, it is the one that cuts the lines evenly.
    """
    lines = [text for _, text in records_of(head) if text.strip() and not is_comment(text)]
    cut = {each: [cells_of(line, each) for line in lines] for each in SEPARATORS}
    cut = {each: [cells for cells in rows if len(cells) >= min(width, 2)] for each, rows in cut.items()}
    ids = {each: sum(cells[0].strip() in known for cells in rows) for each, rows in cut.items()}

    def evidence_for(separator: str) -> tuple[int, ...]:
        """Return the signs that this is the right separator, with the strongest first."""
        rows = cut[separator]
        usual, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        cuts_most_lines = 2 * len(rows) >= max(map(len, cut.values()))
        finds_header = any(is_header(cells) and not cells[0][:1].isdigit() for cells in rows)
        finds_most_ids = 2 * ids[separator] > max(ids.values())
        is_even, is_usual = count >= _MOST_LINES * len(rows), usual > 1 and separator in "\t;,"
        return cuts_most_lines, finds_header + finds_most_ids, is_even, min(usual, width), is_usual

    return max(SEPARATORS, key=evidence_for)


def cells_of(text: str, separator: str, place: str = "") -> list[str]:
    """Cut one row into its cells. Bad quoting is refused if `place` is given, which names the line in the error."""
    text = text if place else text[:100_000]
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if len(separator) == 1 else csv.QUOTE_NONE
    if len(separator) > 1:  # csv takes one character
        text, separator = text.replace(separator, UNIT_SEPARATOR), UNIT_SEPARATOR
    rows = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, quoting=quoting, strict=bool(place)
    )
    try:
        return next(rows, [])
    except csv.Error as error:
        raise InputError(f"{place}: the line is badly quoted, or is not text ({error}).") from None


def filled(cells: Sequence[str]) -> list[str]:
    """Return the cells trimmed, and without the empty ones at the end."""
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def is_comment(line: str) -> bool:
    """Whether a line starts with #, % or // and a space, or is the rule or the count that a database prints.

    Without the space, the mark may be part of an id.
    """
    return bool(_COMMENT.match(line))


def records_of(head: Sequence[str]) -> list[tuple[int, str]]:
    """Return the first lines of a file with their numbers. A quoted cell over several lines makes them one."""
    records = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\v"), "".join(head)).split("\n")
    numbers = itertools.accumulate((1 + text.count("\v") for text in records), initial=1)
    return list(zip(numbers, records, strict=False))


def lines_with_values(head: Sequence[str], separator: str, fewest: int = 2) -> list[Line]:
    """Cut the first lines of a file, and leave out comments and titles, which have fewer than `fewest` values."""
    lines = [(number, cells_of(line, separator)) for number, line in records_of(head) if not is_comment(line)]
    return [(number, cells) for number, cells in lines if sum(bool(cell.strip()) for cell in cells) >= fewest]


def usual_width(lines: Sequence[Line]) -> int:
    return Counter(len(cells) for _, cells in lines).most_common(1)[0][0] if lines else 0
