"""A worker process, on this machine or on a cluster: what it runs, and how it starts and ends."""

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
SAFE_PATH = "PYTHONSAFEPATH"


@dataclass(frozen=True)
class Assignment:
    """For a local worker. Code and datasets arrive once, and are named by their keys afterwards."""

    fit: FitIdentity
    code_key: str
    data_key: str
    enclosed: dict[str, FitCode | Dataset]


class Started:
    """A local worker's word that a fit has begun, which starts the driver's clock."""


def work(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str) -> FitOutput:
    torch.set_num_threads(1)
    started = time.perf_counter()
    output = perform(fit, code, dataset, device if fit.device_type == "cuda" else "cpu")
    result = replace(output.result, worker_seconds=time.perf_counter() - started, peak_mb=peak_mb())
    return replace(output, result=result)


def serve(connection: Connection, device: str, driver: int) -> None:
    """A local worker's life."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides when to stop
    os.environ.pop(SAFE_PATH, None)  # a script that a plugin starts may import the files beside it
    lead_own_group()
    keep_freed_memory()
    threading.Thread(target=_exit_with, args=(driver,), daemon=True).start()
    gc.freeze()  # spares every later collection a walk over torch's modules
    received: dict[str, Any] = {}
    try:
        while True:
            assigned: Assignment = connection.recv()
            received |= assigned.enclosed
            code, dataset = received[assigned.code_key], received[assigned.data_key]
            differing_module(code)  # reads the code, which the fit's time limit should not pay for
            connection.send(Started())
            connection.send(work(assigned.fit, code, dataset, device))
    except (EOFError, OSError):
        kill_family(psutil.Process())


def work_on_cluster(fit: FitIdentity, code: FitCode, dataset: Dataset, device: str, limit: float | None) -> FitOutput:
    """Past the time limit the process ends itself, and the worker's nanny starts a new one."""
    keep_freed_memory()
    with _one_fit_at_a_time:
        if not limit:
            return work(fit, code, dataset, device)
        differing_module(code)  # as in `serve`
        timer = threading.Timer(limit, _exit_with_children)
        timer.start()
        faulthandler.dump_traceback_later(limit + 2, exit=True, file=2)  # also ends a call that blocks all threads
        try:
            return work(fit, code, dataset, device)
        finally:
            timer.cancel()
            faulthandler.cancel_dump_traceback_later()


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
    kill_family(psutil.Process())


def _exit_with_children() -> None:
    kill_children(psutil.Process())
    os._exit(1)


@cache
def keep_freed_memory() -> None:
    """glibc would hand each step's large tensors back to the system, and fault them in again on the next."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**25)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**28)


@contextlib.contextmanager
def safe_import_path() -> Iterator[None]:
    """A Python process that is started in this block does not look for modules in the working folder.

    That folder may be a stranger's, as under `bench verify .`, and a joblib.py in it would otherwise run.
    """
    with contextlib.ExitStack() as stack:
        if not os.environ.get(SAFE_PATH):
            os.environ[SAFE_PATH] = "1"
            stack.callback(os.environ.pop, SAFE_PATH)
        yield


def lead_own_group() -> None:
    """So that `kill_family` also reaches the children that this process has lost track of."""
    if sys.platform != "win32":
        os.setsid()


def kill_children(process: psutil.Process) -> None:
    with contextlib.suppress(psutil.Error):
        for child in process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


def kill_family(process: psutil.Process) -> None:
    """A worker, dead or alive, and all that it started."""
    if psutil.pid_exists(process.pid) and not process.is_running():
        return  # its number belongs to another process by now
    kill_children(process)
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    with contextlib.suppress(psutil.Error):  # it may not have had the time to lead a group
        process.kill()
