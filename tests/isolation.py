"""Keeps the tests off the network and out of the user's folders, whatever the environment says.

`conftest.py` calls `isolate` before any library is imported, since some read these variables only once.
"""

import atexit
import ipaddress
import os
import shutil
import socket
import sys
import tempfile
from pathlib import Path


def isolate():
    """Give this process and its children an empty home. Real data is read only where BENCH_DATA_DIR names it."""
    home = tempfile.mkdtemp(prefix="mnar-bench-tests-")
    atexit.register(shutil.rmtree, home, ignore_errors=True)
    data_dir = Path(os.environ.get("BENCH_DATA_DIR") or Path(home, "data")).expanduser().resolve()
    for name in [name for name in os.environ if name.startswith("XDG_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(dict.fromkeys(("HOME", "USERPROFILE", "LOCALAPPDATA", "MPLCONFIGDIR", "BENCH_CACHE_DIR"), home))
    os.environ.update(BENCH_DATA_DIR=str(data_dir), BENCH_OFFLINE="1")
    sys.addaudithook(_refuse_other_hosts)


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and arguments[0].family in (socket.AF_INET, socket.AF_INET6):
        host = arguments[1][0]
    else:
        return
    if not is_this_machine(host):
        raise PermissionError(f"The tests may reach no other host, and one asked for {host}.")


def is_this_machine(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host in (None, "", "localhost", socket.gethostname())
