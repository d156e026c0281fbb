"""These checks keep a command from overwriting the user's data. Every command makes one before it writes."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from mnar.bench.recording import error_log
from mnar.bench.store import opening
from mnar.datasets.errors import InputError
from mnar.reports.formats.csv_files import MEASUREMENTS, RUNS_FILE

_REPORT_FILES = ("index.html", "leaderboard.md", "comparisons.csv", "across-datasets.csv", "tables/references.bib")


def require_safe_to_write(outputs: Iterable[Path], inputs: Iterable[Path], way_out: str = "Name another file.") -> None:
    """Refuse to write to any output path that is a folder, a device or one of the command's input files.

    An input is recognised under any name: through a link, or in another letter case on macOS.
    `way_out` is the advice that ends the error.
    """
    inputs = list(inputs)
    for output in outputs:
        if output.exists() and not output.is_file():
            raise InputError(f"{output} is a folder or a device, so a file cannot be written there. {way_out}")
        if any(_are_same_file(output, file) for file in inputs):
            raise InputError(f"{output} is an input of this command, and would be overwritten. {way_out}")


def require_safe_to_run_into(out: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output folder where a run would overwrite one of its inputs, or a file that no earlier run wrote."""
    reports = [*(out / name for name in (*MEASUREMENTS, RUNS_FILE)), *(out / "report" / name for name in _REPORT_FILES)]
    way_out = "Choose another --out, or move that file."
    require_safe_to_write([*reports, out / opening.FILE_NAME, out / error_log.FILE_NAME], inputs, way_out)
    existing = [file for file in reports if file.exists()]
    if existing and not _holds_a_run(out):
        raise InputError(f"{existing[0]} was not written by a run, and this run would overwrite it. {way_out}")


def _are_same_file(first: Path, second: Path) -> bool:
    with contextlib.suppress(OSError):
        return first.samefile(second)
    return False


def _holds_a_run(out: Path) -> bool:
    """Whether a run has written to this folder: it has a results database, or a runs.json that names mnar-bench."""
    with contextlib.suppress(OSError):
        return (out / opening.FILE_NAME).is_file() or b'"mnar-bench"' in (out / RUNS_FILE).read_bytes()
    return False
