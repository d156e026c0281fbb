"""From a table's cells to ids and numbers. A cell that is neither is refused, with its place."""

from typing import Any

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, number_in, why_no_number
from mnar.datasets.readers.rows import Ids, Rows
from mnar.datasets.readers.table import Table

LONGEST_ID = 200


def checked_rows(table: Table) -> Rows:
    """Without a label, each is a click."""
    users, items = ids_in(table, "user", "user"), ids_in(table, "item", "item")
    return Rows(
        table.source, users, items, numbers(table, "label", "the label") if table.has_labels else np.ones(len(table))
    )


def numbers(table: Table, role: str, called: str) -> Floats:
    found = numbers_or_nan(table.cells[role])
    if (bad := np.isnan(found)).any():
        cell = table.cells[role].iloc[int(bad.argmax())]
        table.refuse(bad, f"{called} {why_no_number('' if pd.isna(cell) is True else as_text(cell))}")
    return found


def numbers_or_nan(column: "pd.Series[Any]") -> Floats:
    """A float32 counts as the decimal that it prints as, so that 0.6 is not above 0.6."""
    codes, distinct = _factorised(column)
    if distinct.dtype.kind not in "biuf":
        values = np.array([number_in(as_text(value)) for value in distinct], dtype=np.float64)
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
    same: Mask = np.array([as_text(each).lower() == as_text(value).lower() for each in (*distinct, "")])[codes]
    return same


def require_within(table: Table, labels: Floats, low: float, high: float, advice: str = "") -> None:
    if (outside := (labels < low) | (labels > high)).any():
        row = int(outside.argmax())
        raise InputError(f"{table.place(row)}: the label {labels[row]:g} is outside {low:g} to {high:g}.{advice}")


def ids_in(table: Table, column: str, role: str) -> Ids:
    try:
        codes, distinct = _factorised(table.cells[column])
    except (TypeError, NotImplementedError):
        raise InputError(f"{table.source}: the {role} column holds lists. Give a row for each pair.") from None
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
    codes, distinct = pd.factorize(column.array)
    return codes, np.asarray(distinct)
