"""Turns a table's columns into ids, labels, propensities and numbers. A bad cell is refused, with its place."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, is_number, normalised_word, parse_number, why_not_a_number
from mnar.datasets.readers.columns import NONE, PROPENSITY, RANDOM, WORDS_ADVICE
from mnar.datasets.readers.limits import LONGEST_ID
from mnar.datasets.readers.rows import Ids
from mnar.datasets.readers.table import Table

_MOST_VALUES_SHOWN = 8


def ids_in(table: Table, column: str, role: str) -> Ids:
    """Return the user or item ids in a column, and refuse an id that is missing, too long or an inexact float.

    Errors call them `role` ids.
    """
    try:
        codes, distinct = _codes_and_distinct_values(table.cells[column])
    except (TypeError, NotImplementedError):
        raise InputError(
            f"{table.source}: the {role} column holds lists. Give one row for each user-item pair."
        ) from None
    table.refuse_rows(codes < 0, f"the {role} id is missing")
    if distinct.dtype.kind == "f":
        is_rounded = np.abs(distinct) > 2.0 ** (np.finfo(distinct.dtype).nmant + 1)
        cause = f"the {role} id is a float too large to be exact. Read that column as text"
        table.refuse_rows(is_rounded[codes], cause)
    names = [as_text(value) for value in distinct]
    lengths = np.array([len(name) for name in names])[codes]
    table.refuse_rows(lengths == 0, f"the {role} id is missing")
    table.refuse_rows(lengths > LONGEST_ID, f"the {role} id is longer than {LONGEST_ID} characters")
    return Ids(names, codes)


def labels_in(table: Table, positive_labels: Sequence[str]) -> tuple[Floats, Table]:
    """Parse a table's label column as numbers, and return them and the table, which may gain a note on them.

    Without a label column, every row is a click and gets 1. With `positive_labels`, those get 1 and all others get 0,
    and the table's description lists the others.
    """
    if not table.has_labels:
        return np.ones(len(table)), table
    column = table.cells["label"]
    if positive_labels:
        table.refuse_rows(equal_to(column, ""), "the label is missing")
        is_positive: Mask = np.logical_or.reduce([equal_to(column, word) for word in positive_labels])
        negatives = _quote_commonest(column[~is_positive]) or "none"
        return is_positive.astype(np.float64), table.with_detail(f"negative labels: {negatives}")
    are_words = np.isnan(numbers_or_nan(column.head(100))).mean() > 0.5 and not equal_to(column.head(1), "")[0]
    advice = f". {WORDS_ADVICE} The column holds {_quote_commonest(column)}" if are_words else ""
    return numbers(table, "label", "the label", advice), table


def require_positive_labels_occur(positive_labels: Sequence[str], tables: list[Table]) -> None:
    """Refuse a label value that the user named as positive, such as "buy", if no row has it.

    If it was mistyped, its rows would silently become negatives.
    """
    labelled = [table for table in tables if table.has_labels]
    for word in positive_labels:
        if not labelled:
            raise InputError(f"{tables[0].source} has no label column, so no row can have the positive label '{word}'.")
        if not any(equal_to(table.cells["label"], word).any() for table in labelled):
            first = labelled[0]
            raise InputError(
                f"No row has the positive label '{word}'. {first.source} has the labels "
                f"{_quote_commonest(first.cells['label'])}. If another column holds the labels, "
                "set label=NAME in --columns."
            )


def require_labels_within(table: Table, labels: Floats, low: float, high: float, advice: str = "") -> None:
    """Refuse the first row whose label lies outside the range from `low` to `high`."""
    is_outside = (labels < low) | (labels > high)
    if is_outside.any():
        row = int(is_outside.argmax())
        raise InputError(
            f"{table.place(row)}: the label {labels[row]:g} is outside the range {low:g} to {high:g}.{advice}"
        )


def random_rows_in(table: Table, value: str | None) -> Mask:
    """Return a mask of the rows that the user's flag column marks as randomly shown, by `value` or else by true.

    Both logged and randomly shown rows must occur.
    """
    column = table.cells[RANDOM]
    if value is None:
        is_bad = ~np.isin(numbers_or_nan(column), (0, 1))
        if is_bad.any():
            cell = first_marked_cell(column, is_bad)
            fault = f"has '{cell}'" if cell else "is missing"
            table.refuse_rows(
                is_bad,
                f"the random column must hold true and false, or 1 and 0, but {fault}. If another value marks the "
                f"random rows, give it as in --random-column NAME=VALUE. The column holds {_quote_commonest(column)}",
            )
    is_random = equal_to(column, "1" if value is None else value)
    if is_random.all() or not is_random.any():
        are_all_random = bool(is_random[0])
        if value is None:
            fault = f"is always {str(are_all_random).lower()}"
        elif are_all_random:
            fault = f"is always '{value}'"
        else:
            fault = f"is never '{value}' (it holds {_quote_commonest(column)})"
        lacking = "logged rows to learn from" if are_all_random else "randomly shown rows to test on"
        raise InputError(f"{table.source}: the random column {fault}, so there are no {lacking}.")
    return is_random


def propensities_in(table: Table, *, is_log: bool, is_stated: bool) -> tuple[Floats | None, Table]:
    """Parse a table's propensity column. Return the propensities, or None, and the table with a note or warning.

    A bad propensity is refused. But in a log whose column was not stated it is only warned of, since few methods read
    that column. Outside the log, propensities that are all equal count as none.
    """
    if PROPENSITY not in table.cells:
        return None, table
    propensities = numbers_or_nan(table.cells[PROPENSITY])
    is_empty = np.isnan(propensities).all() and equal_to(table.cells[PROPENSITY], "").all()
    if is_empty or (not is_log and (propensities == propensities[0]).all()):
        return None, table
    is_valid = (propensities > 0) & (propensities <= 1)
    advice = f". To ignore the propensities, set propensity={NONE} in --columns"
    try:
        table.refuse_rows(~is_valid, f"a propensity must be above 0 and at most 1{advice}")
    except InputError as error:
        if is_stated or not is_log:
            raise
        return None, table.with_warning(f"the propensities are left out: {error}")
    use = "--suite logged-propensities weights by them" if is_log else "its rows are weighted by them"
    return propensities, table.with_detail(f"it has propensities, and {use}")


def numbers(table: Table, role: str, subject: str, advice: str = "") -> Floats:
    """Parse the table's column `role` (such as "label") as numbers, and refuse any value that is not one.

    The error calls the value `subject`, such as "the label".
    """
    values = numbers_or_nan(table.cells[role])
    is_bad = np.isnan(values)
    if is_bad.any():
        cell = first_marked_cell(table.cells[role], is_bad)
        table.refuse_rows(is_bad, f"{subject} {why_not_a_number(cell)}{advice}")
    return values


def numbers_or_nan(column: "pd.Series[Any]") -> Floats:
    """Return a column of any type as floats, with NaN for each cell that is not a finite number.

    A float32 counts as the decimal that it prints as, so that its 0.6 is not above a threshold of 0.6.
    """
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_string(column.dtype.pyarrow_dtype):
        with contextlib.suppress(pa.ArrowInvalid):  # this quick way works only if all cells are plain numbers
            plain = np.asarray(pc.cast(pc.ascii_trim_whitespace(pa.array(column.array)), pa.float64()))
            return np.where(np.isfinite(plain), plain, np.nan)
    codes, distinct = _codes_and_distinct_values(column)
    if distinct.dtype.kind not in "biuf":
        texts = list(map(as_text, distinct))
        if any("," in text and is_number(text) for text in texts):  # beside 2,5 the comma of 1,234 is a decimal one
            texts = [text.replace(",", ".") for text in texts]
        values = np.array(list(map(parse_number, texts)), dtype=np.float64)
    elif distinct.dtype in (np.float16, np.float32):
        values = distinct.astype(str).astype(np.float64)
    else:
        values = distinct.astype(np.float64)
    by_row: Floats = np.append(np.where(np.isfinite(values), values, np.nan), np.nan)[codes]  # the code −1 gets NaN
    return by_row


def equal_to(column: "pd.Series[Any]", value: float | str) -> Mask:
    """Return a mask of a column's values that equal `value`, as numbers or as text that ignores case and spacing.

    A missing cell equals "".
    """
    number = parse_number(value) if isinstance(value, str) else value
    if not np.isnan(number):
        return np.equal(numbers_or_nan(column), number)
    codes, distinct = _codes_and_distinct_values(column)
    is_equal: Mask = np.array([normalised_word(cell) == normalised_word(value) for cell in (*distinct, "")])[codes]
    return is_equal


def first_marked_cell(column: "pd.Series[Any]", is_marked: Mask) -> str:
    """Return as text the column's first value for which `is_marked` is true, or "" if that value is missing."""
    cell = column.iloc[int(is_marked.argmax())]
    return "" if pd.isna(cell) is True else as_text(cell)


def _quote_commonest(column: "pd.Series[Any]") -> str:
    """List a column's commonest values for a message, as in "'view', 'cart', …"."""
    counts = column.value_counts()
    quoted = [f"'{as_text(value)}'" for value in counts.index[:_MOST_VALUES_SHOWN]]
    return ", ".join(quoted) + (", …" if len(counts) > _MOST_VALUES_SHOWN else "")


def _codes_and_distinct_values(column: "pd.Series[Any]") -> tuple[Any, Any]:
    """Factorise a column: return an integer code for each row (−1 if missing), and the distinct values."""
    codes, distinct = pd.factorize(column)
    return codes, np.asarray(distinct)
