"""Runs fits in worker processes on this machine. Each has a pipe of its own.

A shared executor would not do: it fails every fit in flight when one process dies, and cannot say which fit killed it.
"""

import contextlib
import time
from multiprocessing.connection import wait

import torch

from mnar.bench.execution.processes import WorkerProcess, worker_processes
from mnar.bench.execution.worker import Assignment, Started
from mnar.bench.fitting.request import FitCode, FitRequest
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.dataset import Dataset


class LocalPool:
    """The `Pool` whose workers are processes on this machine. They start with the first fit."""

    def __init__(self, devices: list[str], time_limit: float | None) -> None:
        """Plan a worker for each of `devices`. `time_limit` is the most seconds that one fit may take."""
        self._unstarted = list(devices)  # the device of each worker that has yet to be started
        self.device_type = torch.device(devices[0]).type
        self._time_limit = time_limit
        self._workers: list[_Worker] = []

    def size(self) -> int:
        return len(self._unstarted) + len(self._workers)

    def has_room(self) -> bool:
        return bool(self._unstarted) or any(worker.request is None for worker in self._workers)

    def submit(self, request: FitRequest) -> None:
        for process in worker_processes(len(self._unstarted)):  # all at once, so that they import torch side by side
            self._workers.append(_Worker(process, self._unstarted.pop()))
        next(worker for worker in self._workers if worker.request is None).send(request)

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        """Return each ended fit with its output, or with None if its GPU was full and it should be retried."""
        busy = [(worker, worker.request) for worker in self._workers if worker.request]
        readable = wait([worker.connection for worker, _ in busy], timeout=0.2)
        ended = []
        for worker, request in busy:
            if output := self._poll(worker, request, has_message=worker.connection in readable):
                ended.append((worker, request, output))
        return [(request, self._handle_gpu_fault(worker, output)) for worker, request, output in ended]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().process.kill()

    def _poll(self, worker: "_Worker", request: FitRequest, *, has_message: bool) -> FitOutput | None:
        """Return the output of a worker's fit, or None if it is still running. Replace a dead or timed-out worker."""
        if not has_message:
            if request.is_overdue(worker.seconds(), self._time_limit) or not worker.process.is_alive():
                return self._replace_worker(worker, request)
            return None
        try:
            message: Started | FitOutput = worker.connection.recv()
        except (EOFError, OSError):
            return self._replace_worker(worker, request)
        if isinstance(message, Started):
            worker.started = time.monotonic()
            return None
        worker.request = worker.started = None
        return message

    def _handle_gpu_fault(self, worker: "_Worker", output: FitOutput) -> FitOutput | None:
        """Replace the worker if its fit reports a GPU fault. Return the fit's output, or None to have it retried.

        If the GPU had no room and has other workers, it gets one fewer instead, and None has the fit queued again.
        """
        if output.gpu_fault:
            self._remove(worker)
            devices_in_use = [*self._unstarted, *(other.device for other in self._workers)]
            if output.gpu_fault == "no room" and worker.device in devices_in_use:
                return None
            self._unstarted.append(worker.device)
        return output

    def _replace_worker(self, worker: "_Worker", request: FitRequest) -> FitOutput:
        """Kill a dead or timed-out worker, schedule a replacement, and return a failed output for its fit."""
        output = request.output_of_dead_worker(worker.seconds(), self._time_limit)
        self._remove(worker)
        self._unstarted.append(worker.device)
        return output

    def _remove(self, worker: "_Worker") -> None:
        """Kill a worker and drop it from the pool."""
        worker.process.kill()
        self._workers.remove(worker)


class _Worker:
    """The driver's handle on one worker: its process, its device, and the fit that it is running."""

    def __init__(self, process: WorkerProcess, device: str) -> None:
        self.process = process
        self.connection = process.connection
        self.device = device
        self.received: set[str] = set()  # the keys of the code and datasets that it has been sent
        self.request: FitRequest | None = None  # its fit, or None while it is idle
        self.started: float | None = None  # when it said that the fit had begun

    def send(self, request: FitRequest) -> None:
        """Send the worker a fit to run, with the fit's code and dataset unless the worker has those already."""
        needs: dict[str, FitCode | Dataset] = {request.code.key: request.code, request.data_key: request.dataset}
        enclosed = {key: value for key, value in needs.items() if key not in self.received}
        self.received |= set(enclosed)
        self.request = request
        self.started = None
        with contextlib.suppress(OSError):  # a dead worker is noticed when it is next polled
            self.connection.send(Assignment(request.fit, self.device, request.code.key, request.data_key, enclosed))

    def seconds(self) -> float:
        """Return how long this worker's current fit has been running, or 0 if the fit has not begun."""
        return 0.0 if self.started is None else time.monotonic() - self.started
