"""Finds the column that holds the time of each row of a log, and parses its dates or numbers.

`may_hold_times` picks candidates from a file's first rows, and `times_in` chooses one once all rows are read.
`parse_times` and the functions after it parse any column of dates, such as one of features.
"""

import re
import shlex
import time
import warnings
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mnar.datasets.dataset import Floats
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, means_missing, parse_number
from mnar.datasets.readers.columns import MAYBE_TIME, TIME, TIME_NAMES, plain_name
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import first_marked_cell, numbers_or_nan

_HINTS_AT_A_TIME = re.compile(
    r"(?i:time|date|stamp|epoch|[_ ](ts|at|on)$)|[a-z](At|On)$"
)  # play_date, rated_on, seenAt
# The name of a date that belongs to a user or an item, and not to a row: release_date, signup_time.
_USER_OR_ITEM_DATE = re.compile(r"(?i)releas|birth|dob|sign.?up|regist|join|publish|launch|upload|expir|since|version")
_RANK_OF_DATE = 3  # the `_time_name_rank` of a name such as date
_NO_DATES = "holds no dates or Unix times that differ between rows"
_MANY_REPEATS = 0.1  # the share of rows that must repeat a user or an item, to show that a column is constant there

_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:[\d.]+)?\s?([AaPp][Mm]|Z|[+-][\d:]+)?")  # 9:30, 9:30 PM, 21:30:05.5+01:00
# 31/01/2024 or 1-31-24. Its groups are the first two numbers, the year, and the character that follows.
_YEAR_LAST_DATE = r"^(\d\d?)[-/. ] ?(\d\d?)[-/.,] ?(\d{4}|\d\d)(\D|$)"
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"  # Jan, JAN. or January
_UNAMBIGUOUS_DATE = (
    r"^\d{4}[-/.]\d\d?[-/.]\d"  # 2024-01-31
    r"|^\d{8}T"  # 20240131T0730
    rf"|\d(?:st|nd|rd|th|\.)?[- ]{_MONTH},?[- ]\d\d"  # 31st January 2024, 31-JAN-24
    rf"|{_MONTH} \d\d?\D.*\d{{4}}"  # January 31, 2024
    r"|^\d{4}-(?:0\d|1[0-2])$"  # 2024-01
    rf"|^{_MONTH} \d{{4}}$"  # Jan 2024
)
_SECONDS_IN_A_DAY = 86_400
_SECONDS_IN_A_YEAR = 366 * _SECONDS_IN_A_DAY
_LONGEST_DATE = 40  # characters. A longer cell is a text that mentions a date
_UNIX_SECONDS = (3e8, 4e9)  # the range that counts as a Unix time: from 1979 to 2096


def times_in(table: Table, *, advice: str) -> tuple[Floats | None, Table]:
    """Find and parse a table's timestamp column. Return the times, or None, and the table with notes on them added.

    `advice` ends an error about a bad time, and says how to do without the times.
    """
    candidates = [role for role in table.cells.columns if role.startswith(MAYBE_TIME)]
    times_of_day = [role for role in candidates if _TIME_OF_DAY.fullmatch(as_text(table.cells[role].iloc[0]))]
    is_stated = TIME in table.cells
    if is_stated:
        role = TIME
    else:
        role, table = _choose_time_column(candidates, times_of_day, table)
        if not role:
            return None, table
    try:
        times, are_dates = parse_times(table.cells[role])
    except InputError as error:
        raise InputError(f"{table.source}, the time column: {error}. {advice}.") from None
    rank = _time_name_rank(table.name_of(role))
    if not is_stated and not are_dates and rank == _RANK_OF_DATE and not _are_chronological(times):
        raise InputError(
            f"{table.source}: numbers such as '{as_text(table.cells[role].iloc[0])}' may not be in the order of their "
            "dates. Write dates like 2024-01-31. If the numbers are in order, "
            f"set time={_column_name(table, role)} in --columns."
        )
    description = _column_name(table, role)
    if combined := _add_time_of_day(table, role, times_of_day, times, _SECONDS_IN_A_DAY if are_dates else 1, advice):
        times, description = combined
    holds_something_else = np.isnan(times).all() and rank < _RANK_OF_DATE  # 'time' may hold "evening"
    if not is_stated and (holds_something_else or (times == times[0]).all()):
        return None, table.with_warning(_unread_column_warning(table, role, _NO_DATES))
    _require_every_time(times, table, role, advice)
    if are_dates and times.min() >= 0:
        first = datetime.fromtimestamp(times.min(), UTC).date()
        last = datetime.fromtimestamp(times.max(), UTC).date()
        description += f", from {first} to {last}"
    return times, table.with_detail(f"times in {description}")


