"""Reading the typed columns of a DataFrame or of a Parquet file."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.readers.columns import Columns
from mnar.datasets.readers.limits import (
    require_few_enough,
    require_no_huge_id,
    require_small_enough,
    require_usual_growth,
)
from mnar.datasets.readers.table import LINES_INSPECTED, Table
from mnar.datasets.readers.wanted import FirstRows, Wanted

_BYTES_OF_A_VALUE = 4  # at least, in memory. A run of equal values takes next to none in the file
_ROWS_AT_ONCE, _ROWS_WITHOUT_A_DICTIONARY = 2**16, 64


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


def read_parquet(path: Path, source: str, wanted: Wanted) -> Table:
    with pq.ParquetFile(path) as file:
        require_rows(file.metadata.num_rows, source)
        require_usual_growth(sum(chunk.total_uncompressed_size for chunk in _chunks(file)), path.stat().st_size, source)
        header = file.schema_arrow.names
        levels = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        if any(isinstance(level, dict) and level["name"] for level in levels):  # pandas saves 0, 1, 2, … in no column
            _require_within_limits(path, file, dict.fromkeys(header, ""), source)
            return read_frame(pd.read_parquet(path), source, wanted)
        with _with_dictionaries(path, file) as compact:
            head = next(compact.iter_batches(LINES_INSPECTED))
        columns = wanted.under(header, first_rows(column.to_pandas() for column in head.columns), source)
        _require_within_limits(path, file, {header[at]: role for role, at in columns.positions.items()}, source)
        cells = file.read([header[at] for at in columns.positions.values()]).rename_columns(list(columns.positions))
    return table_of(cells.to_pandas(ignore_metadata=True, integer_object_nulls=True), columns, source)


def _chunks(file: pq.ParquetFile) -> Iterator[pq.ColumnChunkMetaData]:
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield from map(group.column, range(group.num_columns))


def _with_dictionaries(path: Path, file: pq.ParquetFile) -> pq.ParquetFile:
    """Open the file with its text columns as dictionaries, so that a text which many rows share is read once."""
    texts = {chunk.path_in_schema for chunk in _chunks(file) if chunk.physical_type == "BYTE_ARRAY"}
    return pq.ParquetFile(path, read_dictionary=sorted(texts - _delta_encoded(file)))


def _delta_encoded(file: pq.ParquetFile) -> set[str]:
    """The text columns that are stored as differences, which Arrow cannot read as dictionaries."""
    return {
        chunk.path_in_schema for chunk in _chunks(file) if any(each.endswith("BYTE_ARRAY") for each in chunk.encodings)
    }


def _require_within_limits(path: Path, file: pq.ParquetFile, roles: dict[str, str], source: str) -> None:
    """Refuse the file if the wanted columns would take too much memory. `roles` has each one's role by its name."""
    size = path.stat().st_size

    def checked(unpacked: int) -> int:
        require_usual_growth(unpacked, size, source)
        require_small_enough(unpacked, source)
        return unpacked

    for_names = {
        name: [chunk for chunk in _chunks(file) if f"{chunk.path_in_schema}.".startswith(f"{name}.")] for name in roles
    }
    unpacked = checked(sum(_BYTES_OF_A_VALUE * chunk.num_values for chunks in for_names.values() for chunk in chunks))
    at_once = _ROWS_WITHOUT_A_DICTIONARY if _delta_encoded(file) else _ROWS_AT_ONCE
    with _with_dictionaries(path, file) as compact:
        for name, chunks in for_names.items():
            if any(chunk.physical_type == "BYTE_ARRAY" for chunk in chunks):
                for batch in compact.iter_batches(at_once, columns=[name]):
                    lengths = _lengths_of_texts(batch[0])
                    require_no_huge_id(pc.max(lengths).as_py() or 0, roles[name], f"{source}, column '{name}'")
                    unpacked = checked(unpacked + (pc.sum(lengths).as_py() or 0))


def _lengths_of_texts(column: pa.Array) -> pa.Array:
    """The bytes of each text in a column, which may hold lists of them. It is empty for any other column."""
    if pa.types.is_dictionary(column.type):
        return pc.binary_length(column.dictionary).take(column.indices)
    if hasattr(column.type, "value_type"):
        return _lengths_of_texts(column.flatten())
    try:
        return pc.binary_length(column)
    except pa.ArrowNotImplementedError:
        return pa.array([], pa.int32())
