"""Defines `Table`, which every format is read into, and builds its cells from rows of text."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mnar.datasets.dataset import Mask
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Columns
from mnar.datasets.readers.limits import require_no_huge_id, require_within_row_limit

LINES_INSPECTED = 100  # the first lines of a file, from which its layout and its columns are worked out
_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Table:
    """The raw values of the columns read from one file (user, item, label, …), with notes on how it was read."""

    source: str  # the file's name in messages
    cells: pd.DataFrame  # a column for each role. The index is each row's line, or its row number, in the source
    description: str  # which columns or which layout were read, in words
    skipped_counts: Counter[str] = field(default_factory=Counter)  # how many lines or cells were skipped, by cause
    unit: str = "line"  # what messages call a place in the source: line or row
    columns: Columns | None = None  # None for a matrix or item lists
    numbered: dict[str, int] = field(default_factory=dict)  # by role, how many users or items a matrix has no ids for
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def has_labels(self) -> bool:
        return "label" in self.cells

    @property
    def positional_columns(self) -> Columns | None:
        """The positions assumed for user, item and label if the file has no header that names them, or else None."""
        return None if self.columns is None or self.columns.names else self.columns

    def name_of(self, role: str) -> str:
        """Return the header's name for the column that holds `role` (user, item, …), or "" without a header."""
        return self.columns.names.get(role, "") if self.columns else ""

    def place(self, row: int) -> str:
        """Say where the row at this position is in the source, as in "log.csv, line 7"."""
        return f"{self.source}, {self.unit} {self.cells.index[row]}"

    def refuse_rows(self, is_bad: Mask, cause: str) -> None:
        """Refuse the table if any row is bad. The error gives the first such row's place, and the cause."""
        if is_bad.any():
            raise InputError(f"{self.place(int(is_bad.argmax()))}: {cause}.")

    def without(self, rows: Mask, cause: str) -> "Table":
        """Return the table without the masked rows, adding their number to its count of rows skipped for `cause`."""
        passed_over = self.skipped_counts + Counter({cause: int(rows.sum())})
        return replace(self, cells=self.cells[~rows], skipped_counts=passed_over) if rows.any() else self

    def with_detail(self, detail: str) -> "Table":
        """Return the table with `detail` appended to the text that tells the user how the file was read."""
        return replace(self, description=f"{self.description}; {detail}")

    def with_warning(self, warning: str) -> "Table":
        """Return the table with a further warning."""
        return replace(self, warnings=(*self.warnings, warning))

    def in_words(self) -> str:
        """Say in one line how many rows were read, from which columns, and what was skipped."""
        counts = ", ".join(f"{cause}: {count:,}" for cause, count in self.skipped_counts.items() if count)
        return f"{self.source}: {len(self):,} rows; {self.description}" + (f"; skipped {counts}" if counts else "")


def cells_from_rows(rows: Iterator[tuple[int, Sequence[str]]], roles: Sequence[str], source: str) -> pd.DataFrame:
    """Build a DataFrame of text from (line number, fields) rows, with `roles` as columns and lines as its index."""

    def parts() -> Iterator[pa.Table]:
        while chunk := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            lines, cells = zip(*chunk, strict=True)
            try:
                yield pa.table([lines, *zip(*cells, strict=True)], names=["line", *roles])
            except UnicodeEncodeError as error:
                bad_line = next(line for line, texts in chunk if error.object in texts)
                raise not_utf8_error(source, bad_line) from None

    return cells_from_arrow(parts(), source)


def cells_from_arrow(parts: Iterable[pa.Table], source: str) -> pd.DataFrame:
    """Concatenate the Arrow chunks of a file into one DataFrame indexed by line number, within the size limits.

    The texts stay in Arrow, which holds them in a fraction of Python's memory. Each chunk has a column `line`, and then
    one for each role.
    """
    checked_parts = []
    n_rows = 0
    for part in parts:
        n_rows += len(part)
        require_within_row_limit(n_rows, source)
        if len(part):
            for role in part.column_names[1:]:
                lengths = pc.binary_length(part[role]).to_numpy()
                require_no_huge_id(lengths.max(), role, f"{source}, line {part['line'][lengths.argmax()]}")
        checked_parts.append(part)
    if not n_rows:
        raise InputError(f"{source}: the file has a header but no rows.")
    whole = pa.concat_tables(checked_parts)
    frame: pd.DataFrame = whole.drop_columns("line").to_pandas(types_mapper=pd.ArrowDtype)
    return frame.set_axis(whole["line"].to_numpy())


def not_utf8_error(source: str, line: int) -> InputError:
    return InputError(f"{source}, line {line}: the line is not UTF-8 text. Save the file as CSV in UTF-8.")
