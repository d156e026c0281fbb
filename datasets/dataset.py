"""The two types that every reader produces: `Interactions`, which are labelled user-item pairs, and a `Dataset`."""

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
HELD_OUT_FOR_TESTS = 0.2  # the share of a log alone that is held out, in place of randomly shown rows
STARS = (1.0, 5.0)  # the range of star ratings


@dataclass(frozen=True, eq=False)
class Interactions:
    """Distinct user-item pairs with their labels, as three read-only arrays that are sorted by user and then item.

    Users and items are indices, which start at 0.
    """

    users: Indices
    items: Indices
    labels: Floats

    def __post_init__(self) -> None:
        for array in (self.users, self.items, self.labels):
            array.flags.writeable = False

    def __reduce__(self) -> tuple[Any, ...]:
        # Unpickling goes through the constructor, so that a worker's copy is read-only too.
        return Interactions, (self.users, self.items, self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def where(self, keep: Mask) -> "Interactions":
        """Return the rows at which `keep` is true."""
        return Interactions(self.users[keep], self.items[keep], self.labels[keep])

    def binarised(self, above: float) -> "Interactions":
        """Return the same pairs, labelled 1 if their label is greater than `above`, and otherwise 0."""
        return Interactions(self.users, self.items, (self.labels > above).astype(np.float64))

    def also_in(self, other: "Interactions") -> Mask:
        """Return, for each of these pairs, whether it occurs in `other`."""
        if not len(other):
            return np.zeros(len(self), dtype=bool)
        mine = self.users << 32 | self.items  # one number for each pair, which sorts as the pairs do
        theirs = other.users << 32 | other.items
        is_shared: Mask = theirs[np.searchsorted(theirs, mine).clip(max=len(theirs) - 1)] == mine
        return is_shared

    def joined(self, other: "Interactions") -> "Interactions":
        """Return the union of these pairs and those of `other`. A pair that is in both keeps the label it has here."""
        users = np.append(self.users, other.users)
        items = np.append(self.items, other.items)
        labels = np.append(self.labels, other.labels)
        _, first = np.unique(users << 32 | items, return_index=True)
        return Interactions(users[first], items[first], labels[first])

    def among(self, users: Indices, items: Indices) -> "Interactions":
        """Keep only the rows of these users and items, and renumber both by position in the given sorted arrays."""
        user_positions, item_positions = _positions_in(users, self.users), _positions_in(items, self.items)
        is_kept = (user_positions >= 0) & (item_positions >= 0)
        return Interactions(user_positions, item_positions, self.labels).where(is_kept)


def _positions_in(kept: Indices, indices: Indices) -> Indices:
    """Return the position in `kept` of each of `indices`, or −1 for one that is not there."""
    positions = np.full(max(indices.max(initial=0), kept.max()) + 1, -1)
    positions[kept] = np.arange(len(kept))
    return positions[indices]


NO_ROWS = Interactions(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


@dataclass(frozen=True, eq=False)
class Dataset:
    """A dataset as it was read, before any split: a biased log, any test rows, and what is known about them.

    A dataset without test rows of its own is called a log alone.
    """

    name: str
    log: Interactions
    unbiased: Interactions  # the test rows, which are random rows unless `biased_test`. A log alone has none
    user_ids: NDArray[np.str_]  # the files' own id for each index
    item_ids: NDArray[np.str_]
    label_range: tuple[float, float]
    positive_above: float  # a label above this threshold is a positive
    validation: Interactions | None = None  # the rows of a separate validation file
    user_features: Floats | None = None  # a row for each user
    item_features: Floats | None = None
    user_feature_names: tuple[str, ...] = ()  # a name for each column of `user_features`
    item_feature_names: tuple[str, ...] = ()
    feature_columns: tuple[str, ...] = ()  # a line on each column of a table of features: its type, and an example
    featureless_users: Indices | None = None  # the users whom the table of features lacks; theirs are filled in
    featureless_items: Indices | None = None
    new_item_ids: NDArray[np.str_] | None = None  # the items that have features and no rows. A run does not use them
    new_item_features: Floats | None = None
    propensities: Floats | None = None  # for each row of the log, the chance that it had of being logged
    unbiased_propensities: Floats | None = None  # each test row's chance of being shown, if the chances were unequal
    validation_propensities: Floats | None = None
    history: History | None = None  # the unmerged rows, with their times, of a log alone that is split by time
    biased_test: bool = False  # the test rows are not a random sample, according to the user or to a check
    standard_range: tuple[float, float] | None = None  # the scale that methods train on, if not `label_range`
    range_is_inferred: bool = False  # `label_range` came from all files' labels, so a split infers its own from its log
    may_be_stars: bool = True  # false if a label column's name suggests something other than star ratings
    binary_labels: bool = False  # the files hold only 0 and 1
    binary_budget: float = 0.2  # the share of the random rows that the binary protocol takes as validation rows
    fully_observed: bool = False  # the test rows are a full matrix
    every_cell: Interactions | None = None  # every pair of a small simulation, whose other rows are drawn from these
    simulated: bool = False
    log_is_drawn: bool = False  # the labels are real, but the choice of the logged ones is simulated
    citation: str = ""
    caveat: str = ""  # printed under every table of this dataset
    files: tuple[str, ...] = ("the log", "the test data", "the validation data")  # what messages call its three parts
    notes: tuple[str, ...] = ()  # how the files were read: what was dropped or merged
    warnings: tuple[str, ...] = ()  # what looked wrong when the files were read

    @property
    def n_users(self) -> int:
        return len(self.user_ids)

    @property
    def n_items(self) -> int:
        return len(self.item_ids)

    @property
    def is_log_alone(self) -> bool:
        """Whether the dataset has no test rows of its own, so that a split must take them from the log."""
        return not len(self.unbiased)

    @property
    def has_random_rows(self) -> bool:
        """Whether the dataset has test rows of its own that are taken to be randomly shown, and so unbiased."""
        return not self.is_log_alone and not self.biased_test

    @property
    def full_matrix(self) -> Interactions:
        """Every labelled pair of the dataset's fully observed user-item matrix, or no rows if it has none."""
        if self.fully_observed:
            return self.unbiased
        return self.every_cell or NO_ROWS

    @property
    def has_features(self) -> bool:
        return self.user_features is not None or self.item_features is not None

    def has_only_positives(self, rows: Interactions | None) -> bool:
        """Whether `rows` is not empty and every label in it is a positive, as in a file of clicks."""
        return bool(rows and rows.labels.min() > self.positive_above)

    @cached_property
    def digest(self) -> str:
        """A checksum of the logged, test and validation rows, and of settings such as the labels' range.

        Names and file formats are not part of it.
        """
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
        """A checksum of everything that decides how the dataset is split into training, validation and test rows.

        It equals `digest` if nothing decides that beyond what `digest` covers.
        """
        further = [self.unbiased_propensities, self.validation_propensities]
        if self.history:
            further += [np.asarray(value) for value in vars(self.history).values() if value is not None]
        if self.range_is_inferred or self.standard_range not in (None, self.label_range):
            further.append(np.array([*(self.standard_range or ()), self.range_is_inferred, self.may_be_stars]))
        if all(array is None for array in further):
            return self.digest
        return _checksum(np.array(self.digest), *further)

    @cached_property
    def propensity_digest(self) -> str:
        """A checksum of the logged rows' propensities."""
        return _checksum(self.propensities)

    @cached_property
    def feature_digest(self) -> str:
        names = np.array([*self.user_feature_names, *self.item_feature_names])
        return _checksum(self.user_features, self.item_features, names)

    @cached_property
    def id_digest(self) -> str:
        """A checksum of the user and item ids, as the files write them."""
        return _checksum(self.user_ids, self.item_ids)

    @cached_property
    def whole_digest(self) -> str:
        """A checksum of all that a method can be given: the rows, propensities, features and ids."""
        parts = np.array([self.split_digest, self.propensity_digest, self.feature_digest, self.id_digest])
        return _checksum(parts, self.new_item_ids, self.new_item_features)

    def before(self, time: float) -> "Dataset":
        """Return the dataset with its log cut to the rows before `time`. It needs `history`, the rows with times."""
        assert self.history
        merged = self.history.before(time).merged()
        log = Interactions(merged.users, merged.items, merged.labels)
        return replace(self, log=log, propensities=merged.propensities, history=None)

    def with_threshold(self, positive_above: float) -> "Dataset":
        """Return a copy in which labels above `positive_above` are positive. Refuse a value outside their range."""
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
        if array is None:
            checksum.update(b"none")
        else:
            checksum.update(f"{array.shape}".encode())
            checksum.update(np.ascontiguousarray(array).data)  # this copies nothing, unlike `tobytes`
    return checksum.hexdigest()


def are_stars(labels: Floats) -> bool:
    """Whether the labels look like star ratings: from 1 to 5, and mostly whole or half.

    A few may lie in between, since a repeated pair gets the mean of its ratings.
    """
    return bool(STARS[0] <= labels.min() and labels.max() <= STARS[1] and np.mean(labels % 0.5 == 0) > 0.5)


def numbered_ids(count: int) -> NDArray[np.str_]:
    """Return the ids "0", "1" and so on, for users or items that have none of their own."""
    return np.arange(count).astype(np.str_)
