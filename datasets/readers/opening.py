"""Opening a user's file as text."""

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

import pyarrow as pa
from python_calamine import CalamineError

from mnar.datasets.errors import InputError

MOST_BYTES = 8 * 10**9
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException, CalamineError)
_OTHER_FORMATS = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), "a compressed workbook. Unpack it"),
    ".numbers": "a document of Numbers. Export it as CSV or as an Excel workbook",
    **dict.fromkeys((".tar", ".tgz", ".7z", ".rar"), "an archive. Unpack it, and give the file inside"),
}


def _only_file_in(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:  # an open member keeps its file open
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        names = [name for name in names if not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise InputError(f"{path.name}: it holds {len(names)} files. Unpack it, and give the one with the rows.")
        if archive.getinfo(names[0]).flag_bits & 1:
            raise InputError(f"{path.name}: it has a password. Unpack it, and give the file inside.")
        return archive.open(names[0])


_DECOMPRESSING: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda path: pa.input_stream(path, compression="zstd"),
    ".zip": _only_file_in,
}


def uncompressed_name(path: Path) -> Path:
    return Path(path.stem if path.suffix.lower() in _DECOMPRESSING else path.name)


@contextmanager
def naming_faults(path: Path) -> Iterator[None]:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path.name}: larger than {MOST_BYTES // 10**9} GB, which is the limit.")
        yield
    except _UNREADABLE as error:
        raise InputError(f"{path}: cannot be read: {getattr(error, 'strerror', None) or error}.") from None


def open_text(path: Path) -> IO[str]:
    if other := _OTHER_FORMATS.get(uncompressed_name(path).suffix.lower()):
        raise InputError(f"{path.name}: it is {other}.")
    decompress = _DECOMPRESSING.get(path.suffix.lower())
    return as_lines(decompress(path) if decompress else path.open("rb"))


def as_lines(stream: IO[bytes]) -> IO[str]:
    """A byte that is not UTF-8 is kept, and is a fault only in a cell that is used."""
    return io.TextIOWrapper(stream, encoding="utf-8-sig", errors="surrogateescape")
