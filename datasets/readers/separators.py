"""Splits lines of text into cells. Every kind of file has its separator chosen, and its comments found, here."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Container, Sequence
from typing import Literal

from mnar.datasets.errors import InputError

SEPARATORS = ("\t", ";", ",", "|", " ", "::")  # the likeliest comes first
UNIT_SEPARATOR = "\x1f"  # replaces a separator of several characters, which parsers do not take
COMMENT_MARK = re.compile(r"\s*(#+|%+|//)")  # the start of "# note", but also of the id "#12"
# A mark and a space, as in "# note"; a database's rule, "----+----"; or its count, "(12 rows)".
_COMMENT = re.compile(r"\s*((#+|%+|//)(\s|$)|---[-+|\s]*$|\(\d+ rows?( affected)?\)\s*$)")
_QUOTED_CELL = re.compile(r'(?<=[\t;,|])"[^"]*(""[^"]*)*"?')  # "a ""b"" c" after a separator, even if it never closes
_EVEN_SHARE = 0.8  # a separator splits the lines evenly if this share of them get the same number of cells

Line = tuple[int, list[str]]  # a line's number from 1, and its cells


def choose_separator(
    head: Sequence[str],
    width: int = 3,
    is_header: Callable[[list[str]], bool] = lambda _: False,
    known_ids: Container[str] = (),
) -> str:
    """Detect a text file's delimiter, such as a tab or a comma, from its first lines.

    Tags and sentences hold separators too, but only the right one cuts out a header and known ids. Without those, it is
    the one that splits the lines evenly. The file's rows usually have `width` cells or more.
    """
    lines = [text for _, text in _numbered_records(head) if text.strip() and not is_comment(text)]
    rows_by_separator, known_id_counts = {}, {}
    for separator in SEPARATORS:
        split_lines = [cells_of(line, separator) for line in lines]
        rows_by_separator[separator] = [cells for cells in split_lines if len(cells) >= min(width, 2)]
        known_id_counts[separator] = sum(cells[0].strip() in known_ids for cells in rows_by_separator[separator])

    def evidence_for(separator: str) -> tuple[int, ...]:
        """Return the signs that this is the right separator, with the strongest first."""
        rows = rows_by_separator[separator]
        commonest_width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
        splits_most_lines = 2 * len(rows) >= max(map(len, rows_by_separator.values()))
        finds_header = any(is_header(cells) and not cells[0][:1].isdigit() for cells in rows)
        finds_most_ids = 2 * known_id_counts[separator] > max(known_id_counts.values())
        is_even = count >= _EVEN_SHARE * len(rows)
        is_usual = commonest_width > 1 and separator in "\t;,"
        return splits_most_lines, finds_header + finds_most_ids, is_even, min(commonest_width, width), is_usual

    return max(SEPARATORS, key=evidence_for)


def cells_of(text: str, separator: str, place: str = "") -> list[str]:
    """Split one line of delimited text into its fields, respecting quotation marks.

    Bad quoting is refused if `place` is given, which names the line in the error.
    """
    text = text if place else text[:100_000]
    quoting: Literal[0, 3] = csv.QUOTE_MINIMAL if len(separator) == 1 else csv.QUOTE_NONE
    if len(separator) > 1:  # csv takes one character
        text = text.replace(separator, UNIT_SEPARATOR)
        separator = UNIT_SEPARATOR
    rows = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, quoting=quoting, strict=bool(place)
    )
    try:
        return next(rows, [])
    except csv.Error as error:
        raise InputError(f"{place}: the line is badly quoted, or is not text ({error}).") from None


def trimmed(cells: Sequence[str]) -> list[str]:
    """Strip the spaces around each field of a line, and drop the empty fields at its end."""
    values = [cell.strip() for cell in cells]
    while values and not values[-1]:
        values.pop()
    return values


def is_comment(line: str) -> bool:
    """Whether a line is a comment ("# …", "% …", "// …") or an SQL client's decoration, such as "(12 rows)".

    A rule such as "----+----" is a decoration too. Without the space after it, #, % or // may be part of an id.
    """
    return bool(_COMMENT.match(line))


def lines_with_values(head: Sequence[str], separator: str, fewest: int = 2) -> list[Line]:
    """Return a file's first lines as (line number, fields), except comments and lines with under `fewest` values.

    Such short lines are taken for titles.
    """
    lines = [(number, cells_of(line, separator)) for number, line in _numbered_records(head) if not is_comment(line)]
    return [(number, cells) for number, cells in lines if sum(bool(cell.strip()) for cell in cells) >= fewest]


def usual_width(lines: Sequence[Line]) -> int:
    """Return the commonest number of cells in a line, or 0 if there are no lines."""
    return Counter(len(cells) for _, cells in lines).most_common(1)[0][0] if lines else 0


def _numbered_records(head: Sequence[str]) -> list[tuple[int, str]]:
    """Return a file's first lines as (line number, text), joining the lines that one quoted field runs across."""
    records = _QUOTED_CELL.sub(lambda cell: cell[0].replace("\n", "\v"), "".join(head)).split("\n")
    numbers = itertools.accumulate((1 + text.count("\v") for text in records), initial=1)
    return list(zip(numbers, records, strict=False))
