"""Reads a DataFrame or a Parquet file, whose columns already have names and types."""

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
    require_no_huge_id,
    require_small_enough,
    require_usual_growth,
    require_within_row_limit,
)
from mnar.datasets.readers.table import LINES_INSPECTED, Table
from mnar.datasets.readers.wanted import FirstRows, WantedColumns

_BYTES_OF_A_VALUE = 4  # the least that a value takes in memory. A run of equal values takes next to none in the file
_ROWS_AT_ONCE = 2**16
_ROWS_AT_ONCE_WITHOUT_A_DICTIONARY = 64


def read_frame(frame: pd.DataFrame, source: str, wanted: WantedColumns) -> Table:
    """Read the wanted columns of a DataFrame. The named levels of its index count as further columns."""
    _check_row_count(len(frame), source)
    header = [str(name) for name in frame.columns]
    arrays = [column.array for _, column in frame.items()]
    for level, name in enumerate(frame.index.names):
        if name is not None and name not in frame.columns:
            header.append(str(name))
            arrays.append(frame.index.get_level_values(level).array)
    columns = wanted.find_in_header(header, _as_text_rows([array[:LINES_INSPECTED] for array in arrays]), source)
    cells = pd.DataFrame({role: arrays[position] for role, position in columns.positions.items()})
    return _build_table(cells, columns, source)


def read_parquet(path: Path, source: str, wanted: WantedColumns) -> Table:
    """Read the `wanted` columns of a Parquet file into a `Table`, after checking that they are not too large."""
    with pq.ParquetFile(path) as file:
        _check_row_count(file.metadata.num_rows, source)
        uncompressed = sum(chunk.total_uncompressed_size for chunk in _column_chunks(file))
        require_usual_growth(uncompressed, path.stat().st_size, source)
        header = file.schema_arrow.names
        levels = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
        # pandas saves an index 0, 1, 2, … in no column. If it has a name, it may hold ids, so pandas must restore it.
        if any(isinstance(level, dict) and level["name"] for level in levels):
            _require_columns_within_limits(path, file, dict.fromkeys(header, ""), source)
            return read_frame(pd.read_parquet(path), source, wanted)
        with _open_with_dictionaries(path, file) as compact:
            head = next(compact.iter_batches(LINES_INSPECTED))
        columns = wanted.find_in_header(header, _as_text_rows(column.to_pandas() for column in head.columns), source)
        names = [header[position] for position in columns.positions.values()]
        roles = list(columns.positions)
        _require_columns_within_limits(path, file, dict(zip(names, roles, strict=True)), source)
        cells = file.read(names).rename_columns(roles)
    return _build_table(cells.to_pandas(ignore_metadata=True, integer_object_nulls=True), columns, source)


def _check_row_count(count: int, source: str) -> None:
    """Refuse a table that has no rows, or too many."""
    if not count:
        raise InputError(f"{source}: the table has no rows.")
    require_within_row_limit(count, source)


def _as_text_rows(columns: Iterable[Iterable[object]]) -> FirstRows:
    """Turn columns of any type into rows of text."""
    return [list(map(as_text, row)) for row in zip(*columns, strict=True)]


def _build_table(cells: pd.DataFrame, columns: Columns, source: str) -> Table:
    """Wrap a DataFrame's chosen columns in a `Table`, numbering the rows from 1 and dropping empty rows."""
    cells = cells.set_axis(pd.RangeIndex(1, len(cells) + 1))
    table = Table(source, cells, str(columns), unit="row", columns=columns)
    return table.without(cells.isna().all(axis="columns").to_numpy(), "empty rows")


def _require_columns_within_limits(path: Path, file: pq.ParquetFile, role_by_name: dict[str, str], source: str) -> None:
    """Refuse a Parquet file if the named columns would take too much memory, or hold an id that is far too long."""
    file_size = path.stat().st_size

    def require_within_limits(unpacked: int) -> None:
        require_usual_growth(unpacked, file_size, source)
        require_small_enough(unpacked, source)

    chunks_by_name = {
        name: [chunk for chunk in _column_chunks(file) if f"{chunk.path_in_schema}.".startswith(f"{name}.")]
        for name in role_by_name
    }
    unpacked = sum(_BYTES_OF_A_VALUE * chunk.num_values for chunks in chunks_by_name.values() for chunk in chunks)
    require_within_limits(unpacked)
    batch_size = _ROWS_AT_ONCE_WITHOUT_A_DICTIONARY if _delta_encoded_columns(file) else _ROWS_AT_ONCE
    with _open_with_dictionaries(path, file) as compact:
        for name, chunks in chunks_by_name.items():
            if any(chunk.physical_type == "BYTE_ARRAY" for chunk in chunks):
                for batch in compact.iter_batches(batch_size, columns=[name]):
                    lengths = _lengths_of_texts(batch[0])
                    require_no_huge_id(pc.max(lengths).as_py() or 0, role_by_name[name], f"{source}, column '{name}'")
                    unpacked += pc.sum(lengths).as_py() or 0
                    require_within_limits(unpacked)


def _column_chunks(file: pq.ParquetFile) -> Iterator[pq.ColumnChunkMetaData]:
    """Yield the metadata of each column chunk in each row group of a Parquet file."""
    for group in map(file.metadata.row_group, range(file.num_row_groups)):
        yield from map(group.column, range(group.num_columns))


def _open_with_dictionaries(path: Path, file: pq.ParquetFile) -> pq.ParquetFile:
    """Reopen a Parquet file with its text columns dictionary-encoded, so that repeated strings take little memory."""
    text_columns = {chunk.path_in_schema for chunk in _column_chunks(file) if chunk.physical_type == "BYTE_ARRAY"}
    return pq.ParquetFile(path, read_dictionary=sorted(text_columns - _delta_encoded_columns(file)))


def _delta_encoded_columns(file: pq.ParquetFile) -> set[str]:
    """Return the names of a Parquet file's delta-encoded text columns, which Arrow cannot read dictionary-encoded."""
    return {
        chunk.path_in_schema
        for chunk in _column_chunks(file)
        if any(encoding.endswith("BYTE_ARRAY") for encoding in chunk.encodings)
    }


def _lengths_of_texts(column: pa.Array) -> pa.Array:
    """Return the length in bytes of every string in an Arrow column, also inside lists. Other types give no lengths."""
    if pa.types.is_dictionary(column.type):
        return pc.binary_length(column.dictionary).take(column.indices)
    if hasattr(column.type, "value_type"):
        return _lengths_of_texts(column.flatten())
    try:
        return pc.binary_length(column)
    except pa.ArrowNotImplementedError:
        return pa.array([], pa.int32())
