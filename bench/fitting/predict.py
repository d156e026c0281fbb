"""Asks a trained method for its predictions on held-out rows, and puts them in the form that a metric reads.

Where rows are ranked in the whole catalogue, each also gets its places: how many of its user's candidate items are
predicted higher, how many tie with it, and how many there are in all.
"""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.datasets.dataset import Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.methods.method import Predictor, predict_as_matrix
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.discount import AmongSampledItems
from mnar.studies.metrics.predicted import Conventions, Predicted
from mnar.studies.splitters.split import Split
from mnar.studies.splitters.subsets import Subset

MOST_LISTED_ROWS = 20_000_000
_PAIRS_AT_ONCE = 2**20
_COMPARED_AT_ONCE = 2**16  # this many scores stay in a CPU's cache
_MOST_COUNTED = 12  # for a user with more positives than this, one sort is quicker than a count for each


class BadPredictions(InputError):
    """The error for predictions that cannot be scored. In a run, it marks the fit as diverged."""


def checked_predictions(predict: Predictor, users: Indices, items: Indices) -> Floats:
    """Return the predictions for these pairs as floats. Refuse a wrong shape, NaN or infinity."""
    return _require_scorable(np.array(predict(users, items), dtype=np.float64), users.shape)


def predict_in_own_unit(predict: Predictor, split: Split, users: Indices, items: Indices) -> Floats:
    """Predict these user-item pairs, and convert from the scale that methods train on to the dataset's label scale.

    The predictions are checked as in `checked_predictions`.
    """
    return split.scale.to_own(checked_predictions(predict, users, items))


def _require_scorable(predictions: Floats, shape: tuple[int, ...]) -> Floats:
    """Return the predictions unchanged, or raise `BadPredictions` unless they are finite and have this shape."""
    if predictions.shape != shape:
        raise BadPredictions(f"predict returned the wrong shape: {predictions.shape} instead of {shape}")
    if bad := np.count_nonzero(~np.isfinite(predictions)):
        raise BadPredictions(f"predict returned NaN or infinity for {bad:,} of {predictions.size:,} pairs")
    return predictions


def predict_test_rows(predict: Predictor, split: Split) -> dict[str, NDArray[Any]]:
    """Predict the test rows, and return an array of predictions for each named subset of them, ready for storing.

    A subset that is ranked in the catalogue also has its places, under "<name>_places".
    """
    distinct = {subset.rows: subset for subset in split.subsets.values()}
    by_rows = {rows: _predict_subset(predict, split, subset, Conventions()) for rows, subset in distinct.items()}
    arrays: dict[str, NDArray[Any]] = {}
    for name, subset in split.subsets.items():
        arrays[name] = by_rows[subset.rows].predictions
        places = by_rows[subset.rows].places
        if places is not None:
            arrays[f"{name}_places"] = places.astype(np.int32)
    return arrays


def predict_for_metric(
    metric: Metric, predict: Predictor, split: Split, subset: Subset, conventions: Conventions
) -> Predicted:
    """Predict a subset of the validation or test rows, adding any ranks or top items that this metric needs."""
    if not can_score(metric, subset):
        raise InputError(f"{metric.full_name} cannot weight these rows by their propensities.")
    if metric.reads_sampled_items:
        return _rank_among_sampled_items(predict, split, conventions)
    if subset.unranked is None or metric.reads_places:
        return replace(_predict_subset(predict, split, subset, conventions), weights=subset.weights)
    require_listable(metric, split, subset)
    rows, predictions = _top_items_as_rows(predict, split, subset, depth=metric.cutoff or len(split.items))
    return join_predictions(split, rows, predictions, conventions)


def can_score(metric: Metric, subset: Subset) -> bool:
    """Whether a metric can score these held-out rows: always, unless they have propensity weights that it cannot use.

    The metric must then weight rows. In a catalogue it must also read places, because only the positives have
    weights there, and so they cannot be listed among other rows.
    """
    return subset.weights is None or (metric.weighs_rows and (subset.unranked is None or metric.reads_places))


