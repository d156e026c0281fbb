"""Reads the two layouts that have one line for each user: a matrix of labels, and lists of clicked items."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_number, means_missing, parse_number, why_not_a_number
from mnar.datasets.readers.columns import ROLES, count_named_roles, is_user_heading
from mnar.datasets.readers.limits import require_within_row_limit
from mnar.datasets.readers.separators import Line, cells_of, choose_separator, is_comment, trimmed
from mnar.datasets.readers.table import Table, cells_from_rows

_USER_IDS = "users' ids"  # one of the things that a matrix's first column may hold, in words
_LONGEST_CHANCE_RUN = 7  # more numbers than this do not rise in turn by chance
_LIST_OF_NUMBERS = re.compile(r"\[?[\d\s,]*\]?")  # "3 17 42" or "[3, 17, 42]"


def read_matrix(head: list[str], rest: Iterable[str], source: str, unrated: float | str | None) -> Table:
    """Read a text file that holds a user-by-item matrix into a table with a row for each rated user-item pair.

    A header may hold the items' ids, and the first column the users'. Without ids, they are numbered from 0. `head`
    holds the file's first lines, and `rest` the others.
    """
    skipped = Counter[str]()
    lines = _matrix_lines(itertools.chain(head, rest), choose_separator(head), source, skipped)
    top = list(itertools.islice(lines, len(head)))
    if len(top) < 2:
        raise InputError(f"{source}: a matrix needs a line for each user, with a cell for each item.")
    first, *below = [cells for _, cells in top]
    header = []
    if _is_matrix_header(first, below, unrated):
        header, top = first, top[1:]
    if count_named_roles(header, {}) == 3:
        raise InputError(f"{source}: the header names user, item and label, so the file is not a matrix.")
    width = max(len(cells) for _, cells in top)
    matrix = _parse_matrix(itertools.chain(top, lines), width, source, unrated)

    first_column = _describe_first_column(matrix, header, source, unrated)
    ratings = matrix.values[:, 1:] if first_column else matrix.values
    n_rows, n_items = ratings.shape
    details = [f"a matrix of {n_rows:,} × {n_items:,}"]
    numbered = {}
    if first_column:
        details.append(f"its first column holds {first_column}")
    if first_column == _USER_IDS:
        user_ids = matrix.first_cells
    else:
        user_ids = list(map(str, matrix.row_numbers))
        numbered["user"] = matrix.height
    if header:
        item_ids = _item_ids_in_header(header, n_items, width, source)
        details.append("its header holds items' ids")
    else:
        item_ids = list(map(str, range(n_items)))
        numbered["item"] = n_items

    users, items = np.nonzero(~np.isnan(ratings))
    if not len(users):
        raise InputError(f"{source}: no cell of the matrix is rated.")
    skipped["unrated cells"] = ratings.size - len(users)
    cells = {"user": _id_column(users, user_ids), "item": _id_column(items, item_ids), "label": ratings[users, items]}
    frame = pd.DataFrame(cells, index=np.array(matrix.lines)[users])
    return Table(source, frame, ", ".join(details), skipped, numbered=numbered)


@dataclass(frozen=True)
class _Matrix:
    """A parsed user-by-item matrix file without its blank rows, whose first column may hold ids or ratings."""

    lines: list[int]  # each row's line in the file
    row_numbers: list[int]  # each row's position among all rows. Without ids, a blank row is a user who rated nothing
    height: int  # the number of rows, with the blank ones
    first_cells: list[str]  # the text of each row's first cell
    values: Floats  # each cell as `_parse_rating` reads it. The first column may turn out to hold ids


def _matrix_lines(text: Iterable[str], separator: str, source: str, skipped: Counter[str]) -> Iterator[Line]:
    """Yield (line number, fields) for each line of a matrix file, counting titles, comments and blanks in `skipped`."""
    has_started = False
    for number, line in enumerate(text, 1):
        cells = cells_of(line.strip("\r\n "), separator, f"{source}, line {number}")
        is_title = not has_started and len(trimmed(cells)) <= 1 and not any(map(is_number, cells))
        if not cells or is_comment(line) or is_title:
            skipped["titles, comments and empty lines"] += 1
        else:
            has_started = True
            yield number, [cell.strip() for cell in cells]


def _is_matrix_header(first: list[str], rows: list[list[str]], unrated: float | str | None) -> bool:
    """Whether the first line of a user-by-item matrix is a header of item ids, rather than a user's ratings.

    It is if it starts with a name such as user, or if its other cells look like ids.
    """
    ratings = np.array([_parse_rating(cell, unrated) for row in rows for cell in row[1:]])
    return is_user_heading(first[0]) or _look_like_ids(trimmed(first[1:]), ratings)


def _parse_matrix(rows: Iterable[Line], width: int, source: str, unrated: float | str | None) -> _Matrix:
    """Parse the lines of a user-by-item matrix as ratings, and refuse a wrong width or an unreadable rating.

    A row's first cell may be unreadable, since it may be an id.
    """
    lines, row_numbers, first_cells, values = [], [], [], list[Floats]()
    for row_number, (line, cells) in enumerate(rows):
        if not any(cells):
            continue
        if len(cells) != width:
            raise InputError(
                f"{source}, line {line}: this line has {len(cells)} cells, but the matrix has {width} columns."
            )
        require_within_row_limit((len(values) + 1) * width, f"{source}, counting a row for each cell")
        ratings = {cell: _parse_rating(cell, unrated) for cell in set(cells)}
        if unreadable := [cell for cell in cells[1:] if ratings[cell] == np.inf]:
            raise InputError(f"{source}, line {line}: the label {why_not_a_number(unreadable[0])}.")
        lines.append(line)
        row_numbers.append(row_number)
        first_cells.append(cells[0])
        values.append(np.array([ratings[cell] for cell in cells]))
    return _Matrix(lines, row_numbers, row_number + 1, first_cells, np.array(values).reshape(-1, width))


def _parse_rating(cell: str, unrated: float | str | None) -> float:
    """Parse a matrix's entry as a rating. Return NaN if it means unrated, and infinity if it cannot be read."""
    number = parse_number(cell)
    is_unrated = unrated in (cell, number) or (isinstance(unrated, str) and number == parse_number(unrated))
    if means_missing(cell) or is_unrated:
        return np.nan
    return np.inf if np.isnan(number) else number


