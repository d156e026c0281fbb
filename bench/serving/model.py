"""`Fitted` is the model that `fit`, `refit` and `load` return. This module also loads one from its file."""

import math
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

from mnar.bench.fitting.top import positions_within_rows, top_of_rows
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

_USERS_AVERAGED = 256  # a new user's scores are the mean of this many known users' scores
_ROWS_AT_ONCE = 2**18  # roughly the rows in one part of the recommendations
# A pickled model names one of these modules first. Any other pickle is refused unread.
_PICKLED_AS = (b"mnar.bench.results.fitted", b"mnar.bench.serving.model")


@dataclass(frozen=True, eq=False)
class Fitted:
    """A trained model, which predicts and recommends by the dataset's own ids."""

    _facts: Facts
    _trained: "Formula | LiveMethod"
    _inputs: Sequence[Path] = ()  # the files that were read to train it

    @property
    def params(self) -> dict[str, Any]:
        """The hyperparameters that the run chose."""
        return self._facts.params

    @property
    def method(self) -> "Method | None":
        """The trained method, or None if the model was loaded from a file that holds only arrays."""
        return None if isinstance(self._trained, Formula) else self._trained.method

    def predict(self, users: object, items: object) -> Floats:
        """Return the prediction for each user-item pair. The ids must be known to the model, and are compared as text.

        A single user is paired with each of many items, and a single item with each of many users.
        """
        facts = self._facts
        user_rows = positions_of(facts.user_ids, users, "user")
        item_rows = positions_of(facts.item_ids, items, "item")
        if is_many(users) and is_many(items) and len(user_rows) != len(item_rows):
            raise InputError(
                f"predict needs as many users as items, but got {len(user_rows)} users and {len(item_rows)} items."
            )
        user_rows, item_rows = np.broadcast_arrays(user_rows, item_rows)
        if not len(user_rows):
            return np.empty(0)
        return self._require_finite(facts.scale.to_own(self._trained.predict(user_rows.copy(), item_rows.copy())))

    def recommend(self, users: object = None, n: int = 10, items: object = None) -> pd.DataFrame:
        """Return each user's top `n` unrated items, as a DataFrame of user, item, rank (from 1) and score.

        If `items` is given, only those are candidates.
        A user of whom the model has learned nothing gets the items that the others would like best on average.
        A DataFrame with the columns user and item gives each user's own candidates as `items`, or newer ratings,
        whose items are left out, as `users`.
        """
        request = self._read_request(users, items, _warn)
        return pd.concat([part for part, _ in self._recommend_in_parts(request, n)], ignore_index=True)

    def save(self, path: str | Path) -> None:
        """Write the model to a file: as plain arrays if its prediction can be written so, and otherwise as a pickle."""
        path = Path(path).expanduser()
        scorer = self._scorer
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
        """Whether saving this model needs a pickle with a plugin's code, and not arrays alone."""
        return not isinstance(self._scorer, Formula)

    @cached_property
    def _scorer(self) -> "Formula | LiveMethod":
        """What scores items and is saved: a `Formula` of plain arrays if possible, or else the trained method."""
        if isinstance(self._trained, Formula):
            return self._trained
        return self._trained.formula() or self._trained

    @cached_property
    def _known_ids(self) -> tuple[KnownIds, KnownIds]:
        """The model's user ids and item ids, each wrapped so that misspelt ids can be matched to them."""
        return KnownIds(self._facts.user_ids), KnownIds(self._facts.item_ids)

    def _read_request(self, users: object, items: object, warn: Callable[[str], None]) -> Request:
        """Turn the `users` and `items` arguments of `recommend`, which may be files or DataFrames, into a `Request`."""
        if isinstance(users, Path | pd.DataFrame):
            users = read_ids(users, "user", self._facts.user_ids, self._facts.item_ids, warn)
        if isinstance(items, Path | pd.DataFrame):
            items = read_ids(items, "item", self._facts.item_ids, self._facts.user_ids, warn)
        return request_of(*self._known_ids, users, items, warn)

    def _recommend_in_parts(self, request: Request, n: int) -> Iterator[tuple[pd.DataFrame, int]]:
        """Yield the top-`n` recommendations in chunks, each a DataFrame with the number of users done so far."""
        if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"recommend needs n to be a whole number of 1 or more, not {n!r}.")
        n = min(int(n), len(request.items))
        users_per_block = self._scorer.users_at_once(len(request.items))
        users_per_part = users_per_block * max(_ROWS_AT_ONCE // (n * users_per_block), 1)
        for start in range(0, max(len(request.names), 1), users_per_part):
            stop = min(start + users_per_part, len(request.names))
            lists = [(request.users[:0], request.users[:0], np.empty(0))]  # so that there is something to concatenate
            for first in range(start, stop, users_per_block):
                lists += self._top_of_block(request, slice(first, first + users_per_block), n)
            rows, items, scores = map(np.concatenate, zip(*lists, strict=True))
            order = np.argsort(rows, kind="stable")
            part = {
                "user": request.names[rows[order]],
                "item": self._facts.item_ids[items[order]],
                "rank": positions_within_rows(rows[order] - start) + 1,
                "score": scores[order],
            }
            yield pd.DataFrame(part), stop

    def _top_of_block(self, request: Request, block: slice, n: int) -> Iterator[tuple[Indices, Indices, Floats]]:
        """Yield the top `n` items for a slice of the request's users, as arrays of user positions, items and scores.

        The positions are those in the request.
        The users with scores of their own come first. The others follow, with the scores for a new user.
        """
        users = request.users[block]
        items = request.candidate_items(block)
        if not len(items):
            return
        is_personal = (users >= 0) & self._facts.has_trained[users]
        personal = np.flatnonzero(is_personal)
        if len(personal):
            keys = self._require_finite(self._scorer.keys(users[personal], items))
            # A user whose items all score alike counts as new. EASE does that if nobody shares their clicks.
            maybe_flat = np.flatnonzero((keys[:, 0] == keys[:, -1]) & (len(items) > 1))
            flat = maybe_flat[np.ptp(keys[maybe_flat], axis=1) == 0]
            is_personal[personal[flat]] = False
            keys[flat] = -np.inf
            rows, columns = self._top_of_allowed(keys, request, block.start + personal, items, n)
            scores = self._require_finite(
                self._facts.scale.to_own(self._scorer.predictions_from_keys(keys[rows, columns]))
            )
            yield block.start + personal[rows], items[columns], scores
        others = block.start + np.flatnonzero(~is_personal)
        if len(others):
            average = self._scores_for_a_new_user[items]
            rows, columns = self._top_of_allowed(np.tile(average, (len(others), 1)), request, others, items, n)
            yield others[rows], items[columns], average[columns]

    def _top_of_allowed(
        self, keys: NDArray[Any], request: Request, rows: Indices, items: Indices, n: int
    ) -> tuple[Indices, Indices]:
        """Return the rows and columns of each user's `n` highest scores in `keys`, among their unrated candidates.

        `keys` has a row for each of the request's `rows` and a column for each of `items`. It is overwritten.
        """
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
        """Each item's mean prediction over a fixed random sample of the users that the model was trained on."""
        facts, scorer = self._facts, self._scorer
        users = np.random.default_rng(0).permutation(np.flatnonzero(facts.has_trained))[:_USERS_AVERAGED]
        items = np.arange(len(facts.item_ids))
        total = np.zeros(len(items))
        for block in np.array_split(users, math.ceil(len(users) / scorer.users_at_once(len(items)))):
            total = total + scorer.predictions_from_keys(scorer.keys(block, items)).sum(0)
        return self._require_finite(facts.scale.to_own(total / len(users)))

    def _require_finite(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Return the scores, or refuse them if one is NaN or infinite, which would spoil a user's list."""
        if not np.isfinite(scores.sum()):
            raise InputError(f"The model {self._facts.name} scores some pairs as NaN or infinity. Fit it again.")
        return scores


def pair_matrix(rows: list[Interactions], shape: tuple[int, int]) -> Any:
    """Return a sparse boolean matrix of users × items that is true for each user-item pair in the interactions."""
    users = np.concatenate([part.users for part in rows], dtype=np.int32)
    items = np.concatenate([part.items for part in rows], dtype=np.int32)
    return csr_array((np.ones(len(users), bool), (users, items)), shape)


def _warn(message: str) -> None:
    """Issue the message as a `RuntimeWarning` from mnar-bench."""
    warnings.warn_explicit(message, RuntimeWarning, "mnar-bench", 0)


def load_model(path: Path, *, allow_code: bool, warn: Callable[[str], None]) -> Fitted:
    """Read a whole model file into memory. One that holds a pickle is refused unless `allow_code`."""
    with open_model_file(path) as file:
        return read_fitted(path, file, allow_code=allow_code, lazily=False, warn=warn)


def open_model_file(path: Path) -> BinaryIO:
    """Open a file for reading bytes, or refuse with the reason why it cannot be read."""
    try:
        return path.open("rb")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None


def read_fitted(path: Path, file: BinaryIO, *, allow_code: bool, lazily: bool, warn: Callable[[str], None]) -> Fitted:
    """Read a model from an open file, which is a zip archive or a bare pickle. Any pickle needs `allow_code`.

    With `lazily`, the users' tables are read only when they are needed, so the file must stay open.
    """

    def load_pickle(content: bytes, what: str) -> Any:
        """Load a pickle if that is allowed. `what` describes the file in messages, as in "is a pickle"."""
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
        model = load_pickle(start + file.read(), "is a pickle")
        if not isinstance(model, Fitted):
            raise InputError(f"{path} is a pickle of a {type(model).__name__}, not of a single model.")
        return model
    facts, scorer = read_model(path, file, lazily=lazily)
    if isinstance(scorer, bytes):
        return Fitted(facts, load_pickle(scorer, "holds a plugin as a pickle"))
    return Fitted(facts, scorer)
