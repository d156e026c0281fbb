"""The store when it is damaged, locked or on a full disk, and the size of a stored score."""

import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import SMALL, stored_fits, tables_of, write

from mnar.bench import InputError, report, run
from mnar.bench.store.database import Store
from mnar.bench.store.opening import FORMAT, writing
from mnar.reports.score import ByUser

STORE = Path("runs/store.sqlite")


def execute(script):
    with closing(sqlite3.connect(STORE)) as database:
        database.executescript(script)


DAMAGE = {
    "text": lambda: STORE.write_text("not a database " * 100),
    "truncated": lambda: STORE.write_bytes(STORE.read_bytes()[:9000]),
    "overwritten": lambda: STORE.write_bytes(STORE.read_bytes()[:4096].ljust(STORE.stat().st_size, b"x")),
    "foreign": lambda: execute("PRAGMA application_id = 7"),
    "unknown field": lambda: execute("UPDATE fits SET result = json_set(result, '$.surprise', 1)"),
    "newer": lambda: execute(f"PRAGMA user_version = {FORMAT + 1}"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_or_newer_store_is_refused_and_left_untouched(fits, damage):
    run(**SMALL)
    DAMAGE[damage]()
    before = STORE.read_bytes()
    for action in (lambda: run(**SMALL), report):
        with pytest.raises(InputError, match=f"newer.*{FORMAT + 1}" if damage == "newer" else "damaged"):
            action()
    assert STORE.read_bytes() == before


def test_a_second_run_is_refused_but_a_report_is_not(fits):
    results = run(**SMALL)
    with writing(Path("runs")):
        with pytest.raises(InputError, match=r"Another run.*--out"):
            run(**SMALL)
        assert report().equals(results)


def test_an_out_that_cannot_be_written(fits):
    with pytest.raises(InputError, match=r"write.*file.runs"):
        run(**SMALL, out=write("file", "") / "runs")
    assert not fits


def test_a_full_disk_keeps_every_stored_fit(fits, monkeypatch):
    options = SMALL | {"trials": 12}
    run(**options, out="whole")
    total, put_fit = len(fits), Store.put_fit

    def put_until_full(store, key, record):
        if len(fits) == 8:  # SQLite answers this limit with the error of a full disk
            store._database.execute("PRAGMA max_page_count = 1")
        put_fit(store, key, record)

    fits.clear()
    with monkeypatch.context() as patched, pytest.raises(InputError, match=r"disk is full.*kept"):
        patched.setattr(Store, "put_fit", put_until_full)
        run(**options)
    kept = stored_fits()
    fits.clear()
    run(**options)
    assert kept >= 7 and len(fits) == total - kept
    assert tables_of("runs") == tables_of("whole")


def test_a_disk_that_fills_during_the_report_keeps_the_earlier_one(fits, monkeypatch):
    run(**SMALL)
    before = tables_of("runs")

    def half_written(path, content):
        path.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", half_written)
    with pytest.raises(InputError, match="No space left"):
        report()
    assert tables_of("runs") == before
    assert not list(Path("runs").glob(".results*"))


def test_a_score_costs_what_its_tested_users_do_and_the_released_layout_still_reads():
    rng = np.random.default_rng(0)
    users = np.sort(rng.choice(1_000_000, 200, replace=False))
    values, weights = rng.random(200, np.float32), rng.integers(3, size=200).astype(np.float32)
    packed = ByUser(users, values, weights).packed()
    of_every_user = np.zeros((2, 1_000_000), "<f4")
    of_every_user[:, users] = values, weights
    assert len(packed) < 12 * 200
    for stored in (packed, zlib.compress(of_every_user.tobytes())):
        for found, expected in zip(ByUser.unpacked(stored), (users, values, weights), strict=True):
            assert np.array_equal(found, expected[weights > 0])
