"""Cutting lines of text into cells."""

import csv
import re
from collections.abc import Iterable, Sequence
from typing import Any

SEPARATORS = ("\t", ";", ",", "|", " ", "::")  # the likelier first
COMMENT_MARK = re.compile(r"\s*(#+|%+|//)")
_COMMENT = re.compile(r"\s*(#+|%+|//)(\s|$)")
UNIT_SEPARATOR = "\x1f"


def reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    if len(separator) > 1:  # csv takes one character
        lines = (line.replace(separator, UNIT_SEPARATOR) for line in lines)
        return csv.reader(lines, delimiter=UNIT_SEPARATOR, skipinitialspace=True, quoting=csv.QUOTE_NONE)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def cells_of(line: str, separator: str) -> list[str]:
    """For a look at one line, so a long one is cut short."""
    return next(reader([line[:100_000]], separator), [])


def filled(cells: Sequence[str]) -> list[str]:
    """Trimmed, and without the empty ones at the end."""
    trimmed = [cell.strip() for cell in cells]
    while trimmed and not trimmed[-1]:
        trimmed.pop()
    return trimmed


def is_comment(line: str) -> bool:
    """An id may start with #, but not with # and a space."""
    return bool(_COMMENT.match(line))


def likely_separators(head: Sequence[str]) -> list[str]:
    """Those that give three cells on at least half as many lines as the best one does; or else two."""
    lines = [line for line in head if not is_comment(line)] or head
    for width in (3, 2):
        fits = {each: sum(len(cells_of(line, each)) >= width for line in lines) for each in SEPARATORS}
        if max(fits.values()):
            break
    return [separator for separator, count in fits.items() if 2 * count >= max(fits.values())]
