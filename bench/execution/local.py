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

import joblib
import torch
from joblib.externals.loky.backend import get_context

from mnar.bench.execution.pool import FitRequest
from mnar.bench.execution.worker import serve
from mnar.bench.fitting.result import FitResult
from mnar.datasets.errors import InputError

_WORKERS_PER_GPU = 4
WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # glibc would hand each step's large tensors back to the system, and fault them in again on the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}


def worker_devices(device: str, jobs: int | None) -> list[str]:
    """A device for each worker, going round the visible GPUs."""
    gpus = 0 if device == "cpu" else torch.cuda.device_count()
    if device == "cuda" and not gpus:
        raise InputError("--device cuda was asked for, but torch sees no CUDA device. Use --device cpu or auto.")
    if not gpus:
        return ["cpu"] * (jobs or joblib.cpu_count())
    count = jobs or max(gpus, min(joblib.cpu_count(), _WORKERS_PER_GPU * gpus))
    return [f"cuda:{worker % gpus}" for worker in range(count)]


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
        with _deaf_to_ctrl_c():
            self.process.start()
        theirs.close()
        self.received: set[str] = set()
        self.order: FitRequest | None = None
        self.started: float | None = None

    def send(self, order: FitRequest) -> None:
        needs = {order.code: order.parcel, order.dataset.digest: order.dataset}
        new = {key: value for key, value in needs.items() if key not in self.received}
        self.order, self.started, self.received = order, None, self.received | set(new)
        with contextlib.suppress(OSError):  # a dead worker shows when it is next read
            self.connection.send((order.fit, order.code, order.dataset.digest, new))

    def seconds(self) -> float:
        return 0.0 if self.started is None else time.monotonic() - self.started

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            if self.process.is_alive():
                os.kill(self.process.pid, 9)
        self.process.join()
        self.connection.close()


class LocalPool:
    def __init__(self, device: str, jobs: int | None, time_limit: float | None) -> None:
        self._unstarted = worker_devices(device, jobs)
        self.device_type = torch.device(self._unstarted[0]).type
        self._limit = time_limit
        self._workers: list[_Worker] = []

    def size(self) -> int:
        return len(self._unstarted) + len(self._workers)

    def has_room(self) -> bool:
        return bool(self._unstarted) or any(worker.order is None for worker in self._workers)

    def submit(self, order: FitRequest) -> None:
        while self._unstarted:  # all at once, so that they import torch side by side
            self._workers.append(_Worker(self._unstarted.pop()))
        next(worker for worker in self._workers if worker.order is None).send(order)

    def collect(self) -> list[tuple[FitRequest, FitResult]]:
        busy = [(worker, worker.order) for worker in self._workers if worker.order]
        ready = wait([worker.connection for worker, _ in busy], timeout=0.2)
        records = ((order, self._read(worker, order, worker.connection in ready)) for worker, order in busy)
        return [(order, record) for order, record in records if record]

    def close(self) -> None:
        while self._workers:
            self._workers.pop().kill()

    def _read(self, worker: _Worker, order: FitRequest, ready: bool) -> FitResult | None:
        if ready:
            try:
                record: FitResult | None = worker.connection.recv()
            except (EOFError, OSError):
                return self._retire(worker, order)
            worker.order, worker.started = (None, None) if record else (order, time.monotonic())
            return record
        overdue = self._limit and worker.seconds() >= self._limit
        return self._retire(worker, order) if overdue or not worker.process.is_alive() else None

    def _retire(self, worker: _Worker, order: FitRequest) -> FitResult:
        record = order.cut_short(worker.seconds(), self._limit)
        worker.kill()
        self._workers.remove(worker)
        self._unstarted.append(worker.device)
        return record
