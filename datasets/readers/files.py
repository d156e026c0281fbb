"""Reading a user's file or DataFrame, in whichever format and layout."""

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
from mnar.datasets.readers.text import head_of, read_text
from mnar.datasets.readers.wanted import Wanted
from mnar.datasets.readers.wide_layouts import read_item_lists, read_matrix
from mnar.datasets.readers.workbooks import is_workbook, read_workbook

LAYOUTS = ("rows", "matrix", "item-lists")
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, CalamineError)
_OTHER_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), "a compressed workbook. Unpack it"),
    ".numbers": "an Apple Numbers document. Export it as CSV or as an Excel workbook",
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "an archive. Unpack it, and give the file inside"),
}


def read_table(
    given: Path | pd.DataFrame, source: str, wanted: Wanted, layout: str = "rows", unrated: float | str | None = None
) -> Table:
    def read(text: IO[str], source: str) -> Table:
        head = head_of(text, source)
        if is_json(head):
            _require_rows(layout, source)
            return read_json_lines(head, text, source, wanted)
        if layout == "matrix":
            return read_matrix(head, text, source, unrated)
        if layout == "item-lists":
            return read_item_lists(head, text, source)
        return read_text(head, text, source, wanted)

    if isinstance(given, pd.DataFrame):
        return read_frame(given, source, wanted)
    with naming_faults(given):
        if given.suffix.lower() in (".parquet", ".pq"):
            _require_rows(layout, source)
            return read_parquet(given, source, wanted)
        if is_workbook(given):
            return read_workbook(given, source, read)
        with open_text(given) as text:
            return read(text, source)


def _require_rows(layout: str, source: str) -> None:
    if layout != "rows":
        raise InputError(
            f'{source}: layout = "{layout}" works only for delimited text, such as CSV. Parquet and JSON files need '
            "one row for each user-item pair."
        )


def _only_file_in(file: IO[bytes]) -> IO[bytes]:
    archive, file_name = zipfile.ZipFile(file), Path(file.name).name
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
    names = [name for name in names if not Path(name).name.startswith(".")]
    if len(names) != 1:
        raise InputError(
            f"{file_name}: the archive holds {len(names)} files. Unpack it, and give the one with the rows."
        )
    if archive.getinfo(names[0]).flag_bits & 1:
        raise InputError(f"{file_name}: the archive has a password. Unpack it, and give the file inside.")
    return archive.open(names[0])


_DECOMPRESSING: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda file: pa.input_stream(file, compression="zstd"),
    ".zip": _only_file_in,
}


def uncompressed_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in _DECOMPRESSING else path.name)


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    try:
        require_small_enough(path.stat().st_size, path.name)
        yield
    except _UNREADABLE as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


@contextmanager
def open_text(path: Path) -> Iterator[IO[str]]:
    """Open a file of text, which may be compressed, once it has been found to be within the limits."""
    if other := _OTHER_FORMATS.get(uncompressed_name(path).suffix.lower()):
        raise InputError(f"{path.name}: this file is {other}.")
    unpack: Callable[[IO[bytes]], Any] = _DECOMPRESSING.get(path.suffix.lower(), lambda file: file)
    if path.is_file():  # a pipe can be read only once
        with path.open("rb") as file:
            require_text_within_limits(unpack(file), file.tell, path.stat().st_size, path.name)
    with path.open("rb") as file:
        yield as_lines(unpack(file))


def as_lines(stream: IO[bytes]) -> IO[str]:
    """A byte that is not UTF-8 is kept, and is a fault only in a cell that is used."""
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
