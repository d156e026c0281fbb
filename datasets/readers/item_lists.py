"""Reading a line for each user: the user's id, and then the items that the user clicked."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import ROLES, names_a_user
from mnar.datasets.readers.separators import cells_of, choose_separator, is_comment
from mnar.datasets.readers.table import Table, gathered

_LIST_OF_NUMBERS = re.compile(r"\[?[\d\s,]*\]?")


def read_item_lists(head: list[str], rest: Iterable[str], source: str) -> Table:
    passed_over = Counter[str]()
    pairs = _pairs(itertools.chain(head, rest), choose_separator(head, width=2), source, passed_over)
    return Table(source, gathered(pairs, ROLES[:2], source), "item lists, all positive", passed_over)


def _pairs(
    text: Iterable[str], separator: str, source: str, passed_over: Counter[str]
) -> Iterator[tuple[int, tuple[str, str]]]:
    seen: set[str] = set()
    for number, line in enumerate(text, 1):
        where = f"{source}, line {number}"
        cells = [cell.strip() for cell in cells_of(line, separator, where)]
        if not any(cells) or is_comment(line):
            passed_over["empty lines and comments"] += 1
        elif not seen and names_a_user(cells[0]):
            passed_over["headers"] += 1
        else:
            user, items = cells[0].removesuffix(":"), [item for cell in cells[1:] for item in _items_in(cell)]
            if user in seen:
                raise InputError(
                    f"{where}: the user {user} already has a line, but item lists need exactly one line for each user."
                )
            seen.add(user)
            passed_over["users without items"] += not items
            yield from ((number, (user, item)) for item in items)


def _items_in(cell: str) -> list[str]:
    return re.findall(r"\d+", cell) if _LIST_OF_NUMBERS.fullmatch(cell) else [cell]
