"""Works out the scale of a user's labels: whether the files share one, its range, and which labels are positive.

`label_rule` is the entry point. A stand-in is a label, such as 99 or −1, that a file uses to mean no rating.
"""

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
from mnar.datasets.readers.guesses import guessed_label_advice
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import require_labels_within

_NAME_OF_STARS = re.compile(r"(?i)rating|^rate$|stars?(?!t)|score|grade|overall|label|^(vote|review|mark|note)$")
_NAME_OF_COUNTS = re.compile(r"(?i)count|(^|[\W_])(n|num|number|total)[\W_]")
_USUAL_TOPS = (5, 10, 20, 100)  # the highest labels of common rating scales
_NINES = (99, 999, 9999, -9, -99, -999, -9999)  # what surveys write for no answer
_IF_RIGHT = "If the labels are right as they are, state their scale with --label-range."
_MANY_OUTSIDE = 0.1  # if this share of a file's labels is outside another's range, their scales may differ
_ENOUGH_ROWS = 30  # a file with fewer rows may not show the ends of its scale


@dataclass(frozen=True, eq=False)
class Labelled:
    """The table read from one input file, together with its labels parsed as numbers."""

    table: Table
    labels: Floats

    @cached_property
    def values(self) -> Floats:
        """The distinct labels, in ascending order."""
        return np.unique(self.labels)

    @property
    def low(self) -> float:
        """The file's lowest label."""
        return float(self.values[0])

    @property
    def high(self) -> float:
        """The file's highest label."""
        return float(self.values[-1])

    def __str__(self) -> str:
        return f"{self.table.source} has labels from {self.low:g} to {self.high:g}"


@dataclass(frozen=True)
class LabelRule:
    """How a dataset's labels are understood: their range, which are positive, and what kind they are."""

    label_range: tuple[float, float]
    positive_above: float
    is_binary: bool  # every file holds only 0 and 1
    is_yes_or_no: bool  # the log has two labels, which need not be 0 and 1
    may_be_stars: bool  # every label column's name could be that of star ratings
    is_inferred: bool  # nothing but the lowest and the highest label says what the range is


def label_rule(files: list[Labelled], data: OwnData) -> LabelRule:
    """Decide the range of a dataset's labels and the threshold for a positive, from its files and the user's flags.

    Refuse files that are on different scales, and a threshold that is missing or does not divide the labels. The first
    of `files` is the log.
    """
    for narrow, wide in itertools.permutations(files, 2):
        _require_one_scale(narrow, wide, data)
    is_binary = all(np.isin(file.values, (0, 1)).all() for file in files)
    file_without_stars = next((file for file in files if not _name_allows_stars(file.table.name_of("label"))), None)
    may_be_stars = file_without_stars is None
    usual = (0.0, 1.0) if is_binary else STARS
    low, high = _label_range(files, data.label_range, usual if is_binary or may_be_stars else None)

    threshold = data.positive_above
    if threshold is None:  # only 0/1 labels and star ratings have a default threshold
        if file_without_stars and not is_binary:
            raise InputError(
                f"{file_without_stars}, and the column name '{file_without_stars.table.name_of('label')}' does not "
                f"show that they are star ratings.{_advice_on_labels(file_without_stars)} If every row is a positive, "
                f"set label={NONE} in --columns."
            )
        for file in files:
            require_labels_within(file.table, file.labels, *usual, _advice_on_labels(file))
        if (low, high) != usual:
            raise InputError(f"The labels range from {low:g} to {high:g}.{_advice_on_labels(files[0])}")
        threshold = 0.5 if is_binary else 3.0
    _require_threshold_within(threshold, low, high)
    if (low, high) != usual and not data.label_range:
        _refuse_first_doubt(_doubts_about_ranges(files))

    is_range_known = is_binary or data.label_range or (may_be_stars and all(are_stars(file.labels) for file in files))
    log = files[0]
    is_yes_or_no = is_binary or (len(log.values) == 2 and not (may_be_stars and are_stars(log.labels)))
    return LabelRule(
        label_range=(float(low), float(high)),
        positive_above=float(threshold),
        is_binary=is_binary,
        is_yes_or_no=is_yes_or_no,
        may_be_stars=may_be_stars,
        is_inferred=not is_range_known,
    )


def require_no_totals_or_sentinels(files: list[Labelled], data: OwnData) -> None:
    """Refuse files with a spreadsheet's row of totals, or with a sentinel label such as 99 that means unrated.

    Capping outliers would hide both.
    """
    for file in files:
        _require_no_total(file)
    if data.positive_above is not None and not data.label_range:
        _refuse_first_doubt(_doubts_about_sentinels(files))


def is_another_scale(labels: Floats, label_range: tuple[float, float], earlier: tuple[float, float]) -> bool:
    """Whether new labels are on a different scale from the `earlier` range, such as 1 to 10 after 1 to 5.

    A range that has only grown a little is the same scale.
    """
    low, high = label_range
    earlier_low, earlier_high = earlier
    has_another_top = high != earlier_high and {high, earlier_high} <= {1, *_USUAL_TOPS}
    are_beyond = np.mean((labels < earlier_low) | (labels > earlier_high)) >= _MANY_OUTSIDE
    is_far_narrower = 5 * (high - low) < earlier_high - earlier_low
    return bool(has_another_top or are_beyond or is_far_narrower)


