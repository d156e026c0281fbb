"""Without a header, user, item and label are taken by position. These are the layouts that this would misread."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, is_nothing, is_number, number_in
from mnar.datasets.readers.columns import AS_CLICKS, ROLES
from mnar.datasets.readers.separators import filled
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import numbers_or_nan

_FEWEST_ROWS = 4  # to tell a layout by
_FEWEST_FOR_A_PATTERN = 20
_WIDEST_OF_PAIRS = 8  # up to here a row per pair is likely, so columns must be more alike
_EARLIEST_TIME = 1e8  # in seconds since 1970
_LISTS = 'layout = "item-lists"'


def is_numbering(cells: Sequence[str]) -> bool:
    """0, 1, 2 and so on, as pandas heads columns that have no names."""
    return len(names := filled(cells)) >= 2 and names == [str(at) for at in range(len(names))]


def require_a_row_per_pair(rows: Sequence[Sequence[str]], source: str) -> None:
    otherwise = "If each line does hold one user-item pair, add a header that names user, item and rating."
    rows = [[row[0], *row[1].split()] if len(row) == 2 else row for row in rows]  # a tab may set the user apart
    if _look_like_lists(rows):
        raise InputError(
            f"{source}: the file looks like item lists, with a user and then all of that user's items on each line. "
            f"Describe it in a dataset.toml with {_LISTS}. {otherwise}"
        )
    if looks_like_a_row_per_user(rows):
        raise InputError(
            f"{source}: the file looks like a user-by-item matrix. Describe it in a dataset.toml with "
            'layout = "matrix", and set unrated to the value that stands for no rating. '
            f"If the cells are item ids, use {_LISTS} instead. {otherwise}"
        )


def looks_like_a_row_per_user(rows: Sequence[Sequence[str]]) -> bool:
    """Its columns from the second on hold numbers of one kind, where an item's id and a label would differ."""
    width = max(map(len, rows), default=0)
    if width < 4 or len(rows) < _FEWEST_ROWS:
        return False
    cells = [[*row[1:], *[""] * (width - len(row))] for row in rows]
    values = np.array([[-np.inf if is_nothing(cell) else number_in(cell) for cell in row] for row in cells])
    if np.isnan(values).any():
        return False
    low, high = np.quantile(values, [0.25, 0.75], axis=0, method="nearest")
    like_the_next = (low[:-1] <= high[1:]) & (low[1:] <= high[:-1])
    if width > _WIDEST_OF_PAIRS:
        return bool(like_the_next.mean() > 0.6 and (like_the_next[0] or _has_no_ids(values[:, 0])))
    largest = np.abs(np.nan_to_num(values, neginf=0)).max(axis=0)
    most_growth = 4 if (values[:, :-1] < values[:, 1:]).all() else 1.7  # sorted lists start small
    like_the_next &= (largest[:-1] <= 1.7 * largest[1:]) & (largest[1:] <= most_growth * largest[:-1])
    return bool(like_the_next.mean() > 0.6 and like_the_next[0])


def _has_no_ids(values: Floats) -> bool:
    return bool((values < 0).any() or (values % 1).any() or len(np.unique(values)) <= 6)


def _look_like_lists(rows: Sequence[Sequence[str]]) -> bool:
    """Lines of many lengths, each of another user."""
    if len(rows) < _FEWEST_ROWS or len({row[0] for row in rows}) < len(rows):
        return False
    if sum("" in filled(row) for row in rows) > len(rows) / 10:  # a list has no gaps
        return False
    lengths = Counter(len(filled(row)) for row in rows)
    if len(rows) - max(lengths.values()) < max(2, len(rows) / 10):
        return False
    thirds = {row[2].strip() for row in rows if len(row) > 2}
    are_ids = len(thirds) > 11 and all(cell.isdecimal() or not is_number(cell) for cell in thirds)
    return min(lengths) <= 2 or are_ids


