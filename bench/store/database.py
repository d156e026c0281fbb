"""The result store: one SQLite file per output folder, written by the driver alone. It holds no pickles."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import filelock

from mnar.bench.fitting.result import FitResult
from mnar.datasets.errors import InputError

FORMAT = 1
FILE_NAME = "store.sqlite"
_APPLICATION = 0x4D4E4152  # "MNAR"
_SCHEMA = f"""
BEGIN;
CREATE TABLE fits (key TEXT PRIMARY KEY, record TEXT NOT NULL, per_user BLOB NOT NULL);
CREATE TABLE notes (kind TEXT NOT NULL, key TEXT NOT NULL, note TEXT NOT NULL, UNIQUE (kind, key));
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_NOT_DAMAGE = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_BUSY")

Note = dict[str, Any]


class Store:
    """Fits by their key, and JSON notes by kind: search, cell, table, missing, claims and run."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def fit(self, key: str) -> FitResult | None:
        row = self._database.execute("SELECT record, per_user FROM fits WHERE key = ?", [key]).fetchone()
        return row and FitResult(**json.loads(row[0]), per_user=row[1])

    def put_fit(self, key: str, record: FitResult) -> None:
        fields = dict(vars(record))
        per_user = fields.pop("per_user")
        with self._database:
            self._database.execute("REPLACE INTO fits VALUES (?, ?, ?)", [key, json.dumps(fields), per_user])

    def note(self, kind: str, key: str) -> Note | None:
        row = self._database.execute("SELECT note FROM notes WHERE kind = ? AND key = ?", [kind, key]).fetchone()
        return row and dict(json.loads(row[0]))

    def notes(self, kind: str) -> list[Note]:
        """In the order in which they were first written."""
        rows = self._database.execute("SELECT note FROM notes WHERE kind = ? ORDER BY rowid", [kind])
        return [json.loads(note) for (note,) in rows]

    def put_notes(self, kind: str, notes: Iterable[tuple[str, Note]], *, replace: bool = True) -> None:
        action = "UPDATE SET note = excluded.note" if replace else "NOTHING"
        with self._database:
            self._database.executemany(
                f"INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT (kind, key) DO {action}",
                [(kind, key, json.dumps(note)) for key, note in notes],
            )


@contextmanager
def writing(out: Path) -> Iterator[Store]:
    """The store of `out`, made if need be, and locked against other runs."""
    with ExitStack() as stack:
        try:
            out.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(out / ".run.lock", timeout=0))
        except filelock.Timeout:
            raise InputError(f"Another run is using {out}. Wait for it, or choose another --out.") from None
        except OSError as error:
            raise InputError(f"Cannot write to {out}: {error.strerror}.") from None
        database = stack.enter_context(_connected(out / FILE_NAME))
        if _is_blank(database):
            database.executescript(_SCHEMA)
        yield Store(database)


@contextmanager
def reading(out: Path) -> Iterator[Store]:
    """The store of `out`, or an empty one if there is none. Nothing is created."""
    if (out / FILE_NAME).is_file():
        with _connected(out / FILE_NAME) as database:
            if not _is_blank(database):
                yield Store(database)
                return
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(_SCHEMA)
        yield Store(database)


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    damaged = f"{path} is damaged or is not a result store, and was left untouched. Move it, or choose another --out."
    try:
        with closing(sqlite3.connect(path, timeout=120)) as database:
            application, version, check = (
                database.execute(f"PRAGMA {pragma}").fetchone()[0]
                for pragma in ("application_id", "user_version", "quick_check")
            )
            if application == _APPLICATION and version > FORMAT:
                raise InputError(f"{path} has the newer store format {version}: upgrade mnar-bench to open it.")
            if check != "ok" or not (application == _APPLICATION or _is_blank(database)):
                raise InputError(damaged)
            yield database
    except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_NOT_DAMAGE):
            raise InputError(
                f"Cannot write to {path}: {error}. Finished fits are kept: "
                "free some space or mend the permissions, and run the same command again."
            ) from None
        raise InputError(damaged) from None


def _is_blank(database: sqlite3.Connection) -> bool:
    return not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
