"""What every format is read into: the cells of the columns that have a role, not yet checked."""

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
from mnar.datasets.readers.limits import require_few_enough, require_no_huge_id

LINES_INSPECTED = 100
_ROWS_AT_ONCE = 100_000


@dataclass(frozen=True)
class Table:
    source: str  # for messages
    cells: pd.DataFrame  # a column for each role; the index is each row's place in its source
    understood: str  # the columns or the layout, in words
    passed_over: Counter[str] = field(default_factory=Counter)  # what is not among the rows, by cause
    unit: str = "line"
    columns: Columns | None = None  # where its layout has any
    numbered: dict[str, int] = field(default_factory=dict)  # how many users or items a matrix has no ids for
    warnings: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.cells)

    @property
    def has_labels(self) -> bool:
        return "label" in self.cells

    @property
    def guess(self) -> Columns | None:
        """The columns, if they were taken by position."""
        return None if self.columns is None or self.columns.names else self.columns

    def name_of(self, role: str) -> str:
        """The name of the role's column, which is empty without a header."""
        return self.columns.names.get(role, "") if self.columns else ""

    def place(self, row: int) -> str:
        return f"{self.source}, {self.unit} {self.cells.index[row]}"

    def refuse(self, bad: Mask, cause: str) -> None:
        if bad.any():
            raise InputError(f"{self.place(int(bad.argmax()))}: {cause}.")

    def without(self, rows: Mask, cause: str) -> "Table":
        passed_over = self.passed_over + Counter({cause: int(rows.sum())})
        return replace(self, cells=self.cells[~rows], passed_over=passed_over) if rows.any() else self

    def also_understood(self, fact: str) -> "Table":
        return replace(self, understood=f"{self.understood}; {fact}")

    def warning_of(self, doubt: str) -> "Table":
        return replace(self, warnings=(*self.warnings, doubt))

    def in_words(self) -> str:
        counts = ", ".join(f"{cause}: {count:,}" for cause, count in self.passed_over.items() if count)
        return f"{self.source}: {len(self):,} rows; {self.understood}" + (f"; skipped {counts}" if counts else "")


def not_utf8(source: str, line: int) -> InputError:
    return InputError(f"{source}, line {line}: the line is not UTF-8 text. Save the file as CSV in UTF-8.")


def gathered(rows: Iterator[tuple[int, Sequence[str]]], roles: Sequence[str], source: str) -> pd.DataFrame:
    """Rows of text, each with its line, as a table's cells."""

    def parts() -> Iterator[pa.Table]:
        while chunk := list(itertools.islice(rows, _ROWS_AT_ONCE)):
            lines, cells = zip(*chunk, strict=True)
            try:
                yield pa.table([lines, *zip(*cells, strict=True)], names=["line", *roles])
            except UnicodeEncodeError as error:
                raise not_utf8(source, next(line for line, its_cells in chunk if error.object in its_cells)) from None

    return as_cells(parts(), source)


def as_cells(parts: Iterable[pa.Table], source: str) -> pd.DataFrame:
    """From each row's `line` and its cells by role. Arrow holds them in a fraction of Python's memory."""
    kept, count = [], 0
    for part in parts:
        require_few_enough(count := count + len(part), source)
        for role in part.column_names[1:] if len(part) else ():
            lengths = pc.binary_length(part[role]).to_numpy()
            require_no_huge_id(lengths.max(), role, f"{source}, line {part['line'][lengths.argmax()]}")
        kept.append(part)
    if not count:
        raise InputError(f"{source}: the file has a header but no rows.")
    whole = pa.concat_tables(kept)
    frame: pd.DataFrame = whole.drop_columns("line").to_pandas(types_mapper=pd.ArrowDtype)
    return frame.set_axis(whole["line"].to_numpy())
