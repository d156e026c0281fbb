"""Encodes a whole table of features: each column gets a type, its features, and a line that shows how it was read."""

import contextlib
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from scipy.sparse import csr_array

from mnar.datasets.dataset import Mask
from mnar.datasets.errors import InputError, unknown
from mnar.datasets.features.cells import FeatureCells
from mnar.datasets.features.column_types import FEATURE_TYPES, infer_type
from mnar.datasets.features.encoding import ENCODERS, EncodedColumn
from mnar.datasets.readers.columns import plain_name


@dataclass(frozen=True)
class EncodedTable:
    """The features that all of a table's columns give, and what the user is told about them."""

    names: list[str] = field(default_factory=list)  # the features' names
    blocks: list[csr_array] = field(default_factory=list)  # the features' values, in a block for each column with any
    lines: list[str] = field(default_factory=list)  # a line for each column: its name, type, an example and a remark
    warnings: list[str] = field(default_factory=list)


def encode_table(
    frame: pd.DataFrame, learned_from: Mask, types: Mapping[str, str], role: str, source: str
) -> EncodedTable:
    """Encode every column of a user or item feature table as numbers, by its declared or inferred type.

    Types and encodings are fitted only to the rows in `learned_from`.
    """
    columns = [
        FeatureCells(name, column, learned_from)
        for heading in frame.columns
        for name, column in _split_nested_fields(heading, frame[heading]).items()
    ]
    declared = _match_declared_types(types, [cells.name for cells in columns], source)
    name_width = max(len(cells.name) for cells in columns)
    table = EncodedTable()
    for cells in columns:
        kind, encoded = _encode_column(cells, declared.get(cells.name), role, source)
        table.names.extend(encoded.names)
        if encoded.values is not None:
            table.blocks.append(encoded.values)
        example = cells.quote_first(cells.is_observed & ~encoded.is_unread)
        table.lines.append(f"{role}.{cells.name:{name_width}}  {kind:8}  {example:22}  {encoded.remark}".rstrip())
        if encoded.is_unread.any():
            unread = cells.quote_first(encoded.is_unread)
            table.warnings.append(
                f"{source}: the column '{cells.name}' holds {kind}s, so cells such as {unread} count as missing."
            )
    return table


def _split_nested_fields(name: str, column: "pd.Series[Any]") -> "dict[str, pd.Series[Any]]":
    """Flatten a column of dicts or JSON objects into a column `name.key` for each key. Leave any other as it is."""
    first_cell = next((cell for cell in column.dropna() if str(cell)), "")
    if str(first_cell).startswith("{"):
        with contextlib.suppress(ValueError, TypeError):  # other text in braces is a list, or is refused later
            cells = [json.loads(cell or "{}") if isinstance(cell, str) else cell for cell in column]
            fields = pd.json_normalize([{} if pd.isna(cell) is True else {**cell} for cell in cells])
            return {f"{name}.{field}": fields[field] for field in fields.columns} or {name: column}
    return {name: column}


def _match_declared_types(types: Mapping[str, str], names: list[str], source: str) -> dict[str, str]:
    """Match the user's declared feature types to the actual column names, and return the type by column.

    A type for `a` holds for its nested field `a.b` too.
    """
    type_by_column: dict[str, str] = {}
    for declared_name, kind in sorted(types.items()):
        plain = plain_name(declared_name)
        matches = [name for name in names if plain in (plain_name(name), plain_name(name.split(".")[0]))]
        if not matches:
            raise InputError(f"{source}, in the feature types: {unknown('column', declared_name, names)}")
        type_by_column |= dict.fromkeys([declared_name] if declared_name in matches else matches, kind)
    return type_by_column


def _encode_column(cells: FeatureCells, declared: str | None, role: str, source: str) -> tuple[str, EncodedColumn]:
    """Encode one feature column by its declared or inferred type, and return that type and the features.

    An error names the column, and the flag that sets its type.
    """
    try:
        kind = declared or infer_type(cells)
        if kind == "ignore":
            return kind, EncodedColumn("left out" if declared else "left out, since nearly all its values differ")
        return kind, ENCODERS[kind](cells)
    except InputError as error:
        advice = "Or give the column another type" if declared else "Set the column's type"
        raise InputError(
            f"{source}, column '{cells.name}': {error}.\n{advice} with --feature-types "
            f"{shlex.quote(f'{role}.{cells.name}=TYPE')}, or with feature_types in a dataset.toml. "
            f"TYPE is one of {', '.join(FEATURE_TYPES)}."
        ) from None
