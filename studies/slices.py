"""Cuts a table's test rows into slices by a property of their users or items, as `--slice-by` asks.

`slices_of` is the entry point.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.datasets.errors import InputError, unknown
from mnar.studies.bands import bands_of_counts, thirds_of
from mnar.studies.cells import PlannedTable
from mnar.studies.identity import key_of
from mnar.studies.metrics.predicted import Predicted
from mnar.studies.splitters.split import Side, Split, make_split
from mnar.studies.weights import effective_sample_size

BY_COUNTS = {"activity": "user", "popularity": "item"}  # the ways to slice by training rows, and whose rows each counts
MOST_CATEGORIES = 8  # so many of a column's commonest categories get a slice each, and all others share one
_MISSING = " is missing"  # the ending of the name of the feature that marks a column's missing values


@dataclass(frozen=True, eq=False)
class Slice:
    """A group of users or of items, whose test rows are scored on their own."""

    name: str  # its name as a subset, such as activity=low
    role: str  # "user" or "item"
    members: list[Mask]  # for each split, which of its users or items belong to the slice
    meaning: str = ""  # its members in words, such as "users with 3 to 9 training rows"

    def of_rows(self, split: int, rows: Interactions | Predicted) -> Mask:
        """Return a mask of the rows whose user or item belongs to this slice, in split number `split`."""
        return self.members[split][rows.users if self.role == "user" else rows.items]


@dataclass(frozen=True)
class SliceSize:
    """How many test users and test rows a slice (a group of users or of items) has."""

    users: int  # the mean over the splits
    rows: int  # the mean over the splits
    # Its smallest effective sample size in any split: its number of users, or that of its weighted rows if it is less.
    least_worth: float


@dataclass(frozen=True, eq=False)
class Slices:
    """The groups of users or items for which a results table is also scored separately, with each group's size."""

    subset: str  # the name of the subset that they are cut from
    sizes: dict[Slice, SliceSize]
    unsliced: list[str]  # a sentence for each requested way that gave no slices

    @cached_property
    def key(self) -> str:
        """A digest that identifies these groups of users or items: their names, their members and their test set."""
        slices = [
            (slice_.name, slice_.role, hashlib.sha256(np.concatenate(slice_.members).tobytes()).hexdigest())
            for slice_ in self.sizes
        ]
        return key_of(self.subset, slices)


def slices_of(table: PlannedTable, ways: Sequence[str]) -> Slices:
    """Group the test users or items by each of `ways` (activity, popularity or a feature), for separate scoring.

    Activity and popularity count only each split's training rows, so that no test row decides its own slice.
    """
    dataset, spec = table.dataset, table.identity.split
    splits = [make_split(dataset, replace(spec, number=number)) for number in range(table.study.splits)]
    sizes: dict[Slice, SliceSize] = {}
    unsliced = []
    for way, role, column in dict.fromkeys(_parse_slice_by(way, dataset) for way in ways):
        tested = [_tested_indices(split, table.judged_on, role) for split in splits]
        if column is None:
            slices = _slice_by_counts(way, role, splits, tested)
        elif column in (dataset.user_feature_names if role == "user" else dataset.item_feature_names):
            values = [_numeric_column(dataset, split, role, column) for split in splits]
            slices = _slice_by_numbers(way, role, values, tested)
        else:
            slices = _slice_by_categories(way, role, column, splits, tested)
        with_test_rows = {}
        for slice_ in slices:
            if size := _measure_slice(slice_, splits, table.judged_on):
                with_test_rows[slice_] = size
        if len(with_test_rows) > 1:
            sizes |= with_test_rows
        else:
            unsliced.append(f"There are no slices by {way}, since the test {role}s do not differ in it.")
    return Slices(table.judged_on, sizes, unsliced)


def _parse_slice_by(way: str, dataset: Dataset) -> tuple[str, str, str | None]:
    """Parse a value of `--slice-by` into (its proper spelling, "user" or "item", its feature column or None).

    The column is None for activity and popularity. A role may be typed before a column, as in user.age.
    """
    typed = way.lower()
    if typed in BY_COUNTS:
        return typed, BY_COUNTS[typed], None
    features = {"user": dataset.user_feature_names, "item": dataset.item_feature_names}
    columns = dict.fromkeys((role, _column_of(name)) for role, names in features.items() for name in names)
    matches = [(role, column) for role, column in columns if typed in (column.lower(), f"{role}.{column}".lower())]
    if len(matches) > 1:
        choices = " or ".join(f"{role}.{column}" for role, column in matches)
        raise InputError(f"--slice-by {way} is ambiguous: it could be {choices}.")
    if not matches:
        known = [*BY_COUNTS, *(column for _, column in columns)]
        advice = "" if columns else " Other slices need --user-features or --item-features."
        raise InputError(f"--slice-by, on {dataset.name}: {unknown('slice', way, known)}{advice}")
    role, column = matches[0]
    name = column if typed == column.lower() else f"{role}.{column}"
    return name, role, column


