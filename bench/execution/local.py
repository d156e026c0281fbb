"""Workers on this machine: joblib's loky processes, each with a pipe of its own.

A shared executor fails every fit in flight when one process dies, and cannot say which fit killed it.
"""

import contextlib
import os
import signal
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Pipe, wait

import psutil
import torch
from joblib.externals.loky.backend import get_context

from mnar.bench.execution.worker import Assignment, Started, kill_family, safe_import_path, serve
from mnar.bench.fitting.request import FitCode, FitRequest
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.dataset import Dataset

WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


@contextlib.contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A process started in here inherits that, and so prints no traceback if Ctrl-C meets it importing."""
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        yield


class _Worker:
    def __init__(self, device: str) -> None:
        self.device = device
        self.connection, theirs = Pipe()
        self.process = get_context("loky").Process(
            target=serve, args=(theirs, device, os.getpid()), env=WORKER_ENVIRONMENT
        )
        with _deaf_to_ctrl_c(), safe_import_path():
            self.process.start()
        theirs.close()
        self._identity = psutil.Process(self.process.pid)
        self.received: set[str] = set()
        self.request: FitRequest | None = None
        self.started: float | None = None

    def send(self, request: FitRequest) -> None:
        needs: dict[str, FitCode | Dataset] = {request.code.key: request.code, request.data_key: request.dataset}
        enclosed = {key: value for key, value in needs.items() if key not in self.received}
        self.received |= set(enclosed)
        self.request, self.started = request, None
        with contextlib.suppress(OSError):  # a dead worker shows when it is next read
            self.connection.send(Assignment(request.fit, request.code.key, request.data_key, enclosed))

    def seconds(self) -> float:
        return 0.0 if self.started is None else time.monotonic() - self.started

    def kill(self) -> None:
        kill_family(self._identity)
        self.process.join()
        self.connection.close()


class LocalPool:
    def __init__(self, devices: list[str], time_limit: float | None) -> None:
        """A worker for each of `devices`."""
        self._unstarted = list(devices)
        self.device_type = torch.device(devices[0]).type
        self._limit = time_limit
        self._workers: list[_Worker] = []

    def size(self) -> int:
        return len(self._unstarted) + len(self._workers)

    def has_room(self) -> bool:
        return bool(self._unstarted) or any(worker.request is None for worker in self._workers)

    def submit(self, request: FitRequest) -> None:
        while self._unstarted:  # all at once, so that they import torch side by side
            self._workers.append(_Worker(self._unstarted.pop()))
        next(worker for worker in self._workers if worker.request is None).send(request)

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        busy = [(worker, worker.request) for worker in self._workers if worker.request]
        ready = wait([worker.connection for worker, _ in busy], timeout=0.2)
        outputs = [
            (worker, request, self._read(worker, request, worker.connection in ready)) for worker, request in busy
        ]
        return [(request, self._after(worker, output)) for worker, request, output in outputs if output]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().kill()

    def _read(self, worker: _Worker, request: FitRequest, ready: bool) -> FitOutput | None:
        if not ready:
            overdue = self._limit and worker.seconds() >= self._limit
            return self._retire(worker, request) if overdue or not worker.process.is_alive() else None
        try:
            message: Started | FitOutput = worker.connection.recv()
        except (EOFError, OSError):
            return self._retire(worker, request)
        if isinstance(message, Started):
            worker.started = time.monotonic()
            return None
        worker.request = worker.started = None
        return message

    def _after(self, worker: _Worker, output: FitOutput) -> FitOutput | None:
        """A GPU that has no room for a worker gets one fewer. A worker that can no longer use its GPU is replaced."""
        if output.gpu_fault:
            self._remove(worker)
            others = [*self._unstarted, *(each.device for each in self._workers)]
            if output.gpu_fault == "no room" and worker.device in others:
                return None
            self._unstarted.append(worker.device)
        return output

    def _retire(self, worker: _Worker, request: FitRequest) -> FitOutput:
        output = request.cut_short(worker.seconds(), self._limit)
        self._remove(worker)
        self._unstarted.append(worker.device)
        return output

    def _remove(self, worker: _Worker) -> None:
        worker.kill()
        self._workers.remove(worker)
