"""Parses the cells of one column of features as texts, as numbers or as lists."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, means_missing, parse_number
from mnar.datasets.readers.columns import RECBOLE_TYPE
from mnar.datasets.readers.values import numbers_or_nan

_SAMPLE_SIZE = 1000
_LIST_TYPES = (list, tuple, set, np.ndarray)
# "US$1,200.50", "EUR 12" or "45 min". Its groups are the unit before the number, the number, and the unit after it.
_NUMBER_WITH_UNIT = r"^([A-Z]{3} |[A-Z]{0,2}[^\w\s.,+#({\[-] ?|)([-+]?[\d.,]*\d) ?([^\d|;,]{0,12})$"
_NUMBER_BY_THOUSANDS_MARK = {
    ",": re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?"),  # 1,200.5 or 1200.5
    ".": re.compile(r"-?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?"),  # 1.200,5 or 1200,5
}
# A list as JSON, Python, NumPy, torch, R, Spark or PostgreSQL writes it: [1, 2], array([1, 2], dtype=int8), (1, 2),
# c(1, 2), WrappedArray(1, 2) or {1,2}. One of its three groups is the inside. A band such as (0,10] is no list.
_BRACKETED = re.compile(r"(?:\w+\()?\[(.*)\](?:(?:,\s*\w+=.*)?\))?|(?:c|WrappedArray)?\((.*)\)|\{(.*)\}", re.DOTALL)
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*(["'])[^"']*\1\s*:""")  # the start of [[1], [2]], [{"a": 1}] or {"a": 1}
_QUOTED = r""""[^"]*"|'[^']*'"""  # "hard rock" or 'hard rock'


