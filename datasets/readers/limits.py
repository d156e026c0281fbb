"""How much a file may hold once it is unpacked. Each check comes before the parsing, so that a refusal is quick."""

from collections.abc import Callable
from functools import partial
from typing import IO

import numpy as np

from mnar.datasets.errors import InputError

MOST_BYTES = 8 * 10**9
MOST_ROWS = 100_000_000
LONGEST_ID = 200  # characters
LONGEST_LINE = 2**24  # bytes, which is enough for a matrix's line of five million items
# Real logs shrink 3 to 30 times. The allowance is for a matrix of mostly zeros, which shrinks far more.
_MOST_GROWTH, _ALLOWANCE = 100, 100 * 10**6
_BYTES_AT_ONCE = 2**20
_ENOUGH_TO_EXTRAPOLATE = 50 * 10**6


def require_few_enough(rows: int, source: str) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"{source}: more than {MOST_ROWS:,} rows, which is the limit.")


def require_no_huge_id(longest: int, role: str, where: str) -> None:
    """Refuse an id column before all of it is in memory. Its exact limit is checked later, without any padding."""
    if role in ("user", "item", "id") and longest > 10 * LONGEST_ID:
        raise InputError(f"{where}: an id is longer than {LONGEST_ID} characters, which is the limit.")


def require_small_enough(size: float, source: str, most_bytes: int = MOST_BYTES) -> None:
    if size > most_bytes:
        limit = f"{most_bytes // 10**9} GB" if most_bytes >= 10**9 else f"{most_bytes // 10**6} MB"
        raise InputError(f"{source}: larger than {limit} once unpacked, which is the limit.")


def require_usual_growth(unpacked: float, packed: int, source: str, allowance: int = _ALLOWANCE) -> None:
    """Refuse a file that unpacks to far more than real data does."""
    if unpacked > max(allowance, _MOST_GROWTH * packed):
        raise InputError(
            f"{source}: it unpacks to more than {allowance // 10**6} MB and {_MOST_GROWTH} times its size, which is "
            "the limit. If it really holds so much, save it without compression."
        )


def require_text_within_limits(
    text: IO[bytes], position: Callable[[], int], size: int, source: str, most_bytes: int = MOST_BYTES
) -> None:
    """Count a text's bytes and lines without keeping them, and stop at the first limit that it passes.

    The file has `size` bytes on disk, and `position` gives how many of those `text` has used so far.
    """
    unpacked = lines = open_line = 0
    for block in iter(partial(text.read, _BYTES_AT_ONCE), b""):
        unpacked += len(block)
        line_end = b"\n" if b"\n" in block else b"\r"
        first_end, last_end = block.find(line_end), block.rfind(line_end)
        if open_line + (len(block) if first_end < 0 else first_end) > LONGEST_LINE:
            raise InputError(
                f"{source}, line {lines + 1}: longer than {LONGEST_LINE // 2**20} MB, which is the limit. "
                "Give a line for each row."
            )
        open_line = open_line + len(block) if last_end < 0 else len(block) - last_end - 1
        lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord(line_end)))
        require_usual_growth(unpacked, position(), source)
        # A file that is heading for twice a limit need not be read up to it.
        factor = max(size / position() / 2, 1) if unpacked > _ENOUGH_TO_EXTRAPOLATE else 1
        require_small_enough(factor * unpacked, source, most_bytes)
        require_few_enough(round(factor * lines) - 1, source)