def require_listable(metric: Metric, split: Split, subset: Subset) -> None:
    """Raise an error if a full-catalogue metric would need more user-item pairs in memory than the limit allows."""
    count = len(np.unique(subset.rows.users)) * min(metric.cutoff or len(split.items), len(split.items))
    if count > MOST_LISTED_ROWS:
        raise InputError(
            f"it would need {count:,} pairs of the catalogue as rows, and the limit is {MOST_LISTED_ROWS:,}. "
            "A metric with a cutoff needs only each user's top K, and gauc needs none."
        )


def join_predictions(split: Split, rows: Interactions, predictions: Floats, conventions: Conventions) -> Predicted:
    """Bundle held-out rows, their predictions and the split's label range and counts into the input of a metric."""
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


def fields_of(rows: Predicted) -> dict[str, Any]:
    """Return the dataclass fields of `rows` as a dict, without copying them, for building a `Predicted` subclass."""
    return {field.name: getattr(rows, field.name) for field in fields(rows)}


def _predict_subset(predict: Predictor, split: Split, subset: Subset, conventions: Conventions) -> Predicted:
    """Predict a subset of held-out rows and, under full-catalogue ranking, find each row's rank among the items."""
    rows = subset.rows
    if subset.unranked is None:
        return join_predictions(split, rows, predict_in_own_unit(predict, split, rows.users, rows.items), conventions)
    predictions = np.empty(len(rows))
    places = np.empty((len(rows), 3), dtype=np.int64)
    for of_user, scores in _catalogue_scores_by_user(predict, split, subset):
        predictions[of_user] = scores[rows.items[of_user]]
        places[of_user, 2] = np.count_nonzero(scores > -np.inf)
        places[of_user, :2] = _count_above_and_tied(scores, predictions[of_user])
    return replace(join_predictions(split, rows, predictions, conventions), places=places)


def _count_above_and_tied(scores: Floats, values: Floats) -> Indices:
    """For each of `values`, count the `scores` that are above it and those that equal it, as two columns."""
    if len(values) <= _MOST_COUNTED:
        return np.array([(np.count_nonzero(scores > value), np.count_nonzero(scores == value)) for value in values])
    scores = np.sort(scores)
    not_above = scores.searchsorted(values, "right")
    return np.column_stack([len(scores) - not_above, not_above - scores.searchsorted(values)])


def _rank_among_sampled_items(predict: Predictor, split: Split, conventions: Conventions) -> AmongSampledItems:
    """Predict the validation rows, and find for each the share of a fixed item sample that its user scores lower."""
    sampled = split.sampled_items
    rows = _predict_subset(predict, split, Subset(sampled.subset.rows), conventions)
    method = _method_of(predict)
    if method:
        grid = method._predict_grid(sampled.users, sampled.items)
    else:
        grid = predict_as_matrix(predict, sampled.users, sampled.items)
    scores = split.scale.to_own(_require_scorable(np.asarray(grid, dtype=np.float64), sampled.is_logged.shape))
    scores = np.where(sampled.is_logged, np.inf, scores)  # a pair of the log is never counted as outranked
    halves = _count_outranked_in_halves(scores, sampled.user_of_row, rows.predictions)
    outranked = np.divide(halves, 2 * sampled.counts, out=np.full(len(rows), 0.5), where=sampled.counts > 0)
    weighted_rows: dict[str, Any] = fields_of(rows) | {"weights": sampled.subset.weights}
    return AmongSampledItems(**weighted_rows, outranked=outranked, list_length=sampled.list_length)


