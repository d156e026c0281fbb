"""Catches the files that would be misread when user, item and label are taken by position, for want of a header.

Those are matrices, item lists, files whose first line is not a row, and files with their columns in another order.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, is_number, means_missing, parse_number
from mnar.datasets.readers.columns import CLICKS_ADVICE, ROLES
from mnar.datasets.readers.separators import trimmed
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import numbers_or_nan

_FEWEST_ROWS_FOR_A_LAYOUT = 4
_FEWEST_ROWS_FOR_A_PATTERN = 20
_WIDEST_OF_PAIRS = 8  # up to this many columns a row per pair is likely, so a matrix's columns must be more alike
_EARLIEST_TIME = 1e8  # in seconds since 1970
_LISTS_SETTING = 'layout = "item-lists"'


def require_a_row_per_pair(rows: Sequence[Sequence[str]], source: str) -> None:
    """Refuse a file that seems to have a line per user (a matrix or item lists), not a line per user-item pair.

    The file's first rows decide, and the error says how to describe such a file.
    """
    otherwise = "If each line does hold one user-item pair, add a header that names user, item and rating."
    rows = [[row[0], *row[1].split()] if len(row) == 2 else row for row in rows]  # a tab may set the user apart
    if _look_like_item_lists(rows):
        raise InputError(
            f"{source}: the file looks like item lists, with a user and then all of that user's items on each line. "
            f"Describe it in a dataset.toml with {_LISTS_SETTING}. {otherwise}"
        )
    if looks_like_a_row_per_user(rows):
        raise InputError(
            f"{source}: the file looks like a user-by-item matrix. Describe it in a dataset.toml with "
            'layout = "matrix", and set unrated to the value that stands for no rating. '
            f"If the cells are item ids, use {_LISTS_SETTING} instead. {otherwise}"
        )


def _look_like_item_lists(rows: Sequence[Sequence[str]]) -> bool:
    """Whether each line seems to be a user and then that user's items: lengths vary, and no user repeats."""
    if len(rows) < _FEWEST_ROWS_FOR_A_LAYOUT or len({row[0] for row in rows}) < len(rows):
        return False
    if sum("" in trimmed(row) for row in rows) > len(rows) / 10:  # a list has no gaps
        return False
    lengths = Counter(len(trimmed(row)) for row in rows)
    if len(rows) - max(lengths.values()) < max(2, len(rows) / 10):  # nearly all have the same length
        return False
    third_cells = {row[2].strip() for row in rows if len(row) > 2}
    # Ratings from 0 to 10 have eleven values at most.
    are_ids = len(third_cells) > 11 and all(cell.isdecimal() or not is_number(cell) for cell in third_cells)
    return min(lengths) <= 2 or are_ids


def looks_like_a_row_per_user(rows: Sequence[Sequence[str]]) -> bool:
    """Whether a file's lines look like a user-by-item matrix, or like item lists that are all of one length.

    They do if the columns from the second on hold numbers of one kind. In a row for each pair, the item's id and the
    label would differ in kind.
    """
    width = max(map(len, rows), default=0)
    if width < 4 or len(rows) < _FEWEST_ROWS_FOR_A_LAYOUT:
        return False
    padded = [[*row[1:], *[""] * (width - len(row))] for row in rows]
    values = np.array([[-np.inf if means_missing(cell) else parse_number(cell) for cell in row] for row in padded])
    if np.isnan(values).any():
        return False
    low, high = np.quantile(values, [0.25, 0.75], axis=0, method="nearest")
    is_like_next = (low[:-1] <= high[1:]) & (low[1:] <= high[:-1])  # the two columns' middle halves overlap
    if width > _WIDEST_OF_PAIRS:
        return bool(is_like_next.mean() > 0.6 and (is_like_next[0] or _cannot_be_ids(values[:, 0])))
    largest = np.abs(np.nan_to_num(values, neginf=0)).max(axis=0)
    most_growth = 4 if (values[:, :-1] < values[:, 1:]).all() else 1.7  # sorted lists start small
    is_like_next &= (largest[:-1] <= 1.7 * largest[1:]) & (largest[1:] <= most_growth * largest[:-1])
    return bool(is_like_next.mean() > 0.6 and is_like_next[0])


def _cannot_be_ids(values: Floats) -> bool:
    """Whether a column has a negative number, a fraction, or too few distinct values to hold ids."""
    return bool((values < 0).any() or (values % 1).any() or len(np.unique(values)) <= 6)


def is_numbered_header(cells: Sequence[str]) -> bool:
    """Whether a line is the header 0, 1, 2, … that pandas writes above columns that have no names."""
    names = trimmed(cells)
    return len(names) >= 2 and names == [str(position) for position in range(len(names))]


