"""The steps that take a store from each format to the next.

They work on plain JSON, so that later changes to the record classes cannot affect them.
"""

import contextlib
import json
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Json = dict[str, Any]

# Format 1 did not store these facts, since they were the same in every run.
_PER_USER = ("rows", "ndcg@5", "precision@5", "recall@5", "mse", "mae")  # the layout of a fit's blob
_METRICS = {
    "ndcg@5": {"title": "NDCG@5", "direction": 1},
    "precision@5": {"title": "Precision@5", "direction": 1},
    "recall@5": {"title": "Recall@5", "direction": 1},
    "auc": {"title": "AUC", "direction": 1},
    "mse": {"title": "MSE", "direction": -1},
    "mae": {"title": "MAE", "direction": -1},
}
_PROBES = {
    "discriminability": {"title": "Discriminability", "direction": 1},
    "majority": {"title": "Majority class", "direction": 0, "yardstick_for": "discriminability"},
    "prediction-gap": {"title": "Prediction gap", "direction": 0},
    "label-gap": {"title": "Label gap", "direction": 0, "yardstick_for": "prediction-gap"},
    "zero-one": {"title": "0-1 error", "direction": -1},
}
_CODE = {"the shared code": "format-1"}


def _from_format_1(database: sqlite3.Connection) -> None:
    """Migrate a store from format 1 to 2, moving the scores into an SQL table of their own.

    No predictions were kept, so none are gained.
    """
    database.execute("ALTER TABLE fits RENAME TO old_fits")
    database.execute("CREATE TABLE fits (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
    database.execute(
        "CREATE TABLE scores (fit TEXT NOT NULL, scorer TEXT NOT NULL, subset TEXT NOT NULL, value REAL, "
        "per_user BLOB NOT NULL, PRIMARY KEY (fit, scorer, subset))"
    )
    database.execute("CREATE TABLE arrays (key TEXT PRIMARY KEY, npz BLOB NOT NULL)")
    for key, text, per_user in database.execute("SELECT key, record, per_user FROM old_fits"):
        result = json.loads(text)
        scores = _format_1_scores(result.pop("metrics"), per_user)
        database.execute("INSERT INTO fits VALUES (?, ?)", [key, json.dumps(result)])
        database.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?)", [(key, *score) for score in scores])
    database.execute("DROP TABLE old_fits")

    notes = database.execute("SELECT rowid, kind, key, note FROM notes").fetchall()
    commands = [key for _, kind, key, _ in notes if kind == "run"]
    command = commands[0] if len(commands) == 1 else ""  # format 1 did not record which run made a cell
    for rowid, kind, key, text in notes:
        note = json.loads(text)
        if kind == "table":
            note = _table_in_format_2(note, command)
        elif kind == "cell":
            note = _cell_in_format_2(note, command)
        elif kind == "search":
            note["key"] = key
        elif kind == "claims":
            note["claims"] = note.pop("claim")
        database.execute("UPDATE notes SET note = ? WHERE rowid = ?", [json.dumps(note), rowid])


def _format_1_scores(
    by_subset: dict[str, dict[str, float]], blob: bytes
) -> Iterator[tuple[str, str, float | None, bytes]]:
    """Unpack one fit's scores from store format 1, and yield each as (metric key, subset, value, per-user bytes)."""
    if not by_subset:
        return
    layers = np.frombuffer(zlib.decompress(blob), "<f4").reshape(len(by_subset), len(_PER_USER), -1)
    for (subset, values), layer in zip(by_subset.items(), layers, strict=True):
        by_user = dict(zip(_PER_USER, layer, strict=True))
        for metric in [*_METRICS, *_PROBES] if "zero-one" in values else _METRICS:
            per_user = b""
            if metric in by_user:
                weights = by_user["rows"] if metric in ("mse", "mae") else np.isfinite(by_user[metric])
                per_user = zlib.compress(np.nan_to_num([by_user[metric], weights]).astype("<f4").tobytes())
            yield f"format-1:{metric}", subset, values.get(metric), per_user


