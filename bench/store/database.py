"""`Store` reads and writes the tables of an open store, which holds JSON and arrays but no pickles."""

import io
import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter

from mnar.bench.fitting.result import FitOutput, FitResult, Scores
from mnar.bench.store.records import KINDS, Record, record_key
from mnar.reports.score import Score, StoredScore

AnyRecord = TypeVar("AnyRecord", bound=Record)
Parsed = TypeVar("Parsed")


class Store:
    """An open store of fits, scores, arrays and records. `opening.py` opens one."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    # Fits, by their keys

    def fit(self, key: str) -> FitResult | None:
        """Return the fit that is stored under `key`, or None."""
        row = self._database.execute("SELECT result FROM fits WHERE key = ?", [key]).fetchone()
        return _parse_json(FitResult, row[0]) if row else None

    def put_fit(self, key: str, output: FitOutput) -> None:
        """Store a fit's result, predictions and scores. If a reusable result is stored, add only what it lacks."""
        stored = self.fit(key)
        with self._database:
            if stored is None or not stored.is_settled:
                self._database.execute("REPLACE INTO fits VALUES (?, ?)", [key, json.dumps(asdict(output.result))])
            if output.predictions:
                self._insert_arrays(key, output.predictions, compressed=False)  # they would hardly shrink
            self._insert_scores(key, output.scores)

    def scores(self, fit: str) -> Scores:
        """Return a fit's stored scores, by metric key and subset of the test rows.

        Their per-user values load only while the store is open.
        """
        scores: Scores = {}
        query = "SELECT scorer, subset, value, length(per_user), rowid FROM scores WHERE fit = ?"
        for scorer, subset, value, has_users, rowid in self._database.execute(query, [fit]):
            score = StoredScore(value, fetch=partial(self._read_per_user, rowid)) if has_users else Score(value)
            scores.setdefault(scorer, {})[subset] = score
        return scores

    def scorer_keys(self, fit: str) -> set[str]:
        """Return the keys of the metrics for which this fit has stored scores."""
        return {scorer for (scorer,) in self._database.execute("SELECT scorer FROM scores WHERE fit = ?", [fit])}

    def put_scores(self, scores_by_fit: Mapping[str, Scores]) -> None:
        with self._database:
            for fit, scores in scores_by_fit.items():
                self._insert_scores(fit, scores)

    # Arrays: a final fit's predictions under its key, and the test rows that they are for

    def has_arrays(self, key: str) -> bool:
        return self._database.execute("SELECT 1 FROM arrays WHERE key = ?", [key]).fetchone() is not None

    def arrays(self, key: str) -> dict[str, NDArray[Any]]:
        """Load the named NumPy arrays stored under `key`, such as a fit's predictions or a split's test rows."""
        (npz,) = self._database.execute("SELECT npz FROM arrays WHERE key = ?", [key]).fetchone()
        with np.load(io.BytesIO(npz), allow_pickle=False) as saved:
            return dict(saved)

    def put_arrays(self, key: str, arrays: Mapping[str, NDArray[Any]]) -> None:
        """Store named NumPy arrays under `key`, compressed, unless that key has arrays already."""
        with self._database:
            self._insert_arrays(key, arrays, compressed=True)

    # Records, which the database calls notes

    def get(self, kind: type[AnyRecord], key: str) -> AnyRecord | None:
        """Return the stored record of the dataclass `kind` that has this key, or None."""
        row = self._database.execute("SELECT note FROM notes WHERE kind = ? AND key = ?", [KINDS[kind], key]).fetchone()
        return _parse_json(kind, row[0]) if row else None

    def all(self, kind: type[AnyRecord]) -> list[AnyRecord]:
        """Return every stored record of the dataclass `kind`, in the order in which they were first written."""
        rows = self._database.execute("SELECT note FROM notes WHERE kind = ? ORDER BY rowid", [KINDS[kind]]).fetchall()
        return [_parse_json(kind, note) for (note,) in rows]

    def put(self, records: Iterable[Record], *, replace: bool = True) -> None:
        """Store records. One whose kind and key are already stored is skipped if `replace` is false."""
        action = "UPDATE SET note = excluded.note" if replace else "NOTHING"
        with self._database:
            self._database.executemany(
                f"INSERT INTO notes VALUES (?, ?, ?) ON CONFLICT (kind, key) DO {action}",
                [(KINDS[type(record)], record_key(record), json.dumps(asdict(record))) for record in records],
            )

    def remove(self, records: Iterable[Record]) -> None:
        with self._database:
            self._database.executemany(
                "DELETE FROM notes WHERE kind = ? AND key = ?",
                [(KINDS[type(record)], record_key(record)) for record in records],
            )

    def _read_per_user(self, rowid: int) -> bytes:
        """Load the packed per-user values of one stored score."""
        return bytes(self._database.execute("SELECT per_user FROM scores WHERE rowid = ?", [rowid]).fetchone()[0])

    def _insert_scores(self, fit: str, scores: Scores) -> None:
        rows = [
            (fit, scorer, subset, score.value, score.per_user)
            for scorer, by_subset in scores.items()
            for subset, score in by_subset.items()
        ]
        self._database.executemany("INSERT OR IGNORE INTO scores VALUES (?, ?, ?, ?, ?)", rows)

    def _insert_arrays(self, key: str, arrays: Mapping[str, Any], *, compressed: bool) -> None:
        npz = io.BytesIO()
        if compressed:
            np.savez_compressed(npz, **arrays)
        else:
            np.savez(npz, **arrays)
        self._database.execute("INSERT OR IGNORE INTO arrays VALUES (?, ?)", [key, npz.getvalue()])


def _parse_json(kind: type[Parsed], text: str) -> Parsed:
    """Build a dataclass of this kind from JSON text. An unknown field or a wrong type is an error."""
    parsed: Parsed = _ADAPTERS[kind].validate_python([json.loads(text)])[0]
    return parsed


def _list_adapter(kind: Any) -> TypeAdapter[Any]:
    """Return a pydantic validator for a list of the dataclass `kind`, which refuses unknown fields.

    It is a list because pydantic takes no settings for a bare dataclass.
    """
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid"))


_ADAPTERS = {kind: _list_adapter(kind) for kind in (FitResult, *KINDS)}