def may_hold_times(name: str, cells: Sequence[str]) -> bool:
    """Whether a column may hold the rows' timestamps, judged by its name and its first values.

    Unix times count only if the name hints at a time too.
    """
    cells = [cell.strip() for cell in cells if not means_missing(cell)]
    rank = _time_name_rank(name)
    are_unix_times = not np.isnan(_unix_seconds(np.array([parse_number(cell) for cell in cells]))).any()
    confirm_the_hint = rank > 0 and (are_unix_times or all(map(_TIME_OF_DAY.fullmatch, cells)))
    are_times = bool(cells) and (confirm_the_hint or all(map(looks_like_a_date, cells)))
    return rank > 1 or (are_times and not _USER_OR_ITEM_DATE.search(name))


def _time_name_rank(name: str) -> int:
    """Score from 0 to 4 how strongly a column's name suggests that it holds the rows' timestamps.

    The score is 4 for timestamp, 3 for date, 2 for time, 1 for a hint or no name, and 0 for any other name.
    """
    for rank, pattern in zip((4, 3, 2), TIME_NAMES, strict=True):
        if re.fullmatch(pattern, plain_name(name)):
            return rank
    return 1 if not name or _HINTS_AT_A_TIME.search(name) else 0


def _choose_time_column(candidates: list[str], times_of_day: list[str], table: Table) -> tuple[str, Table]:
    """Choose the candidate column that most likely holds the timestamps, and return its key and the table.

    Of the candidates that can be the rows' times, the one with the surest name wins. If none can, the key is "" and the
    table has a warning for each. A tie, or a name without any hint, is refused.
    """
    objections = {
        role: _NO_DATES if role in times_of_day else _why_not_row_times(table, role, has_time_of_day=bool(times_of_day))
        for role in candidates
    }
    ranks = {role: _time_name_rank(table.name_of(role)) for role in candidates if not objections[role]}
    best = [role for role in ranks if ranks[role] == max(ranks.values())]
    if len(best) > 1 or (best and not ranks[best[0]]):
        choices = " or ".join(shlex.quote(f"time={_column_name(table, role).removeprefix('column ')}") for role in best)
        raise InputError(
            f"{table.source}: the column names do not show which column holds the time of each row. Set {choices} in "
            "--columns, or set time=none to use no times."
        )
    if best:
        return best[0], table
    for role, objection in objections.items():
        table = table.with_warning(_unread_column_warning(table, role, objection))
    return "", table


def _why_not_row_times(table: Table, role: str, *, has_time_of_day: bool) -> str:
    """Say why a column cannot hold the rows' timestamps (it is a duration, say), or return "" if it can.

    A sign-up date cannot either.
    """
    column = table.cells[role]
    if re.fullmatch(TIME_NAMES[-1], plain_name(table.name_of(role))):  # a mere 'time' may be a duration
        numbers = numbers_or_nan(column.head(100))
        if np.mean(~np.isnan(numbers) & np.isnan(_unix_seconds(numbers))) > 0.5 and column.dtype.kind != "M":
            return _NO_DATES
    # Each check tries the first rows before all of them, since that is quick and usually settles it.
    if column.head(1000).nunique() <= 1 and column.nunique() <= 1:
        return "" if has_time_of_day else _NO_DATES  # a log of one day is ordered by its time of day
    for owner in ("user", "item"):
        rows = table.cells[[owner, role]]
        is_constant = all(part.drop_duplicates()[owner].is_unique for part in (rows.head(10_000), rows))
        if is_constant and rows[owner].duplicated().mean() >= _MANY_REPEATS:
            return f"is the same in all rows of each {owner}"
    return ""


