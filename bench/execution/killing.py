"""Kills a worker's process, and the processes that a method has started from it."""

import contextlib
import os
import signal
import sys

import psutil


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