def without_first_lines_that_are_no_rows(tables: list[Table]) -> list[Table]:
    """A line of sizes, or the header 0,1,2. That could be a rating too, so the other rows must tell."""
    tables = [_without_sizes(table) for table in tables]
    numbered = [_starts_with_numbering(table) for table in tables]
    if not any(numbered):
        return tables
    others = pd.concat([table.cells.iloc[int(skip) :] for table, skip in zip(tables, numbered, strict=True)])
    is_header = sum(numbered) > 1 or _is_foreign(tables[numbered.index(True)].cells.iloc[0], others)
    return [_settled(table, is_header) if doubted else table for table, doubted in zip(tables, numbered, strict=True)]


def _first_row(table: Table) -> Mask:
    return np.equal(np.arange(len(table)), 0)


def _without_sizes(table: Table) -> Table:
    """Matrix Market's coordinate files start with their numbers of users, items and rows."""
    if (
        not table.guess
        or not table.has_labels
        or as_text(table.cells["label"].iloc[0]) != str(len(table) - 1)
        or len(table) < _FEWEST_FOR_A_PATTERN
    ):
        return table
    is_largest = not (numbers_or_nan(table.cells["label"])[1:] >= len(table) - 1).any()
    return table.without(_first_row(table), "lines of sizes") if is_largest else table


def _starts_with_numbering(table: Table) -> bool:
    if not table.guess or table.unit != "line" or len(table) < 2:
        return False
    return all(as_text(table.cells[role].iloc[0]) == str(at) for role, at in table.guess.positions.items())


def _is_foreign(row: "pd.Series[str]", others: pd.DataFrame) -> bool:
    user, item, *label = (others[role].astype(str).str.strip() == row[role].strip() for role in ROLES if role in row)
    has_no_known_id = not user.any() and not item.any()
    return has_no_known_id or not all(each.any() for each in label) or bool((user & item).any())


def _settled(table: Table, is_header: bool) -> Table:
    if is_header:
        return table.without(_first_row(table), "numbered headers")
    warning = f"{table.place(0)} is read as a rating. If 0,1,2 is a header, change it to user,item,rating."
    if not table.has_labels:
        warning = f"{table.place(0)} is read as a click. If 0,1 is a header, change it to user,item."
    return table.warning_of(warning)


def require_likely_columns(table: Table, *, is_log: bool) -> None:
    if table.guess and not table.has_labels:
        _require_items(table)
    if not table.guess or not table.guess.is_guess:
        return
    at, first = table.guess.positions, table.cells.head(1000)
    if (numbers_or_nan(first["label"]) >= _EARLIEST_TIME).all():
        raise InputError(
            f"{table.source}: column {at['label'] + 1} holds times or ids, so it cannot be the label. {AS_CLICKS} "
            "Otherwise give each column's position (counted from 1): --columns user=N,item=N,label=N"
        )
    if is_log and len(table) >= _FEWEST_FOR_A_PATTERN and table.cells["user"].is_unique:
        raise InputError(
            f"{table.source}: column {at['user'] + 1} differs in every row, so it does not look like the users of a "
            f"log. If each line is one user's list of items, describe the file in a dataset.toml with {_LISTS}. If "
            "that column holds row names, give the positions of the others, such as --columns user=2,item=3,label=4"
        )


def _require_items(table: Table) -> None:
    """Two columns without names could as well be users and their ratings."""
    values = np.unique(numbers_or_nan(table.cells["item"]))
    if ((values >= 0) & (values <= 5)).all():
        raise InputError(
            f"{table.source}: the file has no label column, and its items look like ratings. Expected three columns: "
            "user, item and label. If each row is a click, add a header that names user and item."
        )


def doubt_about_columns(table: Table) -> str:
    """What to check before any advice about the label is followed."""
    if not table.guess or not table.guess.is_guess:
        return ""
    return (
        f" No header names the label, so column {table.guess.positions['label'] + 1} was read as the label. If "
        "another column holds the label, give each column's position (counted from 1): "
        "--columns user=N,item=N,label=N."
    )
