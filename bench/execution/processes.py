"""Starts and ends the processes of local workers. They are joblib's loky processes, each with a pipe of its own.

This file imports no torch, so that a run's workers can import it while the driver does.
"""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

import joblib
import psutil
from joblib.externals.loky.backend import get_context

from mnar.bench.execution.killing import kill_with_children
from mnar.bench.options import Options

WORKER_ENVIRONMENT = {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
_SAFE_PATH_VARIABLE = "PYTHONSAFEPATH"
_started_early: list["WorkerProcess"] = []


class WorkerProcess:
    """A process that runs the fits that are sent over its `connection`. Making one starts it."""

    def __init__(self) -> None:
        self.connection, workers_end = Pipe()
        self._process = get_context("loky").Process(
            target=_main, args=(workers_end, os.getpid()), env=WORKER_ENVIRONMENT
        )
        with _ignoring_ctrl_c(), safe_import_path():
            self._process.start()
        workers_end.close()
        self._identity = psutil.Process(self._process.pid)  # this tells it from a later process with the same id

    def is_alive(self) -> bool:
        return bool(self._process.is_alive())

    def kill(self) -> None:
        kill_with_children(self._identity)
        self._process.join()
        self.connection.close()


@contextlib.contextmanager
def starting_workers_early(options: Options) -> Iterator[None]:
    """Start a run's workers before it is planned, if it is sure to need them. `worker_processes` then hands them out.

    That is so in a new folder, where no fit is stored. A plugin's workers start later, since loading it changes the
    import path that they inherit.
    """
    trains_elsewhere = options.dry_run or options.write_pairs or options.debug or options.scheduler
    try:
        if not (trains_elsewhere or options.plugins or Path(options.out).expanduser().exists()):
            for _ in range(min(options.jobs or joblib.cpu_count(), joblib.cpu_count())):
                _started_early.append(WorkerProcess())
        yield
    finally:
        _kill_unused()


def worker_processes(count: int) -> list[WorkerProcess]:
    """Return this many running workers: any that were started early, and new ones for the rest."""
    processes = [_started_early.pop() if _started_early else WorkerProcess() for _ in range(count)]
    _kill_unused()
    return processes


def _kill_unused() -> None:
    """Kill the workers that were started early and that no pool has taken."""
    while _started_early:
        _started_early.pop().kill()


def _main(connection: Connection, driver_pid: int) -> None:
    """Set up a worker's process, and run fits until the driver goes away."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the driver decides when to stop
    os.environ.pop(_SAFE_PATH_VARIABLE, None)  # a script that a plugin starts may import the files beside it
    if sys.platform != "win32":
        os.setsid()  # killing this new process group also kills the worker's orphaned descendants
    threading.Thread(target=_exit_when_driver_dies, args=(driver_pid,), daemon=True).start()
    gc.disable()  # imports make no garbage, so collecting during them would only cost time
    from mnar.bench.execution.worker import serve

    gc.freeze()
    gc.enable()
    with contextlib.suppress(EOFError, OSError):
        serve(connection)
    kill_with_children(psutil.Process())


def _exit_when_driver_dies(driver_pid: int) -> None:
    """Wait until the run's main process has died, and then kill this worker and its child processes."""
    while os.getppid() == driver_pid:
        time.sleep(0.5)
    kill_with_children(psutil.Process())


@contextlib.contextmanager
def _ignoring_ctrl_c() -> Iterator[None]:
    """Ignore Ctrl-C within the block.

    A process that is started there inherits that, and so prints no traceback if Ctrl-C comes while it is importing.
    """
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            earlier_handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            stack.callback(signal.signal, signal.SIGINT, earlier_handler)
        yield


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
