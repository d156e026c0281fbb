"""The file errors.log keeps the full traceback of each failure that a run reports in one line."""

import contextlib
import sys
from datetime import UTC, datetime
from pathlib import Path

FILE_NAME = "errors.log"


class ErrorLog:
    """The errors.log of an output folder. It is appended to, so that earlier runs' entries stay.

    With `echo`, each distinct traceback is also printed to standard error.
    """

    def __init__(self, out: Path, *, echo: bool) -> None:
        self.file = out / FILE_NAME
        self.entries = 0  # how many this run has added
        self._echo = echo
        self._echoed: set[str] = set()

    def add(self, what: str, traceback: str) -> None:
        """Append a traceback, under a line with the time and `what` failed."""
        self.entries += 1
        entry = f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S} UTC, {what}\n{traceback.rstrip()}\n\n"
        if self._echo and traceback not in self._echoed:  # thirty trials often fail alike
            self._echoed.add(traceback)
            print(entry, end="", file=sys.stderr)
        # A full disk shows when the store is next written, with a better message.
        with contextlib.suppress(OSError), self.file.open("a", encoding="utf-8", errors="replace") as stream:
            stream.write(entry)
