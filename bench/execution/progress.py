"""Showing how far a run is, and how long it has left."""

import time
from collections.abc import Callable
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from mnar.bench.fitting.result import FitResult

_SECONDS_BETWEEN_LINES = 30


class RunProgress:
    """A bar on a terminal; a line now and then in a log file."""

    def __init__(self, fits_left: Callable[[], int], *, with_bar: bool) -> None:
        self.trained, self.worker_seconds = 0, 0.0
        self._fits_left = fits_left
        self._console = Console(stderr=True, markup=False, highlight=False)
        self.bar = Progress(
            BarColumn(), TextColumn("{task.description}"), console=self._console, transient=True,
            disable=not with_bar or not (self._console.is_terminal or self._console.is_jupyter),
        )  # fmt: skip
        self._task = self.bar.add_task("starting workers", total=fits_left())
        self._first_fit = self._next_line = 0.0

    def count(self, result: FitResult) -> None:
        self.trained += 1
        self.worker_seconds += result.worker_seconds
        now, left = time.monotonic(), self._fits_left()
        if self.trained == 1:  # starting the workers says nothing about the pace
            self._first_fit, self._next_line = now, now + 5
        time_left = timedelta(seconds=round((now - self._first_fit) / self.trained * left))
        text = f"{self.trained:,} of {self.trained + left:,} fits, about {time_left} left"
        self.bar.update(self._task, completed=self.trained, total=self.trained + left, description=text)
        if self.bar.disable and (now > self._next_line or not left):
            self._console.print(text)
            self._next_line = now + _SECONDS_BETWEEN_LINES
