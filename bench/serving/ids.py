"""Matches the user and item ids that a caller gives to those that a model knows. Ids are compared as text."""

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

_FEWEST_FOR_A_PATTERN = 5  # fewer misspelt ids than this may be chance, and are not refused


def is_many(ids: object) -> bool:
    """Whether `ids` is a collection of ids, rather than a single one."""
    return isinstance(ids, Iterable) and not isinstance(ids, str | bytes) and getattr(ids, "ndim", 1) > 0


def positions_of(known: "pd.Index[str]", ids: object, kind: str) -> Indices:
    """Return the position of each id among the `known` ones, for `predict`. An unknown id is refused."""
    names = _as_text_ids(known, ids, "predict", kind)
    positions: Indices = known.get_indexer(names).astype(np.int64)
    if (positions < 0).any():
        raise InputError(f"The {kind} '{names[int(positions.argmin())]}' is not in the dataset.")
    return positions


@dataclass(frozen=True, eq=False)
class Request:
    """The users to recommend to and their candidate items, in one call to `recommend`.

    Its matrices have a row for each of these users.
    """

    names: "pd.Index[str]"  # the users' ids, each once
    users: Indices  # the users' positions in the model, with −1 for a new user
    items: Indices  # the sorted positions of the items that are candidates for any user
    own_items: Any = None  # a sparse matrix of each user's own candidates, or None if all share `items`
    newly_rated: Any = None  # a sparse matrix of the ratings that were given with the users, or None

    def candidate_items(self, rows: slice) -> Indices:
        """Return the positions of the items that are candidates for any user in this slice of the request's users."""
        return self.items if self.own_items is None else np.unique(self.own_items[rows].indices).astype(np.int64)


def request_of(
    known_users: KnownIds, known_items: KnownIds, users: object, items: object, warn: Callable[[str], None]
) -> Request:
    """Build the `Request` for a call to `recommend`, by looking up its users and items among the model's known ids.

    `users` and `items` are each None, ids, or a DataFrame from `read_ids`.
    """
    users, rated = _ids_and_pairs(users, "user")
    items, own_candidates = _ids_and_pairs(items, "item")
    if users is None and own_candidates is not None:
        users = own_candidates["user"]
    names, positions = _asked_users(known_users, users, warn)

    def as_matrix(pairs: pd.DataFrame | None) -> Any:
        """Mark the pairs in a sparse matrix of the asked users × the model's items. Other pairs are dropped."""
        if pairs is None:
            return None
        rows = names.get_indexer(pd.Index(pairs["user"]))
        columns = known_items.ids.get_indexer(pd.Index(pairs["item"]))
        is_kept = (rows >= 0) & (columns >= 0)
        return csr_array((is_kept[is_kept], (rows[is_kept], columns[is_kept])), (len(names), len(known_items.ids)))

    if rated is not None and own_candidates is not None and rated.equals(own_candidates):
        rated = None  # one table gives both the users and their candidates
    if rated is not None:
        warn(
            "The list of users also names items. Each item counts as rated by its user, and is not recommended to "
            "that user. For the model to learn from these rows, add them to the log and run 'fit' again."
        )
    return Request(
        names, positions, _candidate_items(known_items, items, warn), as_matrix(own_candidates), as_matrix(rated)
    )


def _ids_and_pairs(argument: object, role: str) -> tuple[object, pd.DataFrame | None]:
    """Return the ids in the `users` or `items` argument of `recommend`, and its user-item pairs if it lists any.

    `role` is "user" or "item", and says which ids. Without pairs, the second value is None.
    """
    if not isinstance(argument, pd.DataFrame):
        return argument, None
    ids = argument[role].unique()
    pairs = argument[["user", "item"]] if argument.shape[1] > 1 else None
    return ids, pairs


def _asked_users(known: KnownIds, users: object, warn: Callable[[str], None]) -> tuple["pd.Index[str]", Indices]:
    """Return the distinct ids of the users to recommend to, and their positions in the model, with −1 for a new user.

    If `users` is None, that is every known user.
    """
    if users is None:
        return known.ids, np.arange(len(known.ids))
    names = _as_text_ids(known.ids, users, "recommend", "user").unique()
    positions = known.ids.get_indexer(names).astype(np.int64)
    if match := _misspelt_ids(names, positions, known, "user"):
        warn(f"The model treats {counted(match.matched.sum(), 'user')} as new, but would know them {match}.")
    return names, positions


def _candidate_items(known: KnownIds, items: object, warn: Callable[[str], None]) -> Indices:
    """Return the sorted positions of `items`, leaving out unknown ones with a warning. None means every item."""
    if items is None:
        return np.arange(len(known.ids))
    names = _as_text_ids(known.ids, items, "recommend", "item").unique()
    positions = known.ids.get_indexer(names).astype(np.int64)
    unknown = names[positions < 0]
    match = _misspelt_ids(names, positions, known, "item")
    hint = f" The model would know {match.matched.sum():,} of them {match}." if match else ""
    if len(unknown) == len(names):
        raise InputError(f"recommend was given {counted(len(names), 'item')}, and the model knows none of them.{hint}")
    if len(unknown):
        warn(f"Leaving out {counted(len(unknown), 'item')} that the model does not know, such as '{unknown[0]}'.{hint}")
    return np.sort(positions[positions >= 0])


def _misspelt_ids(names: "pd.Index[str]", positions: Indices, known: KnownIds, kind: str) -> NearMatch | None:
    """Return how the unknown ids nearly match known ones, or None. Refuse a list in which a large share do.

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


def _as_text_ids(known: "pd.Index[str]", ids: Any, caller: str, kind: str) -> "pd.Index[str]":
    """Return one id or many as text, spelt as the dataset would: 7.0 becomes "7", unless "7.0" is a known id.

    `caller` and `kind`, such as "predict" and "user", are for the messages that refuse what is not ids.
    """
    if not is_many(ids):
        values = [ids]
    elif hasattr(ids, "tolist"):
        values = ids.tolist()
    else:
        values = list(ids)
    if isinstance(ids, pd.DataFrame | dict) or any(isinstance(value, list | tuple | set | dict) for value in values):
        raise InputError(f"{caller} needs {kind} ids, such as one column of a DataFrame.")
    if pd.Series(values, dtype=object).isna().any():
        raise InputError(f"{caller} was given a missing value among the {kind} ids.")
    return pd.Index(
        [str(value) if isinstance(value, float) and str(value) in known else as_text(value) for value in values],
        dtype=known.dtype,
    )
