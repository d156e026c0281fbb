"""Ranking the whole catalogue, holding test rows out of a log, and weighting them: against brute force."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from helpers import BUILT_IN, interactions, predicted, spec_of
from sklearn.metrics import mean_squared_error, ndcg_score, roc_auc_score

from mnar.bench.fitting.predict import predict_for_metric
from mnar.datasets.dataset import NO_ROWS
from mnar.datasets.sources.simulator import simulate
from mnar.studies import UserMetric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.log_alone import LogAlone, LogThenRandomRows
from mnar.studies.splitters.split import make_split

SHAPE = (40, 30)
DATA = simulate(*SHAPE, 500, 600).dataset
ALONE = replace(DATA, unbiased=NO_ROWS, propensities=None)
FROM_LOG = {"splitter": LogAlone(), "validation": "log"}


class Hits(UserMetric):
    name = "hits@K"

    def of_user(self, rows):
        return rows.top(self.k).positive.sum()


def dense(*parts):
    matrix = np.zeros(SHAPE)
    for rows in parts:
        matrix[rows.users, rows.items] = rows.labels
    return matrix


def pairs(rows):
    return set(zip(rows.users, rows.items, strict=True))


def value(metric, scores, split, subset="all"):
    metric = BUILT_IN.metric(metric) if isinstance(metric, str) else metric
    rows = predict_for_metric(
        metric, lambda users, items: scores[users, items], split, split.subsets[subset], Conventions()
    )
    assert metric.measure(rows).value == pytest.approx(metric.value(rows))
    return metric.value(rows)


def candidates(split, scores):
    """For each user with a test positive: the labels, scores and numbers of the known items not yet clicked."""
    is_known = np.isin(np.arange(SHAPE[1]), (split.log if "weighted" in split.subsets else DATA.log).items)
    for known, labels, row in zip(dense(split.log, split.validation.rows), dense(split.held_out), scores, strict=True):
        if labels[ranked := is_known & (known == 0)].any():
            yield labels[ranked], row[ranked], np.flatnonzero(ranked)


def test_methods_see_the_logs_positives_and_the_test_rows_are_those_of_binary():
    binary, implicit = (make_split(DATA, spec_of(name)) for name in ("binary", "implicit"))
    assert np.array_equal(dense(implicit.log), dense(binary.log)) and set(implicit.log.labels) == {1}
    assert pairs(implicit.test) == pairs(binary.test) and implicit.subsets["all"].unranked is None


@pytest.mark.parametrize(("seed", "k", "levels"), list(itertools.product(range(2), (1, 5, 50), (1, 4, 10**9))))
def test_the_catalogue_is_ranked_as_scikit_learn_ranks_it_ties_included(seed, k, levels, monkeypatch):
    monkeypatch.setattr("mnar.bench.fitting.predict._PAIRS_AT_ONCE", 100)
    monkeypatch.setattr("mnar.bench.fitting.predict._MOST_COUNTED", 2)
    split = make_split(DATA, spec_of("implicit", catalogue=True, number=seed))
    scores = np.random.default_rng(seed).integers(levels, size=SHAPE) * 1.0
    users = [(labels, row) for labels, row, _ in candidates(split, scores)]
    assert value(f"ndcg@{k}", scores, split) == pytest.approx(np.mean([ndcg_score([y], [s], k=k) for y, s in users]))
    assert value("gauc", scores, split) == pytest.approx(np.mean([roc_auc_score(y, s) for y, s in users]))
    hits = [sum(np.clip((k - (s > own).sum()) / (s == own).sum(), 0, 1) for own in s[y == 1]) for y, s in users]
    assert value(f"precision@{k}", scores, split) == pytest.approx(np.mean(hits) / k)
    assert value(f"recall@{k}", scores, split) == pytest.approx(np.mean(np.divide(hits, [y.sum() for y, _ in users])))


@pytest.mark.parametrize("seed", range(3))
def test_any_other_metric_gets_the_catalogue_as_rows(seed):
    split = make_split(DATA, spec_of("implicit", catalogue=True, number=seed))
    scores = np.random.default_rng(seed).random(SHAPE)
    labels, listed, _ = map(np.concatenate, zip(*candidates(split, scores), strict=True))
    assert value("auc", scores, split) == pytest.approx(roc_auc_score(labels, listed))
    assert value(Hits(3), scores, split) == pytest.approx(3 * value("precision@3", scores, split))
    assert value(Hits(3), 0 * scores, split) < 2.5 * 3 * value("precision@3", 0 * scores, split)  # no tie is a win


@pytest.mark.parametrize("protocol", ["binary", "rating", "implicit"])
def test_a_log_alone_is_divided_without_loss_or_overlap(protocol):
    split = make_split(ALONE, spec_of(protocol, **FROM_LOG))
    whole = DATA.log.where(DATA.log.labels > 3) if protocol == "implicit" else DATA.log
    parts = [pairs(rows) for rows in (split.log, split.validation.rows, split.held_out)]
    lost = pairs(whole) - set.union(*parts)  # a catalogue cannot validate on an item that has no training row
    assert all(protocol == "implicit" and item not in split.log.items for _, item in lost)
    assert sum(map(len, parts)) + len(lost) == len(whole)
    assert [len(part) / len(whole) for part in parts] == pytest.approx([0.7, 0.1, 0.2], abs=0.01)


def test_random_rows_have_no_part_in_a_study_of_the_log_alone():
    alone = make_split(ALONE, spec_of("binary", **FROM_LOG))
    with_random_rows = make_split(DATA, spec_of("binary", **FROM_LOG | {"splitter": LogThenRandomRows()}))
    assert pairs(alone.log) == pairs(with_random_rows.log) and pairs(alone.validation.rows) == pairs(
        with_random_rows.validation.rows
    )
    assert pairs(with_random_rows.subsets["log"].rows) == pairs(alone.test) and pairs(with_random_rows.test) == pairs(
        DATA.unbiased
    )


@pytest.mark.parametrize("has_own", [False, True])
def test_rows_are_weighted_by_their_own_propensities_or_else_by_popularity(has_own):
    random = np.random.default_rng(0)
    own, scores = random.uniform(0.05, 1, SHAPE), random.random(SHAPE)
    dataset = replace(ALONE, propensities=own[DATA.log.users, DATA.log.items]) if has_own else ALONE
    split = make_split(dataset, spec_of("binary", **FROM_LOG))
    test = split.test
    p = own[test.users, test.items] if has_own else np.bincount(DATA.log.items)[test.items]
    given = {"y_true": test.labels, "sample_weight": 1 / p}
    predictions = scores[test.users, test.items]
    assert value("mse", scores, split, "weighted") == pytest.approx(mean_squared_error(y_pred=predictions, **given))
    assert value("auc", scores, split, "weighted") == pytest.approx(roc_auc_score(y_score=predictions, **given))


def test_weighted_recall_of_clicks_is_yangs():
    split = make_split(ALONE, spec_of("implicit", **FROM_LOG))
    scores, p = np.random.default_rng(0).random(SHAPE), (dense(DATA.log) > 3).sum(0) ** 1.5
    recalls = [
        np.average((-row).argsort().argsort()[labels == 1] < 5, weights=1 / p[items[labels == 1]])
        for labels, row, items in candidates(split, scores)
    ]
    assert value("recall@5", scores, split, "weighted") == pytest.approx(np.mean(recalls))
    assert value("recall@5", scores, split) != pytest.approx(np.mean(recalls))


@pytest.mark.parametrize("metric", ["ndcg@2", "precision@2", "recall@2", "f1@2", "gauc", "auc", "mse", "mae"])
def test_equal_propensities_give_the_plain_score_and_unequal_ones_do_not(metric):
    random, metric = np.random.default_rng(0), BUILT_IN.metric(metric)
    rows = predicted(interactions(random.random(SHAPE) < 0.3), random.random(SHAPE).flatten().round(1))
    plain, equal = metric.measure(rows), metric.measure(replace(rows, weights=np.full(len(rows), 7.0)))
    assert equal.value == pytest.approx(plain.value) and np.allclose(equal.by_user, plain.by_user, equal_nan=True)
    assert metric.value(replace(rows, weights=random.uniform(1, 9, len(rows)))) != pytest.approx(plain.value)


@pytest.mark.parametrize("seed", range(5))
def test_a_weighted_row_is_ranked_as_so_many_copies_of_itself(seed):
    random, halves = np.random.default_rng(seed), np.array([1, 1, 1, 1, 2, 2, 3, 5])  # of a place, for each row
    labels, scores = random.integers(1, 6, (1, 8)), random.integers(5, size=8)
    rows = replace(predicted(interactions(labels), scores, (1, 5), 2), weights=halves * 0.3)
    ndcg, recall = BUILT_IN.metric("ndcg@3"), BUILT_IN.metric("recall@3")
    discounts = np.append(np.repeat(1 / np.log2([2, 3, 4]), 2), np.zeros(10))

    def in_order(values, by):
        means = [np.average(values[by == own], weights=halves[by == own]) for own in by]  # over the orders of a tie
        return np.repeat(means, halves)[np.argsort(-np.repeat(by, halves))]

    gains, positive = labels[0], labels[0] > 2
    assert ndcg.value(rows) == pytest.approx(in_order(gains, scores) @ discounts / (in_order(gains, gains) @ discounts))
    assert recall.value(rows) == pytest.approx(in_order(positive, scores)[:6].sum() / (halves @ positive))
    assert ndcg.value(replace(rows, predictions=rows.labels)) == pytest.approx(1)


def test_true_propensities_undo_the_logs_bias():
    simulation = simulate(600, 300, 40_000, 30_000)
    dataset = simulation.dataset
    split = make_split(
        replace(dataset, unbiased=NO_ROWS, propensities=simulation.propensities), spec_of("rating", **FROM_LOG)
    )
    fives, truth = np.full((600, 300), 5.0), (5 - dataset.unbiased.labels).mean()
    assert value("mae", fives, split, "weighted") == pytest.approx(truth, abs=0.06)
    assert value("mae", fives, split) < truth - 0.3
