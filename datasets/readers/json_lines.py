"""Reading a JSON object from each line."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import ID, ROLES
from mnar.datasets.readers.separators import COMMENT_MARK
from mnar.datasets.readers.table import LINES_INSPECTED, Table, gathered
from mnar.datasets.readers.wanted import Wanted

_OPENING = re.compile(r"""\s*(\[\s*)?\{\s*["']|\s*\[\s*(["[]|\d+,)""")
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)  # ids stay as they are written
_ADVICE = "Write an object on each line, as pandas' to_json(orient='records', lines=True) does."


def is_json(head: list[str]) -> bool:
    return bool(_OPENING.match("".join(line[:100] for line in head if not COMMENT_MARK.match(line))))


def read_json_lines(head: list[str], rest: Iterable[str], source: str, wanted: Wanted) -> Table:
    if wanted.reads_every_column:  # a key may first appear on any line
        head = [*head, *rest]
    records = [record for _, record in _records(head, source, Counter())]
    keys = list(dict.fromkeys(key for record in records for key in record))
    first_rows = [[str(record.get(key, "")) for key in keys] for record in records[:LINES_INSPECTED]]
    columns = wanted.under(keys, first_rows, source)
    key_of, passed_over = {role: keys[at] for role, at in columns.positions.items()}, Counter[str]()
    rows = (
        (line, [_text(record.get(key), role, key, source, line) for role, key in key_of.items()])
        for line, record in _records(itertools.chain(head, rest), source, passed_over)
    )
    return Table(source, gathered(rows, list(columns.positions), source), str(columns), passed_over, columns=columns)


def _records(lines: Iterable[str], source: str, passed_over: Counter[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, line in enumerate(lines, 1):
        if not line.strip() or COMMENT_MARK.match(line):
            passed_over["comments" if line.strip() else "empty lines"] += 1
            continue
        try:
            record = _DECODER.decode(line)
        except ValueError:
            record = None
        if not isinstance(record, dict):
            raise InputError(f"{source}, line {number}: this is not one JSON object. {_ADVICE}")
        yield number, record


def _text(value: object, role: str, key: str, source: str, line: int) -> str:
    if not isinstance(value, list | dict):
        return "" if value is None else str(value)
    if role in (*ROLES, ID):
        raise InputError(
            f"{source}, line {line}: '{key}' holds several values, "
            f"but each line must describe one user-item pair. {_ADVICE}"
        )
    return json.dumps(value, ensure_ascii=False)
