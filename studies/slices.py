"""Slices of a table's test rows: those of some users, or of some items."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.datasets.errors import InputError, unknown
from mnar.studies.bands import bands_of, thirds_of
from mnar.studies.cells import PlannedTable
from mnar.studies.identity import key_of
from mnar.studies.metrics.predicted import Predicted
from mnar.studies.splitters.split import Side, Split, make_split
from mnar.studies.weights import effective_sample_size

BY_COUNTS = {"activity": "user", "popularity": "item"}
MOST_CATEGORIES = 8  # of a column. The others are one slice
_MISSING = " is missing"


@dataclass(frozen=True, eq=False)
class Slice:
    name: str  # as a subset, such as activity=low
    role: str  # user or item
    members: list[Mask]  # for each split, which of its users or items
    meaning: str = ""

    def of_rows(self, split: int, rows: Interactions | Predicted) -> Mask:
        return self.members[split][rows.users if self.role == "user" else rows.items]


@dataclass(frozen=True)
class SliceSize:
    users: int  # means over the splits
    rows: int
    least_worth: float  # in any split: its users, or the effective number of its rows if that is less


@dataclass(frozen=True, eq=False)
class Slices:
    subset: str  # that they are cut from
    sizes: dict[Slice, SliceSize]
    unsliced: list[str]  # why something that was asked for gave no slices

    @cached_property
    def key(self) -> str:
        def digest(each: Slice) -> str:
            return hashlib.sha256(np.concatenate(each.members).tobytes()).hexdigest()

        return key_of(self.subset, [(each.name, each.role, digest(each)) for each in self.sizes])


def slices_of(table: PlannedTable, ways: Sequence[str]) -> Slices:
    """Counts are those of each split's training rows, so that no test row decides where it falls."""
    dataset, spec = table.dataset, table.identity.split
    splits = [make_split(dataset, replace(spec, number=number)) for number in range(table.study.splits)]
    sizes, unsliced = dict[Slice, SliceSize](), []
    for way, role, column in dict.fromkeys(_meant_by(way, dataset) for way in ways):
        tested = [_tested(split, table.judged_on, role) for split in splits]
        if column is None:
            cut = _by_counts(way, role, splits, tested)
        elif column in (dataset.user_feature_names if role == "user" else dataset.item_feature_names):
            cut = _by_numbers(way, role, [_numbers(dataset, each, role, column) for each in splits], tested)
        else:
            cut = _by_categories(way, role, column, splits, tested)
        found = {each: size for each in cut if (size := _size(each, splits, table.judged_on))}
        if len(found) > 1:
            sizes |= found
        else:
            unsliced.append(f"There are no slices by {way}, since the test {role}s do not differ in it.")
    return Slices(table.judged_on, sizes, unsliced)


def _meant_by(way: str, dataset: Dataset) -> tuple[str, str, str | None]:
    """Its name, its role, and its column of features if it has one. As in user.age, a role may stand before it."""
    if way.lower() in BY_COUNTS:
        return way.lower(), BY_COUNTS[way.lower()], None
    features = {"user": dataset.user_feature_names, "item": dataset.item_feature_names}
    columns = dict.fromkeys((role, _column_of(name)) for role, names in features.items() for name in names)
    found = [(role, column) for role, column in columns if way.lower() in (column.lower(), f"{role}.{column}".lower())]
    if len(found) > 1:
        raise InputError(
            f"--slice-by {way} is ambiguous: it could be {' or '.join(f'{role}.{column}' for role, column in found)}."
        )
    if not found:
        known = [*BY_COUNTS, *(column for _, column in columns)]
        advice = "" if columns else " Other slices need --user-features or --item-features."
        raise InputError(f"--slice-by, on {dataset.name}: {unknown('slice', way, known)}{advice}")
    role, column = found[0]
    return (column if way.lower() == column.lower() else f"{role}.{column}"), role, column


def _column_of(feature: str) -> str:
    return feature.partition("=")[0].removesuffix(_MISSING)


def _tested(split: Split, subset: str, role: str) -> Indices:
    rows = split.with_unseen[subset].rows
    return np.unique(rows.users if role == "user" else rows.items)


def _by_counts(way: str, role: str, splits: list[Split], tested: list[Indices]) -> Iterator[Slice]:
    counts = [
        np.bincount(each.log.users, minlength=len(each.users)) if role == "user" else each.item_counts
        for each in splits
    ]
    pooled = np.concatenate([each[at] for each, at in zip(counts, tested, strict=True)])
    for band in bands_of(pooled):
        members = [band.holds(each) for each in counts]
        yield Slice(f"{way}={band.name}", role, members, f"{role}s with {band.in_words('training row')}")


def _by_numbers(way: str, role: str, values: list[Floats], tested: list[Indices]) -> Iterator[Slice]:
    pooled = np.concatenate([each[at] for each, at in zip(values, tested, strict=True)])
    for band in thirds_of(pooled[~np.isnan(pooled)]):
        yield Slice(f"{way}={band.name}", role, [band.holds(each) for each in values], f"{role}s")
    yield Slice(f"{way}=missing", role, [np.isnan(each) for each in values], f"{role}s")


def _numbers(dataset: Dataset, split: Split, role: str, column: str) -> Floats:
    """NaN where the encoding has filled one in."""
    side, kept, featureless = {
        "user": (split.user_side, split.users, dataset.featureless_users),
        "item": (split.item_side, split.items, dataset.featureless_items),
    }[role]
    is_filled_in = (_values(side, column + _MISSING) > 0) | np.isin(kept, [] if featureless is None else featureless)
    return np.where(is_filled_in, np.nan, _values(side, column))


def _by_categories(way: str, role: str, column: str, splits: list[Split], tested: list[Indices]) -> Iterator[Slice]:
    sides = [each.user_side if role == "user" else each.item_side for each in splits]
    names = [name for name in sides[0].feature_names if _column_of(name) == column]
    commonest = sorted(names, key=lambda name: -_values(sides[0], name)[tested[0]].sum())[:MOST_CATEGORIES]
    members = {name: [_values(side, name) > 0 for side in sides] for name in names if name in commonest}
    for name, its_members in members.items():
        yield Slice(f"{way}={name.partition('=')[2]}", role, its_members, f"{role}s")
    rest = [~np.any(of_split, axis=0) for of_split in zip(*members.values(), strict=True)]
    yield Slice(f"{way}=(other)", role, rest, f"{role}s with none of the listed values")


def _values(side: Side, name: str) -> Floats:
    assert side.features is not None
    return side.features[:, side.feature_names.index(name)] if name in side.feature_names else np.zeros(len(side.ids))


def _size(each: Slice, splits: list[Split], subset: str) -> SliceSize | None:
    """None if it has no test row."""
    sizes = []
    for number, whole in enumerate(split.with_unseen[subset] for split in splits):
        part = whole.where(each.of_rows(number, whole.rows))
        users = len(np.unique(part.rows.users))
        worth = users if part.weights is None or not users else min(users, effective_sample_size(part.weights))
        sizes.append((users, len(part.rows), worth))
    users_in, rows_in, worths = np.array(sizes, dtype=np.float64).T
    return SliceSize(round(users_in.mean()), round(rows_in.mean()), float(worths.min())) if rows_in.any() else None
