"""The scale of a user's labels: whether the files share one, its range, and which labels are positive."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mnar.datasets.dataset import STARS, Floats, are_stars
from mnar.datasets.description import OwnData
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import NONE
from mnar.datasets.readers.guesses import doubt_about_columns
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import require_within

_NAMES_STARS = re.compile(r"(?i)rating|^rate$|stars?(?!t)|score|grade|overall|label|^(vote|review|mark|note)$")
_NAMES_COUNTS = re.compile(r"(?i)count|(^|[\W_])(n|num|number|total)[\W_]")
_USUAL_TOPS = (5, 10, 20, 100)
_NINES = (99, 999, 9999, -9, -99, -999, -9999)  # what surveys write for no answer
_IF_RIGHT = "If the labels are right as they are, state their scale with --label-range."
_MANY_OUTSIDE = 0.1
_ENOUGH_ROWS = 30  # for a file to have shown its scale


@dataclass(frozen=True, eq=False)
class Labelled:
    table: Table
    labels: Floats

    @cached_property
    def values(self) -> Floats:
        return np.unique(self.labels)

    @property
    def low(self) -> float:
        return float(self.values[0])

    @property
    def high(self) -> float:
        return float(self.values[-1])

    def __str__(self) -> str:
        return f"{self.table.source} has labels from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class LabelRule:
    label_range: tuple[float, float]
    positive_above: float
    is_binary: bool
    is_yes_or_no: bool  # the log has two labels, which need not be 0 and 1
    may_be_stars: bool
    is_inferred: bool  # nothing but the lowest and the highest label says what the range is


def label_rule(files: list[Labelled], data: OwnData) -> LabelRule:
    for narrow, wide in itertools.permutations(files, 2):
        _require_one_scale(narrow, wide, data)
    is_binary = all(np.isin(file.values, (0, 1)).all() for file in files)
    no_stars = next((file for file in files if not _allows_stars(file.table.name_of("label"))), None)
    usual = (0.0, 1.0) if is_binary else STARS
    low, high = _range(files, data.label_range, usual if is_binary or not no_stars else None)
    threshold = data.positive_above
    if threshold is None:
        if no_stars and not is_binary:
            raise InputError(
                f"{no_stars}, and the column name '{no_stars.table.name_of('label')}' does not show that they are "
                f"star ratings.{_advice(no_stars)} If every row is a positive, set label={NONE} in --columns."
            )
        for file in files:
            require_within(file.table, file.labels, *usual, _advice(file))
        if (low, high) != usual:
            raise InputError(f"The labels range from {low:g} to {high:g}.{_advice(files[0])}")
        threshold = 0.5 if is_binary else 3.0
    if not low <= threshold < high:
        advice = (
            f" To count every row as a click, drop the threshold and add label={NONE} to --columns."
            if threshold < low
            else ""
        )
        raise InputError(
            f"The threshold {threshold:g} does not divide the labels into positives and negatives, since they run "
            f"from {low:g} to {high:g}. Give a threshold within that range, with --positive-above.{advice}"
        )
    if (low, high) != usual and not data.label_range and (doubts := list(_unlike_ranges(files))):
        raise InputError(f"{doubts[0]} {_IF_RIGHT}")
    is_known = is_binary or data.label_range or (not no_stars and all(are_stars(file.labels) for file in files))
    is_yes_or_no = is_binary or (len(files[0].values) == 2 and (no_stars or not are_stars(files[0].labels)))
    return LabelRule(
        label_range=(float(low), float(high)),
        positive_above=float(threshold),
        is_binary=is_binary,
        is_yes_or_no=bool(is_yes_or_no),
        may_be_stars=not no_stars,
        is_inferred=not is_known,
    )


def require_no_totals_or_stand_ins(files: list[Labelled], data: OwnData) -> None:
    """Refuse a row of totals, and a label such as 99 that stands for no rating. Capping outliers would hide both."""
    for file in files:
        _require_no_total(file)
    if data.positive_above is not None and not data.label_range and (doubts := list(_stand_ins(files))):
        raise InputError(f"{doubts[0]} {_IF_RIGHT}")


def is_another_scale(labels: Floats, label_range: tuple[float, float], earlier: tuple[float, float]) -> bool:
    """Whether labels are on another scale than an earlier file's. A range that has only grown a little is the same."""
    (low, high), (earlier_low, earlier_high) = label_range, earlier
    has_another_top = high != earlier_high and {high, earlier_high} <= {1, *_USUAL_TOPS}
    are_beyond = np.mean((labels < earlier_low) | (labels > earlier_high)) >= _MANY_OUTSIDE
    return bool(has_another_top or are_beyond or 5 * (high - low) < earlier_high - earlier_low)


