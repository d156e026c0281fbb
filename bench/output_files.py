"""Writing the files that a user names for our output, whole or not at all."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from mnar.datasets.errors import InputError
from mnar.datasets.spellings import LIKE_A_FORMULA
from mnar.reports.formats.saving import drafted

_ENDINGS = (".csv", ".parquet", ".pq")
_IDS = ("user", "item")


def require_table_file(path: Path) -> None:
    if path.suffix.lower() not in _ENDINGS:
        raise InputError(f"{path}: its ending says how it is written, so it must be .csv or .parquet.")


@contextmanager
def writing_whole(path: Path) -> Iterator[Path]:
    """Yield a draft of the file. If `path` is a symbolic link, the link stays and its target is replaced."""
    try:
        with drafted(Path(os.path.realpath(path))) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None


def write_pairs(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    """A part at a time. There is at least one, and their columns `user` and `item` are text."""
    with writing_whole(path) as draft, draft.open("wb") as file:
        tables = (pa.Table.from_pandas(part, preserve_index=False).replace_schema_metadata() for part in parts)
        first = next(tables)
        if path.suffix.lower() != ".csv":
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                writer.write_table(first)
                for table in tables:
                    writer.write_table(table)
            return
        file.write(f"{','.join(first.column_names)}\n".encode())
        _write_csv(first, file)
        for table in tables:
            _write_csv(table, file)


def _write_csv(table: pa.Table, file: object) -> None:
    """An id that a spreadsheet would run as a formula gets a leading apostrophe."""
    needs_quotes = False
    for at, name in enumerate(_IDS):
        ids = pc.dictionary_encode(table[name].combine_chunks())
        distinct = [f"'{each}" if LIKE_A_FORMULA.match(each) else each for each in ids.dictionary.to_pylist()]
        needs_quotes |= bool(re.search('[,"\r\n]', "".join(distinct)))
        table = table.set_column(at, name, pa.array(distinct, pa.string()).take(ids.indices))
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style="needed" if needs_quotes else "none")
    pyarrow.csv.write_csv(table, file, options)
