"""Turning a table's cells into ids, numbers, labels and propensities. A bad cell is refused, with its place."""

import contextlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, as_word, is_number, number_in, why_no_number
from mnar.datasets.readers.columns import AS_WORDS, NONE, PROPENSITY, RANDOM
from mnar.datasets.readers.limits import LONGEST_ID
from mnar.datasets.readers.rows import Ids
from mnar.datasets.readers.table import Table

_MOST_SHOWN = 8


def numbers(table: Table, role: str, called: str, advice: str = "") -> Floats:
    found = numbers_or_nan(table.cells[role])
    if (bad := np.isnan(found)).any():
        table.refuse(bad, f"{called} {why_no_number(first_of(table.cells[role], bad))}{advice}")
    return found


def first_of(column: "pd.Series[Any]", rows: Mask) -> str:
    cell = column.iloc[int(rows.argmax())]
    return "" if pd.isna(cell) is True else as_text(cell)


def commonest_in(column: "pd.Series[Any]") -> str:
    counts = column.value_counts()
    return ", ".join(f"'{as_text(each)}'" for each in counts.index[:_MOST_SHOWN]) + ", …" * (len(counts) > _MOST_SHOWN)


def numbers_or_nan(column: "pd.Series[Any]") -> Floats:
    """A float32 counts as the decimal that it prints as, so that 0.6 is not above 0.6."""
    if isinstance(column.dtype, pd.ArrowDtype) and pa.types.is_string(column.dtype.pyarrow_dtype):
        with contextlib.suppress(pa.ArrowInvalid):  # unless they are all plain numbers, each is looked at
            plain = np.asarray(pc.cast(pc.ascii_trim_whitespace(pa.array(column.array)), pa.float64()))
            return np.where(np.isfinite(plain), plain, np.nan)
    codes, distinct = _factorised(column)
    if distinct.dtype.kind not in "biuf":
        texts = list(map(as_text, distinct))
        if any("," in text and is_number(text) for text in texts):  # beside 2,5 the comma of 1,234 is a decimal one
            texts = [text.replace(",", ".") for text in texts]
        values = np.array(list(map(number_in, texts)), dtype=np.float64)
    elif distinct.dtype in (np.float16, np.float32):
        values = distinct.astype(str).astype(np.float64)
    else:
        values = distinct.astype(np.float64)
    found: Floats = np.append(np.where(np.isfinite(values), values, np.nan), np.nan)[codes]
    return found


def equal_to(column: "pd.Series[Any]", value: float | str) -> Mask:
    """An empty text stands for a missing cell too."""
    number = number_in(value) if isinstance(value, str) else value
    if not np.isnan(number):
        return np.equal(numbers_or_nan(column), number)
    codes, distinct = _factorised(column)
    same: Mask = np.array([as_word(each) == as_word(value) for each in (*distinct, "")])[codes]
    return same


def require_within(table: Table, labels: Floats, low: float, high: float, advice: str = "") -> None:
    if (outside := (labels < low) | (labels > high)).any():
        row = int(outside.argmax())
        raise InputError(
            f"{table.place(row)}: the label {labels[row]:g} is outside the range {low:g} to {high:g}.{advice}"
        )


def ids_in(table: Table, column: str, role: str) -> Ids:
    try:
        codes, distinct = _factorised(table.cells[column])
    except (TypeError, NotImplementedError):
        raise InputError(
            f"{table.source}: the {role} column holds lists. Give one row for each user-item pair."
        ) from None
    table.refuse(codes < 0, f"the {role} id is missing")
    if distinct.dtype.kind == "f":
        rounded = np.abs(distinct) > 2.0 ** (np.finfo(distinct.dtype).nmant + 1)
        table.refuse(rounded[codes], f"the {role} id is a float too large to be exact. Read that column as text")
    names = [as_text(value) for value in distinct]
    lengths = np.array([len(name) for name in names])[codes]
    table.refuse(lengths == 0, f"the {role} id is missing")
    table.refuse(lengths > LONGEST_ID, f"the {role} id is longer than {LONGEST_ID} characters")
    return Ids(names, codes)


