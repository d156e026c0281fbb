"""Telling which column of a table of features holds the ids. Every other one is a feature."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_number
from mnar.datasets.readers.columns import Columns, as_name, named
from mnar.datasets.readers.separators import COMMENT_MARK, SEPARATORS, cells_of, filled, is_comment
from mnar.datasets.readers.text_layout import TextLayout, usual_width
from mnar.datasets.spellings import Names

ID, FEATURE = "id", "feature "  # the role of the ids' column, and how the others' roles start
_OTHER = {"user": "item", "item": "user"}


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """The ids stand under the name that they have in a log, or under "id", or else first."""

    role: str  # user or item
    stated: str | None  # the name of the log's column
    known: Names  # the dataset's ids

    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        names = list(map(as_name, header))
        found = self._id_columns(names)
        if not found and named(names[:1], _OTHER[self.role], None):
            raise InputError(f"{source}: it should describe {self.role}s, but its ids are those of '{names[0]}'.")
        if len(found) > 1:
            raise InputError(f"{source}: '{names[found[0]]}' and '{names[found[1]]}' could each be the {self.role} id.")
        at_id = found[0] if found else 0
        features = [(FEATURE + (name or f"column {at + 1}"), at) for at, name in enumerate(names) if at != at_id]
        if not features:
            raise InputError(f"{source}: expected a column of {self.role} ids, and one or more of features.")
        if len(dict(features)) < len(features):
            twice = next(name for name in names if name and names.count(name) > 1)
            raise InputError(f"{source}: two columns are named '{twice}'.")
        return Columns({ID: at_id, **dict(features)}, {ID: names[at_id] or f"column {at_id + 1}"})

    def in_text(self, head: list[str], source: str) -> TextLayout:
        separator = max(SEPARATORS, key=lambda each: self._fit_of(each, head))
        lines = _lines(head, separator)
        if not lines:
            raise InputError(f"{source}: expected a column of {self.role} ids, and one or more of features.")
        width = usual_width(lines[len(lines) // 2 :])  # titles stand above
        headers = [(number, cells) for number, cells in lines if self._id_columns(cells)]
        number, first = max(headers, key=lambda line: len(filled(line[1])), default=None) or next(
            line for line in lines if len(line[1]) == width
        )
        if headers or not self._is_a_row(first):
            return TextLayout(separator, number - 1, first, len(first), self.under(first, source))
        return TextLayout(separator, number - 1, [], width, self.under([""] * width, source))

    def _id_columns(self, names: Sequence[str]) -> list[int]:
        names = [COMMENT_MARK.sub("", name, count=1) for name in names]
        stated = named(names, self.role, self.stated) if self.stated else []
        return stated or named(names, self.role, None) or named(names, self.role, ID)

    def _is_a_row(self, cells: list[str]) -> bool:
        return is_number(cells[0]) or cells[0].strip() in self.known

    def _fit_of(self, separator: str, head: list[str]) -> tuple[bool, int]:
        """Tags and sentences hold separators too, but only the right one cuts the ids out."""
        lines = [cells for _, cells in _lines(head, separator)]
        is_named = any(self._id_columns(cells) for cells in lines if len(cells) == len(lines[-1]))
        return is_named, int(np.isin([cells[0].strip() for cells in lines], self.known).sum()) + len(lines)


def _lines(head: list[str], separator: str) -> list[tuple[int, list[str]]]:
    """Those with more than one value. Of the comments, only one that could be the header counts."""
    lines = [(number, cells_of(line, separator)) for number, line in enumerate(head, 1)]
    return [
        (number, cells)
        for number, cells in lines
        if len(filled(cells)) > 1 and not (is_comment(cells[0]) and (separator == " " or len(cells[0].split()) > 2))
    ]