def _describe_first_column(matrix: _Matrix, header: list[str], source: str, unrated: float | str | None) -> str:
    """Work out what a rating matrix's first column holds: user ids or rating counts, in words, or "" for ratings."""
    first, ratings = matrix.values[:, 0], matrix.values[:, 1:]
    counts = (~np.isnan(ratings)).sum(axis=1)
    if [parse_number(cell) for cell in matrix.first_cells] == counts.tolist():  # as in Jester
        return "each user's number of ratings"
    width = matrix.values.shape[1]
    header_announces_ids = bool(header) and (len(header) < width or not header[0] or is_user_heading(header[0]))
    if header_announces_ids or _look_like_ids(matrix.first_cells, ratings):
        is_repeat = pd.Index(matrix.first_cells).duplicated()
        if is_repeat.any():
            raise InputError(f"{source}, line {matrix.lines[is_repeat.argmax()]}: this user already has a row.")
        return _USER_IDS
    is_rated = ~np.isnan(first)
    if np.isinf(first).any() or (is_rated.any() and _off_the_scale(first[is_rated], ratings).mean() > 0.1):
        hint = "" if unrated is not None else ", or set unrated to the value that stands for no rating"
        raise InputError(
            f"{source}: the first column holds neither ratings nor an id for each user. Remove that column{hint}."
        )
    return ""


def _look_like_ids(cells: Sequence[str], ratings: Floats) -> bool:
    """Whether the values in a matrix's first row or column look like ids, rather than like its `ratings`.

    They must all differ, and be words, or whole numbers that count up or lie mostly off the ratings' scale.
    """
    if len(set(cells)) < max(len(cells), 2) or not all(cells):
        return False
    numbers = np.array([parse_number(cell) for cell in cells])
    if np.isnan(numbers).mean() > 0.5:
        return True
    steps = np.diff(numbers)
    counts_up = len(cells) > 2 and ((steps == 1).all() or ((steps > 0).all() and len(cells) > _LONGEST_CHANCE_RUN))
    return not (numbers % 1).any() and bool(counts_up or _off_the_scale(numbers, ratings).mean() > 0.5)


def _off_the_scale(numbers: Floats, ratings: Floats) -> Mask:
    """Return a mask of the `numbers` that lie outside the range of `ratings`."""
    ratings = ratings[np.isfinite(ratings)]
    is_off: Mask = (numbers < ratings.min(initial=np.inf)) | (numbers > ratings.max(initial=-np.inf))
    return is_off


def _item_ids_in_header(header: list[str], n_items: int, width: int, source: str) -> list[str]:
    """Return the item ids in a matrix's header, its last `n_items` fields. Refuse duplicates or a wrong count."""
    ids = header[-n_items:]
    if len(header) not in (n_items, width) or len(set(ids)) < n_items:
        raise InputError(f"{source}: the header needs a different id for each of the {n_items:,} items.")
    return ids


def _id_column(positions: Indices, ids: list[str]) -> "pd.Categorical[str]":
    """Return `ids[position]` for each of `positions` as a categorical column, which stores each id only once."""
    return pd.Categorical.from_codes(positions, pd.Index(ids, dtype=object))


def read_item_lists(head: list[str], rest: Iterable[str], source: str) -> Table:
    """Read a file whose lines are "user item item …" into a table with an unlabelled row for each user-item pair."""
    skipped = Counter[str]()
    pairs = _pairs_in_lists(itertools.chain(head, rest), choose_separator(head, width=2), source, skipped)
    return Table(source, cells_from_rows(pairs, ROLES[:2], source), "item lists, all positive", skipped)


def _pairs_in_lists(
    text: Iterable[str], separator: str, source: str, skipped: Counter[str]
) -> Iterator[tuple[int, tuple[str, str]]]:
    """Yield (line number, (user, item)) for each item on lines of the form "user item item …".

    Lines that give no pair are counted in `skipped`.
    """
    seen_users: set[str] = set()
    for number, line in enumerate(text, 1):
        where = f"{source}, line {number}"
        cells = [cell.strip() for cell in cells_of(line, separator, where)]
        if not any(cells) or is_comment(line):
            skipped["empty lines and comments"] += 1
        elif not seen_users and is_user_heading(cells[0]):
            skipped["headers"] += 1
        else:
            user = cells[0].removesuffix(":")
            items = [item for cell in cells[1:] for item in _items_in_cell(cell)]
            if user in seen_users:
                raise InputError(
                    f"{where}: the user {user} already has a line, but item lists need exactly one line for each user."
                )
            seen_users.add(user)
            skipped["users without items"] += 0 if items else 1
            for item in items:
                yield number, (user, item)


def _items_in_cell(cell: str) -> list[str]:
    """Split a field such as "[3, 17]" into item ids. A field that is not a list of numbers is a single id."""
    return re.findall(r"\d+", cell) if _LIST_OF_NUMBERS.fullmatch(cell) else [cell]
