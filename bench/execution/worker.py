"""Holds what a worker process runs, on this machine or on a cluster.

The driver is the process that plans the run and sends the fits.
"""

import ctypes
import faulthandler
import os
import platform
import sys
import threading
import time
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

from mnar.bench.execution.killing import kill_children
from mnar.bench.fitting.perform import differing_module, perform
from mnar.bench.fitting.request import FitCode
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.dataset import Dataset
from mnar.studies.identity import FitIdentity

# A cluster's worker may have several threads and several drivers, but torch has one generator.
_one_fit_at_a_time = threading.Lock()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h


@dataclass(frozen=True)
class Assignment:
    """The message that gives a local worker a fit. Code and datasets are sent once, and named by key afterwards."""

    fit: FitIdentity
    device: str
    code_key: str
    data_key: str
    enclosed: dict[str, FitCode | Dataset]  # the code and the dataset that the worker lacks, by key


class Started:
    """The message by which a local worker says that a fit has begun. The time limit counts from then."""


def run_fit(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str) -> FitOutput:
    """Run one fit on one thread, and add its time and this process's peak memory to the result."""
    torch.set_num_threads(1)
    started = time.perf_counter()
    output = perform(fit, code, dataset, device if fit.device_type == "cuda" else "cpu")
    result = replace(output.result, worker_seconds=time.perf_counter() - started, peak_mb=peak_mb())
    return replace(output, result=result)


def serve(connection: Connection) -> None:
    """Run the fits that arrive on the connection, until it is closed. This is a local worker's main loop."""
    keep_freed_memory()
    received: dict[str, Any] = {}
    while True:
        assignment: Assignment = connection.recv()
        received |= assignment.enclosed
        code, dataset = received[assignment.code_key], received[assignment.data_key]
        differing_module(code)  # reads the code, which the fit's time limit should not pay for
        connection.send(Started())
        connection.send(run_fit(assignment.fit, code, dataset, assignment.device))


def run_fit_on_cluster(
    fit: FitIdentity, code: FitCode, dataset: Dataset, device: str, limit: float | None
) -> FitOutput:
    """Run one fit on a Dask worker. After `limit` seconds the process kills itself, and Dask restarts it."""
    keep_freed_memory()
    with _one_fit_at_a_time:
        if not limit:
            return run_fit(fit, code, dataset, device)
        differing_module(code)  # reads the code before the time limit starts to count
        timer = threading.Timer(limit, _exit_with_children)
        timer.start()
        faulthandler.dump_traceback_later(limit + 2, exit=True, file=2)  # also ends a call that blocks all threads
        try:
            return run_fit(fit, code, dataset, device)
        finally:
            timer.cancel()
            faulthandler.cancel_dump_traceback_later()


def peak_mb() -> float:
    """Return this process's peak resident memory in MB, or 0 where the system does not say."""
    if sys.platform != "linux":
        return 0.0
    # getrusage would not do, because a child inherits its parent's peak there.
    status = Path("/proc/self/status").read_bytes().splitlines()
    return next((int(line.split()[1]) / 1024 for line in status if line.startswith(b"VmHWM")), 0.0)


def _exit_with_children() -> None:
    """Kill this process's descendants, and then exit at once."""
    kill_children(psutil.Process())
    os._exit(1)


@cache
def keep_freed_memory() -> None:
    """Make glibc keep freed memory for reuse.

    It would otherwise hand each step's large tensors back to the system, and fault them in again on the next step.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)
