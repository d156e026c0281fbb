"""What runs inside a worker process, on this machine or on a cluster's."""

import faulthandler
import gc
import os
import signal
import sys
import threading
import time
from dataclasses import replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch

from mnar.bench.code.fingerprint import of_module
from mnar.bench.code.packing import Parcel, explain, file_of
from mnar.bench.fitting.result import FitResult
from mnar.bench.fitting.train import FitSpec, perform
from mnar.datasets.dataset import Dataset

_opened = cache(Parcel.open)
# A cluster's worker may have several threads and several drivers, but torch has one generator.
_one_fit_at_a_time = threading.Lock()


def work(fit: FitSpec, parcel: Parcel, dataset: Dataset, device: str) -> FitResult:
    """Whatever the method raises becomes a record."""
    torch.set_num_threads(1)
    started, file = time.perf_counter(), parcel.file or "worker"
    try:
        method = _opened(parcel)
        file = file_of(method)
        record = perform(fit, method, dataset, device)
    except (Exception, SystemExit) as error:
        record = FitResult("error", fit.params, fit.seed, cause=explain(error, file))
    return replace(record, worker_seconds=time.perf_counter() - started, peak_mb=peak_mb())


def serve(connection: Connection, device: str, driver: int) -> None:
    """A local worker's life. Methods and datasets arrive once, and are named by their keys afterwards."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides when to stop
    threading.Thread(target=_exit_with, args=(driver,), daemon=True).start()
    gc.freeze()  # spares every later collection a walk over torch's modules
    received: dict[str, Any] = {}
    try:
        while True:
            fit, method_key, data_key, new = connection.recv()
            received |= new
            connection.send(None)  # starts the driver's clock
            connection.send(work(fit, received[method_key], received[data_key], device))
    except (EOFError, OSError):
        return


def work_on_cluster(
    fit: FitSpec, parcel: Parcel, dataset: Dataset, device: str, limit: float | None, code: str
) -> FitResult:
    if code != harness_fingerprint():
        return FitResult("error", fit.params, fit.seed, cause="this worker has another version of mnar-bench")
    with _one_fit_at_a_time:
        if limit:  # the only timer that also ends a call stuck in C; the worker's nanny starts a new process
            faulthandler.dump_traceback_later(limit, exit=True, file=2)
        try:
            return work(fit, parcel, dataset, device)
        finally:
            faulthandler.cancel_dump_traceback_later()


@cache
def harness_fingerprint() -> str:
    return of_module(perform.__module__)


def peak_mb() -> float:
    """This process's peak resident memory, or 0 where the system does not say."""
    if sys.platform != "linux":
        return 0.0
    # Not getrusage, whose figure a child inherits from its parent.
    status = Path("/proc/self/status").read_bytes().splitlines()
    return next((int(line.split()[1]) / 1024 for line in status if line.startswith(b"VmHWM")), 0.0)


def _exit_with(driver: int) -> None:
    while os.getppid() == driver:
        time.sleep(0.5)
    os._exit(1)
