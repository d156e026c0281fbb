"""Defines the interface of a pool of workers, and the simplest pool, which runs fits in this process."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import torch
from threadpoolctl import threadpool_limits

from mnar.bench.execution.worker import run_fit
from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.errors import InputError


class Pool(Protocol):
    """The workers that the orchestrator gives fits to: in this process, on this machine, or on a cluster."""

    device_type: str  # "cpu" or "cuda"

    def size(self) -> int:
        """Return the number of workers."""

    def has_room(self) -> bool:
        """Whether a worker is free to take a fit."""

    def submit(self, request: FitRequest) -> None:
        """Give a fit to a free worker. Call this only while the pool has room."""

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        """Return the fits that have ended, with their outputs, after waiting briefly for one.

        An output of None hands back a fit that had no fair chance to run, and should be queued again.
        """

    def close(self) -> None:
        """Stop using the workers at once, abandoning any fits that are running."""


@contextmanager
def on_one_thread() -> Iterator[None]:
    """Compute on one thread within the block, as a worker does. More threads would round sums differently."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


class InlinePool:
    """The `Pool` of `--debug`, which runs one fit at a time in this process, when `collect` is called."""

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
        """Run the submitted fit now, in this process, and return it with its output."""
        request = self._requests.pop()
        with on_one_thread():
            output = run_fit(request.fit, request.code, request.dataset, self._device)
        if output.gpu_fault == "unusable":
            raise InputError(f"{output.traceback}This process can no longer use the GPU. Finished fits are kept.")
        return [(request, output)]

    def close(self) -> None:
        self._requests.clear()