def _add_time_of_day(
    table: Table, role: str, times_of_day: list[str], dates: Floats, one_day: int, advice: str
) -> tuple[Floats, str] | None:
    """Combine a date column with a separate time-of-day column. Return the timestamps, and text naming both.

    Return None if no column's name goes with the dates', or if they are not whole days. `one_day` is in their unit.
    """
    partner_names = ("time", "timeofday", plain_name(_column_name(table, role)).replace("date", "time"))
    partners = [other for other in times_of_day if other != role and plain_name(table.name_of(other)) in partner_names]
    if not partners or np.nansum(dates % one_day):
        return None
    partner = partners[0]
    seconds = _parse_dates("1970-01-01 " + table.cells[partner].astype(str).str.strip())
    _require_every_time(seconds, table, partner, advice)
    names = f"{_column_name(table, role)} and {_column_name(table, partner)}"
    return dates + seconds * (one_day / _SECONDS_IN_A_DAY), names


def _are_chronological(numbers: Floats) -> bool:
    """Whether dates written as numbers sort chronologically, as 20240131 and a spreadsheet's day counts do."""
    numbers = numbers[~np.isnan(numbers)]
    are_day_counts = ((numbers < 8e4) & ((numbers % 1 == 0) | (numbers > 2e4))).all()
    return bool(are_day_counts or all(f"{number:.0f}"[:2] in ("19", "20") for number in np.unique(numbers)))


def _require_every_time(times: Floats, table: Table, role: str, advice: str) -> None:
    """Refuse the first row whose time is missing or could not be parsed."""
    is_bad = np.isnan(times)
    if is_bad.any():
        cell = first_marked_cell(table.cells[role], is_bad)
        if means_missing(cell):
            fault = "is missing"
        else:
            fault = f"'{cell}' is not written like the others, or is not a date or a number"
        table.refuse_rows(is_bad, f"the time {fault}. Write each time like 2024-01-31 07:30. {advice}")


def _column_name(table: Table, role: str) -> str:
    """Return a column's name for messages, or words such as "column 4" if it has none. `role` is its key."""
    return table.columns.name_of(role) if table.columns else role


def _unread_column_warning(table: Table, role: str, cause: str) -> str:
    """Return the warning that a column which looked like timestamps is ignored, because of `cause`."""
    advice = "If that column does give the order of the rows, set time=NAME in --columns."
    return f"{table.source}: '{_column_name(table, role)}' {cause}, so it is not read as the time of each row. {advice}"


def parse_times(column: "pd.Series[Any]") -> tuple[Floats, bool]:
    """Parse a column of dates or numbers as times (NaN if missing), and say whether they are seconds since 1970.

    Dates and Unix times become such seconds. Other numbers are returned as they are.
    """
    if column.dtype.kind == "M":
        return _seconds_since_1970(column), True
    if np.isnan(numbers_or_nan(column.head(100))).mean() > 0.5:
        codes, distinct = pd.factorize(column)
        texts = pd.Series(distinct if column.dtype.kind == "U" else [as_text(cell) for cell in distinct])
        return np.append(_parse_dates(texts), np.nan)[codes], True  # a missing cell has the code −1, and so gets NaN
    numbers = numbers_or_nan(column)
    if ((numbers > 1e6) & (numbers < 3.2e7) & (numbers % 10_000 > 1969) & (numbers % 10_000 < 2100)).all():  # 31012024
        raise InputError(f"numbers such as {numbers[0]:.0f} seem to end in their year. Write dates like 2024-01-31")
    seconds = _unix_seconds(numbers)
    return (seconds, True) if np.isnan(seconds).mean() < 0.1 else (numbers, False)


def looks_like_a_date(cell: str) -> bool:
    return bool(re.search(f"{_YEAR_LAST_DATE}|{_UNAMBIGUOUS_DATE}", cell.strip())) and len(cell) <= _LONGEST_DATE


