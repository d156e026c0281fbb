"""Converts a dataset to plain arrays and back, for the cache, and for a store whose data came from a DataFrame."""

import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from mnar.datasets.dataset import Dataset, Interactions
from mnar.datasets.history import History

_INTERACTION_FIELDS = ("log", "unbiased", "validation", "every_cell")
_ARRAY_FIELDS = (
    "user_ids", "item_ids", "user_features", "item_features", "new_item_ids", "new_item_features",
    "featureless_users", "featureless_items", "propensities", "unbiased_propensities", "validation_propensities",
)  # fmt: skip


def as_arrays(dataset: Dataset) -> dict[str, Any]:
    """Convert a dataset to named arrays for saving. Its other fields go into one JSON text, named "facts"."""
    facts = {field.name: getattr(dataset, field.name) for field in fields(dataset)}
    arrays = {name: facts.pop(name) for name in _ARRAY_FIELDS if facts[name] is not None}
    for part in _INTERACTION_FIELDS:
        if (rows := facts.pop(part)) is not None:
            arrays[f"{part}_pairs"] = np.array([rows.users, rows.items], dtype=np.int32)
            arrays[f"{part}_labels"] = rows.labels
    if history := facts.pop("history"):
        arrays |= {f"history_{name}": np.asarray(value) for name, value in vars(history).items() if value is not None}
    return arrays | {"facts": np.array(json.dumps(facts))}


def from_arrays(saved: Mapping[str, Any]) -> Dataset:
    """Rebuild the dataset that `as_arrays` turned into these arrays."""
    facts = json.loads(str(saved["facts"]))
    facts |= {name: tuple(value) for name, value in facts.items() if isinstance(value, list)}
    facts |= {name: saved[name] for name in _ARRAY_FIELDS if name in saved}
    for part in _INTERACTION_FIELDS:
        if f"{part}_pairs" in saved:
            users, items = saved[f"{part}_pairs"].astype(np.int64)
            facts[part] = Interactions(users, items, saved[f"{part}_labels"])
    if "history_pairs" in saved:
        pairs, labels, times, propensities, repeats = (saved.get(f"history_{field.name}") for field in fields(History))
        facts["history"] = History(np.asarray(pairs), np.asarray(labels), times, propensities, str(repeats))
    return Dataset(**facts)
