"""Finds the columns of a table with a row for each user or item: a table of features, or a list of ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_number
from mnar.datasets.readers.columns import ID, Columns, clean_name, matching_columns, plain_name
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.separators import Line, cells_of, is_comment, lines_with_values, trimmed, usual_width
from mnar.datasets.readers.text_layout import TextLayout
from mnar.datasets.readers.values import ids_in
from mnar.datasets.readers.wanted import FirstRows, WantedColumns
from mnar.datasets.spellings import without_apostrophe

FEATURE = "feature "  # starts the role of each column of features. The column's name follows
_OTHER_ROLE = {"user": "item", "item": "user"}


def read_ids(
    data: Path | pd.DataFrame,
    role: str,
    known_ids: "pd.Index[str]",
    other_known_ids: "pd.Index[str]",
    warn: Callable[[str], None],
) -> pd.DataFrame:
    """Read a file or DataFrame that lists user ids or item ids (as `role` says), or user-item pairs.

    The result has a column named `role`, and one for the other role if the list has pairs. `known_ids` are the model's
    ids of `role`, and `other_known_ids` are those of the other role.
    """
    source = data.name if isinstance(data, Path) else f"the DataFrame {role}s"
    table = read_table(data, source, _ListColumns(role, known_ids, other_known_ids=other_known_ids))
    title_lines = table.skipped_counts["lines above the rows"]
    if title_lines and not table.name_of(role):
        warn(
            f"{source}: the first {title_lines} line(s) are skipped as a heading. If they are ids, "
            f"add a first line that says '{role}'."
        )
    columns = {name: ids_in(table, name, name) for name in table.cells.columns}
    return pd.DataFrame(
        {name: np.array([*map(without_apostrophe, ids.names)])[ids.codes] for name, ids in columns.items()}
    )


@dataclass(frozen=True, eq=False)
class IdColumns(WantedColumns):
    """Finds the id column of a file with a row for each user or item: one named like item_id, or else the first."""

    role: str  # whose ids they are: user or item
    known_ids: "pd.Index[str]" = field()  # `field()` removes the default that `WantedColumns` has
    name_in_log: str | None = None  # the name that the user has stated for the log's column of these ids

    def is_header(self, cells: Sequence[str]) -> bool:
        """Whether a line is a header, because one of its fields is a name for the id column, such as item_id."""
        return bool(self._columns_named_as_ids(cells, self.role))

    def find_in_text(self, head: list[str], separator: str, source: str) -> TextLayout:
        """Work out the header, if any, and the id and other columns from the first lines of a CSV-like file."""
        lines = lines_with_values(head, separator, self.expected_width)
        if not lines:
            features = ", and one or more columns of features" if self.expected_width > 1 else ""
            raise InputError(f"{source}: expected a column of {self.role} ids{features}.")
        width = usual_width(lines[len(lines) // 2 :])  # the upper half may hold titles
        start, header = self._header_naming_ids(head, lines, separator, width) or self._first_table_line(lines, width)
        first_row = next((trimmed(cells) for number, cells in lines if number > start), [])
        if not header:
            names = [""] * width
        elif len(first_row) == len(header) + 1 and first_row[0] == "1":  # R writes row names with no name above them
            names = ["", *header]
        else:
            names = header
        rows = [cells for number, cells in lines if len(cells) == len(names) and number >= start + bool(header)]
        columns = self.find_in_header(names, rows, source)
        return TextLayout(separator, start - 1, header, len(names), columns, self.known_ids)

    def _find_id_column(self, names: Sequence[str], rows: FirstRows, source: str) -> int:
        """Return the position of the column of user or item ids, judged by its name and by the known ids in it.

        The known ids in the first rows count only where the names leave a choice.
        """
        candidates = matching_columns(names, self.role, self.name_in_log) if self.name_in_log else []
        candidates = candidates or self._columns_named_as_ids(names, self.role)
        if not candidates and self._columns_named_as_ids(names[:1], _OTHER_ROLE[self.role]):
            raise InputError(
                f"{source}: the table should hold {self.role}s, but its column of ids is named '{names[0]}'."
            )
        known_counts = [
            sum(cell in self.known_ids for cell in {row[column].strip() for row in rows})
            for column in range(len(names))
        ]
        if candidates:  # a column 'movie' may hold titles, and a mere 'id' may number the rows
            likely = [
                column
                for column in candidates
                if known_counts[column] or plain_name(names[column]).endswith((ID, self.role))
            ]
            candidates = [column for column in likely if plain_name(names[column]) != ID] or likely or candidates
        else:  # the first column may number the rows, if another one has as many known ids
            enough = max(known_counts[0], len(rows) / 2)
            candidates = [
                column for column, count in enumerate(known_counts) if column == 0 or (count >= enough and any(names))
            ]
        if len(candidates) > 1:
            choices = [f"'{names[column]}'" if names[column] else f"column {column + 1}" for column in candidates[:2]]
            advice = f"Name the right column {self.role}_id, and give the other a different name."
            raise InputError(f"{source}: {' and '.join(choices)} could each be the {self.role} id. {advice}")
        return candidates[0]

    def _columns_named_as_ids(self, names: Sequence[str], role: str) -> list[int]:
        """Return the positions of the columns whose names say that they hold the ids of `role`."""
        spellings = [None, f"{role}s", f"{role}_ids"]  # None stands for the role's usual names
        if role == self.role:
            spellings += [self.name_in_log or ID, ID]
        return list(dict.fromkeys(column for name in spellings for column in matching_columns(names, role, name)))

    def _header_naming_ids(self, head: list[str], lines: list[Line], separator: str, width: int) -> Line | None:
        """Find the header line, by a name such as item_id above the first known id. Return None if there is none.

        The header may be written as a comment.
        """
        first_id_line = next((number for number, cells in lines if cells[0].strip() in self.known_ids), len(head) + 1)
        above = [(number, cells) for number, cells in lines if number < first_id_line]
        for number, line in enumerate(head[: first_id_line - 1], 1):
            if is_comment(line):
                cells = cells_of(line.lstrip("#%/ "), separator)
                if len(cells) == width and width > 1:
                    above.append((number, cells))
        headers = [
            (number, cells)
            for number, cells in above
            if self.is_header(cells) or self._columns_named_as_ids(cells, _OTHER_ROLE[self.role])
        ]
        # The header is the widest of them, and then the lowest. The others are titles.
        return max(headers, key=lambda line: (len(trimmed(line[1])), line[0]), default=None)

    def _first_table_line(self, lines: list[Line], width: int) -> Line:
        """Find where the data starts in a file with no recognised header: its line number, and its header or []."""
        number, cells = next(line for line in lines if len(line[1]) == width)
        is_row = is_number(cells[0]) or cells[0].strip() in self.known_ids
        return number, [] if is_row else cells


class FeatureColumns(IdColumns):
    """Finds the columns of a user or item feature file: one of ids, and a feature in every other."""

    expected_width = 2
    reads_every_column = True

    def find_in_header(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        """Find a feature file's id column, and take every other column as a feature. Refuse duplicate names."""
        names = list(map(clean_name, header))
        id_column = self._find_id_column(names, rows, source)
        unnamed = "unnamed" if any(names) else "column"
        features = [
            (FEATURE + (name or f"{unnamed} {column + 1}"), column)
            for column, name in enumerate(names)
            if column != id_column
        ]
        if not features:
            raise InputError(f"{source}: expected a column of {self.role} ids, and one or more columns of features.")
        if len(dict(features)) < len(features):
            repeated = next(name for name in names if name and names.count(name) > 1)
            raise InputError(f"{source}: two columns are named '{repeated}'.")
        return Columns({ID: id_column, **dict(features)}, {ID: names[id_column] or f"column {id_column + 1}"})


