"""This module writes the output files that a user names. Each is written whole or not at all."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mnar.datasets.errors import InputError
from mnar.reports.formats.saving import atomic_draft
from mnar.reports.formats.spreadsheets import PLAIN_ID, escape_formula
from mnar.reports.numbers import counted

_ENDINGS = (".csv", ".parquet", ".pq")
_ID_COLUMNS = ("user", "item")


def require_table_file(path: Path) -> None:
    """Refuse a file name whose ending is not that of a CSV or Parquet file."""
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"{path}: the file name must end in .csv or .parquet, which sets the format.")


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Write a file atomically: yield a temporary path, which replaces `path` if the block ends without an error.

    If `path` is a symbolic link, the link stays and its target is replaced.
    """
    try:
        with atomic_draft(Path(os.path.realpath(path))) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_pairs(path: Path, parts: Iterable[pd.DataFrame], warn: Callable[[str], None]) -> None:
    """Write DataFrames of user-item pairs, with any further columns, one after another to one CSV or Parquet file.

    There must be at least one part. Each starts with the columns `user` and `item`, which hold text.
    """
    escaped = set[str]()
    with writing_whole(path) as draft, draft.open("wb") as file:
        tables = (pa.Table.from_pandas(part, preserve_index=False).replace_schema_metadata() for part in parts)
        first = next(tables)
        if path.suffix.lower() == ".csv":
            file.write(f"{','.join(first.column_names)}\n".encode())
            for table in itertools.chain([first], tables):
                escaped |= _write_csv(table, file)
        else:
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                for table in itertools.chain([first], tables):
                    writer.write_table(table)
    if escaped:
        warn(
            f"{path}: an apostrophe was put before {counted(len(escaped), 'id')}, such as {min(escaped)!r}, that a "
            "spreadsheet would run as a formula. To keep every id as it is, write a Parquet file (.parquet)."
        )


def _write_csv(table: pa.Table, file: object) -> set[str]:
    """Append the table to an open CSV file, escaping ids that a spreadsheet would run as formulas; return those ids.

    An id is escaped by a leading apostrophe.
    """
    needs_quotes = False
    escaped = set[str]()
    for position, name in enumerate(_ID_COLUMNS):
        ids = pc.dictionary_encode(table[name].combine_chunks())
        distinct = ids.dictionary.to_pylist()
        written = [escape_formula(text, unless=PLAIN_ID) for text in distinct]
        escaped.update(text for text, as_written in zip(distinct, written, strict=True) if text != as_written)
        needs_quotes |= bool(re.search('[,"\r\n]', "".join(written)))
        table = table.set_column(position, name, pa.array(written, pa.string()).take(ids.indices))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    pyarrow.csv.write_csv(table, file, options)
    return escaped
