"""Reading a table with a row for each user or item: a table of features, or a list of ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import is_number
from mnar.datasets.readers.columns import ID, Columns, as_name, named, plain_name
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.separators import Line, cells_of, filled, is_comment, lines_with_values, usual_width
from mnar.datasets.readers.text_layout import TextLayout
from mnar.datasets.readers.values import ids_in
from mnar.datasets.readers.wanted import FirstRows, Wanted
from mnar.datasets.spellings import without_apostrophe

FEATURE = "feature "  # how the role of a feature starts. Its name follows
OTHER = {"user": "item", "item": "user"}


@dataclass(frozen=True, eq=False)
class IdColumns(Wanted):
    """Finds the column of ids. It has a name such as item_id or id, or else it is the first column."""

    role: str  # user or item
    known: "pd.Index[str]" = field()  # without the default that `Wanted` has
    stated: str | None = None  # the name of the log's column

    def is_header(self, cells: Sequence[str]) -> bool:
        return bool(self.named_among(cells, self.role))

    def named_among(self, names: Sequence[str], role: str) -> list[int]:
        """Return the columns whose names say that they hold the ids of `role`."""
        spellings = [None, f"{role}s", f"{role}_ids", *([self.stated or ID, ID] if role == self.role else [])]
        return list(dict.fromkeys(at for name in spellings for at in named(names, role, name)))

    def id_column(self, names: Sequence[str], rows: FirstRows, source: str) -> int:
        """Return the column of the ids. Where the names leave a choice, the known ids in the first `rows` settle it."""
        candidates = named(names, self.role, self.stated) if self.stated else []
        candidates = candidates or self.named_among(names, self.role)
        if not candidates and self.named_among(names[:1], OTHER[self.role]):
            raise InputError(
                f"{source}: the table should hold {self.role}s, but its column of ids is named '{names[0]}'."
            )
        counts = [sum(cell in self.known for cell in {row[at].strip() for row in rows}) for at in range(len(names))]
        if candidates:  # a column 'movie' may hold titles, and a mere 'id' may number the rows
            likely = [at for at in candidates if counts[at] or plain_name(names[at]).endswith((ID, self.role))]
            candidates = [at for at in likely if plain_name(names[at]) != ID] or likely or candidates
        else:  # the first column may number the rows, if another one has as many known ids
            enough = max(counts[0], len(rows) / 2)
            candidates = [at for at, count in enumerate(counts) if at == 0 or (count >= enough and any(names))]
        if len(candidates) > 1:
            choices = " and ".join(f"'{names[at]}'" if names[at] else f"column {at + 1}" for at in candidates[:2])
            advice = f"Name the right column {self.role}_id, and give the other a different name."
            raise InputError(f"{source}: {choices} could each be the {self.role} id. {advice}")
        return candidates[0]

    def in_text(self, head: list[str], separator: str, source: str) -> TextLayout:
        lines = lines_with_values(head, separator, self.width)
        if not lines:
            wanted = f"a column of {self.role} ids" + (
                ", and one or more columns of features" if self.width > 1 else ""
            )
            raise InputError(f"{source}: expected {wanted}.")
        width = usual_width(lines[len(lines) // 2 :])  # titles stand above
        number, header = self._named_header(head, lines, separator, width) or self.start(lines, width)
        first_row = next((filled(cells) for at, cells in lines if at > number), [])
        has_row_names = header and len(first_row) == len(header) + 1 and first_row[0] == "1"  # as R writes them
        names = ["", *header] if has_row_names else header or [""] * width
        width = len(names)
        rows = [cells for at, cells in lines if len(cells) == width and at >= number + bool(header)]
        columns = self.under(names, rows, source)
        return TextLayout(separator, number - 1, header, width, columns, self.known)

    def _named_header(self, head: list[str], lines: list[Line], separator: str, width: int) -> Line | None:
        """Return the line above the first known id that names a column of ids. It may be typed as a comment."""
        first_id = next((number for number, cells in lines if cells[0].strip() in self.known), len(head) + 1)
        above = [(number, cells) for number, cells in lines if number < first_id]
        for number, line in enumerate(head[: first_id - 1], 1):
            if is_comment(line) and len(cells := cells_of(line.lstrip("#%/ "), separator)) == width > 1:
                above.append((number, cells))
        headers = [line for line in above if self.is_header(line[1]) or self.named_among(line[1], OTHER[self.role])]
        # Of several, the others are titles: they are narrower, or they stand higher.
        return max(headers, key=lambda line: (len(filled(line[1])), line[0]), default=None)

    def start(self, lines: list[Line], width: int) -> Line:
        """Return the line on which a table without the usual names starts, and its cells if it is a header."""
        number, cells = next(line for line in lines if len(line[1]) == width)
        return number, [] if is_number(cells[0]) or cells[0].strip() in self.known else cells


class FeatureColumns(IdColumns):
    """A column of ids, and a feature in every other."""

    width, reads_every_column = 2, True

    def under(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        names = list(map(as_name, header))
        at_id, unnamed = self.id_column(names, rows, source), "unnamed" if any(names) else "column"
        features = [(FEATURE + (name or f"{unnamed} {at + 1}"), at) for at, name in enumerate(names) if at != at_id]
        if not features:
            raise InputError(f"{source}: expected a column of {self.role} ids, and one or more columns of features.")
        if len(dict(features)) < len(features):
            twice = next(name for name in names if name and names.count(name) > 1)
            raise InputError(f"{source}: two columns are named '{twice}'.")
        return Columns({ID: at_id, **dict(features)}, {ID: names[at_id] or f"column {at_id + 1}"})


def read_ids(
    given: Path | pd.DataFrame, role: str, known: "pd.Index[str]", others: "pd.Index[str]", warn: Callable[[str], None]
) -> pd.DataFrame:
    """Return the ids of `role` in a column of that name, and beside them those of the other role if it has any.

    `known` and `others` are the model's ids of the two roles.
    """
    source = given.name if isinstance(given, Path) else f"the DataFrame {role}s"
    wanted = _ListColumns(role, known, others=others)
    table = read_table(given, source, wanted)
    if not table.name_of(role) and (titles := table.passed_over["lines above the rows"]):
        warn(
            f"{source}: the first {titles} line(s) are skipped as a heading. If they are ids, "
            f"add a first line that says '{role}'."
        )
    columns = {name: ids_in(table, name, name) for name in table.cells.columns}
    return pd.DataFrame(
        {name: np.array([*map(without_apostrophe, ids.names)])[ids.codes] for name, ids in columns.items()}
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class _ListColumns(IdColumns):
    """A column of ids, and perhaps one with the ids of the other role. Further columns are not read."""

    others: "pd.Index[str]"  # the known ids of the other role
    width = 1

    def under(self, header: Sequence[str], rows: FirstRows, source: str) -> Columns:
        if any(len(filled(row)) > 1 for row in rows) and not self.is_header(header):
            advice = f"Give one id on each line, or add a header that names the column of ids '{self.role}'."
            raise InputError(f"{source}: the list has several columns. {advice}")
        own, other = self.id_column(header, rows, source), OTHER[self.role]
        positions = {self.role: own}
        # Candidates may be those of new users alone. But a list of users may have a 'product' that is no item.
        if found := [at for at in self.named_among(header, other) if other == "user" or self._known_share(rows, at)]:
            positions[other] = found[0]
        else:
            self._refuse_unnamed_pairs(header, rows, own, source)
        return Columns(positions, {role: as_name(header[at]) for role, at in positions.items()})

    def _known_share(self, rows: FirstRows, column: int) -> float:
        return sum(row[column].strip() in self.others for row in rows) / max(len(rows), 1)

    def _refuse_unnamed_pairs(self, header: Sequence[str], rows: FirstRows, own: int, source: str) -> None:
        """Refuse pairs under a header such as buyer,item, which would otherwise be read as one list for everyone."""
        other = OTHER[self.role]
        repeats = [len({row[at] for row in rows}) < len(rows) for at in range(len(header))]
        for at, name in enumerate(header):
            if at != own and (repeats[own] or (at < own and repeats[at])) and self._known_share(rows, at) > 0.9:
                raise InputError(
                    f"{source}: if the column '{name}' holds {other}s, name it {other}. If not, remove it."
                )

    def start(self, lines: list[Line], width: int) -> Line:
        """Return the first line that looks like the known ids in its digits and spaces. Those above are a heading."""
        ids = self.known[:1000].str
        have_digits, have_spaces = ids.contains("[0-9]").all(), ids.contains(" ").any()
        for number, (first, *_) in lines:
            if (any(map(str.isdigit, first)) or not have_digits) and (have_spaces or " " not in first.strip()):
                return number, []
        return lines[0][0], []
