"""The ids that a caller gives a model, which are compared as text."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from mnar.datasets.dataset import Indices
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.spellings import MANY_MISSPELT, KnownIds, NearMatch
from mnar.reports.numbers import counted

_FEWEST_FOR_A_PATTERN = 5


def is_many(ids: object) -> bool:
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes) and getattr(ids, "ndim", 1) > 0


def _as_ids(known: "pd.Index[str]", ids: Any, caller: str, kind: str) -> "pd.Index[str]":
    """One or many, the way that the dataset has them: 7.0 is 7, unless it was read as 7.0."""
    given = (ids.tolist() if hasattr(ids, "tolist") else list(ids)) if is_many(ids) else [ids]
    if isinstance(ids, pd.DataFrame | dict) or any(isinstance(each, list | tuple | set | dict) for each in given):
        raise InputError(f"{caller} needs {kind} ids, such as one column of a DataFrame.")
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


@dataclass(frozen=True, eq=False)
class Request:
    """The users and the candidates of one call to `recommend`. Its matrices have a row for each of these users."""

    names: "pd.Index[str]"  # of the users, each once
    users: Indices  # their positions in the model: −1 for one that it lacks
    items: Indices  # the candidates of any of them, sorted
    own_items: Any = None  # a sparse matrix of each user's own candidates, or None if all share `items`
    newly_rated: Any = None  # a sparse matrix of the ratings that were given with the users, or None

    def items_of(self, rows: slice) -> Indices:
        """Return the items that are candidates for any of these users."""
        return self.items if self.own_items is None else np.unique(self.own_items[rows].indices).astype(np.int64)


def request_of(
    known_users: KnownIds, known_items: KnownIds, users: object, items: object, warn: Callable[[str], None]
) -> Request:
    """Match the users and items of `recommend` to a model's. Each is None, ids, or a DataFrame from `read_ids`."""
    users, rated = _ids_and_pairs(users, "user")
    items, own = _ids_and_pairs(items, "item")
    names, positions = _asked_users(known_users, own["user"] if users is None and own is not None else users, warn)

    def as_matrix(pairs: pd.DataFrame) -> Any:
        rows, columns = names.get_indexer(pd.Index(pairs["user"])), known_items.ids.get_indexer(pd.Index(pairs["item"]))
        found = (rows >= 0) & (columns >= 0)
        return csr_array((found[found], (rows[found], columns[found])), (len(names), len(known_items.ids)))

    if rated is not None and own is not None and rated.equals(own):  # one table gives the users and their candidates
        rated = None
    if rated is not None:
        warn(
            "The list of users also names items. Each item counts as rated by its user, and is not recommended to "
            "that user. For the model to learn from these rows, add them to the log and run 'fit' again."
        )
    matrices = (None if pairs is None else as_matrix(pairs) for pairs in (own, rated))
    return Request(names, positions, _candidates(known_items, items, warn), *matrices)


def _ids_and_pairs(given: object, role: str) -> tuple[object, pd.DataFrame | None]:
    """Split what was given into the ids of `role`, and its pairs of a user and an item if it has any."""
    if not isinstance(given, pd.DataFrame):
        return given, None
    return given[role].unique(), given[["user", "item"]] if given.shape[1] > 1 else None


def _asked_users(known: KnownIds, users: object, warn: Callable[[str], None]) -> tuple["pd.Index[str]", Indices]:
    if users is None:
        return known.ids, np.arange(len(known.ids))
    names = _as_ids(known.ids, users, "recommend", "user").unique()
    positions = known.ids.get_indexer(names).astype(np.int64)
    if match := _near_misses(names, positions, known, "user"):
        warn(f"The model treats {counted(match.matched.sum(), 'user')} as new, but would know them {match}.")
    return names, positions


def _candidates(known: KnownIds, items: object, warn: Callable[[str], None]) -> Indices:
    if items is None:
        return np.arange(len(known.ids))
    names = _as_ids(known.ids, items, "recommend", "item").unique()
    positions = known.ids.get_indexer(names).astype(np.int64)
    strangers = names[positions < 0]
    match = _near_misses(names, positions, known, "item")
    hint = f" The model would know {match.matched.sum():,} of them {match}." if match else ""
    if len(strangers) == len(names):
        raise InputError(f"recommend was given {counted(len(names), 'item')}, and the model knows none of them.{hint}")
    if len(strangers):
        warn(
            f"Leaving out {counted(len(strangers), 'item')} that the model does not know, "
            f"such as '{strangers[0]}'.{hint}"
        )
    return np.sort(positions[positions >= 0])


def _near_misses(names: "pd.Index[str]", positions: Indices, known: KnownIds, kind: str) -> NearMatch | None:
    """Find the unknown ids that would be known but for their spelling, and refuse a list with many of them.

    A few ids may really be new: a customer "new-7" is not the user 7.
    """
    unknown = names[positions < 0]
    match = known.near_match(unknown.to_numpy(str)) if len(unknown) else None
    if match and match.matched.sum() >= max(MANY_MISSPELT * len(names), _FEWEST_FOR_A_PATTERN):
        raise InputError(
            f"{match.matched.sum():,} of the {len(names):,} {kind}s would be known {match}. "
            "Spell their ids as in the files that the model was trained on."
        )
    return match