def _factorised(column: "pd.Series[Any]") -> tuple[Any, Any]:
    """For each row, its place among the distinct values, or −1 if it is missing; and those values."""
    codes, distinct = pd.factorize(column)
    return codes, np.asarray(distinct)


def labels_in(table: Table, positive_labels: Sequence[str]) -> tuple[Floats, Table]:
    """Without a label, each row is a click. The table then tells which words became negatives."""
    if not table.has_labels:
        return np.ones(len(table)), table
    column = table.cells["label"]
    if positive_labels:
        table.refuse(equal_to(column, ""), "the label is missing")
        is_positive: Mask = np.logical_or.reduce([equal_to(column, word) for word in positive_labels])
        negatives = commonest_in(column[~is_positive]) or "none"
        return is_positive.astype(np.float64), table.also_understood(f"negative labels: {negatives}")
    are_words = np.isnan(numbers_or_nan(column.head(100))).mean() > 0.5 and not equal_to(column.head(1), "")[0]
    advice = f". {AS_WORDS} The column holds {commonest_in(column)}" if are_words else ""
    return numbers(table, "label", "the label", advice), table


def require_each_to_occur(positive_labels: Sequence[str], tables: list[Table]) -> None:
    """A mistyped one would silently make negatives."""
    labelled = [table for table in tables if table.has_labels]
    for word in positive_labels:
        if not labelled:
            raise InputError(f"{tables[0].source} has no label column, so no row can have the positive label '{word}'.")
        if not any(equal_to(table.cells["label"], word).any() for table in labelled):
            first = labelled[0]
            raise InputError(
                f"No row has the positive label '{word}'. {first.source} has the labels "
                f"{commonest_in(first.cells['label'])}. If another column holds the labels, "
                "set label=NAME in --columns."
            )


def random_rows_in(table: Table, value: str | None) -> Mask:
    """Those whose random column has this value, or else is true."""
    column = table.cells[RANDOM]
    if value is None:
        marks = numbers_or_nan(column)
        if (bad := ~np.isin(marks, (0, 1))).any():
            found = f"has '{first_of(column, bad)}'" if first_of(column, bad) else "is missing"
            table.refuse(
                bad,
                f"the random column must hold true and false, or 1 and 0, but {found}. If another value marks the "
                f"random rows, give it as in --random-column NAME=VALUE. The column holds {commonest_in(column)}",
            )
    is_random = equal_to(column, "1" if value is None else value)
    if is_random.all() or not is_random.any():
        kind = "logged rows to learn from" if is_random[0] else "randomly shown rows to test on"
        found = f"is always {str(bool(is_random[0])).lower()}"
        if value is not None:
            found = f"is always '{value}'" if is_random[0] else f"is never '{value}' (it holds {commonest_in(column)})"
        raise InputError(f"{table.source}: the random column {found}, so there are no {kind}.")
    return is_random


def propensities_in(table: Table, *, is_log: bool, is_stated: bool) -> tuple[Floats | None, Table]:
    """A log's column that only its name suggests is no reason to refuse it, since few methods read it."""
    if PROPENSITY not in table.cells:
        return None, table
    found = numbers_or_nan(table.cells[PROPENSITY])
    is_empty = np.isnan(found).all() and equal_to(table.cells[PROPENSITY], "").all()
    if is_empty or (not is_log and (found == found[0]).all()):
        return None, table
    is_chance, advice = (found > 0) & (found <= 1), f". To ignore the propensities, set propensity={NONE} in --columns"
    try:
        table.refuse(~is_chance, f"a propensity must be above 0 and at most 1{advice}")
    except InputError as error:
        if is_stated or not is_log:
            raise
        return None, table.warning_of(f"the propensities are left out: {error}")
    use = "--suite logged-propensities weights by them" if is_log else "its rows are weighted by them"
    return found, table.also_understood(f"it has propensities, and {use}")
