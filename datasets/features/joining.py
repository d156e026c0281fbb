"""Reads a table of features, and joins its encoded columns to a dataset's users or items."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.sparse import hstack

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import ID
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.id_tables import FEATURE, FeatureColumns
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import ids_in
from mnar.datasets.spellings import MANY_MISSPELT, Names, near_match

if TYPE_CHECKING:
    from mnar.datasets.features.table import EncodedTable

MOST_VALUES = 200_000_000  # the most numbers in one encoded table, at 8 bytes each
_MANY_WITHOUT_A_ROW = 0.5  # from this share on, users or items that have no row are warned of


def with_features(
    dataset: Dataset,
    role: str,
    data: Path | pd.DataFrame,
    source: str,
    id_column: str | None = None,
    types: Mapping[str, str] | None = None,
) -> Dataset:
    """Read a file or DataFrame of user or item features, encode it as numbers, and return the dataset with them.

    The dataset's rows and ids stay as they are, so that a table changes no result of a method that ignores it. Items
    that are only in the table are kept apart, as new items. `types` holds the types that the user has declared for its
    columns.
    """
    from mnar.datasets.features.table import encode_table  # scikit-learn takes a second to import

    known_ids = dataset.user_ids if role == "user" else dataset.item_ids
    table = read_table(data, source, FeatureColumns(role, pd.Index(known_ids), id_column))
    frame = _one_row_for_each_id(table, role)
    unknown_ids = np.setdiff1d(frame.index.to_numpy(str), known_ids)
    has_no_row = ~pd.Index(known_ids).isin(frame.index)
    warnings = _check_ids_without_a_row(known_ids[has_no_row], unknown_ids, len(known_ids), role, source)

    # A new item can be recommended, so a stray line such as "-" must not become one.
    new_ids = unknown_ids[[role == "item" and any(map(str.isalnum, name)) for name in unknown_ids.tolist()]]
    all_ids = np.append(known_ids, new_ids)
    learned_from = np.append(~has_no_row, np.zeros(len(new_ids), bool))
    encoded = encode_table(frame.reindex(all_ids), learned_from, types or {}, role, source)
    _check_feature_count(encoded, len(all_ids), role, source)
    names = tuple(encoded.names)
    values = hstack(encoded.blocks).toarray()

    counts = {f"{role}s without a row": has_no_row.sum(), f"{role}s that are not in the data": len(unknown_ids)}
    details = "".join(f"; {what}: {count:,}" for what, count in (counts | table.skipped_counts).items() if count)
    note = f"{source}: {len(names):,} {role} features, matched by the id in {table.name_of(ID)}{details}"
    dataset = replace(
        dataset,
        notes=(*dataset.notes, note),
        warnings=(*dataset.warnings, *warnings, *encoded.warnings),
        feature_columns=(*dataset.feature_columns, *encoded.lines),
    )
    featureless = np.flatnonzero(has_no_row)
    if role == "user":
        return replace(dataset, user_features=values, user_feature_names=names, featureless_users=featureless)
    known_values, new_values = values[: len(known_ids)], values[len(known_ids) :]
    dataset = replace(dataset, item_features=known_values, item_feature_names=names, featureless_items=featureless)
    return replace(dataset, new_item_ids=new_ids, new_item_features=new_values) if len(new_ids) else dataset


def _one_row_for_each_id(table: Table, role: str) -> pd.DataFrame:
    """Return a feature table as a DataFrame indexed by user or item id, without its duplicate rows.

    The columns get their own names back. An id with rows that differ is refused.
    """
    ids = ids_in(table, ID, role)
    cells = table.cells.drop(columns=ID).rename(columns=lambda name: name.removeprefix(FEATURE))
    is_repeat = pd.Index(ids.codes).duplicated()
    if is_repeat.any():
        is_conflict = is_repeat & ~table.cells.astype(str).duplicated().to_numpy()
        name = ids.names[ids.codes[is_conflict.argmax()]]
        advice = f"Give each {role} one row, with its tags in one cell, as in a|b"
        table.refuse_rows(is_conflict, f"the {role} '{name}' already has a row with different values. {advice}")
    cells = cells.set_axis(pd.Index(np.array(ids.names)[ids.codes]))
    return cells[~cells.index.duplicated()]


def _check_ids_without_a_row(without_row: Names, unknown_ids: Names, n_known: int, role: str, source: str) -> list[str]:
    """Return a warning if the feature table lacks many of the dataset's ids, or seems to spell some differently.

    The table is refused if no id has a row, or if many are spelt otherwise. `unknown_ids` are only in the table.
    """
    match = near_match(without_row, unknown_ids) if len(without_row) and len(unknown_ids) else None
    hint = f" {match.matched.sum():,} of them would have a row {match}." if match else ""
    if len(without_row) == n_known:
        advice = hint or f" Name the id column {role}_id."
        raise InputError(f"{source}: none of the data's {role}s has a row in this table.{advice}")
    message = f"{source}: {len(without_row):,} of the data's {n_known:,} {role}s have no row in this table.{hint}"
    if match and match.matched.sum() >= MANY_MISSPELT * n_known:
        raise InputError(f"{message} Write the ids in the same way in both files.")
    return [message] if match or len(without_row) >= _MANY_WITHOUT_A_ROW * n_known else []


def _check_feature_count(encoded: "EncodedTable", n_rows: int, role: str, source: str) -> None:
    """Refuse a feature table that encodes to no features at all, or to a matrix with too many entries."""
    n_features = len(encoded.names)
    if not n_features:
        raise InputError("\n  ".join([f"{source}: none of the columns can be used as a feature.", *encoded.lines]))
    if n_rows * n_features > MOST_VALUES:
        raise InputError(
            f"{source}: {n_rows:,} {role}s with {n_features:,} features exceed the limit of {MOST_VALUES:,} "
            "values. Give fewer columns."
        )
