"""Reading a file with one line for each user: a matrix of labels, or lists of clicked items."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_nothing, is_number, number_in, why_no_number
from mnar.datasets.readers.columns import ROLES, names_a_user, roles_named
from mnar.datasets.readers.limits import require_few_enough
from mnar.datasets.readers.separators import cells_of, choose_separator, filled, is_comment
from mnar.datasets.readers.table import Table, gathered

_USER_IDS = "users' ids"
_LONGEST_CHANCE_RUN = 7  # more numbers than this do not rise in turn by chance
_LIST_OF_NUMBERS = re.compile(r"\[?[\d\s,]*\]?")


@dataclass(frozen=True)
class _Grid:
    """The rows that are not blank."""

    lines: list[int]
    places: list[int]  # among all rows: without ids, a blank row is a user who rated nothing
    height: int
    first_cells: list[str]
    values: Floats  # NaN where there is no rating. The first column may turn out to hold ids


def read_matrix(head: list[str], rest: Iterable[str], source: str, unrated: float | str | None) -> Table:
    passed_over = Counter[str]()
    records = _records(itertools.chain(head, rest), choose_separator(head), source, passed_over)
    top = list(itertools.islice(records, len(head)))
    if len(top) < 2:
        raise InputError(f"{source}: a matrix needs a line for each user, with a cell for each item.")
    header = top.pop(0)[1] if _is_header(top[0][1], [cells for _, cells in top[1:]], unrated) else []
    if roles_named(header, {}) == 3:
        raise InputError(f"{source}: the header names user, item and label, so the file is not a matrix.")
    width = max(len(cells) for _, cells in top)
    grid = _grid(itertools.chain(top, records), width, source, unrated)
    first_column = _first_column(grid, header, source, unrated)
    values = grid.values[:, 1:] if first_column else grid.values
    details, numbered = [f"a matrix of {len(values):,} × {values.shape[1]:,}"], {}
    if first_column:
        details.append(f"its first column holds {first_column}")
    if first_column == _USER_IDS:
        user_ids = grid.first_cells
    else:
        user_ids, numbered["user"] = list(map(str, grid.places)), grid.height
    if header:
        item_ids = _item_ids(header, values.shape[1], grid.values.shape[1], source)
        details.append("its header holds items' ids")
    else:
        item_ids, numbered["item"] = list(map(str, range(values.shape[1]))), values.shape[1]

    users, items = np.nonzero(~np.isnan(values))
    if not len(users):
        raise InputError(f"{source}: no cell of the matrix is rated.")
    passed_over["unrated cells"] = values.size - len(users)
    cells = {"user": _column(users, user_ids), "item": _column(items, item_ids), "label": values[users, items]}
    frame = pd.DataFrame(cells, index=np.array(grid.lines)[users])
    return Table(source, frame, ", ".join(details), passed_over, numbered=numbered)


def _column(codes: Indices, ids: list[str]) -> "pd.Categorical[str]":
    return pd.Categorical.from_codes(codes, pd.Index(ids, dtype=object))


def _records(
    text: Iterable[str], separator: str, source: str, passed_over: Counter[str]
) -> Iterator[tuple[int, list[str]]]:
    has_started = False
    for number, line in enumerate(text, 1):
        cells = cells_of(line.strip("\r\n "), separator, f"{source}, line {number}")
        is_title = not has_started and len(filled(cells)) <= 1 and not any(map(is_number, cells))
        if not cells or is_comment(line) or is_title:
            passed_over["titles, comments and empty lines"] += 1
        else:
            has_started = True
            yield number, [cell.strip() for cell in cells]


def _rating(cell: str, unrated: float | str | None) -> float:
    """NaN for no rating, and infinity for a cell that cannot be read."""
    number = number_in(cell)
    if is_nothing(cell) or unrated in (cell, number) or (isinstance(unrated, str) and number == number_in(unrated)):
        return np.nan
    return np.inf if np.isnan(number) else number


def _grid(records: Iterable[tuple[int, list[str]]], width: int, source: str, unrated: float | str | None) -> _Grid:
    lines, places, first_cells, rows = [], [], [], list[Floats]()
    for place, (line, cells) in enumerate(records):
        if not any(cells):
            continue
        if len(cells) != width:
            raise InputError(
                f"{source}, line {line}: this line has {len(cells)} cells, but the matrix has {width} columns."
            )
        require_few_enough((len(rows) + 1) * width, f"{source}, counting a row for each cell")
        ratings = {cell: _rating(cell, unrated) for cell in set(cells)}
        if unreadable := [cell for cell in cells[1:] if ratings[cell] == np.inf]:
            raise InputError(f"{source}, line {line}: the label {why_no_number(unreadable[0])}.")
        lines.append(line)
        places.append(place)
        first_cells.append(cells[0])
        rows.append(np.array([ratings[cell] for cell in cells]))
    return _Grid(lines, places, place + 1, first_cells, np.array(rows).reshape(-1, width))


def _is_header(first: list[str], rows: list[list[str]], unrated: float | str | None) -> bool:
    ratings = np.array([_rating(cell, unrated) for row in rows for cell in row[1:]])
    return names_a_user(first[0]) or _are_ids(filled(first[1:]), ratings)


def _are_ids(cells: Sequence[str], ratings: Floats) -> bool:
    """All differ; and they are words, or rise as ratings would not, or are mostly off the ratings' scale."""
    if len(set(cells)) < max(len(cells), 2) or not all(cells):
        return False
    numbers = np.array([number_in(cell) for cell in cells])
    if np.isnan(numbers).mean() > 0.5:
        return True
    steps = np.diff(numbers)
    counts_up = len(cells) > 2 and ((steps == 1).all() or ((steps > 0).all() and len(cells) > _LONGEST_CHANCE_RUN))
    return not (numbers % 1).any() and bool(counts_up or _off_the_scale(numbers, ratings).mean() > 0.5)


def _off_the_scale(numbers: Floats, ratings: Floats) -> Mask:
    ratings = ratings[np.isfinite(ratings)]
    is_off: Mask = (numbers < ratings.min(initial=np.inf)) | (numbers > ratings.max(initial=-np.inf))
    return is_off


def _first_column(grid: _Grid, header: list[str], source: str, unrated: float | str | None) -> str:
    """What it holds, unless that is ratings."""
    first, ratings = grid.values[:, 0], grid.values[:, 1:]
    counts = (~np.isnan(ratings)).sum(axis=1)
    if [number_in(cell) for cell in grid.first_cells] == counts.tolist():  # as in Jester
        return "each user's number of ratings"
    is_announced = bool(header) and (len(header) < grid.values.shape[1] or not header[0] or names_a_user(header[0]))
    if is_announced or _are_ids(grid.first_cells, ratings):
        if (repeated := pd.Index(grid.first_cells).duplicated()).any():
            raise InputError(f"{source}, line {grid.lines[repeated.argmax()]}: this user already has a row.")
        return _USER_IDS
    rated = ~np.isnan(first)
    if np.isinf(first).any() or (rated.any() and _off_the_scale(first[rated], ratings).mean() > 0.1):
        hint = "" if unrated is not None else ", or set unrated to the value that stands for no rating"
        raise InputError(
            f"{source}: the first column holds neither ratings nor an id for each user. Remove that column{hint}."
        )
    return ""


def _item_ids(header: list[str], n_items: int, width: int, source: str) -> list[str]:
    ids = header[-n_items:]
    if len(header) not in (n_items, width) or len(set(ids)) < n_items:
        raise InputError(f"{source}: the header needs a different id for each of the {n_items:,} items.")
    return ids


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
