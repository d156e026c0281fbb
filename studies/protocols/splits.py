"""Dividing a dataset into what a method trains on, what selects it, and what judges it."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions, Mask
from mnar.studies.protocols.exposure import exposure_keys

RATING_BUDGET = 0.1
MOST_BUDGET_ROWS = 100_000
_HELD_OUT_LOG = 0.1
_UNIFORM_TEST, _SPARSITY_BUDGET = 0.1, 0.02
# Each draw has its own random stream, so that no option moves another's rows.
_BUDGET, _SAMPLE, _HOLD_OUT, _LOG_SHARE, _EXPOSURE, _TRIM, _UNIFORM = range(7)


@dataclass(frozen=True)
class SplitSpec:
    """Everything that decides a split, given the dataset. No label of an unbiased row takes part."""

    protocol: str
    split: int = 0
    validation: str = "unbiased"  # or "log"
    matched: bool = False  # the same training rows, and as many validation rows, for both kinds of validation
    sampled: bool = False  # half of the unbiased budget is a training sample
    log_share: float = 1.0
    ratio: float | None = None  # draw the log from a fully observed matrix
    exposure: str = "positive"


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


def make_split(dataset: Dataset, view: SplitSpec) -> Split:
    split = _from_log(dataset, view) if view.ratio is None else _from_full_matrix(dataset, view, view.ratio)
    log, sample, validation = split.log, None, split.validation
    if view.sampled:
        sample, validation = _divide(validation, len(validation) // 2, view, _SAMPLE)
    if view.validation == "log" or view.matched:
        held_out, log = _divide(log, min(round(_HELD_OUT_LOG * len(log)), MOST_BUDGET_ROWS), view, _HOLD_OUT)
        size = min(len(held_out), len(validation))
        validation = held_out if view.validation == "log" else validation
        if view.matched:
            validation, _ = _divide(validation, size, view, _TRIM)
    if view.log_share < 1:
        log, _ = _divide(log, round(view.log_share * len(log)), view, _LOG_SHARE)
    split = replace(split, log=log, sample=sample, validation=validation)
    return _binarised(split) if view.protocol == "binary" else split


def _from_log(dataset: Dataset, view: SplitSpec) -> Split:
    budget, test = dataset.validation, dataset.unbiased
    if budget is None:
        share = dataset.binary_budget if view.protocol == "binary" else RATING_BUDGET
        budget, test = _divide(test, min(round(share * len(test)), MOST_BUDGET_ROWS), view, _BUDGET)
    users, items = np.arange(dataset.n_users), np.arange(dataset.n_items)
    return Split(dataset.log, None, budget, test, None, users, items, dataset.label_range, dataset.positive_above)


def _from_full_matrix(dataset: Dataset, view: SplitSpec, ratio: float) -> Split:
    users, user_of = _occurring(dataset.unbiased.users)
    items, item_of = _occurring(dataset.unbiased.items)
    cells = Interactions(user_of, item_of, dataset.unbiased.labels)
    uniform, rest = _divide(cells, round(_UNIFORM_TEST * len(cells)), view, _UNIFORM)
    budget, rest = _divide(rest, min(round(_SPARSITY_BUDGET * len(cells)), MOST_BUDGET_ROWS), view, _BUDGET)
    keys = exposure_keys(dataset, view.exposure, items, rest.items, _stream(view, _EXPOSURE))
    exposed = _smallest(keys, int(ratio * len(rest)))
    log, test = rest.where(exposed), rest.where(~exposed)
    return Split(log, None, budget, test, uniform, users, items, dataset.label_range, dataset.positive_above)


def _binarised(split: Split) -> Split:
    above = split.positive_above
    return replace(
        split,
        log=split.log.binarised(above),
        sample=split.sample and split.sample.binarised(above),
        validation=split.validation.binarised(above),
        test=split.test.binarised(above),
        uniform=split.uniform and split.uniform.binarised(above),
        label_range=(0.0, 1.0),
        positive_above=0.5,
    )


def _divide(rows: Interactions, count: int, view: SplitSpec, purpose: int) -> tuple[Interactions, Interactions]:
    """`count` rows drawn uniformly, and the rest. A smaller count draws a subset of a larger one's rows."""
    drawn = _smallest(_stream(view, purpose).random(len(rows)), count)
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


def _stream(view: SplitSpec, purpose: int) -> np.random.Generator:
    return np.random.default_rng([view.split, purpose])
