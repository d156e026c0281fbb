"""Labelled user-item pairs, and the dataset made of them."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.errors import InputError
from mnar.datasets.history import History

Indices = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
HELD_OUT_FOR_TESTS = 0.2  # the share of a log alone that takes the place of randomly shown rows
STARS = (1.0, 5.0)


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct pairs, sorted by user and then item, as read-only arrays. Indices start at 0."""

    users: Indices
    items: Indices
    labels: Floats

    def __post_init__(self) -> None:
        for array in (self.users, self.items, self.labels):
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, so that a worker's copy is read-only too.
        return Interactions, (self.users, self.items, self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: Mask) -> "Interactions":
        return Interactions(self.users[keep], self.items[keep], self.labels[keep])

    def binarised(self, above: float) -> "Interactions":
        return Interactions(self.users, self.items, (self.labels > above).astype(np.float64))

    def also_in(self, other: "Interactions") -> Mask:
        """Which of these pairs occur in `other`."""
        if not len(other):
            return np.zeros(len(self), dtype=bool)
        mine, theirs = (rows.users << 32 | rows.items for rows in (self, other))
        found: Mask = theirs[np.searchsorted(theirs, mine).clip(max=len(theirs) - 1)] == mine
        return found

    def joined(self, other: "Interactions") -> "Interactions":
        """With the pairs of `other` that it lacks."""
        users, items, labels = (np.append(getattr(self, name), getattr(other, name)) for name in vars(self))
        _, first = np.unique(users << 32 | items, return_index=True)
        return Interactions(users[first], items[first], labels[first])

    def among(self, users: Indices, items: Indices) -> "Interactions":
        """The pairs of these sorted users and items, indexed by their places there."""
        at_users, at_items = _places(self.users, users), _places(self.items, items)
        return Interactions(at_users, at_items, self.labels).where((at_users >= 0) & (at_items >= 0))


def _places(indices: Indices, among: Indices) -> Indices:
    """−1 for one that is not there."""
    places = np.full(max(indices.max(initial=0), among.max()) + 1, -1)
    places[among] = np.arange(len(among))
    return places[indices]