def _table_in_format_2(note: Json, command: str) -> Json:
    """Convert the JSON record of a results table from store format 1 to format 2."""
    del note["key"]
    note["columns"] = note.pop("metrics")
    metrics = [{"name": name, **info} for name, info in _METRICS.items()]
    # A later run may have shown other columns, and left the probes of earlier cells in the CSV file.
    metrics += [{"name": name, "is_probe": True, **info} for name, info in _PROBES.items()]
    scorers = [
        {"key": f"format-1:{metric['name']}", "metric": metric, "code": _CODE, "command": command} for metric in metrics
    ]
    return note | {
        "base_protocol": note["protocol"],
        "select_by": "auc" if note["protocol"] == "binary" else "mse",
        "conventions": {"gain": "label", "users_without_positive": "skip"},
        "scorers": scorers,
    }


def _cell_in_format_2(note: Json, command: str) -> Json:
    """Convert the JSON record of one method's result from store format 1 to format 2."""
    split_spec = note.pop("view")
    binarised = split_spec.pop("protocol") == "binary"
    outcomes = note.pop("splits")
    return note | {
        "backbone_title": "" if note["backbone"] == "none" else note["backbone"].upper(),
        "split_spec": split_spec | {"binarised": binarised, "budget": None if binarised else 0.1},
        "outcomes": outcomes,
        "code": _CODE,
        "command": command,
    }


# Format 2 did not store these facts: it guessed them from names, or worked them out when it was read.
_ROLES = {"random": "chance", "constant": "chance", "mf-offset": "strong-baseline"}  # any other is a "reference"
_ABLATIONS = re.compile("(dirl|damf|counterclr)-(wo?-(pl|p|l|contrast|propensity)|rem)")
_PAPERS_ON = {"coat": ["DIRL", "CounterCLR"], "yahoo-r3": ["DIRL", "CounterCLR"], "kuairand-pure": ["DIRL"]}
_WARNING = "warning: "


def _from_format_2(database: sqlite3.Connection) -> None:
    """Migrate a store from format 2 to 3, rewriting the JSON records of its results tables and methods' results.

    Format 3 stores roles, warnings, the values of a setting and the way of splitting.
    """
    tables = _notes_by_key(database, "table")
    cells = _notes_by_key(database, "cell")
    for key, table in tables.items():
        _update_table_to_format_3(table, [cell["split_spec"] for cell in cells.values() if cell["table"] == key])
    for cell in cells.values():
        _update_cell_to_format_3(cell, is_log_alone=not tables[cell["table"]]["dataset"]["unbiased_rows"])
    for kind, notes in (("table", tables), ("cell", cells)):
        rows = [(json.dumps(note), kind, key) for key, note in notes.items()]
        database.executemany("UPDATE notes SET note = ? WHERE kind = ? AND key = ?", rows)


def _update_table_to_format_3(table: Json, splits: list[Json]) -> None:
    """Convert the JSON record of a results table from store format 2 to format 3, in place.

    `splits` has the `split_spec` of each of its cells, still in format 2.
    """
    dataset = table["dataset"]
    dataset["warnings"] = [note.removeprefix(_WARNING) for note in dataset["notes"] if note.startswith(_WARNING)]
    dataset["notes"] = [note for note in dataset["notes"] if not note.startswith(_WARNING)]

    is_official = table["source"].get("dataset") == dataset["name"] and table.get("changed_threshold") is None
    if is_official and table["protocol"] == table["base_protocol"] and not table.get("in_catalogue"):
        table["comparable_with"] = _PAPERS_ON.get(dataset["name"], [])

    table["draws_its_log"] = any(split["ratio"] is not None for split in splits)
    on_log = bool(splits) and all(split["validation"] != "unbiased" for split in splits)
    if not dataset["unbiased_rows"]:
        table["use_of_rows"] = "tuned on the log" if on_log else "tuned on the validation file"
    elif on_log:
        table["use_of_rows"] = "tuned on the log"
        if splits[0]["budget"] == 0:
            table["use_of_rows"] += ", with every unbiased row scored"


