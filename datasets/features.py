"""Joining a table of features to a dataset's users or items."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import hstack

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.datasets.readers.feature_columns import FEATURE, ID, FeatureColumns
from mnar.datasets.readers.files import read_file
from mnar.datasets.readers.frames import read_frame
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import ids_in
from mnar.datasets.spellings import MANY_MISSPELT, Names, near_match

MOST_VALUES = 200_000_000  # of one encoded table, at 8 bytes each
_MANY_WITHOUT_A_ROW = 0.5
_MOST_NAMES_SHOWN = 6


def with_features(
    dataset: Dataset, role: str, given: Path | pd.DataFrame, source: str, id_column: str | None = None
) -> Dataset:
    """The dataset's rows and ids stay as they are, so that a table changes no result of a method that ignores it."""
    from mnar.datasets.encoding import encode  # scikit-learn takes a second to import

    known = dataset.user_ids if role == "user" else dataset.item_ids
    wanted = FeatureColumns(role, id_column, known)
    table = read_file(given, source, wanted) if isinstance(given, Path) else read_frame(given, source, wanted)
    cells = _one_row_for_each_id(table, role)
    strangers, lacking = np.setdiff1d(cells.index.to_numpy(str), known), ~pd.Index(known).isin(cells.index)
    warnings = _check_ids(known[lacking], strangers, len(known), role, source)
    new_ids = strangers if role == "item" else strangers[:0]
    rows = np.append(known, new_ids)
    cells, is_described = cells.reindex(rows), np.append(~lacking, np.zeros(len(new_ids), bool))
    encoded = {}
    for name in cells.columns:
        try:
            encoded[name] = encode(name, cells[name], is_described)
        except InputError as error:
            raise InputError(f"{source}, column '{name}': {error}.") from None

    by_kind = defaultdict(list)
    for name, each in encoded.items():
        by_kind[each.kind].append(name)
        if each.stray:
            warnings.append(f"{source}: '{name}' holds numbers, so cells such as '{each.stray}' count as missing.")
    kinds = "; ".join(f"{kind}: {_in_short(names)}" for kind, names in by_kind.items())
    names = tuple(name for each in encoded.values() for name in each.names)
    if not names:
        raise InputError(" ".join([f"{source}: no column can be a feature ({kinds}).", *warnings]))
    if len(rows) * len(names) > MOST_VALUES:
        raise InputError(
            f"{source}: {len(rows):,} {role}s with {len(names):,} features are more than {MOST_VALUES:,} values, "
            "which is the limit. Give fewer columns."
        )
    values = hstack([each.values for each in encoded.values() if each.values is not None]).toarray()
    counts = {
        "missing values": sum(each.missing for each in encoded.values()),
        f"{role}s without a row": int(lacking.sum()),
        f"{role}s that the data lacks": len(strangers),
    }
    counted = "".join(f"; {what}: {count:,}" for what, count in counts.items() if count)
    note = f"{source}: {len(names):,} {role} features, by the id in {table.understood}; {kinds}{counted}"
    dataset = replace(dataset, notes=(*dataset.notes, note), warnings=(*dataset.warnings, *warnings))
    without = np.flatnonzero(lacking)
    if role == "user":
        return replace(dataset, user_features=values, user_feature_names=names, featureless_users=without)
    dataset = replace(dataset, item_features=values[: len(known)], item_feature_names=names, featureless_items=without)
    return replace(dataset, new_item_ids=new_ids, new_item_features=values[len(known) :]) if len(new_ids) else dataset


def _one_row_for_each_id(table: Table, role: str) -> pd.DataFrame:
    """By id, under the columns' own names. A row may stand twice."""
    ids = ids_in(table, ID, role)
    cells = table.cells.drop(columns=ID).rename(columns=lambda name: name.removeprefix(FEATURE))
    if (is_repeat := pd.Index(ids.codes).duplicated()).any():
        is_copy = table.cells.astype(str).duplicated().to_numpy()
        name = ids.names[ids.codes[(is_repeat & ~is_copy).argmax()]]
        advice = "Give one row for each, with its tags in one cell, as in a|b"
        table.refuse(is_repeat & ~is_copy, f"the {role} '{name}' has an earlier row with other values. {advice}")
    cells = cells.set_axis(pd.Index(np.array(ids.names)[ids.codes]))
    return cells[~cells.index.duplicated()]


def _check_ids(lacking: Names, strangers: Names, n_known: int, role: str, source: str) -> list[str]:
    match = near_match(lacking, strangers) if len(lacking) and len(strangers) else None
    hint = f" {match.matched.sum():,} would have one {match}." if match else ""
    if len(lacking) == n_known:
        raise InputError(f"{source}: none of the data's {role}s has a row.{hint or f' Name the ids {role}_id.'}")
    if match and match.matched.sum() >= MANY_MISSPELT * n_known:
        raise InputError(
            f"{source}: {len(lacking):,} of the data's {n_known:,} {role}s have no row.{hint} Write the ids alike."
        )
    if match or len(lacking) >= _MANY_WITHOUT_A_ROW * n_known:
        return [f"{source}: {len(lacking):,} of the data's {n_known:,} {role}s have no row.{hint}"]
    return []


def _in_short(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMES_SHOWN
    return ", ".join(names[:_MOST_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
