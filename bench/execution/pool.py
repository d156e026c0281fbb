"""What the orchestrator needs of a set of workers, wherever they are."""

from typing import Protocol

from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput


class Pool(Protocol):
    device_type: str

    def size(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, request: FitRequest) -> None: ...

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        """The fits that have ended, after waiting briefly for one. None hands back one that had no fair chance."""

    def close(self) -> None:
        """Stop at once, whatever is running."""
