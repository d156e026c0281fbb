"""A whole column of text as numbers or as times. Its other cells settle what one cell alone could not."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mnar.datasets.dataset import Floats
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import number_in

_WITH_UNIT = r"^([^\w.,+-]?)([-+]?[\d.,]+)(\D{0,5})$"
_GROUPED = {",": re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?"), ".": re.compile(r"-?(\d{1,3}(\.\d{3})+|\d+)(,\d+)?")}
_DATE = r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|\d\d?[- ][^\W\d]{3,9},?[- ]\d{4}|[^\W\d]{3,9} \d\d?,? \d{4}"


def numbers_in(cells: "pd.Series[Any]") -> Floats:
    """NaN where there is none. They may have thousands separators, and one unit, as in $1,200.50 or 1.200,50 kg."""
    cells = cells.str.normalize("NFKC").str.replace(r"(?<=\d)[\s'](?=\d{3})|\s(?=\D)|(?<=\D)\s", "", regex=True)
    parts = cells.str.extract(_WITH_UNIT)
    if (parts[0] + parts[2]).nunique() == 1:
        cells = parts[1].fillna(cells)
    figures = [cell for cell in cells if re.fullmatch(r"-?[\d.,]+", cell)]
    for separator, grouped in _GROUPED.items():
        if any("," in cell for cell in figures) and all(map(grouped.fullmatch, figures)):
            cells = cells.str.replace(separator, "")
            break
    return np.array([number_in(cell) for cell in cells], dtype=np.float64)


def days_in(cells: "pd.Series[Any]") -> Floats:
    """Since 1970, and NaN where there is no date."""
    dates = cells.where(cells.str.match(_DATE))
    if (first := dates.first_valid_index()) is None:
        return np.full(len(cells), np.nan)
    with warnings.catch_warnings(action="ignore"):
        guesses = {guess_datetime_format(dates[first], dayfirst=each) for each in (False, True)} - {None}
    formats = ["ISO8601"] if re.match(r"\d{4}", dates[first]) or not guesses else sorted(map(str, guesses))
    best, *other = sorted(
        (pd.to_datetime(dates, format=each, errors="coerce", utc=True) for each in formats),
        key=lambda each: -each.count(),
    )
    if other and other[0].count() == best.count() and not other[0].equals(best):
        raise InputError(f"in dates such as '{dates[first]}', the day or the month could be first. Write 2024-01-31")
    return np.array((best - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1), dtype=np.float64)