def _parse_dates(cells: "pd.Series[Any]") -> Floats:
    """Return each text's date in seconds since 1970, or NaN if it has none. A date without a time zone is in UTC."""
    dates = _with_year_first(cells.astype("string[pyarrow]").str.strip().fillna(""))
    dates = dates.str.replace(r" ?(UTC|GMT)$", "", regex=True)
    seconds = np.full(len(cells), np.nan)
    is_unparsed = dates.str.contains(_UNAMBIGUOUS_DATE).to_numpy(bool)
    with warnings.catch_warnings(action="ignore"):
        for attempt in ("ISO8601", "as the first", "mixed"):  # the quickest comes first
            if is_unparsed.any():
                unparsed = dates[is_unparsed]
                date_format = guess_datetime_format(unparsed.iloc[0]) if attempt == "as the first" else attempt
                parsed = pd.to_datetime(unparsed, format=date_format, errors="coerce", utc=True)
                seconds[is_unparsed] = _seconds_since_1970(parsed)
                is_unparsed = is_unparsed & np.isnan(seconds)
    in_the_future = cells[seconds > time.time() + _SECONDS_IN_A_YEAR]
    if doubtful := [cell for cell in in_the_future if not re.search(r"\d{4}", cell)]:
        raise InputError(f"in dates such as '{doubtful[0]}', the century is unclear. Write dates like 1955-01-31")
    return seconds


def _with_year_first(dates: "pd.Series[Any]") -> "pd.Series[Any]":
    """Rewrite dates such as 31/01/2024 as 2024-01-31, and refuse them if day, month and year cannot be told apart."""
    year_last = dates[dates.str.contains(_YEAR_LAST_DATE.replace("(", "(?:"))]  # pandas warns of capturing groups
    if year_last.empty:
        return dates
    days = year_last.str.replace(f"{_YEAR_LAST_DATE}.*", r"\1 \2 \3", regex=True).drop_duplicates()
    first, second, year = np.array([day.split()[:3] for day in days], dtype=np.int64).T
    example = year_last.iloc[0]
    if first.max() > 12 and second.max() > 12:
        day_first = year_last[days.index[first.argmax()]]
        month_first = year_last[days.index[second.argmax()]]
        raise InputError(
            f"the day is first in '{day_first}', but the month is first in '{month_first}'. Write dates like 2024-01-31"
        )
    if max(first.max(), second.max()) <= 12 and (first != second).any():
        raise InputError(
            f"in dates such as '{example}', the day or the month could be first. Write dates like 2024-01-31"
        )
    if year.max() <= 31 and second.max() <= 12 and np.ptp(year) > np.ptp(first):
        raise InputError(f"in dates such as '{example}', the year could be first or last. Write dates like 2024-01-31")
    dates = dates.str.replace(_YEAR_LAST_DATE, r"\3-\2-\1\4" if first.max() > 12 else r"\3-\1-\2\4", regex=True)
    if year.min() < 100:
        dates = dates.str.replace(r"^([7-9]\d-\d)", r"19\1", regex=True)  # 98-01-31 is in 1998
        dates = dates.str.replace(r"^(\d\d-\d)", r"20\1", regex=True)  # 24-01-31 is in 2024
    return dates


def _seconds_since_1970(moments: "pd.Series[Any]") -> Floats:
    since_1970 = pd.to_datetime(moments, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    return np.array(since_1970 / pd.Timedelta(seconds=1).as_unit("s"), dtype=np.float64)


def _unix_seconds(numbers: Floats) -> Floats:
    """Convert Unix times, each of which may be in seconds, ms, µs or ns, to seconds. Any other number gives NaN."""
    earliest, latest = _UNIX_SECONDS
    seconds = np.full(len(numbers), np.nan)
    for per_second in (1, 1e3, 1e6, 1e9):
        is_in_this_unit = (numbers >= earliest * per_second) & (numbers < latest * per_second)
        seconds[is_in_this_unit] = numbers[is_in_this_unit] / per_second
    return seconds
