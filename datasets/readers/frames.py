"""Reading the typed columns of a DataFrame."""

from collections.abc import Iterable

import pandas as pd

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.readers.columns import Columns
from mnar.datasets.readers.limits import require_few_enough
from mnar.datasets.readers.table import LINES_INSPECTED, Table
from mnar.datasets.readers.wanted import FirstRows, Wanted


def read_frame(frame: pd.DataFrame, source: str, wanted: Wanted) -> Table:
    """The named levels of its index count as further columns."""
    require_rows(len(frame), source)
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    header = [str(name) for name in (*frame.columns, *(frame.index.names[at] for at in levels))]
    values = [
        *(column.array for _, column in frame.items()),
        *(frame.index.get_level_values(at).array for at in levels),
    ]
    columns = wanted.under(header, first_rows([column[:LINES_INSPECTED] for column in values]), source)
    return table_of(pd.DataFrame({role: values[at] for role, at in columns.positions.items()}), columns, source)


def first_rows(columns: Iterable[Iterable[object]]) -> FirstRows:
    return [list(map(as_text, row)) for row in zip(*columns, strict=True)]


def require_rows(count: int, source: str) -> None:
    if not count:
        raise InputError(f"{source}: the table has no rows.")
    require_few_enough(count, source)


def table_of(cells: pd.DataFrame, columns: Columns, source: str) -> Table:
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    table = Table(source, cells, str(columns), unit="row", columns=columns)
    return table.without(cells.isna().all(axis="columns").to_numpy(), "empty rows")
