"""From a table's cells to ids and numbers. A cell that is neither is refused, with its place."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, as_word, is_number, number_in, why_no_number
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
