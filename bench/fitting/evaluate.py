"""Scores a final fit on its test rows, in the worker that trained it or later from its stored predictions."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.predict import (
    MOST_LISTED_ROWS,
    can_score,
    fields_of,
    join_predictions,
    predict_for_metric,
    scores_in_user_blocks,
)
from mnar.bench.fitting.top import top_of_rows
from mnar.datasets.dataset import Indices, Interactions, Mask
from mnar.datasets.errors import InputError
from mnar.methods.method import Predictor
from mnar.reports.score import ByUser, Score
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions, Predicted
from mnar.studies.metrics.probes import Inspected, Inspection
from mnar.studies.splitters.split import MOST_TESTED_PAIRS, Split

Parts = Mapping[str, Callable[[Predicted], Mask]]  # for each part of a subset, the function that picks its rows


class Evaluation:
    """One fit's predictions joined to their test rows, ready for any number of metrics to score."""

    def __init__(self, held_out: HeldOut, predictions: dict[str, NDArray[Any]]) -> None:
        """`predictions` holds the arrays that `predict_test_rows` returns."""
        self._held_out = held_out
        self._predictions = predictions
        self._subsets: dict[Conventions, dict[str, Predicted]] = {}
        self._parts: dict[tuple[Conventions, str], dict[str, Predicted]] = {}

    def score(self, metric: Metric, conventions: Conventions) -> dict[str, Score]:
        """Return a metric's score on each named subset of the test rows, such as "all" or "unseen".

        A weighted subset is left out if the metric cannot weight rows.
        """
        subsets = self._subsets_under(conventions)
        subsets = {name: rows for name, rows in subsets.items() if rows.weights is None or metric.weighs_rows}
        scores = {rows: _score(metric, rows) for rows in dict.fromkeys(subsets.values())}  # shared rows are scored once
        return {name: scores[rows] for name, rows in subsets.items()}

    def score_parts(self, metric: Metric, conventions: Conventions, subset: str, parts: Parts) -> dict[str, Score]:
        """Return a metric's score on each slice of one subset of the test rows. `parts` has each slice's row filter.

        A score has no value if its part is empty, or has weights that the metric cannot use. The parts' rows are
        picked once and kept, so every call for one subset must give the same `parts`.
        """
        whole = self._subsets_under(conventions)[subset]
        if (conventions, subset) not in self._parts:
            self._parts[conventions, subset] = {name: whole.take(keep(whole)) for name, keep in parts.items()}
        is_scorable = whole.weights is None or metric.weighs_rows
        return {
            name: _score(metric, rows) if len(rows) and is_scorable else Score(None)
            for name, rows in self._parts[conventions, subset].items()
        }

    def probe(self, metric: Metric, inspection: Inspection) -> dict[str, Score]:
        """Score a metric that inspects the trained model itself, and return the score under the single key "all"."""
        rows = self._subsets_under(Conventions())["all"]
        inspected = Inspected(**fields_of(rows), inspection=inspection)
        return {"all": _score(metric, inspected)}

    def _subsets_under(self, conventions: Conventions) -> dict[str, Predicted]:
        """Return the test rows joined to their predictions, by subset, cached for these metric conventions.

        The subset "unseen" is added if any test row is not in the log.
        """
        if conventions not in self._subsets:
            held_out = self._held_out
            subsets = {
                name: Predicted(
                    users=rows.users,
                    items=rows.items,
                    labels=rows.labels,
                    predictions=self._predictions[name],
                    label_range=held_out.label_range,
                    positive_above=held_out.positive_above,
                    n_users=len(held_out.user_ids),
                    item_counts=held_out.item_counts,
                    conventions=conventions,
                    weights=held_out.weights.get(name),
                    places=self._predictions.get(f"{name}_places"),
                    standard_range=held_out.standard_range,
                )
                for name, rows in held_out.rows.items()
            }
            if held_out.unseen.all():
                subsets["unseen"] = subsets["all"]
            elif held_out.unseen.any():
                subsets["unseen"] = subsets["all"].take(held_out.unseen)
            self._subsets[conventions] = subsets
        return self._subsets[conventions]


