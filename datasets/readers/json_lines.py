"""Reads a file that has a JSON object on each line. The objects' keys serve as its header."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import ID, ROLES
from mnar.datasets.readers.separators import COMMENT_MARK
from mnar.datasets.readers.table import LINES_INSPECTED, Table, cells_from_rows
from mnar.datasets.readers.wanted import WantedColumns

_JSON_START = re.compile(r"""\s*(\[\s*)?\{\s*["']|\s*\[\s*(["[]|\d+,)""")  # {"user or [{"user or ["a or [[ or [12,
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # ids stay as they are written
_ADVICE = "Write an object on each line, as pandas' to_json(orient='records', lines=True) does."


def is_json(head: list[str]) -> bool:
    """Whether a file's first lines look like JSON of any kind, whether or not it is JSON Lines."""
    return bool(_JSON_START.match("".join(line[:100] for line in head if not COMMENT_MARK.match(line))))


def read_json_lines(head: list[str], rest: Iterable[str], source: str, wanted: WantedColumns) -> Table:
    """Read a JSON Lines file into a `Table`, with its objects' keys as the column names.

    Only the wanted keys are read. `head` holds the file's first lines, and `rest` the others.
    """
    if wanted.reads_every_column:  # a key may first appear on any line
        head = [*head, *rest]
    records = [record for _, record in _parse_lines(head, source, Counter())]
    keys = list(dict.fromkeys(key for record in records for key in record))
    first_rows = [[str(record.get(key, "")) for key in keys] for record in records[:LINES_INSPECTED]]
    columns = wanted.find_in_header(keys, first_rows, source)
    key_by_role = {role: keys[position] for role, position in columns.positions.items()}
    skipped = Counter[str]()
    rows = (
        (line, [_cell_text(record.get(key), role, key, source, line) for role, key in key_by_role.items()])
        for line, record in _parse_lines(itertools.chain(head, rest), source, skipped)
    )
    return Table(source, cells_from_rows(rows, list(columns.positions), source), str(columns), skipped, columns=columns)


def _parse_lines(lines: Iterable[str], source: str, skipped: Counter[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield the line number and parsed object of each line of JSON Lines, counting comments and blanks in `skipped`."""
    for number, line in enumerate(lines, 1):
        if not line.strip() or COMMENT_MARK.match(line):
            skipped["comments" if line.strip() else "empty lines"] += 1
            continue
        try:
            record = _DECODER.decode(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{source}, line {number}: this is not one JSON object. {_ADVICE}")
        yield number, record


def _cell_text(value: object, role: str, key: str, source: str, line: int) -> str:
    """Convert a JSON value to text. A list or an object is written as JSON, or refused if it is an id or a label."""
    if not isinstance(value, list | dict):
        return "" if value is None else str(value)
    if role in (*ROLES, ID):
        raise InputError(
            f"{source}, line {line}: '{key}' holds several values, "
            f"but each line must describe one user-item pair. {_ADVICE}"
        )
    return json.dumps(value, ensure_ascii=False)
