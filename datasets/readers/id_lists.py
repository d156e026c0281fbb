"""Reading a list of users or of items. A second column may pair each user with items."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Columns, as_name
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.id_columns import OTHER, IdColumns
from mnar.datasets.readers.separators import Line, filled
from mnar.datasets.readers.values import ids_in
from mnar.datasets.readers.wanted import FirstRows
from mnar.datasets.spellings import without_apostrophe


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
