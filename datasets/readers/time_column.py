"""Finding the time of each row of a log. A column is taken if its name or the user says so, and its values agree."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from mnar.datasets.dataset import Floats
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, is_nothing, number_in
from mnar.datasets.readers.columns import MAYBE_TIME, TIME, TIME_NAMES, plain_name
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.times import epoch_seconds, looks_like_a_date, seconds_in, times_of
from mnar.datasets.readers.values import first_of, numbers_or_nan

_HINTS_AT_A_TIME = re.compile(r"(?i:time|date|stamp|epoch|[_ ](ts|at|on)$)|[a-z](At|On)$")
_OF_A_USER_OR_ITEM = re.compile(r"(?i)releas|birth|dob|sign.?up|regist|join|publish|launch|upload|expir|since|version")
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d(:[\d.]+)?\s?([AaPp][Mm]|Z|[+-][\d:]+)?")
_A_DATE = 3  # the sureness of a name such as date
_NO_DATES = "holds no dates or Unix times that differ between rows"
_MANY_REPEATS = 0.1  # the share of rows that must repeat a user or an item, to show that a column is constant there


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
