"""From each store format to the next. They work on plain JSON, out of reach of later changes to the records."""

import contextlib
import json
import re
import sqlite3
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

Json = dict[str, Any]

# What format 1 took for granted.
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
    """Scores leave their fits for a table of their own. No predictions were kept, so none are gained."""
    database.execute("ALTER TABLE fits RENAME TO old_fits")
    database.execute("CREATE TABLE fits (key TEXT PRIMARY KEY, result TEXT NOT NULL)")
    database.execute(
        "CREATE TABLE scores (fit TEXT NOT NULL, scorer TEXT NOT NULL, subset TEXT NOT NULL, value REAL, "
        "per_user BLOB NOT NULL, PRIMARY KEY (fit, scorer, subset))"
    )
    database.execute("CREATE TABLE arrays (key TEXT PRIMARY KEY, npz BLOB NOT NULL)")
    for key, text, per_user in database.execute("SELECT key, record, per_user FROM old_fits"):
        result = json.loads(text)
        scores = _scores(result.pop("metrics"), per_user)
        database.execute("INSERT INTO fits VALUES (?, ?)", [key, json.dumps(result)])
        database.executemany("INSERT INTO scores VALUES (?, ?, ?, ?, ?)", [(key, *each) for each in scores])
    database.execute("DROP TABLE old_fits")

    notes = database.execute("SELECT rowid, kind, key, note FROM notes").fetchall()
    commands = [key for _, kind, key, _ in notes if kind == "run"]
    command = commands[0] if len(commands) == 1 else ""  # which of several made a cell was not kept
    for row, kind, key, text in notes:
        note = json.loads(text)
        if kind == "table":
            note = _table(note, command)
        elif kind == "cell":
            note = _cell(note, command)
        elif kind == "search":
            note["key"] = key
        elif kind == "claims":
            note["claims"] = note.pop("claim")
        database.execute("UPDATE notes SET note = ? WHERE rowid = ?", [json.dumps(note), row])


def _scores(by_subset: dict[str, dict[str, float]], blob: bytes) -> Iterator[tuple[str, str, float | None, bytes]]:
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


def _table(note: Json, command: str) -> Json:
    del note["key"]
    note["columns"] = note.pop("metrics")
    metrics = [{"name": name, **info} for name, info in _METRICS.items()]
    # A later run may have shown other columns, and left the probes of earlier cells in the CSV file.
    metrics += [{"name": name, "is_probe": True, **info} for name, info in _PROBES.items()]
    scorers = [
        {"key": f"format-1:{each['name']}", "metric": each, "code": _CODE, "command": command} for each in metrics
    ]
    return note | {
        "base_protocol": note["protocol"],
        "select_by": "auc" if note["protocol"] == "binary" else "mse",
        "conventions": {"gain": "label", "users_without_positive": "skip"},
        "scorers": scorers,
    }


def _cell(note: Json, command: str) -> Json:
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


# What format 2 read from names, or worked out when it was read.
_ROLES = {"random": "chance", "constant": "chance", "mf-offset": "strong-baseline"}  # other references are just that
_ABLATIONS = re.compile("(dirl|damf|counterclr)-(wo?-(pl|p|l|contrast|propensity)|rem)")
_PAPERS_ON = {"coat": ["DIRL", "CounterCLR"], "yahoo-r3": ["DIRL", "CounterCLR"], "kuairand-pure": ["DIRL"]}
_WARNING = "warning: "


def _from_format_2(database: sqlite3.Connection) -> None:
    """Roles, warnings, the values of a setting and the way of splitting are written down."""
    query = "SELECT key, note FROM notes WHERE kind = ?"
    tables, cells = (
        {key: json.loads(note) for key, note in database.execute(query, [kind])} for kind in ("table", "cell")
    )
    for key, table in tables.items():
        _declare_table(table, [cell["split_spec"] for cell in cells.values() if cell["table"] == key])
    for cell in cells.values():
        _declare_cell(cell, is_log_alone=not tables[cell["table"]]["dataset"]["unbiased_rows"])
    for kind, notes in (("table", tables), ("cell", cells)):
        rows = [(json.dumps(note), kind, key) for key, note in notes.items()]
        database.executemany("UPDATE notes SET note = ? WHERE kind = ? AND key = ?", rows)


def _declare_table(table: Json, splits: list[Json]) -> None:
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
        table["use_of_rows"] = "tuned on the log" + ", with every unbiased row scored" * (splits[0]["budget"] == 0)


def _declare_cell(cell: Json, *, is_log_alone: bool) -> None:
    name, implements = cell["method"], cell["implements"]
    if cell.pop("reference"):
        cell["role"] = _ROLES.get(name, "reference")
    else:
        cell["role"] = "baseline" if name == "naive" else "method"
    if ablation := _ABLATIONS.fullmatch(implements):
        cell["ablation_of"] = ablation[1]
    elif name != implements:
        cell["ablation_of"] = implements

    of_data = cell.pop("data_setting")
    cell["data_values"] = _values(of_data.split())
    cell["swept_values"] = _values([cell.pop("setting").removeprefix(of_data).strip()])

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


def _values(settings: list[str]) -> Json:
    """From name=value. A value is a number if it would be written just so."""
    values: Json = {}
    for name, _, text in (each.partition("=") for each in settings if each):
        values[name] = text
        with contextlib.suppress(ValueError):
            if str(float(text)).removesuffix(".0") == text:
                values[name] = float(text)
    return values


def _from_format_3(database: sqlite3.Connection) -> None:
    """Give the tables of one run the same time. Format 3 gave each table the moment at which it was written.

    The text on the claims loses a number of trials that was not that of every table.
    """
    database.execute(
        "UPDATE notes SET note = replace(note, 'same 30-trial search', 'same search') WHERE kind = 'claims'"
    )
    query = "SELECT key, note FROM notes WHERE kind = ?"
    tables = {key: json.loads(note) for key, note in database.execute(query, ["table"])}
    cells = [json.loads(note) for _, note in database.execute(query, ["cell"])]

    def latest_runs(key: str) -> set[str]:
        """The keys of the runs that have cells in a table, and have the command that last wrote its scorers."""
        command = tables[key]["scorers"][-1]["command"]
        return {cell.get("run", "") for cell in cells if cell["table"] == key and cell["command"] == command}

    runs = {key: latest_runs(key) for key, table in tables.items() if table.get("ran_at")}
    for key in runs:
        ran_at = max(tables[other]["ran_at"] for other in runs if other == key or runs[other] & runs[key])
        note = json.dumps(tables[key] | {"ran_at": ran_at})
        database.execute("UPDATE notes SET note = ? WHERE kind = 'table' AND key = ?", [note, key])


MIGRATIONS: dict[int, Callable[[sqlite3.Connection], None]] = {1: _from_format_1, 2: _from_format_2, 3: _from_format_3}
