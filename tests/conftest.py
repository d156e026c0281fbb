# ruff: noqa: E402
from isolation import isolate

isolate()

import contextlib
import sqlite3
import sys

import pytest
import torch
from helpers import RecordingPool, lacking, tool
from playwright.sync_api import sync_playwright

from mnar.bench.code.snapshot import _Loader
from mnar.datasets.catalog import Catalog
from mnar.datasets.errors import InputError

torch.set_num_threads(1)
torch.sparse.check_sparse_tensor_invariants.enable()


@pytest.fixture(scope="session")
def data_dir():
    return Catalog.at(None).folder.resolve()


@pytest.fixture(scope="session")
def coat(data_dir):
    try:
        return Catalog.at(data_dir).load("coat")
    except InputError as error:
        lacking(str(error))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    """Every test works in a folder of its own, with a cache of its own."""
    monkeypatch.setenv("BENCH_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # loading a plugin extends it


@pytest.fixture(autouse=True)
def no_helpers_left_imported():
    """Unload a plugin's helper modules after each test. `fit` and `refit` leave them imported, for pickle to find."""
    before = set(sys.modules)
    yield
    for name in set(sys.modules) - before:
        if isinstance(getattr(sys.modules[name], "__loader__", None), _Loader):
            del sys.modules[name]


@pytest.fixture(scope="session", autouse=True)
def stores_that_do_not_wait_for_the_disk():
    """The wait guards against a power cut. Runs that a test kills are other processes, and keep it."""
    connect = sqlite3.connect

    def connect_unsynced(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA synchronous = OFF")
        return database

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(sqlite3, "connect", connect_unsynced)
        yield


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("mnar.reports.formats.pictures.pictures_from", lambda *_: [])


@pytest.fixture
def fits(monkeypatch, no_figures):
    """Runs train in this process, which saves starting workers. Lists the (method, fit) that they train."""
    trained = []
    monkeypatch.setattr("mnar.bench.runner._make_pool", lambda *_: RecordingPool(trained))
    monkeypatch.setattr("mnar.bench.execution.processes.starting_workers_early", contextlib.nullcontext)
    return trained


@pytest.fixture(scope="module")
def browser():
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=tool("chromium"), args=quiet)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")
