"""A column of times: dates as people write them, or numbers. Its other cells settle what one cell alone could not."""

import re
import time
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mnar.datasets.dataset import Floats
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.readers.values import numbers_or_nan

_NUMBERED_DATE = r"^(\d\d?)[-/. ] ?(\d\d?)[-/.,] ?(\d{4}|\d\d)(\D|$)"  # whose day or month is first
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"
_DATE = rf"^\d{{4}}[-/.]\d\d?[-/.]\d|^\d{{8}}T|\d(?:st|nd|rd|th|\.)?[- ]{_MONTH},?[- ]\d\d|{_MONTH} \d\d?\D.*\d{{4}}"
_DATE += rf"|^\d{{4}}-(?:0\d|1[0-2])$|^{_MONTH} \d{{4}}$"  # a month
_YEAR = 366 * 86_400
_LONGEST_DATE = 40  # a longer cell is a text that holds one
_EPOCH_SECONDS = (3e8, 4e9)  # from 1979 to 2096


def times_of(column: "pd.Series[Any]") -> tuple[Floats, bool]:
    """Return a column's times, with NaN where there is none, and whether they are seconds since 1970."""
    if column.dtype.kind == "M":
        return seconds_of(column), True
    if np.isnan(numbers_or_nan(column.head(100))).mean() > 0.5:
        codes, distinct = pd.factorize(column)
        texts = pd.Series(distinct if column.dtype.kind == "U" else [as_text(each) for each in distinct])
        return np.append(seconds_in(texts), np.nan)[codes], True
    found = numbers_or_nan(column)
    if ((found > 1e6) & (found < 3.2e7) & (found % 10_000 > 1969) & (found % 10_000 < 2100)).all():
        raise InputError(f"numbers such as {found[0]:.0f} seem to end in their year. Write dates like 2024-01-31")
    seconds = epoch_seconds(found)
    return (seconds, True) if np.isnan(seconds).mean() < 0.1 else (found, False)


def seconds_in(cells: "pd.Series[Any]") -> Floats:
    """Since 1970, and NaN where there is no date. One without a time zone is in UTC."""
    dates = _with_year_first(cells.astype("string[pyarrow]").str.strip().fillna(""))
    dates = dates.str.replace(r" ?(UTC|GMT)$", "", regex=True)
    seconds = np.full(len(cells), np.nan)
    is_left = dates.str.contains(_DATE).to_numpy(bool)
    with warnings.catch_warnings(action="ignore"):
        for spelling in ("ISO8601", "as the first", "mixed"):  # the quickest first
            if is_left.any():
                left = dates[is_left]
                written = guess_datetime_format(left.iloc[0]) if spelling == "as the first" else spelling
                seconds[is_left] = seconds_of(pd.to_datetime(left, format=written, errors="coerce", utc=True))
                is_left = is_left & np.isnan(seconds)
    if doubtful := [cell for cell in cells[seconds > time.time() + _YEAR] if not re.search(r"\d{4}", cell)]:
        raise InputError(f"in dates such as '{doubtful[0]}', the century is unclear. Write dates like 1955-01-31")
    return seconds


def looks_like_a_date(cell: str) -> bool:
    return bool(re.search(f"{_NUMBERED_DATE}|{_DATE}", cell.strip())) and len(cell) <= _LONGEST_DATE


def seconds_of(moments: "pd.Series[Any]") -> Floats:
    since_1970 = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    return np.array(since_1970 / pd.Timedelta(seconds=1).as_unit("s"), dtype=np.float64)


def epoch_seconds(numbers: Floats) -> Floats:
    """Each may be in seconds, ms, µs or ns since 1970. NaN for one that is none of those."""
    seconds = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        fits = (numbers >= _EPOCH_SECONDS[0] * per_second) & (numbers < _EPOCH_SECONDS[1] * per_second)
        seconds[fits] = numbers[fits] / per_second
    return seconds


def _with_year_first(dates: "pd.Series[Any]") -> "pd.Series[Any]":
    numbered = dates[dates.str.contains(_NUMBERED_DATE.replace("(", "(?:"))]
    if numbered.empty:
        return dates
    days = numbered.str.replace(f"{_NUMBERED_DATE}.*", r"\1 \2 \3", regex=True).drop_duplicates()
    first, second, year = np.array([day.split()[:3] for day in days], dtype=np.int64).T
    example = numbered.iloc[0]
    if first.max() > 12 and second.max() > 12:
        one, other = (numbered[days.index[part.argmax()]] for part in (first, second))
        raise InputError(
            f"the day is first in '{one}', but the month is first in '{other}'. Write dates like 2024-01-31"
        )
    if max(first.max(), second.max()) <= 12 and (first != second).any():
        raise InputError(
            f"in dates such as '{example}', the day or the month could be first. Write dates like 2024-01-31"
        )
    if year.max() <= 31 and second.max() <= 12 and np.ptp(year) > np.ptp(first):
        raise InputError(f"in dates such as '{example}', the year could be first or last. Write dates like 2024-01-31")
    dates = dates.str.replace(_NUMBERED_DATE, r"\3-\2-\1\4" if first.max() > 12 else r"\3-\1-\2\4", regex=True)
    if year.min() < 100:
        dates = dates.str.replace(r"^([7-9]\d-\d)", r"19\1", regex=True).str.replace(r"^(\d\d-\d)", r"20\1", regex=True)
    return dates
