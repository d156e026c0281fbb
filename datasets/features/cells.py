"""Reading the cells of one column of features as texts, as numbers or as lists."""

import contextlib
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Floats, Indices, Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text, is_nothing, number_in
from mnar.datasets.readers.columns import RECBOLE_TYPE
from mnar.datasets.readers.values import numbers_or_nan

_CELLS_INSPECTED = 1000
_LISTS = (list, tuple, set, np.ndarray)
_WITH_UNIT = r"^([A-Z]{3} |[A-Z]{0,2}[^\w\s.,+#({\[-] ?|)([-+]?[\d.,]*\d) ?([^\d|;,]{0,12})$"
_GROUPED = {
    ",": re.compile(r"-?(\d{1,3}(,\d{3})+|\d+)(\.\d+)?"),
    ".": re.compile(r"-?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?"),
}
# A list as JSON, Python, NumPy, torch, R, Spark or PostgreSQL writes it. A band such as (0,10] is none.
_BRACKETED = re.compile(r"(?:\w+\()?\[(.*)\](?:(?:,\s*\w+=.*)?\))?|(?:c|WrappedArray)?\((.*)\)|\{(.*)\}", re.DOTALL)
_NESTED = re.compile(r"""\[\s*[\[{]|\{\s*(["'])[^"']*\1\s*:""")
_QUOTED = r""""[^"]*"|'[^']*'"""


