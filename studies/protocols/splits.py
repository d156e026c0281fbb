"""Dividing a dataset into what a method trains on, what selects it, and what judges it."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mnar.datasets.dataset import HELD_OUT_FOR_TESTS, NO_ROWS, Dataset, Floats, Indices, Interactions, Mask
from mnar.studies.protocols.exposure import exposure_keys
from mnar.studies.protocols.subsets import Subset, for_few_users, in_catalogue, weighted

MOST_BUDGET_ROWS = 100_000
_HELD_OUT_LOG = 0.1
_UNIFORM_TEST, _SPARSITY_BUDGET = 0.1, 0.02
# Each draw has its own random stream, so that no option moves another's rows.
_BUDGET, _SAMPLE, _HOLD_OUT, _LOG_SHARE, _EXPOSURE, _TRIM, _UNIFORM, _LOG_TEST, _FEW_USERS = range(9)


@dataclass(frozen=True)
class SplitSpec:
    """Everything that decides a split, given the dataset. No label of an unbiased row takes part."""

    binarised: bool  # labels become 1 above the dataset's threshold, and 0 otherwise
    budget: float | None = None  # share of the unbiased rows for tuning; None for the dataset's `binary_budget`
    split: int = 0
    validation: str = "unbiased"  # or "log", or "weighted-log"
    matched: bool = False  # the same training rows, and as many validation rows, for both kinds of validation
    sampled: bool = False  # half of the unbiased budget is a training sample
    log_share: float = 1.0
    ratio: float | None = None  # draw the log from a fully observed matrix
    exposure: str = "positive"
    clicks_only: bool = False  # the log is cut to its positives
    catalogue: bool = False  # even rows with labels are ranked in the whole catalogue
    log_alone: bool = False  # test rows are held out of the log too

    @property
    def validates_on_log(self) -> bool:
        return self.validation != "unbiased"

    def ranks_catalogue(self, dataset: Dataset, source: Interactions) -> bool:
        """For rows drawn from `source`. Positives alone have nothing else to be ranked against."""
        return self.catalogue or (self.clicks_only and (source is dataset.log or dataset.has_only_positives(source)))

    def tests_in_catalogue(self, dataset: Dataset) -> bool:
        return self.ranks_catalogue(dataset, dataset.log if dataset.is_log_alone else dataset.unbiased)

    def validation_source(self, dataset: Dataset) -> Interactions:
        return dataset.log if self.validates_on_log else dataset.validation or dataset.unbiased

    def log_size(self, dataset: Dataset) -> int:
        """Roughly: rows that are held out of it still count."""
        rows = dataset.log if self.ratio is None else dataset.unbiased
        count = np.count_nonzero(rows.labels > dataset.positive_above) if self.clicks_only else len(rows)
        return round(count * self.log_share * (self.ratio or 1))

    def budget_on(self, dataset: Dataset) -> float:
        return dataset.binary_budget if self.budget is None else self.budget


@dataclass(frozen=True, eq=False)
class Split:
    log: Interactions
    sample: Interactions | None
    validation: Interactions
    test: Interactions
    uniform: Interactions | None  # a test set that stays the same at every ratio
    users: Indices  # the dataset's index for each of this split's
    items: Indices
    label_range: tuple[float, float]
    positive_above: float
    user_features: Floats | None = None
    item_features: Floats | None = None
    propensities: Floats | None = None  # for each row of `log`
    log_test: Interactions | None = None  # test rows from the log; for a log alone they are `test` as well
    subsets: dict[str, Subset] = field(default_factory=dict)  # the test rows as they are scored
    selection: Subset = field(default=Subset(NO_ROWS))  # and the validation rows

    @cached_property
    def item_counts(self) -> Indices:
        return np.bincount(self.log.items, minlength=len(self.items))


def make_split(dataset: Dataset, spec: SplitSpec) -> Split:
    split = _from_log(dataset, spec) if spec.ratio is None else _from_full_matrix(dataset, spec, spec.ratio)
    log, sample, validation, log_test = split.log, None, split.validation, None
    if spec.clicks_only:
        log = log.where(log.labels > split.positive_above)
    logged = len(log)
    if spec.sampled:
        sample, validation = _divide(validation, len(validation) // 2, spec, _SAMPLE)
    if spec.validates_on_log or spec.matched:
        held_out, log = _divide(log, min(round(_HELD_OUT_LOG * len(log)), MOST_BUDGET_ROWS), spec, _HOLD_OUT)
        size = min(len(held_out), len(validation))
        validation = held_out if spec.validates_on_log else validation
        if spec.matched:
            validation, _ = _divide(validation, size, spec, _TRIM)
    if spec.log_alone:
        log_test, log = _divide(log, round(HELD_OUT_FOR_TESTS * logged), spec, _LOG_TEST)
    if spec.log_share < 1:
        log, _ = _divide(log, round(spec.log_share * len(log)), spec, _LOG_SHARE)
    test = log_test if log_test is not None and dataset.is_log_alone else split.test
    split = replace(split, log=log, sample=sample, validation=validation, test=test, log_test=log_test)
    split = _with_side_information(split, dataset, spec)
    return _with_subsets(_binarised(split) if spec.binarised else split, dataset, spec)


def _from_log(dataset: Dataset, spec: SplitSpec) -> Split:
    budget, test = dataset.validation, dataset.unbiased
    if budget is None:
        budget, test = _divide(test, min(round(spec.budget_on(dataset) * len(test)), MOST_BUDGET_ROWS), spec, _BUDGET)
    users, items = np.arange(dataset.n_users), np.arange(dataset.n_items)
    return Split(dataset.log, None, budget, test, None, users, items, dataset.label_range, dataset.positive_above)


def _from_full_matrix(dataset: Dataset, spec: SplitSpec, ratio: float) -> Split:
    users, user_of = _occurring(dataset.unbiased.users)
    items, item_of = _occurring(dataset.unbiased.items)
    cells = Interactions(user_of, item_of, dataset.unbiased.labels)
    uniform, rest = _divide(cells, round(_UNIFORM_TEST * len(cells)), spec, _UNIFORM)
    budget, rest = _divide(rest, min(round(_SPARSITY_BUDGET * len(cells)), MOST_BUDGET_ROWS), spec, _BUDGET)
    keys = exposure_keys(dataset, spec.exposure, items, rest.items, _stream(spec, _EXPOSURE))
    exposed = _smallest(keys, int(ratio * len(rest)))
    log, test = rest.where(exposed), rest.where(~exposed)
    return Split(log, None, budget, test, uniform, users, items, dataset.label_range, dataset.positive_above)


def _with_side_information(split: Split, dataset: Dataset, spec: SplitSpec) -> Split:
    propensities = None
    if dataset.propensities is not None and spec.ratio is None and len(split.log):
        kept = dataset.log.also_in(split.log)
        propensities = dataset.propensities[kept] * kept.mean()  # a row must be logged, and then kept
        propensities.flags.writeable = False
    return replace(
        split,
        user_features=_rows_of(dataset.user_features, split.users),
        item_features=_rows_of(dataset.item_features, split.items),
        propensities=propensities,
    )


def _with_subsets(split: Split, dataset: Dataset, spec: SplitSpec) -> Split:
    def subset(rows: Interactions, source: Interactions, *also_known: Interactions | None) -> Subset:
        if not spec.ranks_catalogue(dataset, source):
            return Subset(rows)
        known = split.log
        for each in filter(None, also_known):
            known = known.joined(each.where(each.labels > split.positive_above))
        return in_catalogue(rows, known, split.positive_above)

    selection = subset(split.validation, spec.validation_source(dataset), split.sample)
    if selection.unranked is not None:
        selection = for_few_users(selection, len(split.items), _stream(spec, _FEW_USERS))
    if spec.validation == "weighted-log":
        selection = weighted(selection, dataset, clicks_only=spec.clicks_only)

    subsets = {}
    if not dataset.is_log_alone:
        subsets["all"] = subset(split.test, dataset.unbiased, split.sample, split.validation)
    if split.uniform:
        subsets["uniform"] = subset(split.uniform, dataset.unbiased, split.sample, split.validation)
    if split.log_test is not None:
        held_out = subset(split.log_test, dataset.log, split.validation)
        subsets["all" if dataset.is_log_alone else "log"] = held_out
        subsets["weighted"] = weighted(held_out, dataset, clicks_only=spec.clicks_only)
    return replace(split, subsets=subsets, selection=selection)


def _rows_of(features: Floats | None, indices: Indices) -> Floats | None:
    if features is None:
        return None
    rows = features[indices]
    rows.flags.writeable = False
    return rows


def _binarised(split: Split) -> Split:
    above = split.positive_above
    return replace(
        split,
        log=split.log.binarised(above),
        sample=split.sample and split.sample.binarised(above),
        validation=split.validation.binarised(above),
        test=split.test.binarised(above),
        uniform=split.uniform and split.uniform.binarised(above),
        log_test=split.log_test and split.log_test.binarised(above),
        label_range=(0.0, 1.0),
        positive_above=0.5,
    )


def _divide(rows: Interactions, count: int, spec: SplitSpec, purpose: int) -> tuple[Interactions, Interactions]:
    """`count` rows drawn uniformly, and the rest. A smaller count draws a subset of a larger one's rows."""
    drawn = _smallest(_stream(spec, purpose).random(len(rows)), count)
    return rows.where(drawn), rows.where(~drawn)


def _smallest(keys: Floats, count: int) -> Mask:
    chosen = np.zeros(len(keys), dtype=bool)
    if count:
        chosen[np.argpartition(keys, count - 1)[:count]] = True
    return chosen


def _occurring(indices: Indices) -> tuple[Indices, Indices]:
    """The distinct indices, and each entry's position among them."""
    present = np.bincount(indices) > 0
    return np.flatnonzero(present), (present.cumsum() - 1)[indices]


def _stream(spec: SplitSpec, purpose: int) -> np.random.Generator:
    return np.random.default_rng([spec.split, purpose])
