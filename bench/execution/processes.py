"""Starting a process safely, and ending one together with those that it started."""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator

import psutil

SAFE_PATH = "PYTHONSAFEPATH"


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
