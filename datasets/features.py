"""Joining a table of features to a dataset's users or items."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import hstack

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.datasets.readers.columns import ID
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.id_columns import FEATURE, FeatureColumns
from mnar.datasets.readers.table import Table
from mnar.datasets.readers.values import ids_in
from mnar.datasets.spellings import MANY_MISSPELT, Names, near_match

MOST_VALUES = 200_000_000  # of one encoded table, at 8 bytes each
_MANY_WITHOUT_A_ROW = 0.5


def with_features(
    dataset: Dataset,
    role: str,
    given: Path | pd.DataFrame,
    source: str,
    id_column: str | None = None,
    types: Mapping[str, str] | None = None,
) -> Dataset:
    """Add a table of features, with any `types` that were declared for its columns.

    The dataset's rows and ids stay as they are, so that a table changes no result of a method that ignores it.
    """
    from mnar.datasets.feature_table import encode_table  # scikit-learn takes a second to import

    known = dataset.user_ids if role == "user" else dataset.item_ids
    wanted = FeatureColumns(role, pd.Index(known), id_column)
    table = read_table(given, source, wanted)
    frame = _one_row_for_each_id(table, role)
    strangers, lacking = np.setdiff1d(frame.index.to_numpy(str), known), ~pd.Index(known).isin(frame.index)
    warnings = _check_ids(known[lacking], strangers, len(known), role, source)
    # A new item can be recommended, so a stray line such as "-" must not become one.
    new_ids = strangers[[role == "item" and any(map(str.isalnum, name)) for name in strangers.tolist()]]
    rows, is_described = np.append(known, new_ids), np.append(~lacking, np.zeros(len(new_ids), bool))
    encoded = encode_table(frame.reindex(rows), is_described, types or {}, role, source)
    names = tuple(encoded.names)
    if not names:
        raise InputError("\n  ".join([f"{source}: none of the columns can be used as a feature.", *encoded.lines]))
    if len(rows) * len(names) > MOST_VALUES:
        raise InputError(
            f"{source}: {len(rows):,} {role}s with {len(names):,} features exceed the limit of {MOST_VALUES:,} "
            "values. Give fewer columns."
        )
    values = hstack(encoded.blocks).toarray()
    counts = {f"{role}s without a row": lacking.sum(), f"{role}s that are not in the data": len(strangers)}
    counted = "".join(f"; {what}: {count:,}" for what, count in (counts | table.passed_over).items() if count)
    dataset = replace(
        dataset,
        notes=(
            *dataset.notes,
            f"{source}: {len(names):,} {role} features, matched by the id in {table.name_of(ID)}{counted}",
        ),
        warnings=(*dataset.warnings, *warnings, *encoded.warnings),
        feature_columns=(*dataset.feature_columns, *encoded.lines),
    )
    without = np.flatnonzero(lacking)
    if role == "user":
        return replace(dataset, user_features=values, user_feature_names=names, featureless_users=without)
    dataset = replace(dataset, item_features=values[: len(known)], item_feature_names=names, featureless_items=without)
    return replace(dataset, new_item_ids=new_ids, new_item_features=values[len(known) :]) if len(new_ids) else dataset


def _one_row_for_each_id(table: Table, role: str) -> pd.DataFrame:
    """Return the cells by id, under the columns' own names. A row may stand twice, if it is a copy."""
    ids = ids_in(table, ID, role)
    cells = table.cells.drop(columns=ID).rename(columns=lambda name: name.removeprefix(FEATURE))
    if (is_repeat := pd.Index(ids.codes).duplicated()).any():
        is_copy = table.cells.astype(str).duplicated().to_numpy()
        name = ids.names[ids.codes[(is_repeat & ~is_copy).argmax()]]
        advice = f"Give each {role} one row, with its tags in one cell, as in a|b"
        table.refuse(is_repeat & ~is_copy, f"the {role} '{name}' already has a row with different values. {advice}")
    cells = cells.set_axis(pd.Index(np.array(ids.names)[ids.codes]))
    return cells[~cells.index.duplicated()]


def _check_ids(lacking: Names, strangers: Names, n_known: int, role: str, source: str) -> list[str]:
    match = near_match(lacking, strangers) if len(lacking) and len(strangers) else None
    hint = f" {match.matched.sum():,} of them would have a row {match}." if match else ""
    if len(lacking) == n_known:
        raise InputError(
            f"{source}: none of the data's {role}s has a row in this table.{hint or f' Name the id column {role}_id.'}"
        )
    if match and match.matched.sum() >= MANY_MISSPELT * n_known:
        raise InputError(
            f"{source}: {len(lacking):,} of the data's {n_known:,} {role}s have no row in this table.{hint} Write the "
            "ids in the same way in both files."
        )
    if match or len(lacking) >= _MANY_WITHOUT_A_ROW * n_known:
        return [f"{source}: {len(lacking):,} of the data's {n_known:,} {role}s have no row in this table.{hint}"]
    return []