def _update_cell_to_format_3(cell: Json, *, is_log_alone: bool) -> None:
    """Convert the JSON record of one method's result from store format 2 to format 3, in place.

    It gains a role (such as "baseline"), its settings as parsed values, and a splitter.
    """
    name, implements = cell["method"], cell["implements"]
    if cell.pop("reference"):
        cell["role"] = _ROLES.get(name, "reference")
    else:
        cell["role"] = "baseline" if name == "naive" else "method"
    if ablation := _ABLATIONS.fullmatch(implements):
        cell["ablation_of"] = ablation[1]
    elif name != implements:
        cell["ablation_of"] = implements

    data_setting = cell.pop("data_setting")
    cell["data_values"] = _parse_settings(data_setting.split())
    cell["swept_values"] = _parse_settings([cell.pop("setting").removeprefix(data_setting).strip()])

    old = cell["split_spec"]
    splitter: Json = {"kind": "score-all"} if old["budget"] == 0 else {"kind": "random-rows", "budget": old["budget"]}
    if old.get("log_alone"):
        splitter = {"kind": "log-alone" if is_log_alone else "log-then-random-rows"}
    elif old["ratio"] is not None:
        splitter = {"kind": "full-matrix", "ratio": old["ratio"], "exposure": old["exposure"]}
    training = {"validation": old["validation"], "matched": old["matched"], "with_sample": old["sampled"]}
    cell["split_spec"] = {
        "splitter": splitter,
        "training": training | {"clicks_only": old.get("clicks_only", False)},
        "binarised": old["binarised"],
        "catalogue": old.get("catalogue", False),
        "log_share": old["log_share"],
    }


def _parse_settings(settings: list[str]) -> Json:
    """Parse each name=value into a dict. A value becomes a number only if that number prints as the same text."""
    values: Json = {}
    for name, _, text in (setting.partition("=") for setting in settings if setting):
        values[name] = text
        with contextlib.suppress(ValueError):
            if str(float(text)).removesuffix(".0") == text:
                values[name] = float(text)
    return values


def _from_format_3(database: sqlite3.Connection) -> None:
    """Migrate a store from format 3 to 4, giving all the results tables of one run the same timestamp.

    In format 3, each had its time of writing. The text on the claims also loses its number of trials, which was not
    that of every table.
    """
    database.execute(
        "UPDATE notes SET note = replace(note, 'same 30-trial search', 'same search') WHERE kind = 'claims'"
    )
    tables = _notes_by_key(database, "table")
    cells = _notes_by_key(database, "cell").values()

    def latest_runs(key: str) -> set[str]:
        """Return the keys of the runs that have results in this table and whose command last wrote its metrics."""
        command = tables[key]["scorers"][-1]["command"]
        return {cell.get("run", "") for cell in cells if cell["table"] == key and cell["command"] == command}

    runs = {key: latest_runs(key) for key, table in tables.items() if table.get("ran_at")}
    for key in runs:
        ran_at = max(tables[other]["ran_at"] for other in runs if other == key or runs[other] & runs[key])
        note = json.dumps(tables[key] | {"ran_at": ran_at})
        database.execute("UPDATE notes SET note = ? WHERE kind = 'table' AND key = ?", [note, key])


def _notes_by_key(database: sqlite3.Connection, kind: str) -> dict[str, Json]:
    """Load every stored record of one kind, such as "table", as parsed JSON by its key."""
    query = "SELECT key, note FROM notes WHERE kind = ?"
    return {key: json.loads(note) for key, note in database.execute(query, [kind])}


# Each step is listed under the format that it starts from.
MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}