def score_with_model(metric: Metric, conventions: Conventions, predict: Predictor, split: Split) -> dict[str, Score]:
    """Return a metric's score on each subset of the test rows, predicting afresh with the trained model.

    This is for a metric that needs the catalogue listed as rows, which are too many to store.
    """
    subsets = {
        name: subset for name, subset in split.subsets_with_unseen.items() if subset.rows and can_score(metric, subset)
    }
    distinct = dict.fromkeys(subsets.values())
    scores = {
        subset: _score(metric, predict_for_metric(metric, predict, split, subset, conventions)) for subset in distinct
    }
    return {name: scores[subset] for name, subset in subsets.items()}


def score_top_lists(metric: Metric, lists: Predicted, split: Split) -> dict[str, Score]:
    """Score the users' top-k recommendation lists, and repeat that score for each subset of the test rows.

    The lists do not depend on the test rows. The subset "weighted" gets no score.
    """
    return dict.fromkeys((name for name in split.subsets_with_unseen if name != "weighted"), _score(metric, lists))


def scores_of_estimates(truth: float, estimates: Mapping[str, list[float]]) -> dict[str, Score]:
    """Pack a model's true loss and its estimates as scores: the truth under "all", and each estimator's mean by name.

    Each estimate comes from one freshly drawn log. Those logs take the place of users in the score's breakdown.
    """
    scores = {"all": Score(truth)}
    for subset, values in estimates.items():
        by_log = ByUser(np.arange(len(values)), np.array(values), np.ones(len(values)))
        scores[subset] = Score(float(np.mean(values)), by_log.packed())
    return scores


def _score(metric: Metric, rows: Predicted) -> Score:
    """Compute a metric on predicted rows, with its per-user values if it has any.

    A NaN gives a score without a value, and infinity raises.
    """
    measured = metric.measure(rows)
    if math.isinf(measured.value):
        raise ValueError(f"{metric.full_name} came out infinite")
    value = None if math.isnan(measured.value) else measured.value
    if measured.by_user is None or measured.weights is None:
        return Score(value)
    return Score(value, ByUser(rows.users[rows.starts], measured.by_user, measured.weights).packed())


def top_lists(predict: Predictor, split: Split, k: int) -> Predicted:
    """Return each user's `k` highest-scoring items outside their training rows, as rows whose labels are NaN."""
    log = split.log
    parts = []
    for users, scores in scores_in_user_blocks(predict, users_with_top_lists(split, k), len(split.items)):
        # The log is sorted by user, so this slice holds all the training rows of this block's users.
        span = slice(*np.searchsorted(log.users, [users[0], users[-1] + 1]))
        is_listed = np.isin(log.users[span], users)
        scores[np.searchsorted(users, log.users[span][is_listed]), log.items[span][is_listed]] = -np.inf
        rows, items = top_of_rows(scores, min(k, len(split.items)))
        parts.append((users[rows], items, scores[rows, items]))
    users, items, scores = map(np.concatenate, zip(*parts, strict=True))
    unlabelled = Interactions(users, items, np.full(len(users), np.nan))
    return join_predictions(split, unlabelled, split.scale.to_own(scores), Conventions())


def users_with_top_lists(split: Split, k: int) -> Indices:
    """Return the users to make top-k recommendations for: all with training rows, or a fixed sample if too many.

    Refuse a `k` whose lists would hold more than `MOST_LISTED_ROWS` pairs.
    """
    n_items = len(split.items)
    most_users = max(MOST_TESTED_PAIRS // n_items, 1000)
    users = np.sort(np.random.default_rng(0).permutation(np.unique(split.log.users))[:most_users])
    count = len(users) * min(k, n_items)
    if count > MOST_LISTED_ROWS:
        raise InputError(f"it would list {count:,} pairs, and the limit is {MOST_LISTED_ROWS:,}. Take a smaller K.")
    return users
