"""Scoring a final fit's predictions: in its worker when they are new, or later from the store."""

import math
from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.predict import MOST_LISTED_ROWS, can_score, in_blocks_of_users, predicted, rows_for
from mnar.bench.fitting.top import top_of_rows
from mnar.datasets.dataset import Indices, Interactions, Mask
from mnar.datasets.errors import InputError
from mnar.methods.method import Predictor
from mnar.reports.score import ByUser, Score
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions, Predicted
from mnar.studies.metrics.probes import Inspected, Inspection
from mnar.studies.splitters.split import MOST_TESTED_PAIRS, Split

Parts = Mapping[str, Callable[[Predicted], Mask]]


class Evaluation:
    def __init__(self, held_out: HeldOut, predictions: dict[str, NDArray[Any]]) -> None:
        self._held_out, self._predictions = held_out, predictions
        self._subsets: dict[Conventions, dict[str, Predicted]] = {}
        self._parts: dict[tuple[Conventions, str], dict[str, Predicted]] = {}

    def score(self, metric: Metric, conventions: Conventions) -> dict[str, Score]:
        """By subset."""
        subsets = self._subsets_under(conventions)
        subsets = {name: rows for name, rows in subsets.items() if rows.weights is None or metric.weighs_rows}
        scores = {rows: _score(metric, rows) for rows in dict.fromkeys(subsets.values())}
        return {name: scores[rows] for name, rows in subsets.items()}

    def score_parts(self, metric: Metric, conventions: Conventions, subset: str, parts: Parts) -> dict[str, Score]:
        """By the name of each part of a subset."""
        whole = self._subsets_under(conventions)[subset]
        if (conventions, subset) not in self._parts:
            self._parts[conventions, subset] = {name: whole.take(keep(whole)) for name, keep in parts.items()}
        can_score = whole.weights is None or metric.weighs_rows
        found = self._parts[conventions, subset].items()
        return {name: _score(metric, rows) if len(rows) and can_score else Score(None) for name, rows in found}

    def probe(self, metric: Metric, inspection: Inspection) -> dict[str, Score]:
        rows = self._subsets_under(Conventions())["all"]
        inspected = Inspected(**{each.name: getattr(rows, each.name) for each in fields(rows)}, inspection=inspection)
        return {"all": _score(metric, inspected)}

    def _subsets_under(self, conventions: Conventions) -> dict[str, Predicted]:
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


def score_by_asking(metric: Metric, conventions: Conventions, predict: Predictor, split: Split) -> dict[str, Score]:
    """By subset, for a metric that needs a catalogue listed as rows. Those are too many to store."""
    subsets = {name: each for name, each in split.with_unseen.items() if each.rows and can_score(metric, each)}
    distinct = dict.fromkeys(subsets.values())
    scores = {each: _score(metric, rows_for(metric, predict, split, each, conventions)) for each in distinct}
    return {name: scores[each] for name, each in subsets.items()}


def score_top_lists(metric: Metric, lists: Predicted, split: Split) -> dict[str, Score]:
    """Score the users' top lists. They do not depend on the test rows, so each subset gets the same score."""
    return dict.fromkeys((name for name in split.with_unseen if name != "weighted"), _score(metric, lists))


def scores_of_estimates(truth: float, estimates: Mapping[str, list[float]]) -> dict[str, Score]:
    """By subset. The logs that gave the estimates stand in the place of users."""
    scores = {"all": Score(truth)}
    for subset, values in estimates.items():
        by_log = ByUser(np.arange(len(values)), np.array(values), np.ones(len(values)))
        scores[subset] = Score(float(np.mean(values)), by_log.packed())
    return scores


def _score(metric: Metric, rows: Predicted) -> Score:
    measured = metric.measure(rows)
    if math.isinf(measured.value):
        raise ValueError(f"{metric.full_name} came out infinite")
    value = None if math.isnan(measured.value) else measured.value
    if measured.by_user is None or measured.weights is None:
        return Score(value)
    return Score(value, ByUser(rows.users[rows.starts], measured.by_user, measured.weights).packed())


def top_lists(predict: Predictor, split: Split, k: int) -> Predicted:
    """Each user's `k` best items among those that are not in the user's training rows. Their labels are NaN."""
    log, parts = split.log, []
    for users, scores in in_blocks_of_users(predict, listed_users(split, k), len(split.items)):
        rows = slice(*np.searchsorted(log.users, [users[0], users[-1] + 1]))
        is_listed = np.isin(log.users[rows], users)
        scores[np.searchsorted(users, log.users[rows][is_listed]), log.items[rows][is_listed]] = -np.inf
        places, items = top_of_rows(scores, min(k, len(split.items)))
        parts.append((users[places], items, scores[places, items]))
    users, items, scores = map(np.concatenate, zip(*parts, strict=True))
    unlabelled = Interactions(users, items, np.full(len(users), np.nan))
    return predicted(split, unlabelled, split.scale.to_own(scores), Conventions())


def listed_users(split: Split, k: int) -> Indices:
    """The users who have training rows; or a fixed sample of them, where ranking for all would take too long."""
    users, n_items = np.unique(split.log.users), len(split.items)
    users = np.sort(np.random.default_rng(0).permutation(users)[: max(MOST_TESTED_PAIRS // n_items, 1000)])
    if (count := len(users) * min(k, n_items)) > MOST_LISTED_ROWS:
        raise InputError(f"it would list {count:,} pairs, and the limit is {MOST_LISTED_ROWS:,}. Take a smaller K.")
    return users
