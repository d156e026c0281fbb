"""The ids that a caller gives a model, which are compared as text."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from mnar.datasets.dataset import Indices
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.spellings import MANY_MISSPELT, NearMatch, near_match

_FEWEST_FOR_A_PATTERN = 5


def is_many(ids: object) -> bool:
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes) and getattr(ids, "ndim", 1) > 0


def _as_ids(known: "pd.Index[str]", ids: Any, caller: str, kind: str) -> "pd.Index[str]":
    """One or many, the way that the dataset has them: 7.0 is 7, unless it was read as 7.0."""
    given = (ids.tolist() if hasattr(ids, "tolist") else list(ids)) if is_many(ids) else [ids]
    if isinstance(ids, pd.DataFrame) or any(isinstance(each, list | tuple | set | dict) for each in given):
        raise InputError(f"{caller} takes {kind} ids, such as one column of a DataFrame.")
    if pd.Series(given, dtype=object).isna().any():
        raise InputError(f"{caller} was given a missing value among the {kind} ids.")
    return pd.Index(
        [str(each) if isinstance(each, float) and str(each) in known else as_text(each) for each in given],
        dtype=known.dtype,
    )


def positions_of(known: "pd.Index[str]", ids: object, kind: str) -> Indices:
    names = _as_ids(known, ids, "predict", kind)
    positions: Indices = known.get_indexer(names).astype(np.int64)
    if (positions < 0).any():
        raise InputError(f"The {kind} '{names[int(positions.argmin())]}' is not in the dataset.")
    return positions


def asked_users(known: "pd.Index[str]", users: object, warn: Callable[[str], None]) -> tuple["pd.Index[str]", Indices]:
    """The distinct ids, and their positions: −1 for one that the model lacks."""
    if users is None:
        return known, np.arange(len(known))
    names = _as_ids(known, users, "recommend", "user").unique()
    positions = known.get_indexer(names).astype(np.int64)
    if match := _near_misses(names, positions, known, "user"):
        warn(f"{match.matched.sum():,} user(s) count as new, but would be known {match}.")
    return names, positions


def candidates_among(known: "pd.Index[str]", items: object, warn: Callable[[str], None]) -> Indices:
    if items is None:
        return np.arange(len(known))
    names = _as_ids(known, items, "recommend", "item").unique()
    positions = known.get_indexer(names).astype(np.int64)
    strangers = names[positions < 0]
    match = _near_misses(names, positions, known, "item")
    hint = f" {match.matched.sum():,} would be known {match}." if match else ""
    if len(strangers) == len(names):
        raise InputError(f"recommend was given {len(names):,} item(s), and the model knows none of them.{hint}")
    if len(strangers):
        warn(f"{len(strangers):,} item(s) that the model lacks are left out, such as '{strangers[0]}'.{hint}")
    return np.sort(positions[positions >= 0])


def _near_misses(names: "pd.Index[str]", positions: Indices, known: "pd.Index[str]", kind: str) -> NearMatch | None:
    """Find the unknown ids that would be known but for their spelling, and refuse a list with many of them.

    A few ids may really be new: a customer "new-7" is not the user 7.
    """
    unknown = names[positions < 0]
    match = near_match(unknown.to_numpy(str), known.to_numpy(str)) if len(unknown) else None
    if match and match.matched.sum() >= max(MANY_MISSPELT * len(names), _FEWEST_FOR_A_PATTERN):
        raise InputError(
            f"{match.matched.sum():,} of the {len(names):,} {kind}s would be known {match}. "
            "Write their ids as the model's training files have them."
        )
    return match