class FeatureCells:
    """The distinct values (cells) of one feature column, parsed on demand as texts, numbers or lists.

    `codes` maps the rows to the distinct cells, and the other results have an entry for each. A cell is observed if it
    is not missing, and some row of `learned_from` has it.
    """

    def __init__(self, heading: str, column: "pd.Series[Any]", learned_from: Mask) -> None:
        """Find and count the column's distinct values. Only the `learned_from` rows decide its type and encoding."""
        suffix = RECBOLE_TYPE.search(heading)
        self.name = RECBOLE_TYPE.sub("", heading)
        self.recbole_type = suffix[1] if suffix else ""
        self.dtype = column.dtype
        self.learned_from = learned_from
        self.has_typed_lists = column.dtype.kind == "O" and any(isinstance(cell, _LIST_TYPES) for cell in column)
        if self.has_typed_lists:  # lists cannot be hashed, so each row's cell counts as distinct
            self.codes = np.arange(len(column))
            self._cells = column.reset_index(drop=True)
        else:
            column = column.dt.total_seconds() if column.dtype.kind == "m" else column
            self.codes, cells = pd.factorize(column, use_na_sentinel=False)
            self._cells = pd.Series(cells)
        is_missing = self._cells.isna() if self._is_numeric else self.texts == ""
        self.is_missing: Mask = is_missing.to_numpy(bool)
        # How many rows of `learned_from` have each cell. A missing cell gets 0.
        self.counts = np.bincount(self.codes[learned_from], minlength=len(self._cells)) * ~self.is_missing
        self.is_observed: Mask = self.counts > 0
        step = 1 + self.is_observed.sum() // _SAMPLE_SIZE
        self.sample_positions = np.flatnonzero(self.is_observed)[::step]

    @property
    def _is_numeric(self) -> bool:
        return self._cells.dtype.kind in "iuf"

    @cached_property
    def texts(self) -> "pd.Series[Any]":
        """Each distinct value of the column as text, or "" if it is missing. A list shows only its first entries."""
        return pd.Series(list(map(_cell_text, self._cells.tolist())), dtype=object)

    @cached_property
    def sample(self) -> list[str]:
        """Up to a thousand of the column's distinct values as text, from which the column's type is inferred.

        They are observed cells, spread evenly over the column.
        """
        return list(map(_cell_text, self._cells.iloc[self.sample_positions]))

    def quote_first(self, is_marked: Mask | np.bool_) -> str:
        """Return the column's first value for which `is_marked` is true, quoted and shortened for a message."""
        text = _cell_text(self._cells.iloc[int(np.argmax(is_marked))])
        return repr(text if len(text) <= 20 else f"{text[:19]}…")

    @cached_property
    def numbers_and_unit(self) -> tuple[Floats, str]:
        """The column's distinct values parsed as numbers, and their commonest unit, such as "$", "kg" or "".

        Forms such as $1,200.50 and 1.200,50 kg are understood. A cell gives NaN if it has no number, or has it in
        another unit.
        """
        if self._is_numeric:
            return numbers_or_nan(self._cells), ""
        with contextlib.suppress(ValueError):  # plain numbers skip the slow steps, unless 1.200 could mean 1200
            plain = self.texts.mask(self.is_missing).to_numpy(np.float64)
            dot_may_group = all(map(_NUMBER_BY_THOUSANDS_MARK["."].fullmatch, self.texts[self.is_observed]))
            if not dot_may_group and "_" not in "".join(self.texts):
                return np.where(np.isfinite(plain), plain, np.nan), ""
        # 1 200 and 1'200 become 1200. The ² of m² goes too, since it would be normalised to a digit.
        texts = self.texts.str.replace(r"(?<=\d)[\s'](?=\d{3})|[²³]", "", regex=True).str.normalize("NFKC")
        texts = texts.str.replace(r"^[-\u2212](\D{0,3}?)(?=\d)", r"\1-", regex=True)  # -$5 becomes $-5
        before, digits, after = [group for _, group in texts.str.extract(_NUMBER_WITH_UNIT).items()]
        units = (before.str.strip() + after.str.rstrip("s.")).str.casefold()
        unit = next(iter(units[self.is_observed].mode()), "")
        if unit:
            texts = digits.where(units == unit, "")
        texts = _without_thousands_marks(texts, self.is_observed)
        return np.array([parse_number(text) for text in texts], dtype=np.float64), unit

    @cached_property
    def are_lists(self) -> bool:
        """Whether the column's values are lists, either as Python objects or as bracketed text such as "[1, 2]".

        In a column from R, not all need brackets, since R writes a list of one without them.
        """
        are_from_r = any(text.startswith('c("') for text in self.sample)
        return self.has_typed_lists or are_from_r or all(map(_BRACKETED.fullmatch, self.sample))

    @cached_property
    def separator(self) -> str:
        """The character that separates the tags or numbers within a value of this column, such as | in "a|b".

        It is the first of the usual separators that more than a few cells have.
        """
        texts = [re.sub(_QUOTED, "", text) for text in self.sample] if self.are_lists else self.sample
        marks = "| ;," if self.recbole_type else "|;,/ "
        counts = {mark: sum(mark in text for text in texts) for mark in marks}
        few = max(counts[mark] for mark in "|;,") / 10
        return next((mark for mark, count in counts.items() if count > few), "|")

    def split_into_parts(self, positions: Indices | slice = slice(None)) -> list[Sequence[Any]]:
        """Split each distinct value of the column, or those at `positions`, into its tags or numbers.

        Nested lists are refused.
        """
        if any(map(_NESTED.match, self.sample)):
            raise InputError(f"the cells hold records or lists of lists, such as {self.quote_first(self.is_observed)}")
        if self.has_typed_lists:
            return [_as_list(cell) for cell in self._cells.iloc[positions]]
        texts = self.texts.iloc[positions]
        # A part runs from a character that is not a space to the next separator: "hard rock" in "jazz, hard rock".
        unquoted = r"\S+" if self.separator == " " else rf"[^\s{self.separator}][^{self.separator}]*"
        if not self.are_lists:
            return [re.findall(unquoted, text) for text in texts]
        texts = texts.str.replace(r"np\.\w+\(([^()]*)\)", r"\1", regex=True)  # np.float64(0.5) becomes 0.5
        texts = texts.str.replace(rf"^(?s:{_BRACKETED.pattern})$", r"\1\2\3", regex=True)  # [1, 2] becomes 1, 2
        return [[part.strip("'\"") for part in re.findall(f"{_QUOTED}|{unquoted}", text)] for text in texts]


def _without_thousands_marks(texts: "pd.Series[Any]", is_observed: Mask) -> "pd.Series[Any]":
    """Remove a column's thousands separators, so that both 1,200.5 and 1.200,5 become 1200.5.

    The separator is whichever of the comma and the dot fits every observed number.
    """
    numbers = [text for text in texts[is_observed] if re.fullmatch(r"-?[\d.,]+", text)]
    marks = [mark for mark, pattern in _NUMBER_BY_THOUSANDS_MARK.items() if all(map(pattern.fullmatch, numbers))]
    if marks and any("," in text for text in numbers):
        return texts.str.replace(marks[0], "").str.replace(",", ".")
    if "." in marks and any(len(text) == 3 or text.count(".") > 1 for text in numbers):  # as in 950 beside 1.200
        return texts.str.replace(".", "")
    return texts


def _as_list(cell: Any) -> Any:
    """Return a cell as a sequence. A set is sorted, a single value is a list of one, and a missing cell is empty."""
    if isinstance(cell, _LIST_TYPES):
        return sorted(cell, key=str) if isinstance(cell, set) else cell
    return [cell] if _cell_text(cell) else []


def _cell_text(cell: Any) -> str:
    """Return a cell as text, or "" if it is missing or an empty list. A typed list shows its first eight entries."""
    if isinstance(cell, _LIST_TYPES):
        cell = f"[{', '.join(map(str, _as_list(cell)[:8]))}]"
    text = "" if pd.isna(cell) is True else as_text(cell)
    return "" if means_missing(text) or text in ("[]", "()", "{}") else text