def _require_threshold_within(threshold: float, low: float, high: float) -> None:
    """Refuse a threshold that would make every label from `low` to `high` a positive, or every one a negative."""
    if low <= threshold < high:
        return
    advice = ""
    if threshold < low:
        advice = f" To count every row as a click, drop the threshold and add label={NONE} to --columns."
    raise InputError(
        f"The threshold {threshold:g} does not divide the labels into positives and negatives, since they run "
        f"from {low:g} to {high:g}. Give a threshold within that range, with --positive-above.{advice}"
    )


def _refuse_first_doubt(doubts: Iterator[str]) -> None:
    """Raise an InputError with the first of these messages about suspect labels, adding how to overrule it.

    Without a message, nothing is raised.
    """
    if doubt := next(doubts, ""):
        raise InputError(f"{doubt} {_IF_RIGHT}")


def _name_allows_stars(name: str) -> bool:
    """Whether a label column's name is compatible with star ratings, as "rating" is and "play_count" is not.

    An empty name, or a number, is compatible too.
    """
    return not name or name.isdecimal() or bool(_NAME_OF_STARS.search(name) and not _NAME_OF_COUNTS.search(name))


def _require_no_total(file: Labelled) -> None:
    """Refuse a file whose last label is the sum of all the others, as in a spreadsheet's row of totals.

    That row would stretch the scale, and a user who followed the advice on scales would then let it in.
    """
    above, last = file.labels[:-1], file.labels[-1]
    if len(above) >= _ENOUGH_ROWS and last > 2 * above.max() > 0 and math.isclose(last, above.sum(), rel_tol=1e-4):
        raise InputError(f"{file.table.place(len(above))}: {last:g} is the total of the labels above. Remove that row.")


def _label_range(
    files: list[Labelled], stated: tuple[float, float] | None, usual: tuple[float, float] | None
) -> tuple[float, float]:
    """Return the `stated` range, refusing labels outside it, or else infer a range from the labels.

    The inferred range is the `usual` one if that holds all labels, and otherwise runs from the lowest to the highest.
    """
    if stated is None:
        low, high = min(file.low for file in files), max(file.high for file in files)
        return usual if usual and usual[0] <= low and high <= usual[1] else (low, high)
    low, high = stated
    if not -math.inf < low < high < math.inf:
        raise InputError(f"The label range {low:g},{high:g} must run from a lower number to a higher one.")
    for file in files:
        require_labels_within(file.table, file.labels, low, high)
    return stated


def _advice_on_labels(file: Labelled) -> str:
    """Return advice, to append to an error, on how to read a file whose labels are neither 0/1 nor stars.

    Advice on a stand-in comes first, because a threshold alone would turn that value into a rating.
    """
    sentinel = _find_unrated_sentinel(file)
    if sentinel is not None:
        advice = f" If {sentinel:g} stands for no rating, set unrated = {sentinel:g} in a dataset.toml."
        if not file.table.positional_columns:
            advice += (
                " For labels other than 0/1 or 1 to 5 stars, also set positive_above there, "
                "to the threshold for a positive."
            )
        return advice
    setting = "--positive-above, or positive_above in a dataset.toml"
    if doubt := guessed_label_advice(file.table):
        return f"{doubt} If the column is right, set the threshold for a positive with {setting}."
    zero = " If 0 stands for no rating, set unrated = 0 in a dataset.toml." if file.low == 0 and file.high > 1 else ""
    return f" For labels other than 0/1 or 1 to 5 stars, set the threshold for a positive with {setting}.{zero}"


def _find_unrated_sentinel(file: Labelled) -> float | None:
    """Return the label that seems to mean unrated, if any: a far-off 99 or the like, or −1 among labels from 1 up."""
    if len(file.values) < 3:
        return None
    for extreme, rest in ((file.high, file.values[:-1]), (file.low, file.values[1:])):
        gap = np.abs(rest - extreme).min()
        if (extreme in _NINES and gap > np.ptp(rest)) or (extreme == -1 and rest[0] >= 1):
            return extreme
    return None


def _doubts_about_sentinels(files: list[Labelled]) -> Iterator[str]:
    """Yield a message for each file with a sentinel label, such as 99 or −1, that seems to mean unrated."""
    for file in files:
        if (value := _find_unrated_sentinel(file)) is not None:
            yield (
                f"{file.table.source}: {np.count_nonzero(file.labels == value):,} row(s) have the label {value:g}, "
                "which is far from all other labels. If it stands for no rating, "
                f"set unrated = {value:g} in a dataset.toml."
            )


def _require_one_scale(narrow: Labelled, wide: Labelled, data: OwnData) -> None:
    """Refuse two files whose labels are clearly on different scales, such as 0/1 in `narrow` and 1 to 5 in `wide`.

    The sign is that `wide` has many labels above all of `narrow`'s.
    """
    if wide.high <= narrow.high or np.mean(wide.labels > narrow.high) < _MANY_OUTSIDE or _find_unrated_sentinel(wide):
        return
    has_shown_its_scale = len(narrow.labels) >= _ENOUGH_ROWS
    if 0 <= narrow.low <= narrow.high <= 1 < wide.high and (has_shown_its_scale or narrow.low == 0):
        threshold = data.positive_above
        # Counts can go with labels of 0 and 1, if the threshold makes a positive mean "any at all".
        differ = threshold is None or not wide.low <= threshold < narrow.high
    else:
        differ = has_shown_its_scale and {narrow.high, wide.high} <= set(_USUAL_TOPS) and not data.label_range
    if differ:
        raise InputError(
            f"The files are on different scales: {narrow}, but {wide}. Put both on one scale."
            + guessed_label_advice(wide.table)
        )


def _doubts_about_ranges(files: list[Labelled]) -> Iterator[str]:
    """Yield a message for each held-out file whose labels' range is so unlike the log's that the scales may differ."""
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
