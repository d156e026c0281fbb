"""Opening a user's file of interactions: text, gzipped text or Parquet."""

import gzip
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import Stated, describe_columns, find_columns
from mnar.datasets.readers.rows import Ids, Rows
from mnar.datasets.readers.text import LONGEST_ID, MOST_ROWS, ParsedFile, read_text

MOST_BYTES = 8 * 10**9


def read_table(path: Path, stated: Stated) -> ParsedFile:
    suffix = path.suffix.lower()
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path.name}: larger than {MOST_BYTES // 10**9} GB, which is the limit.")
        if suffix in (".parquet", ".pq"):
            return _read_parquet(path, stated)
        with (gzip.open if suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig", newline="") as text:
            return read_text(text, path.name, stated)
    except UnicodeDecodeError:
        raise InputError(f"{path.name}: not UTF-8 text. Save it as CSV in UTF-8, or as .parquet.") from None
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def _read_parquet(path: Path, stated: Stated) -> ParsedFile:
    file = pq.ParquetFile(path)
    if not 0 < file.metadata.num_rows <= MOST_ROWS:
        raise InputError(f"{path.name}: {file.metadata.num_rows:,} rows; it must have 1 to {MOST_ROWS:,}.")
    header = file.schema_arrow.names
    positions = find_columns(header, stated, path.name)
    users, items, labels = file.read([header[position] for position in positions]).columns
    numbers = pd.to_numeric(labels.to_pandas(), errors="coerce").to_numpy(np.float64, na_value=np.nan)
    table = ParsedFile(Rows(path.name, _ids(users), _ids(items), numbers), describe_columns(header, positions))
    for cause, bad in (
        (f"the user id is missing or longer than {LONGEST_ID} characters", table.rows.users.codes < 0),
        (f"the item id is missing or longer than {LONGEST_ID} characters", table.rows.items.codes < 0),
        ("the label is missing or not a number", ~np.isfinite(numbers)),
    ):
        if bad.any():
            raise InputError(f"{table.where(int(bad.argmax()))}: {cause}.")
    return table


def _ids(column: pa.ChunkedArray) -> Ids:
    text = column.cast(pa.string()).to_pandas().str.strip()
    return Ids.of(text.where(text.str.len().between(1, LONGEST_ID)))