NO_ROWS = Interactions(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    log: Interactions
    unbiased: Interactions  # no rows for a log alone
    user_ids: NDArray[np.str_]
    item_ids: NDArray[np.str_]
    label_range: tuple[float, float]
    positive_above: float
    validation: Interactions | None = None
    user_features: Floats | None = None  # a row for each user
    item_features: Floats | None = None
    user_feature_names: tuple[str, ...] = ()  # one for each column
    item_feature_names: tuple[str, ...] = ()
    feature_columns: tuple[str, ...] = ()  # a line on each column of a table of features: its type, and an example
    featureless_users: Indices | None = None  # whom the table lacks, so that their features are filled in
    featureless_items: Indices | None = None
    new_item_ids: NDArray[np.str_] | None = None  # of items that only have features. They take no part in a run
    new_item_features: Floats | None = None
    propensities: Floats | None = None  # for each row of the log, the chance that it had of being logged
    unbiased_propensities: Floats | None = None  # likewise, where those rows were shown with unequal chances
    validation_propensities: Floats | None = None
    history: History | None = None  # of a log alone that is split by time
    biased_test: bool = False  # the rows of `unbiased` are no random sample, by its user's word or by a check
    standard_range: tuple[float, float] | None = None  # the scale that methods train on, if not that of its labels
    range_is_inferred: bool = False  # from all files' labels, so a split takes its own from its training rows
    may_be_stars: bool = True
    binary_labels: bool = False  # the files hold only 0 and 1
    binary_budget: float = 0.2  # share of the unbiased rows that the binary protocol spends
    fully_observed: bool = False  # `unbiased` is a full matrix
    every_cell: Interactions | None = None  # of a small simulation, whose other rows are drawn from these
    simulated: bool = False
    log_is_drawn: bool = False  # its labels are real, and the choice of the logged ones is simulated
    citation: str = ""
    caveat: str = ""  # printed under every table of this dataset
    files: tuple[str, ...] = ("the log", "the test data", "the validation data")  # for messages
    notes: tuple[str, ...] = ()  # how the files were read: what was dropped or merged
    warnings: tuple[str, ...] = ()  # what its reader doubted

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def is_log_alone(self) -> bool:
        return not len(self.unbiased)

    @property
    def has_random_rows(self) -> bool:
        return not self.is_log_alone and not self.biased_test

    @property
    def full_matrix(self) -> Interactions:
        """No rows if it has none."""
        return self.unbiased if self.fully_observed else self.every_cell or NO_ROWS

    @property
    def has_features(self) -> bool:
        return self.user_features is not None or self.item_features is not None

    def has_only_positives(self, rows: Interactions | None) -> bool:
        return bool(rows and rows.labels.min() > self.positive_above)

    @cached_property
    def digest(self) -> str:
        """A checksum of the rows and their settings. Names and file formats are not part of it."""
        settings = (self.n_users, self.n_items, *self.label_range, self.positive_above, self.binary_budget)
        checksum = hashlib.sha256(np.array(settings, dtype=np.float64).tobytes())
        for rows in (self.log, self.unbiased, self.validation):
            if rows is not None:
                checksum.update(str(len(rows)).encode())
                for array in (rows.users, rows.items, rows.labels):
                    checksum.update(np.ascontiguousarray(array).data)
        return checksum.hexdigest()

    @cached_property
    def split_digest(self) -> str:
        """`digest`, with whatever else decides its splits, if anything does."""
        further = [self.unbiased_propensities, self.validation_propensities]
        if self.history:
            further += [np.asarray(each) for each in vars(self.history).values() if each is not None]
        if self.range_is_inferred or self.standard_range not in (None, self.label_range):
            further.append(np.array([*(self.standard_range or ()), self.range_is_inferred, self.may_be_stars]))
        return self.digest if all(each is None for each in further) else _checksum(np.array(self.digest), *further)

    @cached_property
    def propensity_digest(self) -> str:
        return _checksum(self.propensities)

    @cached_property
    def feature_digest(self) -> str:
        names = np.array([*self.user_feature_names, *self.item_feature_names])
        return _checksum(self.user_features, self.item_features, names)

    @cached_property
    def id_digest(self) -> str:
        return _checksum(self.user_ids, self.item_ids)

    @cached_property
    def whole_digest(self) -> str:
        """Of all that a method can be given."""
        parts = np.array([self.split_digest, self.propensity_digest, self.feature_digest, self.id_digest])
        return _checksum(parts, self.new_item_ids, self.new_item_features)

    def before(self, time: float) -> "Dataset":
        """With the log as it was then."""
        assert self.history
        log = self.history.before(time).merged()
        return replace(self, log=Interactions(*log[:3]), propensities=log.propensities, history=None)

    def with_threshold(self, positive_above: float) -> "Dataset":
        low, high = self.label_range
        if not low <= positive_above < high:
            raise InputError(
                f"The threshold {positive_above:g} does not divide the labels of {self.name} into positives and "
                f"negatives, since they run from {low:g} to {high:g}."
            )
        return replace(self, positive_above=float(positive_above))


def _checksum(*arrays: NDArray[Any] | None) -> str:
    checksum = hashlib.sha256()
    for array in arrays:
        checksum.update(b"none" if array is None else f"{array.shape}".encode() + array.tobytes())
    return checksum.hexdigest()


def are_stars(labels: Floats) -> bool:
    """From 1 to 5, and mostly whole or half: only the mean of a repeated pair lies between."""
    return bool(STARS[0] <= labels.min() and labels.max() <= STARS[1] and np.mean(labels % 0.5 == 0) > 0.5)


def numbered_ids(count: int) -> NDArray[np.str_]:
    return np.arange(count).astype(np.str_)
