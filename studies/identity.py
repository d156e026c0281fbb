"""When two results are the same: the records that decide a fit, a score, a search and a table.

A key is the digest of a whole record, so whatever becomes a field counts at once, and nothing else does.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any

from mnar.studies.metrics.predicted import Conventions
from mnar.studies.pruning import Pruner
from mnar.studies.splitters.split import SplitSpec


def key_of(*values: object) -> str:
    """Of records, or of anything else that JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=_fields_of, sort_keys=True).encode()).hexdigest()[:32]


class _Keyed:
    @cached_property
    def key(self) -> str:
        return key_of(self)


@dataclass(frozen=True)
class Problem:
    """What a method is given to learn, and what judges it while it does."""

    rows: str  # the dataset's checksum
    propensities: str  # that of its own propensities
    features: str  # and that of its features; empty unless the method gets some
    ids: str  # empty for a built-in method, none of which reads them
    protocol: str  # the built-in one that methods know it as
    split: SplitSpec
    select_by: str
    conventions: Conventions  # those that the metric of `select_by` follows


@dataclass(frozen=True)
class FitIdentity(_Keyed):
    problem: Problem
    params: dict[str, Any]
    seed: int
    final: bool  # otherwise it is a trial of a search, and never meets a test row
    code: tuple[str, ...]  # a digest of each piece that trains it, with that piece's libraries and data files
    device_type: str
    bar: Pruner | None = None  # a trial that falls short of it is stopped


@dataclass(frozen=True)
class ScoreIdentity(_Keyed):
    """With a fit, it decides a score."""

    metric: str
    conventions: Conventions
    code: tuple[str, ...]


@dataclass(frozen=True)
class SearchIdentity:
    """What a search asks, whichever machine or release answers. `--tuned` finds it by its key in trials.csv."""

    problem: Problem
    method: str
    start: dict[str, Any]
    space: tuple[tuple[str, object], ...]  # in order, since the sampler draws in order
    follows_batches: tuple[str, ...]  # the parameters that each trial sets by its number of batches
    trials: int
    backbone_search: "SearchIdentity | None"  # it starts from that one's choice
    users_code: tuple[str, ...]  # a digest of each plugin's own source

    @cached_property
    def key(self) -> str:
        return "s" + key_of(self)[:15]  # the letter keeps a spreadsheet from reading 12e4567 as a number


@dataclass(frozen=True)
class JobIdentity(_Keyed):
    """A search as this code and this kind of device make it."""

    search: SearchIdentity
    first_fit: FitIdentity
    sampler: str  # a digest of its code
    starts_from: "JobIdentity | dict[str, Any] | None"  # its backbone's search, or what another run chose there


@dataclass(frozen=True)
class TableIdentity:
    """All that must be equal for rows to be compared."""

    rows: str  # a digest of the data, and of whether its test rows are a random sample
    protocol: str
    protocol_version: int
    base: str
    select_by: str
    conventions: Conventions
    split: SplitSpec  # before a data setting or a method's sample changes it
    validation: tuple[str, ...]
    equal_rows: bool
    space: dict[str, Any]  # that all gradient methods share
    from_backbone: bool
    trials: int
    seeds: int
    splits: int
    users_own: tuple[str, ...]  # what takes the place of a built-in one, such as "the method ease"

    @cached_property
    def variant(self) -> str:
        return "v" + key_of(self)[:7]

    def settings(self) -> dict[str, object]:
        """Field by field, to tell a reader how two variants differ."""
        return {name: value for name, value in _leaves(self) if name != "rows"}


def _fields_of(record: Any) -> dict[str, Any]:
    return {each.name: getattr(record, each.name) for each in fields(record)}


def _leaves(record: object, name: str = "") -> Iterator[tuple[str, object]]:
    for field, value in _fields_of(record).items():
        if is_dataclass(value):
            yield from _leaves(value, field)
        elif isinstance(value, Mapping):
            yield from ((f"{field}.{key}", each) for key, each in value.items())
        else:
            yield (name if field == "kind" else field), value
