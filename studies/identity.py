"""The records that decide when two results are the same. There is one each for a fit, a score, a search and a table.

A key is the digest of a whole record. So every field affects the key, even by its name, and nothing else does.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cached_property
from typing import Any, NamedTuple

from mnar.studies.metrics.predicted import Conventions
from mnar.studies.pruning import Pruner
from mnar.studies.splitters.split import SplitSpec


def key_of(*values: object) -> str:
    """Return a digest of the values, which may be dataclasses or anything else that JSON can hold."""
    return hashlib.sha256(json.dumps(values, default=_fields_of, sort_keys=True).encode()).hexdigest()[:32]


class _Keyed:
    """A mixin that gives a dataclass its `key`, which is the digest of all its fields."""

    @cached_property
    def key(self) -> str:
        """A digest of all the dataclass's fields."""
        return key_of(self)


@dataclass(frozen=True)
class Problem:
    """What identifies a learning task: digests of a method's data, how it is split, and the tuning metric."""

    rows: str  # a checksum of the dataset's rows
    propensities: str  # a checksum of the dataset's own propensities
    features: str  # a checksum of the dataset's features; empty unless the method gets some
    ids: str  # a checksum of the user and item ids; empty for a built-in method, since none of those reads them
    protocol: str  # the name of the built-in protocol that methods know it as
    split: SplitSpec
    select_by: str  # the tuning metric
    conventions: Conventions  # the conventions that the tuning metric follows


class Member(NamedTuple):
    """The parameters and the seed of one model in an average."""

    params: dict[str, Any]
    seed: int


@dataclass(frozen=True)
class FitIdentity(_Keyed):
    """The cache key of one fit: everything that decides its result."""

    problem: Problem
    params: dict[str, Any]
    seed: int
    final: bool  # False for a trial of a search, which is never scored on a test row
    code: tuple[str, ...]  # a digest of each piece of code that trains it, with that piece's libraries and data files
    device_type: str
    bar: Pruner | None = None  # the pruner, which stops a trial that falls too far behind
    patience_share: float = 1.0  # early stopping waits for this share of `patience`, which is less in a trial
    averaged_with: tuple[Member, ...] = ()  # the further models of a final fit that is an average

    @property
    def members(self) -> list[Member]:
        """The models that this fit trains. There is only one, unless the fit is an average."""
        return [Member(self.params, self.seed), *self.averaged_with]


@dataclass(frozen=True)
class ScoreIdentity(_Keyed):
    """The cache key of a metric's computation: everything that decides a score, apart from the model scored."""

    metric: str
    conventions: Conventions
    code: tuple[str, ...]  # a digest of each piece of code that computes the score


@dataclass(frozen=True)
class SearchIdentity:
    """What identifies a hyperparameter search, whichever machine or release runs it.

    `--tuned` finds its key in trials.csv.
    """

    problem: Problem
    method: str
    start: dict[str, Any]  # the parameters of the first trial
    space: tuple[tuple[str, object], ...]  # each searched parameter with its range, in the order that they are drawn
    follows_batches: tuple[str, ...]  # the parameters that each trial sets from its number of batches
    trials: int
    backbone_search: "SearchIdentity | None"  # the search of the backbone alone, whose best trial this one starts from
    users_code: tuple[str, ...]  # a digest of each plugin's own source

    @cached_property
    def key(self) -> str:
        """A short digest of all the fields, which names this hyperparameter search in trials.csv."""
        return "s" + key_of(self)[:15]  # the letter keeps a spreadsheet from reading 12e4567 as a number


@dataclass(frozen=True)
class JobIdentity(_Keyed):
    """The cache key of a hyperparameter search as run by this version of the code, on this kind of device."""

    search: SearchIdentity
    first_fit: FitIdentity
    sampler: str  # a digest of the sampler's code
    # The job that searches its backbone alone, or the parameters that another run chose in that search.
    starts_from: "JobIdentity | dict[str, Any] | None"


@dataclass(frozen=True)
class TableIdentity:
    """Everything that must be equal for two methods' results to be compared in one table."""

    rows: str  # a digest of the data, and of whether its test rows are a random sample
    protocol: str
    protocol_version: int
    base: str  # the name of the built-in protocol that methods know it as
    select_by: str  # the tuning metric
    conventions: Conventions
    split: SplitSpec  # the split that the cells have in common, before a setting or a method's sample changes it
    validation: tuple[str, ...]  # the sources of validation rows
    equal_rows: bool
    space: dict[str, Any]  # the values and ranges that the study sets for all gradient methods
    from_backbone: bool  # searches start from the best parameters of the backbone alone
    trials: int
    seeds: int
    splits: int
    users_own: tuple[str, ...]  # the built-in things that the user has replaced, such as "the method ease"
    average: int = 1  # the number of models in each final fit

    @cached_property
    def variant(self) -> str:
        """A short digest of the results table's data and settings, used in file names and the column `variant`."""
        settings = _fields_of(self)
        if self.average == 1:  # tables of single models keep the variants that users have stored and published
            del settings["average"]
        return "v" + key_of(settings)[:7]

    def settings(self) -> dict[str, object]:
        """Return the results table's settings as one flat dict, to show how two versions of the table differ.

        They are all the fields but the data's digest.
        """
        return {name: value for name, value in _flatten_fields(self) if name != "rows"}


def _fields_of(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields by name. Unlike `asdict`, it leaves nested dataclasses as they are."""
    return {field.name: getattr(record, field.name) for field in fields(record)}


def _flatten_fields(record: object, record_name: str = "") -> Iterator[tuple[str, object]]:
    """Yield the name and value of each field of a dataclass, going into nested dataclasses and mappings.

    A field called `kind` is named after the record that holds it, so a splitter's is yielded as "splitter".
    """
    for name, value in _fields_of(record).items():
        if is_dataclass(value):
            yield from _flatten_fields(value, name)
        elif isinstance(value, Mapping):
            for key, entry in value.items():
                yield f"{name}.{key}", entry
        elif name == "kind":
            yield record_name, value
        else:
            yield name, value
