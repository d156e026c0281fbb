"""Asking a trained method about held-out rows: for their predictions, or for their places in the whole catalogue."""

from collections.abc import Iterator
from dataclasses import fields, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.methods.method import Predictor, in_rows
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.discount import AmongSampledItems
from mnar.studies.metrics.predicted import Conventions, Predicted
from mnar.studies.splitters.split import Split
from mnar.studies.splitters.subsets import Subset

MOST_LISTED_ROWS = 20_000_000
_PAIRS_AT_ONCE = 2**20
_COMPARED_AT_ONCE = 2**16  # they then stay in a CPU's cache
_MOST_COUNTED = 12  # positives of a user. For more, one sort is quicker than a count for each


class BadPredictions(InputError):
    """Predictions that cannot be scored."""


def checked(predict: Predictor, users: Indices, items: Indices) -> Floats:
    return _sound(np.array(predict(users, items), dtype=np.float64), users.shape)


def in_own_unit(predict: Predictor, split: Split, users: Indices, items: Indices) -> Floats:
    return split.scale.to_own(checked(predict, users, items))


def _sound(predictions: Floats, shape: tuple[int, ...]) -> Floats:
    if predictions.shape != shape:
        raise BadPredictions(f"predict returned the wrong shape: {predictions.shape} instead of {shape}")
    if bad := np.count_nonzero(~np.isfinite(predictions)):
        raise BadPredictions(f"predict returned NaN or infinity for {bad:,} of {predictions.size:,} pairs")
    return predictions


def predict_test_rows(predict: Predictor, split: Split) -> dict[str, NDArray[Any]]:
    """By subset. One that is ranked in the catalogue has its places too. Stores hold these arrays."""
    distinct = {subset.rows: subset for subset in split.subsets.values()}
    answers = {rows: _answer(predict, split, subset, Conventions()) for rows, subset in distinct.items()}
    arrays: dict[str, NDArray[Any]] = {}
    for name, subset in split.subsets.items():
        arrays[name] = answers[subset.rows].predictions
        if (places := answers[subset.rows].places) is not None:
            arrays[f"{name}_places"] = places.astype(np.int32)
    return arrays


def rows_for(metric: Metric, predict: Predictor, split: Split, subset: Subset, conventions: Conventions) -> Predicted:
    """A subset's rows, in a form that this metric can read."""
    if not can_score(metric, subset):
        raise InputError(f"{metric.full_name} cannot weight these rows by their propensities.")
    if metric.reads_sampled_items:
        return _among_sampled_items(predict, split, conventions)
    if subset.unranked is None or metric.reads_places:
        return replace(_answer(predict, split, subset, conventions), weights=subset.weights)
    require_listable(metric, split, subset)
    return predicted(split, *_listed(predict, split, subset, metric.cutoff or len(split.items)), conventions)


def can_score(metric: Metric, subset: Subset) -> bool:
    """In a catalogue only the positives have weights, so they cannot be listed among other rows."""
    return subset.weights is None or (metric.weighs_rows and (subset.unranked is None or metric.reads_places))


def require_listable(metric: Metric, split: Split, subset: Subset) -> None:
    count = len(np.unique(subset.rows.users)) * min(metric.cutoff or len(split.items), len(split.items))
    if count > MOST_LISTED_ROWS:
        raise InputError(
            f"it would need {count:,} pairs of the catalogue as rows, and the limit is {MOST_LISTED_ROWS:,}. "
            "A metric with a cutoff needs only each user's top K, and gauc needs none."
        )


def predicted(split: Split, rows: Interactions, predictions: Floats, conventions: Conventions) -> Predicted:
    return Predicted(
        users=rows.users,
        items=rows.items,
        labels=rows.labels,
        predictions=predictions,
        label_range=split.label_range,
        positive_above=split.positive_above,
        n_users=len(split.users),
        item_counts=split.item_counts,
        conventions=conventions,
        standard_range=split.scale.standard,
    )


def _answer(predict: Predictor, split: Split, subset: Subset, conventions: Conventions) -> Predicted:
    rows = subset.rows
    if subset.unranked is None:
        return predicted(split, rows, in_own_unit(predict, split, rows.users, rows.items), conventions)
    predictions, places = np.empty(len(rows)), np.empty((len(rows), 3), dtype=np.int64)
    for own, scores in _catalogues(predict, split, subset):
        predictions[own] = scores[rows.items[own]]
        places[own, 2] = np.count_nonzero(scores > -np.inf)
        places[own, :2] = _above_and_tied(scores, predictions[own])
    return replace(predicted(split, rows, predictions, conventions), places=places)


