"""What a reader is asked for. Formats differ in how they hold cells, and these say which columns have which role."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.readers.columns import (
    PROPENSITY,
    TIME,
    Columns,
    Stated,
    as_name,
    by_position,
    find_columns,
    named,
    roles_named,
    says_none,
    with_positions,
)
from mnar.datasets.readers.guesses import is_numbering, looks_like_a_row_per_user
from mnar.datasets.readers.separators import cells_of, is_comment, likely_separators
from mnar.datasets.readers.text_layout import TextLayout, find_layout
from mnar.datasets.readers.time_column import time_columns


class Wanted(Protocol):
    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        """Where columns have names. `head` has the first rows, if they are typed."""

    def in_text(self, head: list[str], source: str) -> TextLayout:
        """From the first lines of delimited text."""


@dataclass(frozen=True)
class PairColumns:
    """A user, an item and a label; and a propensity and a time, where there are any."""

    stated: Stated
    is_log: bool = True  # another file may be too narrow for a propensity or a time that a position names
    needs_times: bool = False

    def under(self, header: Sequence[str], source: str, head: pd.DataFrame | None = None) -> Columns:
        stated = with_positions(self._required(header), header)
        rows = [] if head is None else [[as_text(cell) for cell in row] for row in head.itertuples(index=False)]
        if head is None or roles_named(header, stated) >= 2:
            return self._with_further(find_columns(header, stated, source), header, rows, source)
        if looks_like_a_row_per_user(rows):
            raise InputError(
                f"{source}: it looks like a user-by-item matrix. Give a row for each rated pair, in columns named "
                "user, item and rating. pandas' melt makes them."
            )
        is_nameless = is_numbering(header)
        columns = by_position(len(header), stated, source) if is_nameless else find_columns(header, stated, source)
        return self._with_further(columns, header, rows, source)

    def in_text(self, head: list[str], source: str) -> TextLayout:
        cells = [cell for separator in likely_separators(head) for line in head for cell in cells_of(line, separator)]
        layout = find_layout(head, source, self._required(cells))
        header = [""] * (layout.width - len(layout.header)) + layout.header
        rows = [cells_of(line, layout.separator) for line in head[layout.lines_before_rows :]]
        rows = [
            row
            for row in rows
            if len(row) == layout.width and row != layout.header and not is_comment(row[0]) and any(row)
        ]
        return replace(layout, columns=self._with_further(layout.columns, header, rows, source))

    def _required(self, names: Sequence[str]) -> Stated:
        def is_required(role: str, given: str | int) -> bool:
            is_there = self.is_log if str(given).isdecimal() else bool(named(names, role, given))
            return role not in (PROPENSITY, TIME) or (is_there and not says_none(self.stated, role))

        return {role: given for role, given in self.stated.items() if is_required(role, given)}

    def _with_further(self, columns: Columns, header: Sequence[str], rows: list[list[str]], source: str) -> Columns:
        """`rows` are the first few, by which times are found where no name tells."""
        positions, found = dict(columns.positions), {PROPENSITY: named(header, PROPENSITY, None)}
        if self.needs_times:
            found[TIME] = time_columns(header if columns.names else [""] * len(header), rows)
        for role in (role for role in found if role not in positions and not says_none(self.stated, role)):
            given = self.stated.get(role)
            free = found[role] if given is None else [int(given) - 1] if str(given).isdecimal() else []
            free = [at for at in free if at < len(header) and at not in positions.values()]
            if len(free) == 1:
                positions[role] = free[0]
            elif free and role == TIME:
                choices = " or ".join(f"time={as_name(header[at]) or at + 1}" for at in free)
                raise InputError(
                    f"{source}: several columns could hold the times. Say {choices} in --columns, or time=none."
                )
        names = {role: as_name(header[at]) for role, at in positions.items()} if columns.names else {}
        return replace(columns, positions=positions, names=names | columns.names)
