"""Ending a process together with those that it started."""

import contextlib
import os
import signal
import sys

import psutil


def lead_own_group() -> None:
    """So that `kill_family` also reaches the children that this process has lost track of."""
    if sys.platform != "win32":
        os.setsid()


def kill_children(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with contextlib.suppress(psutil.Error):
                child.kill()


def kill_family(pid: int) -> None:
    """A worker, dead or alive, and all that it started."""
    kill_children(pid)
    if sys.platform != "win32":
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)
    with contextlib.suppress(psutil.Error):  # it may not have had the time to lead a group
        psutil.Process(pid).kill()
