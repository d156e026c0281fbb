"""A trained method that is asked by the dataset's own ids, and can be pickled."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from mnar.bench.code.packing import PackedClass, pickled, running
from mnar.bench.fitting.predict import checked, of_every_item
from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.datasets.readers.cells import as_text
from mnar.datasets.spellings import near_match
from mnar.methods import Method
from mnar.studies.scale import Scale

_USERS_AVERAGED = 256  # for a new user


@dataclass(frozen=True)
class Fitted:
    method: Method
    params: dict[str, Any]
    _user_ids: "pd.Index[str]"
    _item_ids: "pd.Index[str]"
    _log: Interactions
    _classes: list[PackedClass[Any]]
    _scale: Scale = field(default_factory=Scale)  # a pickle of 0.2.0 has none, and predicts in the labels' own unit

    def predict(self, users: Iterable[object], items: Iterable[object]) -> Floats:
        """One prediction per pair of ids. Ids are compared as text."""
        at_users, at_items = _known(self._user_ids, users, "user"), _known(self._item_ids, items, "item")
        if len(at_users) != len(at_items):
            raise InputError(f"predict takes pairs, but got {len(at_users)} users and {len(at_items)} items.")
        with running(self._classes):
            return self._scale.to_own(checked(self.method.predict, at_users, at_items))

    def recommend(self, users: object, n: int = 10) -> pd.DataFrame:
        """Each user's `n` best items that are not in that user's log: user, item, rank (from 1) and score.

        A user without a logged row gets the items that the logged users would like best on average.
        """
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"recommend takes a whole n of 1 or more, not {n!r}.")
        names, positions = self._asked(users)
        with running(self._classes):
            best = [_best(scores, n) for scores in self._scores_of_unlogged_items(positions)]
        sizes = np.array([len(items) for items, _ in best], dtype=np.int64)
        return pd.DataFrame(
            {
                "user": names.repeat(sizes),
                "item": self._item_ids[np.concatenate([sizes[:0], *(items for items, _ in best)])],
                "rank": np.arange(1, sizes.sum() + 1) - np.repeat(sizes.cumsum() - sizes, sizes),
                "score": np.concatenate([np.empty(0), *(scores for _, scores in best)]),
            }
        )

    def _asked(self, users: object) -> tuple["pd.Index[str]", Indices]:
        """The distinct ids as text, and their positions: −1 for one that the dataset lacks."""
        if isinstance(users, pd.DataFrame):
            raise InputError("recommend takes user ids, such as one column of a DataFrame.")
        given = list(users) if isinstance(users, Iterable) and not isinstance(users, str | bytes) else [users]
        if pd.Series(given, dtype=object).isna().any():
            raise InputError("recommend was given a missing value among the user ids.")
        names = _as_written(self._user_ids, given).unique()
        positions = self._user_ids.get_indexer(names).astype(np.int64)
        strangers = names[positions < 0].to_numpy(str)
        if len(strangers) and (match := near_match(strangers, self._user_ids.to_numpy(str))):
            message = f"{match.matched.sum():,} user(s) count as new, but would be known {match}."
            warnings.warn(message, RuntimeWarning, stacklevel=3)
        return names, positions

    def _scores_of_unlogged_items(self, users: Indices) -> Iterator[Floats]:
        """For one user after another, with −∞ for a logged item."""
        starts, stops = (np.searchsorted(self._log.users, users, side) for side in ("left", "right"))
        own_scores = self._scores(users[starts < stops])
        for start, stop in zip(starts, stops, strict=True):
            scores = next(own_scores) if start < stop else self._scores_for_a_new_user
            scores[self._log.items[start:stop]] = -np.inf
            yield scores

    def _scores(self, users: Indices) -> Iterator[Floats]:
        return map(self._scale.to_own, of_every_item(self.method.predict, users, len(self._item_ids)))

    @cached_property
    def _scores_for_a_new_user(self) -> Floats:
        users = np.random.default_rng(0).permutation(np.unique(self._log.users))[:_USERS_AVERAGED]
        return sum(self._scores(users), np.zeros(len(self._item_ids))) / len(users)

    def __reduce__(self) -> tuple[Any, ...]:
        """The code of its plugins goes with it, so it loads where their files are not."""
        with running(self._classes):
            method = pickled(self.method, [each.load() for each in self._classes])
        return unpickled, (method, self.params, self._user_ids, self._item_ids, self._log, self._classes, self._scale)


def unpickled(method: Any, *rest: Any) -> Fitted:
    model = Fitted(method, *rest)
    with running(model._classes):
        return replace(model, method=cloudpickle.loads(method))


def _best(scores: Floats, n: int) -> tuple[Indices, Floats]:
    """The items and their scores. Of equal scores, the earlier item comes first."""
    lowest = np.partition(scores, -n)[-n] if n < len(scores) else -np.inf
    candidates = np.flatnonzero((scores >= lowest) & (scores > -np.inf))
    items = candidates[np.argsort(-scores[candidates], kind="stable")[:n]]
    return items, scores[items]


def _as_written(known: "pd.Index[str]", ids: Iterable[object]) -> "pd.Index[str]":
    """As text, the way that the dataset has them: 7.0 is 7, unless it was read as 7.0."""
    return pd.Index(
        [str(each) if isinstance(each, float) and str(each) in known else as_text(each) for each in ids],
        dtype=known.dtype,
    )


def _known(known: "pd.Index[str]", ids: Iterable[object], kind: str) -> Indices:
    if isinstance(ids, str):
        raise InputError(f"predict takes a list of {kind} ids, not the single id '{ids}'.")
    names = _as_written(known, ids)
    positions: Indices = known.get_indexer(names).astype("int64")
    if (positions < 0).any():
        raise InputError(f"The {kind} '{names[int(positions.argmin())]}' is not in the dataset.")
    return positions