@dataclass(frozen=True, eq=False, kw_only=True)
class _ListColumns(IdColumns):
    """Finds the columns of a file that lists users, items or user-item pairs. Further columns are not read."""

    other_known_ids: "pd.Index[str]"  # the known ids of the other role
    expected_width = 1

    def find_in_header(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        """Find the id column of a list of users (or items), and its item (or user) column if it lists pairs.

        A list of several columns must name its column of ids.
        """
        if any(len(trimmed(row)) > 1 for row in rows) and not self.is_header(header):
            advice = f"Give one id on each line, or add a header that names the column of ids '{self.role}'."
            raise InputError(f"{source}: the list has several columns. {advice}")
        id_column = self._find_id_column(header, rows, source)
        positions = {self.role: id_column}
        other_role = _OTHER_ROLE[self.role]
        other_columns = self._columns_named_as_ids(header, other_role)
        # A list of users may have a 'product' that is no item. But a list of items may be for new users alone.
        if other_role != "user":
            other_columns = [column for column in other_columns if self._share_of_other_ids(rows, column)]
        if other_columns:
            positions[other_role] = other_columns[0]
        else:
            self._refuse_unnamed_pairs(header, rows, id_column, source)
        return Columns(positions, {role: clean_name(header[column]) for role, column in positions.items()})

    def _share_of_other_ids(self, rows: FirstRows, column: int) -> float:
        """Return the share of a column's values that are known item ids in a list of users, or the reverse."""
        return sum(row[column].strip() in self.other_known_ids for row in rows) / max(len(rows), 1)

    def _refuse_unnamed_pairs(self, header: Sequence[str], rows: FirstRows, id_column: int, source: str) -> None:
        """Refuse a list of ids that seems to hold user-item pairs, with one column under an unrecognised name.

        Pairs under a header such as buyer,item would otherwise be read as one list for everyone.
        """
        other_role = _OTHER_ROLE[self.role]
        has_repeats = [len({row[column] for row in rows}) < len(rows) for column in range(len(header))]
        for column, name in enumerate(header):
            may_be_pairs = has_repeats[id_column] or (column < id_column and has_repeats[column])
            if column != id_column and may_be_pairs and self._share_of_other_ids(rows, column) > 0.9:
                raise InputError(
                    f"{source}: if the column '{name}' holds {other_role}s, name it {other_role}. If not, remove it."
                )

    def _first_table_line(self, lines: list[Line], width: int) -> Line:
        """Find the line on which a headerless list of ids starts, and return its number with an empty header.

        It is the first line that is like the known ids in its digits and spaces. The lines above it are a heading.
        """
        ids = self.known_ids[:1000].str
        all_have_digits = ids.contains("[0-9]").all()
        some_have_spaces = ids.contains(" ").any()
        for number, (first, *_) in lines:
            lacks_digits = all_have_digits and not any(map(str.isdigit, first))
            has_odd_space = not some_have_spaces and " " in first.strip()
            if not lacks_digits and not has_odd_space:
                return number, []
        return lines[0][0], []
