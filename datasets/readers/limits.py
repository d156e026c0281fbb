"""Refuses a file that would be too large once it is unpacked. That is checked before parsing, so it is quick."""

import zipfile
from collections.abc import Callable
from functools import partial
from typing import IO

import numpy as np

from mnar.datasets.errors import InputError

MOST_BYTES = 8 * 10**9
MOST_ROWS = 100_000_000
LONGEST_ID = 200  # characters
LONGEST_LINE = 2**24  # bytes, which is enough for a matrix's line of five million items
_MOST_GROWTH = 100  # a file may unpack to this many times its size
_ALLOWANCE = 100 * 10**6  # up to this many unpacked bytes any growth passes, as a matrix of mostly zeros needs
_BYTES_AT_ONCE = 2**20
_ENOUGH_TO_EXTRAPOLATE = 50 * 10**6  # unpacked bytes


def require_within_row_limit(rows: int, source: str) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{source}: there are more than {MOST_ROWS:,} rows, which is the limit.")


def require_no_huge_id(longest: int, role: str, where: str) -> None:
    """Refuse a column of ids if the `longest` of them is far over the limit on an id's length.

    This is checked before the whole column is in memory. `ids_in` checks the exact limit.
    """
    if role in ("user", "item", "id") and longest > 10 * LONGEST_ID:
        raise InputError(f"{where}: an id is longer than {LONGEST_ID} characters, which is the limit.")


def require_small_enough(size: float, source: str, most_bytes: int = MOST_BYTES) -> None:
    """Refuse a file whose unpacked `size` is more than `most_bytes`."""
    if size > most_bytes:
        limit = f"{most_bytes // 10**9} GB" if most_bytes >= 10**9 else f"{most_bytes // 10**6} MB"
        raise InputError(f"{source}: the file is larger than {limit} once unpacked, which is the limit.")


def require_usual_growth(unpacked: float, packed: int, source: str) -> None:
    """Refuse a likely decompression bomb: a file whose unpacked size is implausibly many times its packed size."""
    if unpacked > max(_ALLOWANCE, _MOST_GROWTH * packed):
        raise InputError(
            f"{source}: the file unpacks to more than {_ALLOWANCE // 10**6} MB and {_MOST_GROWTH} times its size, "
            "which is the limit. If it really holds so much, save it without compression."
        )


def require_zip_within_limits(archive: zipfile.ZipFile, source: str) -> None:
    """Refuse a zip archive whose listed unpacked size is too large, in total or against its compressed size.

    Each member is checked alone too, so that a large one cannot excuse another.
    """
    members = archive.infolist()
    for member in members:
        require_usual_growth(member.file_size, member.compress_size, source)
    unpacked = sum(member.file_size for member in members)
    require_usual_growth(unpacked, sum(member.compress_size for member in members), source)
    require_small_enough(unpacked, source)


def require_text_within_limits(
    text: IO[bytes], position: Callable[[], int], size: int, source: str, most_bytes: int = MOST_BYTES
) -> None:
    """Scan a text stream without keeping it, and refuse it if it has too many bytes or lines, or too long a line.

    The file has `size` bytes on disk, and `position` gives how many of those `text` has used so far.
    """
    unpacked = lines = 0
    open_line = 0  # the bytes so far of the line that has not yet ended
    for block in iter(partial(text.read, _BYTES_AT_ONCE), b""):
        unpacked += len(block)
        line_end = b"\n" if b"\n" in block else b"\r"
        first_end, last_end = block.find(line_end), block.rfind(line_end)
        if open_line + (len(block) if first_end < 0 else first_end) > LONGEST_LINE:
            raise InputError(
                f"{source}, line {lines + 1}: the line is longer than {LONGEST_LINE // 2**20} MB, which is the limit. "
                "Put each row on a line of its own."
            )
        open_line = open_line + len(block) if last_end < 0 else len(block) - last_end - 1
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(line_end)))
        require_usual_growth(unpacked, position(), source)
        # Refuse early if, at this rate, the whole file would come to twice a limit.
        factor = max(size / position() / 2, 1) if unpacked > _ENOUGH_TO_EXTRAPOLATE else 1
        require_small_enough(factor * unpacked, source, most_bytes)
        require_within_row_limit(round(factor * lines) - 1, source)
