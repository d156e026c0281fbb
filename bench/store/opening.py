"""A store's file: one SQLite database for each output folder, written by the driver alone."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import filelock
import pydantic

from mnar.bench.store.database import Store
from mnar.bench.store.migrations import MIGRATIONS
from mnar.datasets.errors import InputError

FORMAT = 4
FILE_NAME = "store.sqlite"
_APPLICATION = 0x4D4E4152  # "MNAR"
_SCHEMA = f"""
BEGIN;
CREATE TABLE fits (key TEXT PRIMARY KEY, result TEXT NOT NULL);
CREATE TABLE scores (
    fit TEXT NOT NULL, scorer TEXT NOT NULL, subset TEXT NOT NULL, value REAL, per_user BLOB NOT NULL,
    PRIMARY KEY (fit, scorer, subset)
);
CREATE TABLE arrays (key TEXT PRIMARY KEY, npz BLOB NOT NULL);
CREATE TABLE notes (kind TEXT NOT NULL, key TEXT NOT NULL, note TEXT NOT NULL, UNIQUE (kind, key));
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_NOT_DAMAGE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


@contextmanager
def writing(out: Path) -> Iterator[Store]:
    """The store of `out`, made or migrated if need be, and locked against other runs."""
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(out / ".run.lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another run is using {out}. Wait for it, or choose another --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
        yield _in_current_format(stack.enter_context(_connected(out / FILE_NAME)))


@contextmanager
def reading(out: Path) -> Iterator[Store]:
    """The store of `out`, or an empty one if there is none. Nothing is written: an older one is migrated in memory."""
    with ExitStack() as stack:
        copy = stack.enter_context(closing(sqlite3.connect(":memory:")))
        if (out / FILE_NAME).is_file():
            database = stack.enter_context(_connected(out / FILE_NAME))
            if _format_of(database) == FORMAT:
                yield Store(database)
                return
            database.backup(copy)
        yield _in_current_format(copy)


def _in_current_format(database: sqlite3.Connection) -> Store:
    if _is_blank(database):
        database.executescript(_SCHEMA)
    for version in range(_format_of(database), FORMAT):
        with database:  # whole or not at all
            database.execute("BEGIN")
            MIGRATIONS[version](database)
            database.execute(f"PRAGMA user_version = {version + 1}")
    return Store(database)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    damaged = f"{path} is damaged or is not a result store, and was left untouched. Move it, or choose another --out."
    try:
        with closing(sqlite3.connect(path, timeout=120)) as database:
            is_ours = database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION
            if is_ours and (version := _format_of(database)) > FORMAT:
                raise InputError(f"{path} has the newer store format {version}: upgrade mnar-bench to open it.")
            is_whole = database.execute("PRAGMA quick_check").fetchone()[0] == "ok"
            if not is_whole or not ((is_ours and _format_of(database) > 0) or _is_blank(database)):
                raise InputError(damaged)
            yield database
    except (sqlite3.DatabaseError, json.JSONDecodeError, pydantic.ValidationError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
            raise InputError(
                f"Cannot write to {path}: {error}. Finished fits are kept: "
                "free some space or fix the permissions, and run the same command again."
            ) from None
        raise InputError(damaged) from error


def _format_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _is_blank(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
