"""Encoding a table of features, and joining it to a dataset's users or items."""

import contextlib
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, hstack

from mnar.datasets.dataset import Dataset, Mask
from mnar.datasets.errors import InputError, unknown
from mnar.datasets.features.cells import FeatureCells
from mnar.datasets.features.column_types import FEATURE_TYPES, type_of
from mnar.datasets.features.encoding import ENCODERS, Encoded
from mnar.datasets.readers.columns import ID, plain_name
from mnar.datasets.readers.files import read_table
from mnar.datasets.readers.id_tables import FEATURE, FeatureColumns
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
    from mnar.datasets.features.table import encode_table  # scikit-learn takes a second to import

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


@dataclass(frozen=True)
class EncodedTable:
    names: list[str] = field(default_factory=list)  # of the features
    blocks: list[csr_array] = field(default_factory=list)  # their values, with a block for each column that gives any
    lines: list[str] = field(default_factory=list)  # for each column: its name, its type and an example
    warnings: list[str] = field(default_factory=list)


def encode_table(
    frame: pd.DataFrame, learned_from: Mask, types: Mapping[str, str], role: str, source: str
) -> EncodedTable:
    """Encode every column by its declared type, or else by the rules. Only the rows in `learned_from` decide how."""
    fields = [named for name in frame.columns for named in _flattened(name, frame[name]).items()]
    columns = [FeatureCells(name, column, learned_from) for name, column in fields]
    declared = _declared_types(types, [cells.name for cells in columns], source)
    table, width = EncodedTable(), max(len(cells.name) for cells in columns)
    for cells in columns:
        kind, encoded = _encode(cells, declared.get(cells.name), role, source)
        table.names.extend(encoded.names)
        if encoded.values is not None:
            table.blocks.append(encoded.values)
        example = cells.example(cells.is_given & ~encoded.is_unread)
        table.lines.append(f"{role}.{cells.name:{width}}  {kind:8}  {example:22}  {encoded.remark}".rstrip())
        if encoded.is_unread.any():
            unread = cells.example(encoded.is_unread)
            table.warnings.append(
                f"{source}: the column '{cells.name}' holds {kind}s, so cells such as {unread} count as missing."
            )
    return table


def _encode(cells: FeatureCells, declared: str | None, role: str, source: str) -> tuple[str, Encoded]:
    """Return a column's type and its features. A refusal names the column, and the flag that settles it."""
    try:
        kind = declared or type_of(cells)
        if kind == "ignore":
            return kind, Encoded("left out" if declared else "left out, since nearly all its values differ")
        return kind, ENCODERS[kind](cells)
    except InputError as error:
        advice = "Or give the column another type" if declared else "Set the column's type"
        raise InputError(
            f"{source}, column '{cells.name}': {error}.\n{advice} with --feature-types "
            f"{shlex.quote(f'{role}.{cells.name}=TYPE')}, or with feature_types in a dataset.toml. "
            f"TYPE is one of {', '.join(FEATURE_TYPES)}."
        ) from None


def _declared_types(types: Mapping[str, str], names: list[str], source: str) -> dict[str, str]:
    """Match the declared types to the table's columns. A type that is declared for `a` holds for its field `a.b`."""
    found: dict[str, str] = {}
    for given, kind in sorted(types.items()):
        meant = [name for name in names if plain_name(given) in (plain_name(name), plain_name(name.split(".")[0]))]
        if not meant:
            raise InputError(f"{source}, in the feature types: {unknown('column', given, names)}")
        found |= dict.fromkeys([given] if given in meant else meant, kind)
    return found


def _flattened(name: str, column: "pd.Series[Any]") -> "dict[str, pd.Series[Any]]":
    """Split a column of nested objects into a column for each field. Any other column is returned as it is."""
    if str(next((cell for cell in column.dropna() if str(cell)), "")).startswith("{"):
        with contextlib.suppress(ValueError, TypeError):  # other text in braces is a list, or is refused later
            cells = [json.loads(cell or "{}") if isinstance(cell, str) else cell for cell in column]
            fields = pd.json_normalize([{} if pd.isna(cell) is True else {**cell} for cell in cells])
            return {f"{name}.{field}": fields[field] for field in fields.columns} or {name: column}
    return {name: column}
