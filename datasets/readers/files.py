"""Opens a user's file or DataFrame, and hands it to the reader of its format and layout."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from mnar.datasets.errors import InputError
from mnar.datasets.readers.frames import read_frame, read_parquet
from mnar.datasets.readers.json_lines import is_json, read_json_lines
from mnar.datasets.readers.limits import require_small_enough, require_text_within_limits
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.text import read_head, read_text
from mnar.datasets.readers.wanted import WantedColumns
from mnar.datasets.readers.wide_layouts import read_item_lists, read_matrix
from mnar.datasets.readers.workbooks import is_workbook, read_workbook

LAYOUTS = ("rows", "matrix", "item-lists")
_READ_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, CalamineError)
_REFUSED_FORMATS = {  # by ending, the words that complete "this file is …"
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), "a compressed workbook. Unpack it"),
    ".numbers": "an Apple Numbers document. Export it as CSV or as an Excel workbook",
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "an archive. Unpack it, and give the file inside"),
}


def read_table(
    data: Path | pd.DataFrame,
    source: str,
    wanted: WantedColumns,
    layout: str = "rows",
    unrated: float | str | None = None,
) -> Table:
    """Read a DataFrame or a file of any format into a `Table` of unchecked values, with only the `wanted` columns.

    `source` is its name in messages. `unrated` is the value that stands for no rating in a matrix.
    """

    def read_any_text(text: IO[str], source: str) -> Table:
        head = read_head(text, source)
        if is_json(head):
            _require_rows_layout(layout, source)
            return read_json_lines(head, text, source, wanted)
        if layout == "matrix":
            return read_matrix(head, text, source, unrated)
        if layout == "item-lists":
            return read_item_lists(head, text, source)
        return read_text(head, text, source, wanted)

    if isinstance(data, pd.DataFrame):
        return read_frame(data, source, wanted)
    with _refusing_unreadable_file(data):
        if data.suffix.lower() in (".parquet", ".pq"):
            _require_rows_layout(layout, source)
            return read_parquet(data, source, wanted)
        if is_workbook(data):
            return read_workbook(data, source, read_any_text)
        with open_text(data) as text:
            return read_any_text(text, source)


def _require_rows_layout(layout: str, source: str) -> None:
    """Refuse the matrix and item-list layouts for a Parquet or JSON file, which needs a row per user-item pair."""
    if layout != "rows":
        raise InputError(
            f'{source}: layout = "{layout}" works only for delimited text, such as CSV. Parquet and JSON files need '
            "one row for each user-item pair."
        )


@contextmanager
def _refusing_unreadable_file(path: Path) -> Iterator[None]:
    """Refuse a file that is too large, and turn any failure to read it inside the block into an `InputError`."""
    try:
        require_small_enough(path.stat().st_size, path.name)
        yield
    except _READ_ERRORS as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a text file for reading, decompressing it if need be, after checking that it is not too large."""
    if refusal := _REFUSED_FORMATS.get(uncompressed_name(path).suffix.lower()):
        raise InputError(f"{path.name}: this file is {refusal}.")
    unpack: Callable[[IO[bytes]], Any] = _DECOMPRESSORS.get(path.suffix.lower(), lambda file: file)
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            require_text_within_limits(unpack(file), file.tell, path.stat().st_size, path.name)
    with path.open("rb") as file:
        yield as_text_stream(unpack(file))


def as_text_stream(stream: IO[bytes]) -> IO[str]:
    """Decode a stream as UTF-8. An invalid byte is kept, so that it is an error only in a cell that is used."""
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")


def uncompressed_name(path: Path) -> Path:
    """Return a file's name without the ending of its compression, such as log.csv for log.csv.gz."""
    return Path(path.stem if path.suffix.lower() in _DECOMPRESSORS else path.name)


def _open_only_zip_member(file: IO[bytes]) -> IO[bytes]:
    """Open the single file inside a zip archive, and refuse an archive with any other number of files.

    Folders and hidden files do not count.
    """
    archive = zipfile.ZipFile(file)
    file_name = Path(file.name).name
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    names = [name for name in names if not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(
            f"{file_name}: the archive holds {len(names)} files. Unpack it, and give the one with the rows."
        )
    if archive.getinfo(names[0]).flag_bits & 1:
        raise InputError(f"{file_name}: the archive has a password. Unpack it, and give the file inside.")
    return archive.open(names[0])


_DECOMPRESSORS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
    ".zip": _open_only_zip_member,
}
