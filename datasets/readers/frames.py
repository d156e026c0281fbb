"""Reading typed columns: a DataFrame, or a Parquet file."""

from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Columns
from mnar.datasets.readers.table import LINES_INSPECTED, Table, require_few_enough
from mnar.datasets.readers.wanted import Wanted


def read_frame(frame: pd.DataFrame, source: str, wanted: Wanted) -> Table:
    """The named levels of its index count as further columns."""
    _require_rows(len(frame), source)
    levels = [at for at, name in enumerate(frame.index.names) if name is not None and name not in frame.columns]
    header = [str(name) for name in (*frame.columns, *(frame.index.names[at] for at in levels))]
    values = [
        *(column.array for _, column in frame.items()),
        *(frame.index.get_level_values(at).array for at in levels),
    ]
    columns = wanted.under(header, source, frame.head(LINES_INSPECTED))
    return _table(pd.DataFrame({role: values[at] for role, at in columns.positions.items()}), columns, source)


def read_parquet(path: Path, source: str, wanted: Wanted) -> Table:
    with pq.ParquetFile(path) as file:
        _require_rows(file.metadata.num_rows, source)
        levels = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        if any(isinstance(level, dict) and level["name"] for level in levels):  # pandas saves 0, 1, 2, … in no column
            return read_frame(pd.read_parquet(path), source, wanted)
        header = file.schema_arrow.names
        columns = wanted.under(header, source, next(file.iter_batches(LINES_INSPECTED)).to_pandas())
        cells = file.read([header[at] for at in columns.positions.values()]).rename_columns(list(columns.positions))
    return _table(cells.to_pandas(ignore_metadata=True, integer_object_nulls=True), columns, source)


def _require_rows(count: int, source: str) -> None:
    if not count:
        raise InputError(f"{source}: it has no rows.")
    require_few_enough(count, source)


def _table(cells: pd.DataFrame, columns: Columns, source: str) -> Table:
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    table = Table(source, cells, str(columns), unit="row", columns=columns)
    return table.without(cells.isna().all(axis="columns").to_numpy(), "empty rows")
