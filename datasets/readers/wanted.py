"""What a reader is asked for. Formats differ in how they hold cells, and these say which columns have which role."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from mnar.datasets.errors import InputError
from mnar.datasets.readers import columns
from mnar.datasets.readers.columns import MAYBE_TIME, PROPENSITY, TIME, Columns, Stated, named, roles_named, says_none
from mnar.datasets.readers.guesses import is_numbering, looks_like_a_row_per_user
from mnar.datasets.readers.separators import cells_of, lines_with_values
from mnar.datasets.readers.text_layout import TextLayout, find_layout
from mnar.datasets.readers.times import may_hold_times

FirstRows = list[list[str]]  # a file's first rows, as text


class Wanted(ABC):
    """The columns that a reader must find in one kind of file, such as a log or a table of features."""

    width = 3  # the cells that a row usually has, or more
    reads_every_column = False
    known: Container[str] = ()  # the ids that the rows are expected to have

    @abstractmethod
    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether these cells name the wanted columns."""

    @abstractmethod
    def under(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        """Find the wanted columns in a format that names its columns, such as Parquet."""

    @abstractmethod
    def in_text(self, head: list[str], separator: str, source: str) -> TextLayout:
        """Find the header and the wanted columns in the first lines of delimited text."""


@dataclass(frozen=True)
class PairColumns(Wanted):
    """A user, an item and a label; and a propensity and a time, where there are any."""

    stated: Stated
    is_log: bool = True  # another file may be too narrow for a propensity or a time that a position names
    needs_times: bool = False

    def is_header(self, cells: Sequence[str]) -> bool:
        return roles_named(cells, self.stated) >= 2

    def under(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        stated = columns.with_positions(self._required(header, source), header)
        if not self.is_header(header) and looks_like_a_row_per_user(rows):
            raise InputError(
                f"{source}: the table looks like a user-by-item matrix. Give one row for each rated pair, in columns "
                "named user, item and rating. The pandas function melt turns a matrix into such rows."
            )
        if not self.is_header(header) and is_numbering(header):
            return self._with_further(columns.by_position(len(header), stated, source), header, rows)
        return self._with_further(columns.find_columns(header, stated, source), header, rows)

    def in_text(self, head: list[str], separator: str, source: str) -> TextLayout:
        lines = [cells_of(line, separator) for line in head]
        names = next(filter(self.is_header, lines), [cell for cells in lines for cell in cells])
        layout = find_layout(head, separator, source, self._required(names, source))
        header = [""] * (layout.width - len(layout.header)) + layout.header
        rows = [cells for _, cells in lines_with_values(head[layout.lines_before_rows :], separator)]
        rows = [cells for cells in rows if len(cells) == layout.width and cells != layout.header]
        return replace(layout, columns=self._with_further(layout.columns, header, rows))

    def _required(self, names: Sequence[str], source: str) -> Stated:
        """Return the stated columns that this file must have. A time or a propensity may be in another file."""

        def is_required(role: str, given: str | int) -> bool:
            is_there = self.is_log if str(given).isdecimal() else bool(named(names, role, given))
            return role not in (PROPENSITY, TIME) or (is_there and not says_none(self.stated, role))

        return {role: given for role, given in self.stated.items() if is_required(role, given)}

    def _with_further(self, found: Columns, header: Sequence[str], rows: FirstRows) -> Columns:
        """Add the propensity, and every column that may be the time. `times_in` chooses one, once all rows are read."""
        positions, names = dict(found.positions), header if found.names else [""] * len(header)
        free = [at for at in range(len(header)) if at not in positions.values()]
        if PROPENSITY not in self.stated and len(chances := set(named(header, PROPENSITY, None)) & set(free)) == 1:
            positions[PROPENSITY] = chances.pop()
        for role, given in self.stated.items():
            if role not in positions and str(given).isdecimal() and int(given) - 1 in free:
                positions[role] = int(given) - 1
        if self.needs_times and not says_none(self.stated, TIME):
            for at in sorted(set(free) - set(positions.values())):
                if may_hold_times(names[at], [cells[at] for cells in rows]):
                    positions[f"{MAYBE_TIME}{at}"] = at
        further = {role: columns.as_name(header[at]) for role, at in positions.items()} if found.names else {}
        return replace(found, positions=positions, names=further | found.names)