def _column_of(feature: str) -> str:
    """Return the column that an encoded feature comes from, such as "genre" for "genre=jazz" or "genre is missing"."""
    return feature.partition("=")[0].removesuffix(_MISSING)


def _tested_indices(split: Split, subset: str, role: str) -> Indices:
    """Return the indices of the users, or the items if `role` is "item", that occur in the test set named `subset`."""
    rows = split.subsets_with_unseen[subset].rows
    return np.unique(rows.users if role == "user" else rows.items)


def _slice_by_counts(way: str, role: str, splits: list[Split], tested: list[Indices]) -> Iterator[Slice]:
    """Group the users or items by their number of training rows: one slice for none, and terciles of the rest.

    The thirds are those of the `tested` users or items, pooled over the splits.
    """
    counts_by_split = [
        np.bincount(split.log.users, minlength=len(split.users)) if role == "user" else split.item_counts
        for split in splits
    ]
    pooled = np.concatenate([counts[indices] for counts, indices in zip(counts_by_split, tested, strict=True)])
    for band in bands_of_counts(pooled):
        members = [band.holds(counts) for counts in counts_by_split]
        yield Slice(f"{way}={band.name}", role, members, f"{role}s with {band.in_words('training row')}")


def _slice_by_numbers(way: str, role: str, values_by_split: list[Floats], tested: list[Indices]) -> Iterator[Slice]:
    """Group the users or items by a numeric feature: three slices for its terciles, and one for missing values.

    The terciles are those of the `tested` users or items.
    """
    pooled = np.concatenate([values[indices] for values, indices in zip(values_by_split, tested, strict=True)])
    for band in thirds_of(pooled[~np.isnan(pooled)]):
        yield Slice(f"{way}={band.name}", role, [band.holds(values) for values in values_by_split], f"{role}s")
    yield Slice(f"{way}=missing", role, [np.isnan(values) for values in values_by_split], f"{role}s")


def _numeric_column(dataset: Dataset, split: Split, role: str, column: str) -> Floats:
    """Return a numeric feature of each user or item of the split, with NaN where a missing value was filled in."""
    if role == "user":
        side, indices, featureless = split.user_side, split.users, dataset.featureless_users
    else:
        side, indices, featureless = split.item_side, split.items, dataset.featureless_items
    is_missing = _feature_values(side, column + _MISSING) > 0
    has_no_features = np.isin(indices, [] if featureless is None else featureless)
    return np.where(is_missing | has_no_features, np.nan, _feature_values(side, column))


def _slice_by_categories(
    way: str, role: str, column: str, splits: list[Split], tested: list[Indices]
) -> Iterator[Slice]:
    """Group the users or items by a categorical feature: a slice for each common category, and one for the rest.

    The commonest are counted among the `tested` users or items of the first split.
    """
    sides = [split.user_side if role == "user" else split.item_side for split in splits]
    features = [name for name in sides[0].feature_names if _column_of(name) == column]
    commonest = sorted(features, key=lambda name: -_feature_values(sides[0], name)[tested[0]].sum())[:MOST_CATEGORIES]
    members_by_feature = {
        name: [_feature_values(side, name) > 0 for side in sides] for name in features if name in commonest
    }
    for name, members in members_by_feature.items():
        yield Slice(f"{way}={name.partition('=')[2]}", role, members, f"{role}s")
    others = [~np.any(masks_of_split, axis=0) for masks_of_split in zip(*members_by_feature.values(), strict=True)]
    yield Slice(f"{way}=(other)", role, others, f"{role}s with none of the listed values")


def _feature_values(side: Side, name: str) -> Floats:
    """Return the encoded feature of this name for each user or item, or zeros if there is no such feature."""
    assert side.features is not None
    return side.features[:, side.feature_names.index(name)] if name in side.feature_names else np.zeros(len(side.ids))


def _measure_slice(slice_: Slice, splits: list[Split], subset: str) -> SliceSize | None:
    """Count a slice's users and rows in the test set named `subset`, or return None if no split has any."""
    sizes = []
    for number, split in enumerate(splits):
        whole = split.subsets_with_unseen[subset]
        part = whole.where(slice_.of_rows(number, whole.rows))
        users = len(np.unique(part.rows.users))
        effective_size: float = users
        if users and part.weights is not None:
            effective_size = min(users, effective_sample_size(part.weights))
        sizes.append((users, len(part.rows), effective_size))
    user_counts, row_counts, effective_sizes = np.array(sizes, dtype=np.float64).T
    if not row_counts.any():
        return None
    return SliceSize(round(user_counts.mean()), round(row_counts.mean()), float(effective_sizes.min()))