class FeatureCells:
    """The distinct cells of one column. Every array here has an entry for each, and `codes` maps the rows to them."""

    def __init__(self, heading: str, column: "pd.Series[Any]", learned_from: Mask) -> None:
        """Only the rows in `learned_from` decide the column's type and encoding."""
        suffix = RECBOLE_TYPE.search(heading)
        self.name, self.suffix = RECBOLE_TYPE.sub("", heading), suffix[1] if suffix else ""
        self.dtype, self.learned_from = column.dtype, learned_from
        self.has_typed_lists = column.dtype.kind == "O" and any(isinstance(cell, _LISTS) for cell in column)
        if self.has_typed_lists:
            self.codes, self._cells = np.arange(len(column)), column.reset_index(drop=True)
        else:
            column = column.dt.total_seconds() if column.dtype.kind == "m" else column
            self.codes, cells = pd.factorize(column, use_na_sentinel=False)
            self._cells = pd.Series(cells)
        is_missing = self._cells.isna() if self._is_numeric else self.texts == ""
        self.is_missing: Mask = is_missing.to_numpy(bool)
        # How many rows of `learned_from` have each cell. A cell is given if any of them does, and it is not missing.
        self.counts = np.bincount(self.codes[learned_from], minlength=len(self._cells)) * ~self.is_missing
        self.is_given: Mask = self.counts > 0
        self.inspected = np.flatnonzero(self.is_given)[:: 1 + self.is_given.sum() // _CELLS_INSPECTED]

    @property
    def _is_numeric(self) -> bool:
        return self._cells.dtype.kind in "iuf"

    @cached_property
    def texts(self) -> "pd.Series[Any]":
        """Each cell as text, which is empty if it is missing. A typed list is cut to its first few entries."""
        return pd.Series(list(map(_text, self._cells.tolist())), dtype=object)

    def example(self, among: Mask | np.bool_) -> str:
        """Quote the first of these cells, or its start."""
        text = _text(self._cells.iloc[int(np.argmax(among))])
        return repr(text if len(text) <= 20 else f"{text[:19]}…")

    @cached_property
    def numbers_and_unit(self) -> tuple[Floats, str]:
        """Read numbers such as $1,200.50 or 1.200,50 kg. A cell is NaN if it has none, or not in the commonest unit."""
        if self._is_numeric:
            return numbers_or_nan(self._cells), ""
        with contextlib.suppress(ValueError):  # plain numbers skip the slow steps, unless 1.200 could mean 1200
            plain = self.texts.mask(self.is_missing).to_numpy(np.float64)
            if not all(map(_GROUPED["."].fullmatch, self.texts[self.is_given])) and "_" not in "".join(self.texts):
                return np.where(np.isfinite(plain), plain, np.nan), ""
        texts = self.texts.str.replace(r"(?<=\d)[\s'](?=\d{3})|[²³]", "", regex=True).str.normalize("NFKC")
        texts = texts.str.replace(r"^[-\u2212](\D{0,3}?)(?=\d)", r"\1-", regex=True)  # -$5 is $-5
        before, figures, after = (part for _, part in texts.str.extract(_WITH_UNIT).items())
        units = (before.str.strip() + after.str.rstrip("s.")).str.casefold()
        unit = next(iter(units[self.is_given].mode()), "")
        if unit:
            texts = figures.where(units == unit, "")
        texts = _without_thousands_marks(texts, self.is_given)
        return np.array([number_in(text) for text in texts], dtype=np.float64), unit

    @cached_property
    def sample(self) -> list[str]:
        """The texts of up to a thousand given cells, spread evenly over the column. The rules look at these."""
        return list(map(_text, self._cells.iloc[self.inspected]))

    @cached_property
    def are_lists(self) -> bool:
        """Whether the cells are typed lists, or all stand in brackets. R writes a list of one without brackets."""
        is_of_r = any(text.startswith('c("') for text in self.sample)
        return self.has_typed_lists or is_of_r or all(map(_BRACKETED.fullmatch, self.sample))

    @cached_property
    def separator(self) -> str:
        """The mark between the parts of a cell. It is the first of the usual marks that more than a few cells have."""
        texts = [re.sub(_QUOTED, "", text) for text in self.sample] if self.are_lists else self.sample
        counts = {mark: sum(mark in text for text in texts) for mark in ("| ;," if self.suffix else "|;,/ ")}
        few = max(counts[mark] for mark in "|;,") / 10
        return next((mark for mark, count in counts.items() if count > few), "|")

    def cut(self, places: Indices | slice = slice(None)) -> list[Sequence[Any]]:
        """Cut the cells at these places, or all of them, into their parts."""
        if any(map(_NESTED.match, self.sample)):
            raise InputError(f"the cells hold records or lists of lists, such as {self.example(self.is_given)}")
        if self.has_typed_lists:
            return [_as_list(cell) for cell in self._cells.iloc[places]]
        texts = self.texts.iloc[places]
        unquoted = r"\S+" if self.separator == " " else rf"[^\s{self.separator}][^{self.separator}]*"
        if not self.are_lists:
            return [re.findall(unquoted, text) for text in texts]
        texts = texts.str.replace(r"np\.\w+\(([^()]*)\)", r"\1", regex=True)
        texts = texts.str.replace(rf"^(?s:{_BRACKETED.pattern})$", r"\1\2\3", regex=True)
        return [[part.strip("'\"") for part in re.findall(f"{_QUOTED}|{unquoted}", text)] for text in texts]


def _without_thousands_marks(texts: "pd.Series[Any]", is_given: Mask) -> "pd.Series[Any]":
    """Rewrite 1,200.5 or 1.200,5 as 1200.5. The mark for thousands is the one that fits every given number."""
    written = [text for text in texts[is_given] if re.fullmatch(r"-?[\d.,]+", text)]
    marks = [mark for mark, grouped in _GROUPED.items() if all(map(grouped.fullmatch, written))]
    if marks and any("," in text for text in written):
        return texts.str.replace(marks[0], "").str.replace(",", ".")
    if "." in marks and any(len(text) == 3 or text.count(".") > 1 for text in written):  # as in 950 beside 1.200
        return texts.str.replace(".", "")
    return texts


def _as_list(cell: Any) -> Any:
    if isinstance(cell, _LISTS):
        return sorted(cell, key=str) if isinstance(cell, set) else cell
    return [cell] if _text(cell) else []


def _text(cell: Any) -> str:
    if isinstance(cell, _LISTS):
        cell = f"[{', '.join(map(str, _as_list(cell)[:8]))}]"
    text = "" if pd.isna(cell) is True else as_text(cell)
    return "" if is_nothing(text) or text in ("[]", "()", "{}") else text