def _count_outranked_in_halves(scores: Floats, user_of_row: Indices, predictions: Floats) -> NDArray[np.uint8]:
    """For each validation row, count its user's sampled items that score lower, in halves: 2 if lower, 1 if tied.

    `scores` is users × sampled items. There are at most 127 of those items, so each count fits in a byte.
    """
    by_item = np.ascontiguousarray(scores.T)
    halves = np.zeros(len(predictions), np.uint8)
    at_once = max(_COMPARED_AT_ONCE // len(predictions), 1)
    for first in range(0, len(by_item), at_once):
        by_item_and_row = by_item[first : first + at_once].take(user_of_row, axis=1, mode="clip")
        for compare in (np.less, np.less_equal):
            halves += compare(by_item_and_row, predictions).view(np.uint8).sum(0, dtype=np.uint8)
    return halves


def _top_items_as_rows(predict: Predictor, split: Split, subset: Subset, depth: int) -> tuple[Interactions, Floats]:
    """Return labelled rows for each user's `depth` top-scoring items and held-out positives, and their predictions.

    Every row but the positives is labelled with the standard scale's 0, and so has no gain.
    """
    rows = subset.rows
    tie_breaks = np.random.default_rng(0)
    parts = []
    for of_user, scores in _catalogue_scores_by_user(predict, split, subset):
        lowest = np.partition(scores, -depth)[-depth] if depth < len(scores) else -np.inf
        tied = tie_breaks.permutation(np.flatnonzero((scores == lowest) & (scores > -np.inf)))
        top = np.append(np.flatnonzero(scores > lowest), tied)[:depth]
        scores[np.setdiff1d(tied, top)] = np.nextafter(lowest, -np.inf)  # a positive that lost the tie stays out
        items = np.union1d(top, rows.items[of_user])
        labels = np.full(len(items), split.scale.to_own(np.zeros(1)))
        labels[np.searchsorted(items, rows.items[of_user])] = rows.labels[of_user]
        parts.append((np.full(len(items), rows.users[of_user.start]), items, labels, scores[items]))
    users, items, labels, predictions = map(np.concatenate, zip(*parts, strict=True))
    return Interactions(users, items, labels), predictions


def _catalogue_scores_by_user(predict: Predictor, split: Split, subset: Subset) -> Iterator[tuple[slice, Floats]]:
    """Yield, user by user, the index range of their held-out rows in `subset` and their scores for every item.

    An item that is not ranked for that user has the score −∞.
    """
    rows, unranked = subset.rows, subset.unranked
    assert unranked is not None and subset.is_candidate is not None
    not_candidates = np.flatnonzero(~subset.is_candidate)
    users, starts = np.unique(rows.users, return_index=True)
    row_slices = map(slice, starts, np.append(starts[1:], len(rows)))
    unranked_starts = np.searchsorted(unranked.users, users, "left")
    unranked_slices = map(slice, unranked_starts, np.searchsorted(unranked.users, users, "right"))
    all_scores = map(split.scale.to_own, scores_of_every_item(predict, users, len(split.items)))
    for scores, of_user, unranked_of_user in zip(all_scores, row_slices, unranked_slices, strict=True):
        scores[not_candidates] = -np.inf
        scores[unranked.items[unranked_of_user]] = -np.inf
        yield of_user, scores


def scores_of_every_item(predict: Predictor, users: Indices, n_items: int) -> Iterator[Floats]:
    """Yield each user's scores for every item. Only a few users' scores are held in memory at once."""
    for _, scores in scores_in_user_blocks(predict, users, n_items):
        yield from scores


def scores_in_user_blocks(predict: Predictor, users: Indices, n_items: int) -> Iterator[tuple[Indices, Floats]]:
    """Score the whole catalogue for a few users at a time, and yield (those users, their users × items scores)."""
    method = _method_of(predict)
    at_once = max(_PAIRS_AT_ONCE // n_items, 1)
    for first in range(0, len(users), at_once):
        block = users[first : first + at_once]
        scores = (
            method.predict_catalogue(block, n_items)
            if method
            else predict_as_matrix(predict, block, np.arange(n_items))
        )
        yield block, _require_scorable(np.array(scores, dtype=np.float64), (len(block), n_items))


def _method_of(predict: Predictor) -> Method | None:
    """Return the `Method` object that `predict` is bound to, or None if it is any other function.

    That method may have a faster way to score many items.
    """
    method = getattr(predict, "__self__", None)
    return method if isinstance(method, Method) and predict == method.predict else None
