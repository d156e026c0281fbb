"""Encoding a whole table of features. Each column gets a type, and a line that shows how it was read."""

import contextlib
import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd
from scipy.sparse import csr_array

from mnar.datasets.column_types import FEATURE_TYPES, type_of
from mnar.datasets.dataset import Mask
from mnar.datasets.encoding import ENCODERS, Encoded
from mnar.datasets.errors import InputError, unknown
from mnar.datasets.readers.columns import plain_name
from mnar.datasets.readers.feature_cells import FeatureCells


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
