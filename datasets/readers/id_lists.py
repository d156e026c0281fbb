"""Reading a list of users or of items: one column, or a table that has such a column."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Columns, as_name, named
from mnar.datasets.readers.files import read_file
from mnar.datasets.readers.separators import SEPARATORS, cells_of, filled, is_comment
from mnar.datasets.readers.text_layout import TextLayout
from mnar.datasets.readers.values import ids_in
from mnar.datasets.spellings import without_apostrophe

_OTHER = {"user": "item", "item": "user"}


def read_ids(path: Path, role: str, known: "pd.Index[str]", warn: Callable[[str], None]) -> "pd.Index[str]":
    """Each once, in the file's order."""
    table = read_file(path, path.name, _IdColumn(role, known))
    if not table.name_of(role) and (titles := table.passed_over["lines above the rows"]):
        warn(f"{path.name}: its first {titles} line(s) are taken for a heading. To list them, put '{role}' above.")
    return pd.Index(list(map(without_apostrophe, ids_in(table, role, role).names))).unique()


@dataclass(frozen=True, eq=False)
class _IdColumn:
    role: str
    known: "pd.Index[str]"

    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        found = self._named_among(header)
        if not found and named(header, _OTHER[self.role], None):
            raise InputError(f"{source}: it should list {self.role}s, but its ids are those of {_OTHER[self.role]}s.")
        if len(found) > 1 or (not found and len(filled(list(header))) > 1):
            raise InputError(f"{source}: it has several columns. Name that of the ids {self.role}, and no other so.")
        at = found[0] if found else 0
        return Columns({self.role: at}, {self.role: as_name(header[at])})

    def in_text(self, head: list[str], source: str) -> TextLayout:
        separator = max(SEPARATORS, key=lambda each: self._fit_of(each, head))
        lines = [(number, cells_of(line, separator)) for number, line in enumerate(head) if not is_comment(line)]
        lines = [(number, cells) for number, cells in lines if filled(cells)]
        if not lines:
            raise InputError(f"{source}: it lists no {self.role}.")
        for number, cells in lines:
            if any(cell.strip() in self.known for cell in cells):
                break
            if self._named_among(cells) or named(cells, _OTHER[self.role], None):
                return TextLayout(separator, number, cells, len(cells), self.under(cells, source))
        rows = [(number, cells) for number, cells in lines if self._could_be_an_id(cells[0].strip())] or lines
        number, first = rows[0]
        return TextLayout(
            separator,
            number,
            [],
            len(lines[-1][1]),
            self.under(["" if len(filled(first)) == 1 else "?"] * len(first), source),
        )

    def _named_among(self, cells: Sequence[str]) -> list[int]:
        names = (None, f"{self.role}s", f"{self.role}_ids", "id")
        return next(filter(None, (named(cells, self.role, name) for name in names)), [])

    def _could_be_an_id(self, cell: str) -> bool:
        """Above ids that all have digits, a line without any is a title or a header."""
        return any(map(str.isdigit, cell)) or not self.known[:1000].str.contains("[0-9]").all()

    def _fit_of(self, separator: str, head: list[str]) -> tuple[int, bool, int]:
        """An id may hold a separator, but only the right one cuts known ids out."""
        lines = [cells_of(line, separator) for line in head]
        known = sum(any(cell.strip() in self.known for cell in cells) for cells in lines)
        is_named = separator != " " and any(map(self._named_among, lines))
        return known, is_named, -sum(map(len, lines))
