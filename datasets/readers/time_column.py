"""Telling which column of a log holds its rows' times."""

import re
from collections.abc import Sequence

import numpy as np

from mnar.datasets.readers.cells import number_in
from mnar.datasets.readers.columns import TIME_NAMES, plain_name
from mnar.datasets.readers.times import epoch_seconds, looks_like_a_date

_HINTS_AT_A_TIME = re.compile(r"(?i)time|date|stamp|epoch|_(ts|at|on)$")
_OF_A_USER_OR_ITEM = re.compile(r"(?i)releas|birth|dob|sign.?up|regist|join|publish|launch|upload|expir|since|version")


def time_columns(names: Sequence[str], rows: list[list[str]]) -> list[int]:
    """Those with the surest of the usual names; or else those whose first `rows` show times. A name may be empty."""
    for usual in TIME_NAMES:
        if found := [at for at, name in enumerate(names) if re.fullmatch(usual, plain_name(name))]:
            return found
    return [at for at, cells in enumerate(zip(*rows, strict=True)) if _holds_times(names[at], cells)]


def may_be_a_duration(name: str) -> bool:
    return bool(re.fullmatch(TIME_NAMES[-1], plain_name(name)))


def _holds_times(name: str, cells: Sequence[str]) -> bool:
    """Ids can look like epoch numbers, so under a header those need a hint."""
    are_epochs = not np.isnan(epoch_seconds(np.array([number_in(cell) for cell in cells]))).any()
    is_hinted = not name or bool(_HINTS_AT_A_TIME.search(name))
    return not _OF_A_USER_OR_ITEM.search(name) and ((are_epochs and is_hinted) or all(map(looks_like_a_date, cells)))
