"""Tells a waiting user what is going on, on the standard error stream."""

import time
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn


class StatusLine:
    """The display of progress: a bar on a terminal or in a notebook, and otherwise a printed line now and then."""

    def __init__(self, seconds_between_lines: float = 5, *, with_bar: bool = True) -> None:
        self._console = Console(stderr=True, markup=False, highlight=False)
        self._bar = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True,
            disable=not with_bar or not (self._console.is_terminal or self._console.is_jupyter),
        )  # fmt: skip
        self._task = self._bar.add_task("starting", total=None)
        self._interval = seconds_between_lines
        self._next_line = 0.0  # the time at which another line may be printed

    def show(self, text: str, done: int = 0, total: int | None = None) -> None:
        """Update the progress bar. Without a bar, print the text at intervals, and when the work is complete."""
        self._bar.update(self._task, description=text, completed=done, total=total)
        if self._bar.disable and (time.monotonic() >= self._next_line or done == total):
            self._console.print(text, soft_wrap=True)
            self._next_line = time.monotonic() + self._interval

    def __enter__(self) -> Self:
        self._bar.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.__exit__(None, None, None)
