"""The tests themselves reach no other host and none of the user's folders."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import ROOT
from isolation import is_this_machine


def test_only_this_machine_may_be_asked_for():
    assert all(map(is_this_machine, ("127.0.0.1", "::1", "localhost")))
    assert not any(map(is_this_machine, ("192.0.2.1", "example.invalid")))
    with pytest.raises(PermissionError), socket.socket() as unused:
        sys.audit("socket.connect", unused, ("192.0.2.1", 80))  # the event alone: nothing is sent


@pytest.mark.slow
def test_a_newcomers_home_is_neither_read_nor_written():
    home = Path("home").resolve()
    (home / ".cache/mnar-bench/data/coat").mkdir(parents=True)  # as a failed download of an earlier release left it
    before = set(home.rglob("*"))
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("BENCH_", "MPL"))}
    environment |= {"HOME": str(home), "XDG_CACHE_HOME": str(home / ".cache"), "PYTHONPATH": str(ROOT / "tests")}
    code = """
import isolation
isolation.isolate()
import matplotlib.font_manager
from mnar.datasets.catalog import Catalog
catalog = Catalog.at(None)
assert catalog.offline and not (catalog.folder / "coat").exists()"""
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert set(home.rglob("*")) == before
