"""Finding the column with the time of each row of a log, and reading its dates or numbers."""

import re
import shlex
import time
import warnings
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from mnar.datasets.dataset import Floats
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, is_nothing, number_in
from mnar.datasets.readers.columns import MAYBE_TIME, TIME, TIME_NAMES, plain_name
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import first_of, numbers_or_nan

_HINTS_AT_A_TIME = re.compile(r"(?i:time|date|stamp|epoch|[_ ](ts|at|on)$)|[a-z](At|On)$")
_OF_A_USER_OR_ITEM = re.compile(r"(?i)releas|birth|dob|sign.?up|regist|join|publish|launch|upload|expir|since|version")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:[\d.]+)?\s?([AaPp][Mm]|Z|[+-][\d:]+)?")
_A_DATE = 3  # the sureness of a name such as date
_NO_DATES = "holds no dates or Unix times that differ between rows"
_MANY_REPEATS = 0.1  # the share of rows that must repeat a user or an item, to show that a column is constant there
_NUMBERED_DATE = r"^(\d\d?)[-/. ] ?(\d\d?)[-/.,] ?(\d{4}|\d\d)(\D|$)"  # whose day or month is first
_MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zA-Z]*\.?"


def may_hold_times(name: str, cells: Sequence[str]) -> bool:
    """Whether a column's name or its first cells suggest times. Epoch numbers count only if the name does too."""
    cells, sureness = [cell.strip() for cell in cells if not is_nothing(cell)], _sureness(name)
    are_epochs = not np.isnan(epoch_seconds(np.array([number_in(cell) for cell in cells]))).any()
    fit_the_hint = sureness > 0 and (are_epochs or all(map(_TIME_OF_DAY.fullmatch, cells)))
    are_times = bool(cells) and (fit_the_hint or all(map(looks_like_a_date, cells)))
    return sureness > 1 or (are_times and not _OF_A_USER_OR_ITEM.search(name))


def _sureness(name: str) -> int:
    """Rank a column's name: 4 for timestamp, 3 for date, 2 for time, 1 for a hint or no name, and 0 for any other."""
    usual = [at for at, pattern in enumerate(reversed(TIME_NAMES), 2) if re.fullmatch(pattern, plain_name(name))]
    return max(usual, default=int(not name or bool(_HINTS_AT_A_TIME.search(name))))


def times_in(table: Table, *, advice: str) -> tuple[Floats | None, Table]:
    """Return the rows' times if it has any, and the table, which then tells what was read and what was not."""
    candidates = [role for role in table.cells.columns if role.startswith(MAYBE_TIME)]
    clocks = [role for role in candidates if _TIME_OF_DAY.fullmatch(as_text(table.cells[role].iloc[0]))]
    role, table = (TIME, table) if TIME in table.cells else _chosen(candidates, clocks, table)
    if not role:
        return None, table
    try:
        times, are_dates = times_of(table.cells[role])
    except InputError as error:
        raise InputError(f"{table.source}, the time column: {error}. {advice}.") from None
    if role != TIME and not are_dates and _sureness(table.name_of(role)) == _A_DATE and not _count_days(times):
        raise InputError(
            f"{table.source}: numbers such as '{as_text(table.cells[role].iloc[0])}' may not be in the order of their "
            "dates. Write dates like 2024-01-31. If the numbers are in order, "
            f"set time={_name(table, role)} in --columns."
        )
    names = _name(table, role)
    if added := _with_time_of_day(table, role, clocks, times, 86_400 if are_dates else 1, advice):
        times, names = added
    is_unread = np.isnan(times).all() and _sureness(table.name_of(role)) < _A_DATE  # 'time' may hold "evening"
    if role != TIME and (is_unread or (times == times[0]).all()):
        return None, table.warning_of(_not_read(table, role, _NO_DATES))
    _require_all(times, table, role, advice)
    if are_dates and times.min() >= 0:
        first, last = (datetime.fromtimestamp(each, UTC).date() for each in (times.min(), times.max()))
        names += f", from {first} to {last}"
    return times, table.also_understood(f"times in {names}")


