"""Reading one of a run's CSV files back, as it was written or as a spreadsheet saved it."""

import csv
import gzip
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, NamedTuple

from mnar.datasets.errors import InputError
from mnar.datasets.readers.limits import require_text_within_limits

_MOST_BYTES = 500 * 10**6


class CellName(NamedTuple):
    study: str
    dataset: str
    protocol: str
    variant: str
    method: str
    backbone: str
    setting: str

    @staticmethod
    def of(cells: dict[str, str]) -> "CellName":
        return CellName(*(as_named(cells[column]) for column in CellName._fields))


def as_named(text: str) -> str:
    """Without the apostrophe that kept a spreadsheet from running it."""
    return re.sub(r"^'(?=\s*[=+\-@])", "", text)


def as_number(text: str) -> float:
    return float(text.replace(",", "."))


def file_in(folder: Path, name: str) -> Path:
    """A published folder holds it compressed."""
    compressed = folder / f"{name}.gz"
    return compressed if compressed.is_file() and not (folder / name).is_file() else folder / name


def records(path: Path, kind: str, columns: Sequence[str]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each line's number, with its cells by their columns. `kind` is the name that a run gives such a file."""
    lines = _lines(path, kind)
    for at, line in enumerate(lines):
        for separator in ",;\t|":
            header = [cell.strip(' "\r\n').lower() for cell in line.split(separator)]
            if set(columns) <= set(header):
                reader = csv.reader(lines[at + 1 :], delimiter=separator, skipinitialspace=True)
                try:
                    for row in ([cell.strip() for cell in row] for row in reader):
                        if any(row) and [cell.lower() for cell in row] != header:  # joined files repeat it
                            yield at + 1 + reader.line_num, defaultdict(str, zip(header, row, strict=False))
                except csv.Error as error:
                    raise InputError(f"{path.name}, line {at + 1 + reader.line_num}: {error}.") from None
                return
    raise InputError(f"{path} is not a run's {kind}: it has no header with the columns {', '.join(columns)}.")


def _lines(path: Path, kind: str) -> list[str]:
    unpack: Any = gzip.open if path.suffix.lower() == ".gz" else nullcontext
    try:
        with path.open("rb") as file, unpack(file) as text:
            require_text_within_limits(text, file.tell, path.stat().st_size, path.name, _MOST_BYTES)
            text.seek(0)
            return io.TextIOWrapper(text, encoding="utf-8-sig", newline="").readlines()
    except UnicodeDecodeError:
        raise InputError(f"{path.name} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a {kind}: {getattr(error, 'strerror', None) or error}.") from None
