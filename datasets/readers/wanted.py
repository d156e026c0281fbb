"""Says which columns a reader must find. A reader knows a format, and a `WantedColumns` knows a kind of file."""

from abc import ABC, abstractmethod
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import (
    MAYBE_TIME,
    PROPENSITY,
    TIME,
    Columns,
    Stated,
    clean_name,
    columns_by_position,
    count_named_roles,
    find_columns,
    matching_columns,
    says_none,
    with_numbers_as_positions,
)
from mnar.datasets.readers.guesses import is_numbered_header, looks_like_a_row_per_user
from mnar.datasets.readers.separators import cells_of, lines_with_values
from mnar.datasets.readers.text_layout import TextLayout, find_layout
from mnar.datasets.readers.times import may_hold_times

FirstRows = list[list[str]]  # a file's first rows, as text


class WantedColumns(ABC):
    """The columns that a reader must find in one kind of file, such as a log or a table of features."""

    expected_width = 3  # a row usually has this many cells, or more
    reads_every_column = False
    known_ids: Container[str] = ()  # the ids that the rows are expected to have

    @abstractmethod
    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a line's fields are a header that names the columns which this kind of file needs."""

    @abstractmethod
    def find_in_header(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        """Find the columns that this kind of file needs among known column names, such as a Parquet file's."""

    @abstractmethod
    def find_in_text(self, head: list[str], separator: str, source: str) -> TextLayout:
        """Work out the header, and the columns that this kind of file needs, from a CSV-like file's first lines."""


@dataclass(frozen=True)
class PairColumns(WantedColumns):
    """Finds the columns of a file of interactions: a user, an item, and any label, propensity and time."""

    stated: Stated
    is_log: bool = True  # a file that is not the log may be too narrow for a propensity's or a time's stated position
    needs_times: bool = False

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a line is a header, because it names at least two of the user, item and label columns."""
        return count_named_roles(cells, self.stated) >= 2

    def find_in_header(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        """Find the user, item, label and optional columns by name, or by position if the header is 0, 1, 2, ….

        A user-by-item matrix is refused.
        """
        stated = with_numbers_as_positions(self._required_columns(header, source), header)
        if not self.is_header(header) and looks_like_a_row_per_user(rows):
            raise InputError(
                f"{source}: the table looks like a user-by-item matrix. Give one row for each rated pair, in columns "
                "named user, item and rating. The pandas function melt turns a matrix into such rows."
            )
        if not self.is_header(header) and is_numbered_header(header):
            return self._with_optional_columns(columns_by_position(len(header), stated, source), header, rows)
        return self._with_optional_columns(find_columns(header, stated, source), header, rows)

    def find_in_text(self, head: list[str], separator: str, source: str) -> TextLayout:
        """Work out any header and the user, item, label and optional columns from a CSV-like file's first lines."""
        lines = [cells_of(line, separator) for line in head]
        all_cells = [cell for cells in lines for cell in cells]
        names = next(filter(self.is_header, lines), all_cells)
        layout = find_layout(head, separator, source, self._required_columns(names, source))
        header = [""] * (layout.width - len(layout.header)) + layout.header
        rows = [cells for _, cells in lines_with_values(head[layout.lines_before_rows :], separator)]
        rows = [cells for cells in rows if len(cells) == layout.width and cells != layout.header]
        return replace(layout, columns=self._with_optional_columns(layout.columns, header, rows))

    def _required_columns(self, names: Sequence[str], source: str) -> Stated:
        """Return the user's column choices, except for a time or propensity column that this file does not have.

        Such a column may be in another of the dataset's files.
        """

        def is_required(role: str, column: str | int) -> bool:
            is_in_this_file = self.is_log if str(column).isdecimal() else bool(matching_columns(names, role, column))
            return role not in (PROPENSITY, TIME) or (is_in_this_file and not says_none(self.stated, role))

        return {role: column for role, column in self.stated.items() if is_required(role, column)}

    def _with_optional_columns(self, required: Columns, header: Sequence[str], rows: FirstRows) -> Columns:
        """Return `required` plus any propensity column, and every column that may hold the timestamps.

        `times_in` chooses among those, once all rows are read.
        """
        positions = dict(required.positions)
        names = header if required.names else [""] * len(header)
        unused = set(range(len(header))) - set(positions.values())
        if PROPENSITY not in self.stated:
            candidates = set(matching_columns(header, PROPENSITY, None)) & unused
            if len(candidates) == 1:
                positions[PROPENSITY] = candidates.pop()
        for role, column in self.stated.items():
            if role not in positions and str(column).isdecimal() and int(column) - 1 in unused:
                positions[role] = int(column) - 1
        if self.needs_times and not says_none(self.stated, TIME):
            for position in sorted(unused - set(positions.values())):
                if may_hold_times(names[position], [cells[position] for cells in rows]):
                    positions[f"{MAYBE_TIME}{position}"] = position
        if not required.names:
            return replace(required, positions=positions)
        all_names = {role: clean_name(header[position]) for role, position in positions.items()}
        return replace(required, positions=positions, names=all_names | required.names)