def _with_time_of_day(
    table: Table, role: str, clocks: list[str], days: Floats, day: int, advice: str
) -> tuple[Floats, str] | None:
    """Return the dates plus their times of day, and both columns' names. `day` is one day in the dates' unit."""
    fitting_names = ("time", "timeofday", plain_name(_name(table, role)).replace("date", "time"))
    fitting = [clock for clock in clocks if clock != role and plain_name(table.name_of(clock)) in fitting_names]
    if not fitting or np.nansum(days % day):
        return None
    seconds = seconds_in("1970-01-01 " + table.cells[fitting[0]].astype(str).str.strip())
    _require_all(seconds, table, fitting[0], advice)
    return days + seconds * (day / 86_400), f"{_name(table, role)} and {_name(table, fitting[0])}"


def _chosen(candidates: list[str], clocks: list[str], table: Table) -> tuple[str, Table]:
    """Return the candidate with the surest name, of those whose values can be the times of the rows."""
    doubts = {
        role: _NO_DATES if role in clocks else _doubt_about(table, role, has_clock=bool(clocks)) for role in candidates
    }
    sureness = {role: _sureness(table.name_of(role)) for role in candidates if not doubts[role]}
    best = [role for role in sureness if sureness[role] == max(sureness.values())]
    if len(best) > 1 or (best and not sureness[best[0]]):
        choices = " or ".join(shlex.quote(f"time={_name(table, role).removeprefix('column ')}") for role in best)
        raise InputError(
            f"{table.source}: the column names do not show which column holds the time of each row. Set {choices} in "
            "--columns, or set time=none to use no times."
        )
    if best:
        return best[0], table
    return "", replace(table, warnings=(*table.warnings, *(_not_read(table, *doubt) for doubt in doubts.items())))


def _doubt_about(table: Table, role: str, *, has_clock: bool) -> str:
    """Say why a column cannot be the time of a row, or return "" if it can. An account's date is one that cannot."""
    if re.fullmatch(TIME_NAMES[-1], plain_name(table.name_of(role))):
        numbers = numbers_or_nan(table.cells[role].head(100))
        if np.mean(~np.isnan(numbers) & np.isnan(epoch_seconds(numbers))) > 0.5 and table.cells[role].dtype.kind != "M":
            return _NO_DATES
    column = table.cells[role]
    if column.head(1000).nunique() <= 1 and column.nunique() <= 1:  # a log of one day is ordered by its time of day
        return "" if has_clock else _NO_DATES
    for owner in ("user", "item"):
        rows = table.cells[[owner, role]]
        is_constant = all(part.drop_duplicates()[owner].is_unique for part in (rows.head(10_000), rows))
        if is_constant and rows[owner].duplicated().mean() >= _MANY_REPEATS:
            return f"is the same in all rows of each {owner}"
    return ""


def _count_days(numbers: Floats) -> bool:
    """Whether numbers rise with their dates: they start with the year, or count days as a spreadsheet does."""
    numbers = numbers[~np.isnan(numbers)]
    are_counts = ((numbers < 8e4) & ((numbers % 1 == 0) | (numbers > 2e4))).all()
    return bool(are_counts or all(f"{number:.0f}"[:2] in ("19", "20") for number in np.unique(numbers)))


def _require_all(times: Floats, table: Table, role: str, advice: str) -> None:
    if (bad := np.isnan(times)).any():
        cell = first_of(table.cells[role], bad)
        fault = (
            "is missing"
            if is_nothing(cell)
            else f"'{cell}' is not written like the others, or is not a date or a number"
        )
        table.refuse(bad, f"the time {fault}. Write each time like 2024-01-31 07:30. {advice}")


def _name(table: Table, role: str) -> str:
    return table.columns.name_of(role) if table.columns else role


def _not_read(table: Table, role: str, cause: str) -> str:
    advice = "If that column does give the order of the rows, set time=NAME in --columns."
    return f"{table.source}: '{_name(table, role)}' {cause}, so it is not read as the time of each row. {advice}"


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
