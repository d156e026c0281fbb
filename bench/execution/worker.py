"""Holds what a worker process runs, on this machine or on a cluster, and the helpers that start and end one.

The driver is the process that plans the run and sends the fits.
"""

import contextlib
import ctypes
import faulthandler
import gc
import os
import platform
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
import torch

from mnar.bench.fitting.perform import differing_module, perform
from mnar.bench.fitting.request import FitCode
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.dataset import Dataset
from mnar.studies.identity import FitIdentity

# A cluster's worker may have several threads and several drivers, but torch has one generator.
_one_fit_at_a_time = threading.Lock()
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_SAFE_PATH_VARIABLE = "PYTHONSAFEPATH"


@dataclass(frozen=True)
class Assignment:
    """The message that gives a local worker a fit. Code and datasets are sent once, and named by key afterwards."""

    fit: FitIdentity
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


def serve(connection: Connection, device: str, driver_pid: int) -> None:
    """Run the fits that arrive on the connection, until the driver goes away. This is a local worker's main loop."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides when to stop
    os.environ.pop(_SAFE_PATH_VARIABLE, None)  # a script that a plugin starts may import the files beside it
    _start_process_group()
    keep_freed_memory()
    threading.Thread(target=_exit_when_driver_dies, args=(driver_pid,), daemon=True).start()
    gc.freeze()  # spares every later collection a walk over torch's modules
    received: dict[str, Any] = {}
    try:
        while True:
            assignment: Assignment = connection.recv()
            received |= assignment.enclosed
            code, dataset = received[assignment.code_key], received[assignment.data_key]
            differing_module(code)  # reads the code, which the fit's time limit should not pay for
            connection.send(Started())
            connection.send(run_fit(assignment.fit, code, dataset, device))
    except (EOFError, OSError):
        kill_with_children(psutil.Process())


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


def _exit_when_driver_dies(driver_pid: int) -> None:
    """Wait until the run's main process has died, and then kill this worker and its child processes."""
    while os.getppid() == driver_pid:
        time.sleep(0.5)
    kill_with_children(psutil.Process())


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


@contextlib.contextmanager
def safe_import_path() -> Iterator[None]:
    """Keep the working folder off the import path of any Python process that is started within the block.

    That folder may come from someone else, as under `bench verify .`, and a joblib.py in it would otherwise run.
    """
    with contextlib.ExitStack() as stack:
        if not os.environ.get(_SAFE_PATH_VARIABLE):
            os.environ[_SAFE_PATH_VARIABLE] = "1"
            stack.callback(os.environ.pop, _SAFE_PATH_VARIABLE)
        yield


def _start_process_group() -> None:
    """Make this process lead a new process group, so that killing the group also kills its orphaned descendants."""
    if sys.platform != "win32":
        os.setsid()


def kill_children(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for child in process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


def kill_with_children(process: psutil.Process) -> None:
    """Kill a worker process and all its descendants, even if the worker itself has died already."""
    if psutil.pid_exists(process.pid) and not process.is_running():
        return  # its id belongs to another process by now
    kill_children(process)
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(psutil.Error):  # it may not have had the time to lead a group
        process.kill()