def _allows_stars(name: str) -> bool:
    return not name or name.isdecimal() or bool(_NAMES_STARS.search(name) and not _NAMES_COUNTS.search(name))


def _require_no_total(file: Labelled) -> None:
    """A spreadsheet's last row would stretch the scale, and the advice on scales would then let it in."""
    above, last = file.labels[:-1], file.labels[-1]
    if len(above) >= _ENOUGH_ROWS and last > 2 * above.max() > 0 and math.isclose(last, above.sum(), rel_tol=1e-4):
        raise InputError(f"{file.table.place(len(above))}: {last:g} is the total of the labels above. Remove that row.")


def _range(
    files: list[Labelled], stated: tuple[float, float] | None, usual: tuple[float, float] | None
) -> tuple[float, float]:
    if stated is None:
        low, high = min(file.low for file in files), max(file.high for file in files)
        return usual if usual and usual[0] <= low and high <= usual[1] else (low, high)
    low, high = stated
    if not -math.inf < low < high < math.inf:
        raise InputError(f"The label range {low:g},{high:g} must run from a lower number to a higher one.")
    for file in files:
        require_within(file.table, file.labels, low, high)
    return stated


def _advice(file: Labelled) -> str:
    """A threshold alone would make a rating of a value that stands for none."""
    threshold = "--positive-above, or positive_above in a dataset.toml"
    stand_in = _stand_in(file)
    if stand_in is not None:
        return f" If {stand_in:g} stands for no rating, set unrated = {stand_in:g} in a dataset.toml." + (
            ""
            if file.table.guess
            else (
                " For labels other than 0/1 or 1 to 5 stars, also set positive_above there, "
                "to the threshold for a positive."
            )
        )
    if doubt := doubt_about_columns(file.table):
        return f"{doubt} If the column is right, set the threshold for a positive with {threshold}."
    zero = " If 0 stands for no rating, set unrated = 0 in a dataset.toml." if file.low == 0 and file.high > 1 else ""
    return f" For labels other than 0/1 or 1 to 5 stars, set the threshold for a positive with {threshold}.{zero}"


def _stand_in(file: Labelled) -> float | None:
    """A label far from all the others, of the kind that is written for no rating."""
    if len(file.values) < 3:
        return None
    for extreme, rest in ((file.high, file.values[:-1]), (file.low, file.values[1:])):
        gap = np.abs(rest - extreme).min()
        if (extreme in _NINES and gap > np.ptp(rest)) or (extreme == -1 and rest[0] >= 1):
            return extreme
    return None


def _stand_ins(files: list[Labelled]) -> Iterator[str]:
    for file in files:
        if (value := _stand_in(file)) is not None:
            yield (
                f"{file.table.source}: {np.count_nonzero(file.labels == value):,} row(s) have the label {value:g}, "
                "which is far from all other labels. If it stands for no rating, "
                f"set unrated = {value:g} in a dataset.toml."
            )


def _require_one_scale(narrow: Labelled, wide: Labelled, data: OwnData) -> None:
    if wide.high <= narrow.high or np.mean(wide.labels > narrow.high) < _MANY_OUTSIDE or _stand_in(wide):
        return
    has_shown_its_scale = len(narrow.labels) >= _ENOUGH_ROWS
    if 0 <= narrow.low <= narrow.high <= 1 < wide.high and (has_shown_its_scale or narrow.low == 0):
        threshold = data.positive_above
        differ = threshold is None or not wide.low <= threshold < narrow.high  # if not, counts may mean "any at all"
    else:
        differ = has_shown_its_scale and {narrow.high, wide.high} <= set(_USUAL_TOPS) and not data.label_range
    if differ:
        raise InputError(
            f"The files are on different scales: {narrow}, but {wide}. Put both on one scale."
            + doubt_about_columns(wide.table)
        )


def _unlike_ranges(files: list[Labelled]) -> Iterator[str]:
    log, *others = files
    for other in others:
        for narrow, wide in ((log, other), (other, log)):
            outside = np.mean((wide.labels < narrow.low) | (wide.labels > narrow.high))
            # A short file seldom reaches the ends of its scale, so more labels may then lie beyond it.
            if outside >= max(_MANY_OUTSIDE, 10 / len(narrow.labels)) and len(narrow.labels) >= _ENOUGH_ROWS:
                yield (
                    f"The files may be on different scales: {narrow}, but {wide}, and {outside:.0%} of those lie "
                    "outside the first file's range."
                )
                break