def without_non_data_first_rows(tables: list[Table]) -> list[Table]:
    """Drop each file's first row if it is not data, but a Matrix Market size line or pandas' default header 0,1,2.

    0,1,2 could be a rating too. It is a header if several tables start with it, or if it does not fit the other rows.
    """
    tables = [_without_line_of_sizes(table) for table in tables]
    in_doubt = [_starts_with_0_1_2(table) for table in tables]
    if not any(in_doubt):
        return tables
    other_rows = pd.concat([table.cells.iloc[int(skip) :] for table, skip in zip(tables, in_doubt, strict=True)])
    doubtful_row = tables[in_doubt.index(True)].cells.iloc[0]
    is_header = sum(in_doubt) > 1 or _is_probably_header(doubtful_row, other_rows)
    return [
        _drop_or_warn_of_0_1_2(table, is_header) if is_in_doubt else table
        for table, is_in_doubt in zip(tables, in_doubt, strict=True)
    ]


def _without_line_of_sizes(table: Table) -> Table:
    """Drop a file's first row if it is not data but the counts of users, items and rows, as in Matrix Market files."""
    if (
        not table.positional_columns
        or not table.has_labels
        or as_text(table.cells["label"].iloc[0]) != str(len(table) - 1)
        or len(table) < _FEWEST_ROWS_FOR_A_PATTERN
    ):
        return table
    is_largest = not (numbers_or_nan(table.cells["label"])[1:] >= len(table) - 1).any()
    return table.without(_first_row_mask(table), "lines of sizes") if is_largest else table


def _starts_with_0_1_2(table: Table) -> bool:
    """Whether a text file without column names starts with the line 0,1,2, which may be pandas' default header.

    Each cell that is read must equal its own column's position.
    """
    if not table.positional_columns or table.unit != "line" or len(table) < 2:
        return False
    return all(
        as_text(table.cells[role].iloc[0]) == str(position)
        for role, position in table.positional_columns.positions.items()
    )


def _is_probably_header(row: "pd.Series[str]", other_rows: pd.DataFrame) -> bool:
    """Whether a file's first row fits the other rows so badly that it is probably a header rather than data.

    The signs are that neither its user nor its item is in another row, that no other row has its label, or that another
    row has its pair.
    """
    is_same = {role: other_rows[role].astype(str).str.strip() == row[role].strip() for role in ROLES if role in row}
    has_no_known_id = not is_same["user"].any() and not is_same["item"].any()
    has_unknown_label = "label" in is_same and not is_same["label"].any()
    return has_no_known_id or has_unknown_label or bool((is_same["user"] & is_same["item"]).any())


def _drop_or_warn_of_0_1_2(table: Table, is_header: bool) -> Table:
    """Drop a file's first line "0,1,2" if `is_header`, or else keep it as data and warn that it may be a header."""
    if is_header:
        return table.without(_first_row_mask(table), "numbered headers")
    if table.has_labels:
        warning = f"{table.place(0)} is read as a rating. If 0,1,2 is a header, change it to user,item,rating."
    else:
        warning = f"{table.place(0)} is read as a click. If 0,1 is a header, change it to user,item."
    return table.with_warning(warning)


def _first_row_mask(table: Table) -> Mask:
    return np.equal(np.arange(len(table)), 0)


def require_likely_columns(table: Table, *, is_log: bool) -> None:
    """Refuse a headerless file whose values show that its columns are not user, item and label as was assumed.

    For example, the supposed labels may be timestamps.
    """
    if table.positional_columns and not table.has_labels:
        _require_items_unlike_ratings(table)
    if not table.positional_columns or not table.positional_columns.is_label_guessed:
        return
    positions = table.positional_columns.positions
    if (numbers_or_nan(table.cells["label"].head(1000)) >= _EARLIEST_TIME).all():
        raise InputError(
            f"{table.source}: column {positions['label'] + 1} holds times or ids, so it cannot be the label. "
            f"{CLICKS_ADVICE} Otherwise give each column's position (counted from 1): --columns user=N,item=N,label=N"
        )
    if is_log and len(table) >= _FEWEST_ROWS_FOR_A_PATTERN and table.cells["user"].is_unique:
        raise InputError(
            f"{table.source}: column {positions['user'] + 1} differs in every row, so it does not look like the users "
            "of a log. If each line is one user's list of items, describe the file in a dataset.toml with "
            f"{_LISTS_SETTING}. If that column holds row names, give the positions of the others, such as "
            "--columns user=2,item=3,label=4"
        )


def _require_items_unlike_ratings(table: Table) -> None:
    """Refuse a headerless file without labels if its item ids all lie from 0 to 5, and so may really be ratings."""
    values = np.unique(numbers_or_nan(table.cells["item"]))
    if ((values >= 0) & (values <= 5)).all():
        raise InputError(
            f"{table.source}: the file has no label column, and its items look like ratings. Expected three columns: "
            "user, item and label. If each row is a click, add a header that names user and item."
        )


def guessed_label_advice(table: Table) -> str:
    """Return a hint for an error message that the label column was guessed by position, or "" if it was not."""
    if not table.positional_columns or not table.positional_columns.is_label_guessed:
        return ""
    return (
        f" No header names the label, so column {table.positional_columns.positions['label'] + 1} "
        "was read as the label. If "
        "another column holds the label, give each column's position (counted from 1): "
        "--columns user=N,item=N,label=N."
    )
