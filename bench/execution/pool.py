"""The interface of a pool of workers, and the simplest pool, which runs fits in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from threadpoolctl import threadpool_limits

from mnar.bench.execution.worker import work
from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.errors import InputError


class Pool(Protocol):
    device_type: str

    def size(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, request: FitRequest) -> None: ...

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        """The fits that have ended, after waiting briefly for one. None hands back one that had no fair chance."""

    def close(self) -> None:
        """Stop at once, whatever is running."""


@contextmanager
def on_one_thread() -> Iterator[None]:
    """As in a worker. More threads would round sums differently."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


class InlinePool:
    def __init__(self, device: str) -> None:
        self.device_type = torch.device(device).type
        self._device = device
        self._requests: list[FitRequest] = []

    def size(self) -> int:
        return 1

    def has_room(self) -> bool:
        return not self._requests

    def submit(self, request: FitRequest) -> None:
        self._requests.append(request)

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        request = self._requests.pop()
        with on_one_thread():
            output = work(request.fit, request.code, request.dataset, self._device)
        if output.gpu_fault == "unusable":
            raise InputError(f"{output.traceback}This process can no longer use the GPU. Finished fits are kept.")
        return [(request, output)]

    def close(self) -> None:
        self._requests.clear()