def _above_and_tied(scores: Floats, own: Floats) -> Indices:
    """A line for each of `own`."""
    if len(own) <= _MOST_COUNTED:
        return np.array([(np.count_nonzero(scores > each), np.count_nonzero(scores == each)) for each in own])
    scores = np.sort(scores)
    not_above = scores.searchsorted(own, "right")
    return np.column_stack([len(scores) - not_above, not_above - scores.searchsorted(own)])


def _among_sampled_items(predict: Predictor, split: Split, conventions: Conventions) -> AmongSampledItems:
    """The validation rows."""
    sampled = split.sampled_items
    rows = _answer(predict, split, Subset(sampled.subset.rows), conventions)
    method = _owner(predict)
    grid = (method._predict_grid if method else partial(in_rows, predict))(sampled.users, sampled.items)
    scores = split.scale.to_own(_sound(np.asarray(grid, dtype=np.float64), sampled.is_logged.shape))
    scores = np.where(sampled.is_logged, np.inf, scores)
    by_item, halves = np.ascontiguousarray(scores.T), np.zeros(len(rows), np.uint8)  # twice the rivals fit a byte
    at_once = max(_COMPARED_AT_ONCE // len(rows), 1)
    for first in range(0, len(by_item), at_once):
        theirs = by_item[first : first + at_once].take(sampled.user_of_row, axis=1, mode="clip")
        for compare in (np.less, np.less_equal):
            halves += compare(theirs, rows.predictions).view(np.uint8).sum(0, dtype=np.uint8)
    outranked = np.divide(halves, 2 * sampled.counts, out=np.full(len(rows), 0.5), where=sampled.counts > 0)
    given = {each.name: getattr(rows, each.name) for each in fields(rows)}
    given["weights"] = sampled.subset.weights
    return AmongSampledItems(**given, outranked=outranked, list_length=sampled.list_length)


def _listed(predict: Predictor, split: Split, subset: Subset, depth: int) -> tuple[Interactions, Floats]:
    """Each user's top `depth` candidates and positives, as rows. All but the positives are worth nothing."""
    rows, tie_breaks, parts = subset.rows, np.random.default_rng(0), []
    for own, scores in _catalogues(predict, split, subset):
        lowest = np.partition(scores, -depth)[-depth] if depth < len(scores) else -np.inf
        tied = tie_breaks.permutation(np.flatnonzero((scores == lowest) & (scores > -np.inf)))
        top = np.append(np.flatnonzero(scores > lowest), tied)[:depth]
        scores[np.setdiff1d(tied, top)] = np.nextafter(lowest, -np.inf)  # a positive that lost the tie stays out
        items = np.union1d(top, rows.items[own])
        labels = np.full(len(items), split.scale.to_own(np.zeros(1)))
        labels[np.searchsorted(items, rows.items[own])] = rows.labels[own]
        parts.append((np.full(len(items), rows.users[own.start]), items, labels, scores[items]))
    users, items, labels, predictions = map(np.concatenate, zip(*parts, strict=True))
    return Interactions(users, items, labels), predictions


def _catalogues(predict: Predictor, split: Split, subset: Subset) -> Iterator[tuple[slice, Floats]]:
    """For one user after another: where their rows are, and all items' scores, with −∞ for those not ranked."""
    rows, unranked = subset.rows, subset.unranked
    assert unranked is not None and subset.is_candidate is not None
    no_candidates = np.flatnonzero(~subset.is_candidate)
    users, starts = np.unique(rows.users, return_index=True)
    own = map(slice, starts, np.append(starts[1:], len(rows)))
    known = map(slice, *(np.searchsorted(unranked.users, users, side) for side in ("left", "right")))
    for scores in map(split.scale.to_own, of_every_item(predict, users, len(split.items))):
        scores[no_candidates] = scores[unranked.items[next(known)]] = -np.inf
        yield next(own), scores


def of_every_item(predict: Predictor, users: Indices, n_items: int) -> Iterator[Floats]:
    """For one user after another, with only a few users' scores held at once."""
    for _, scores in in_blocks_of_users(predict, users, n_items):
        yield from scores


def in_blocks_of_users(predict: Predictor, users: Indices, n_items: int) -> Iterator[tuple[Indices, Floats]]:
    """Yield a few users at a time, with a row of every item's scores for each."""
    method, at_once = _owner(predict), max(_PAIRS_AT_ONCE // n_items, 1)
    for first in range(0, len(users), at_once):
        some = users[first : first + at_once]
        scores = method.predict_catalogue(some, n_items) if method else in_rows(predict, some, np.arange(n_items))
        yield some, _sound(np.array(scores, dtype=np.float64), (len(some), n_items))


def _owner(predict: Predictor) -> Method | None:
    """The method whose own `predict` this is. It may have a faster way to score whole rows."""
    method = getattr(predict, "__self__", None)
    return method if isinstance(method, Method) and predict == method.predict else None
