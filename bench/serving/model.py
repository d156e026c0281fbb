"""A trained model, which is asked by the dataset's own ids."""

import pickle
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from mnar.bench.fitting.top import places_in, top_of_rows
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.serving.formula import Formula
from mnar.bench.serving.ids import Request, is_many, positions_of, request_of
from mnar.bench.serving.model_file import Facts, read_model, write_model
from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.datasets.readers.id_tables import read_ids
from mnar.datasets.spellings import KnownIds

if TYPE_CHECKING:
    from mnar.bench.serving.live import LiveMethod
    from mnar.methods import Method
_USERS_AVERAGED = 256  # for a new user
_ROWS_AT_ONCE = 2**18
# A pickled model names one of these first. Any other pickle is refused unread.
_PICKLED_AS = (b"mnar.bench.results.fitted", b"mnar.bench.serving.model")


@dataclass(frozen=True, eq=False)
class Fitted:
    _facts: Facts
    _trained: "Formula | LiveMethod"
    _inputs: Sequence[Path] = ()  # the files that were read to train it

    @property
    def params(self) -> dict[str, Any]:
        return self._facts.params

    @property
    def method(self) -> "Method | None":
        """None once it has been through a file of arrays."""
        return None if isinstance(self._trained, Formula) else self._trained.method

    def predict(self, users: object, items: object) -> Floats:
        """One prediction per pair of known ids. One id goes with many, and ids are compared as text."""
        facts = self._facts
        at_users, at_items = positions_of(facts.user_ids, users, "user"), positions_of(facts.item_ids, items, "item")
        if is_many(users) and is_many(items) and len(at_users) != len(at_items):
            raise InputError(
                f"predict needs as many users as items, but got {len(at_users)} users and {len(at_items)} items."
            )
        at_users, at_items = (each.copy() for each in np.broadcast_arrays(at_users, at_items))
        if not len(at_users):
            return np.empty(0)
        return self._finite(facts.scale.to_own(self._trained.predict(at_users, at_items)))

    def recommend(self, users: object = None, n: int = 10, items: object = None) -> pd.DataFrame:
        """Each user's `n` best among the `items` that they have not rated: user, item, rank (from 1) and score.

        A user of whom the model has learned nothing gets the items that the others would like best on average.
        A DataFrame with the columns user and item gives each user's own candidates as `items`, or newer ratings,
        whose items are left out, as `users`.
        """
        request = self._request(users, items, _warn)
        return pd.concat([part for part, _ in self._in_parts(request, n)], ignore_index=True)

    def save(self, path: str | Path) -> None:
        path, scorer = Path(path).expanduser(), self._scorer
        require_safe_to_write([path], self._inputs)
        try:
            saved = scorer if isinstance(scorer, Formula) else pickle.dumps(scorer)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise InputError(
                f"{self._facts.name} cannot be saved, since it has no formula to store as arrays, "
                f"and cannot be pickled either: {error}"
            ) from error
        write_model(path, self._facts, saved)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fitted, (self._facts, self._trained)

    def __repr__(self) -> str:
        facts = self._facts
        return f"<{facts.name} for {len(facts.user_ids):,} users and {len(facts.item_ids):,} items>"

    @property
    def _holds_code(self) -> bool:
        """Whether its file is a pickle of a plugin, and not arrays alone."""
        return not isinstance(self._scorer, Formula)

    @cached_property
    def _scorer(self) -> "Formula | LiveMethod":
        return self._trained if isinstance(self._trained, Formula) else self._trained.formula() or self._trained

    @cached_property
    def _known(self) -> tuple[KnownIds, KnownIds]:
        return KnownIds(self._facts.user_ids), KnownIds(self._facts.item_ids)

    def _request(self, users: object, items: object, warn: Callable[[str], None]) -> Request:
        """Read the users and items that are asked for, each of which may be a file or a DataFrame."""
        if isinstance(users, Path | pd.DataFrame):
            users = read_ids(users, "user", self._facts.user_ids, self._facts.item_ids, warn)
        if isinstance(items, Path | pd.DataFrame):
            items = read_ids(items, "item", self._facts.item_ids, self._facts.user_ids, warn)
        return request_of(*self._known, users, items, warn)

    def _in_parts(self, request: Request, n: int) -> Iterator[tuple[pd.DataFrame, int]]:
        """Yield the recommendations a part at a time, each with the number of users that are done."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"recommend needs n to be a whole number of 1 or more, not {n!r}.")
        n, at_once = min(int(n), len(request.items)), self._scorer.users_at_once(len(request.items))
        in_a_part = at_once * max(_ROWS_AT_ONCE // (n * at_once), 1)
        for start in range(0, max(len(request.names), 1), in_a_part):
            stop = min(start + in_a_part, len(request.names))
            found = [(request.users[:0], request.users[:0], np.empty(0))]
            for first in range(start, stop, at_once):
                found += self._best(request, slice(first, first + at_once), n)
            rows, chosen, scores = map(np.concatenate, zip(*found, strict=True))
            order = np.argsort(rows, kind="stable")
            part = {"user": request.names[rows[order]], "item": self._facts.item_ids[chosen[order]]}
            yield pd.DataFrame(part | {"rank": places_in(rows[order] - start) + 1, "score": scores[order]}), stop

    def _best(self, request: Request, block: slice, n: int) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield the lists of a block of the request's users: their rows in it, their items and their scores."""
        users, items = request.users[block], request.items_of(block)
        if not len(items):
            return
        is_own = (users >= 0) & self._facts.has_trained[users]
        own = np.flatnonzero(is_own)
        if len(own):
            keys = self._finite(self._scorer.keys(users[own], items))
            alike = np.flatnonzero((keys[:, 0] == keys[:, -1]) & (len(items) > 1))
            flat = alike[np.ptp(keys[alike], axis=1) == 0]  # as EASE scores one whose clicks nobody shares
            is_own[own[flat]], keys[flat] = False, -np.inf
            rows, columns = self._top_of_allowed(keys, request, block.start + own, items, n)
            scores = self._finite(self._facts.scale.to_own(self._scorer.finished(keys[rows, columns])))
            yield block.start + own[rows], items[columns], scores
        others = block.start + np.flatnonzero(~is_own)
        if len(others):
            average = self._scores_for_a_new_user[items]
            rows, columns = self._top_of_allowed(np.tile(average, (len(others), 1)), request, others, items, n)
            yield others[rows], items[columns], average[columns]

    def _top_of_allowed(
        self, keys: NDArray[Any], request: Request, rows: Indices, items: Indices, n: int
    ) -> tuple[Indices, Indices]:
        """Return the places of each row's `n` highest keys, among the user's candidates that they have not rated."""
        users = request.users[rows]
        known = np.flatnonzero(users >= 0)
        rated = self._facts.rated[users[known]]
        if len(items) < rated.shape[1]:
            rated = rated[:, items]
        keys[known.repeat(np.diff(rated.indptr)), rated.indices] = -np.inf
        if request.newly_rated is not None:
            keys[request.newly_rated[rows][:, items].nonzero()] = -np.inf
        if request.own_items is not None:
            keys[~request.own_items[rows][:, items].toarray()] = -np.inf
        return top_of_rows(keys, n)

    @cached_property
    def _scores_for_a_new_user(self) -> Floats:
        facts, scorer = self._facts, self._scorer
        users = np.random.default_rng(0).permutation(np.flatnonzero(facts.has_trained))[:_USERS_AVERAGED]
        items = np.arange(len(facts.item_ids))
        blocks = np.array_split(users, -(-len(users) // scorer.users_at_once(len(items))))
        total = sum((scorer.finished(scorer.keys(each, items)).sum(0) for each in blocks), np.zeros(len(items)))
        return self._finite(facts.scale.to_own(total / len(users)))

    def _finite(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Return the scores, or refuse them if one is NaN or infinite, which would spoil a user's list."""
        if not np.isfinite(scores.sum()):
            raise InputError(f"The model {self._facts.name} scores some pairs as NaN or infinity. Fit it again.")
        return scores


def pattern_of(rows: list[Interactions], shape: tuple[int, int]) -> Any:
    """Their pairs as a sparse matrix, without their labels."""
    users, items = (
        np.concatenate([getattr(each, side) for each in rows], dtype=np.int32) for side in ("users", "items")
    )
    return csr_array((np.ones(len(users), bool), (users, items)), shape)


def _warn(message: str) -> None:
    warnings.warn_explicit(message, RuntimeWarning, "mnar-bench", 0)


def load_model(path: Path, *, allow_code: bool, warn: Callable[[str], None]) -> Fitted:
    with opened(path) as file:
        return model_in(path, file, allow_code=allow_code, lazily=False, warn=warn)


def opened(path: Path) -> BinaryIO:
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def model_in(path: Path, file: BinaryIO, *, allow_code: bool, lazily: bool, warn: Callable[[str], None]) -> Fitted:
    def unpickled(content: bytes, what: str) -> Any:
        if not allow_code:
            raise InputError(
                f"{path} {what}, which could run any code. It was not loaded. "
                "If you trust its source, add --allow-code, or allow_code=True in Python."
            )
        warn(f"{path} {what}. Loading it runs its code with your rights, so load only files that you trust.")
        try:
            return pickle.loads(content)
        except ImportError as error:
            raise InputError(f"{path} needs a library that is not installed: {error}.") from error
        except Exception as error:
            raise InputError(f"{path} {what}, which is damaged or cannot be opened on this machine: {error}") from error

    start = file.read(64)
    if any(name in start for name in _PICKLED_AS):
        model = unpickled(start + file.read(), "is a pickle")
        if not isinstance(model, Fitted):
            raise InputError(f"{path} is a pickle of a {type(model).__name__}, not of a single model.")
        return model
    facts, scorer = read_model(path, file, lazily=lazily)
    return Fitted(facts, unpickled(scorer, "holds a plugin as a pickle") if isinstance(scorer, bytes) else scorer)
