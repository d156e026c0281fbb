"""Reading user, item and label from delimited text, as people save it."""

import csv
import itertools
import math
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from mnar.datasets.dataset import Indices
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Stated, describe_columns, find_columns, roles_named
from mnar.datasets.readers.rows import Ids, Rows

MOST_ROWS = 100_000_000
LONGEST_ID = 200
_SEPARATORS = "\t;,| "
_LINES_INSPECTED = 100


@dataclass(frozen=True)
class ParsedFile:
    rows: Rows
    columns: str  # what was understood, in words
    lines: Indices | None = None  # each row's line in a text file

    def where(self, row: int) -> str:
        place = f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.rows.source}, {place}"

    def require_within(self, low: float, high: float, advice: str = "") -> None:
        labels = self.rows.labels
        if (outside := (labels < low) | (labels > high)).any():
            row = int(outside.argmax())
            raise InputError(f"{self.where(row)}: the label {labels[row]:g} is outside {low:g} to {high:g}.{advice}")


@dataclass(frozen=True)
class _Layout:
    separator: str
    skipped: int  # lines of title and header
    positions: list[int]
    width: int
    columns: str


def read_text(text: Iterator[str], source: str, stated: Stated) -> ParsedFile:
    head = list(itertools.islice(text, _LINES_INSPECTED))
    layout = _with_header(head, source, stated) or _without_header(head, source, stated)
    user_codes: dict[str, int] = {}
    item_codes: dict[str, int] = {}
    users, items, lines, labels = array("q"), array("q"), array("q"), array("d")
    at_user, at_item, at_label = layout.positions
    for line, cells in _records(itertools.chain(head[layout.skipped :], text), layout, source):
        where = (source, line)
        users.append(user_codes.setdefault(_id(cells[at_user], "user", where), len(user_codes)))
        items.append(item_codes.setdefault(_id(cells[at_item], "item", where), len(item_codes)))
        labels.append(_label(cells[at_label], where))
        lines.append(line)
    if not labels:
        raise InputError(f"{source}: the file has a header but no rows.")
    rows = Rows(
        source, Ids(list(user_codes), np.array(users)), Ids(list(item_codes), np.array(items)), np.array(labels)
    )
    return ParsedFile(rows, layout.columns, np.array(lines))


def _records(text: Iterable[str], layout: _Layout, source: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the line it starts on."""
    reader = csv.reader(text, delimiter=layout.separator, skipinitialspace=True, strict=True)
    line = layout.skipped + 1
    try:
        for cells in reader:
            if "".join(cells).strip():
                if "".join(cells[layout.width :]).strip():
                    raise InputError(f"{source}, line {line}: {len(cells)} fields, but {layout.width} columns.")
                yield line, cells + [""] * (layout.width - len(cells))
            line = layout.skipped + reader.line_num + 1
            if line > MOST_ROWS:
                raise InputError(f"{source}: more than {MOST_ROWS:,} rows, which is the limit.")
    except csv.Error as error:
        raise InputError(f"{source}, line {line}: badly quoted or not text ({error}).") from None


def _with_header(head: list[str], source: str, stated: Stated) -> _Layout | None:
    """The header is the first line that names the most roles, if it names at least two."""
    named, number, separator = max(
        (
            (roles_named(_cells(line, separator), stated), number, separator)
            for number, line in enumerate(head, 1)
            for separator in _likely_separators(head)
        ),
        key=lambda candidate: candidate[0],
        default=(0, 0, ""),
    )
    if named < 2:
        return None
    header = _cells(head[number - 1], separator)
    positions = find_columns(header, stated, f"{source}, line {number}")
    return _Layout(separator, number, positions, len(header), describe_columns(header, positions))


def _without_header(head: list[str], source: str, stated: Stated) -> _Layout:
    if not "".join(head).strip(_SEPARATORS + "\r\n"):
        raise InputError(f"{source}: the file is empty.")
    if stated:
        raise InputError(f"{source}: no header with the columns {', '.join(stated.values())}.")
    separator = _likely_separators(head)[0]
    # A line with a single value is a title. A line with more is data, and is never passed over.
    for number, line in enumerate(head, 1):
        cells = _cells(line, separator)
        if sum(bool(cell.strip()) for cell in cells) > 1:
            if len(cells) >= 3 and re.search(r"[^\W\d]{2}", cells[2]):
                raise InputError(
                    f"{source}, line {number}: the label '{cells[2]}' is not a number. "
                    "If this line is a header, name the columns user, item and rating."
                )
            return _Layout(separator, number - 1, [0, 1, 2], max(len(cells), 3), "user, item, label by position")
    raise InputError(f"{source}, line 1: expected three columns: user, item and label.")


def _likely_separators(head: list[str]) -> list[str]:
    """Those that give three fields on at least half as many lines as the best one does."""
    fits = {separator: sum(len(_cells(line, separator)) >= 3 for line in head) for separator in _SEPARATORS}
    return [separator for separator, count in fits.items() if 2 * count >= max(fits.values())]


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True), [])


def _id(cell: str, role: str, where: tuple[str, int]) -> str:
    name = cell.strip()
    if 0 < len(name) <= LONGEST_ID:
        return name
    cause = f"is longer than {LONGEST_ID} characters" if name else "is missing"
    raise InputError(f"{where[0]}, line {where[1]}: the {role} id {cause}.")


def _label(cell: str, where: tuple[str, int]) -> float:
    cause = f"'{cell}' is not a number" if cell.strip() else "is missing"
    if "," in cell and re.fullmatch(r"\s*-?[1-9]\d{0,2},\d{3}\s*", cell):
        cause = f"'{cell}' could have a decimal comma or a thousands separator: use a decimal point"
    elif "_" not in cell:
        try:
            if math.isfinite(label := float(cell.replace(",", "."))):
                return label
        except ValueError:
            pass
    raise InputError(f"{where[0]}, line {where[1]}: the label {cause}.")
