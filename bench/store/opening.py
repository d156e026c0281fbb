"""Opens a store for reading or for writing.

A store is one SQLite database in an output folder. Only a run's main process writes to it, and no worker does.
"""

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
_APPLICATION_ID = 0x4D4E4152  # "MNAR" in ASCII. It marks a database as ours
_SCHEMA = f"""
BEGIN;
CREATE TABLE fits (key TEXT PRIMARY KEY, result TEXT NOT NULL);
CREATE TABLE scores (
    fit TEXT NOT NULL, scorer TEXT NOT NULL, subset TEXT NOT NULL, value REAL, per_user BLOB NOT NULL,
    PRIMARY KEY (fit, scorer, subset)
);
CREATE TABLE arrays (key TEXT PRIMARY KEY, npz BLOB NOT NULL);
CREATE TABLE notes (kind TEXT NOT NULL, key TEXT NOT NULL, note TEXT NOT NULL, UNIQUE (kind, key));
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# These errors are the disk's or another process's doing, and do not mean that the file is damaged.
_ACCESS_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")


@contextmanager
def writing(out: Path) -> Iterator[Store]:
    """Open the result store in the folder `out` for writing: create or migrate it, and lock out other runs."""
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(out / ".run.lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another run is using {out}. Wait for it, or choose another --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
        yield _create_or_migrate(stack.enter_context(_checked_connection(out / FILE_NAME)))


@contextmanager
def reading(out: Path) -> Iterator[Store]:
    """Open the result store in the folder `out` for reading, or yield an empty store if the folder has none.

    Nothing is written: a store of an older format is migrated in memory.
    """
    with ExitStack() as stack:
        copy = stack.enter_context(closing(sqlite3.connect(":memory:")))
        if (out / FILE_NAME).is_file():
            database = stack.enter_context(_checked_connection(out / FILE_NAME))
            if _format_of(database) == FORMAT:
                yield Store(database)
                return
            database.backup(copy)
        yield _create_or_migrate(copy)


def _create_or_migrate(database: sqlite3.Connection) -> Store:
    """Bring a blank or older database to the current format, and return it as a store."""
    if _is_blank(database):
        database.executescript(_SCHEMA)
    for version in range(_format_of(database), FORMAT):
        with database:  # each step is one transaction, so a failed step changes nothing
            database.execute("BEGIN")
            MIGRATIONS[version](database)
            database.execute(f"PRAGMA user_version = {version + 1}")
    return Store(database)


@contextmanager
def _checked_connection(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection to a store's file. Refuse a file that is damaged, not ours, or of a newer format.

    A database or parsing error inside the block also becomes an `InputError`.
    """
    damaged = f"{path} is damaged or is not a result store, and was left untouched. Move it, or choose another --out."
    try:
        with closing(sqlite3.connect(path, timeout=120)) as database:
            is_ours = database.execute("PRAGMA application_id").fetchone()[0] == _APPLICATION_ID
            version = _format_of(database) if is_ours else 0
            if version > FORMAT:
                raise InputError(f"{path} has the newer store format {version}: upgrade mnar-bench to open it.")
            is_intact = database.execute("PRAGMA quick_check").fetchone()[0] == "ok"
            if not is_intact or not (version > 0 or _is_blank(database)):
                raise InputError(damaged)
            yield database
    except (sqlite3.DatabaseError, json.JSONDecodeError, pydantic.ValidationError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_ACCESS_ERRORS):
            raise InputError(
                f"Cannot write to {path}: {error}. Finished fits are kept: "
                "free some space or fix the permissions, and run the same command again."
            ) from None
        raise InputError(damaged) from error


def _format_of(database: sqlite3.Connection) -> int:
    """Return the version number of the store's format."""
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _is_blank(database: sqlite3.Connection) -> bool:
    """Whether the database has no SQL tables yet."""
    return not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
