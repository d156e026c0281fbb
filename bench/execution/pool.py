"""What the orchestrator needs of a set of workers, wherever they are."""

from typing import Protocol

from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput


class Pool(Protocol):
    device_type: str

    def size(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, request: FitRequest) -> None: ...

    def collect(self) -> list[tuple[FitRequest, FitOutput]]:
        """The fits that have ended, after waiting briefly for one."""

    def close(self) -> None:
        """Stop at once, whatever is running."""
