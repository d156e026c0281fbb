"""Dividing the random rows into validation and test rows, and drawing logs from a full matrix."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import interactions, lacking, spec_of

from mnar.datasets.catalog import Catalog
from mnar.datasets.dataset import Dataset, numbered_ids
from mnar.studies.protocols.base import RATING
from mnar.studies.splitters.full_matrix import FullMatrix
from mnar.studies.splitters.split import make_split
from mnar.studies.usable import require_usable


def pairs(rows):
    return set(zip(rows.users.tolist(), rows.items.tolist(), strict=True))


@pytest.mark.parametrize(("protocol", "validation_rows"), [("binary", 928), ("rating", 464)])
def test_every_method_gets_the_same_validation_and_test_rows(coat, protocol, validation_rows):
    plain, sampled = (
        make_split(coat, spec_of(protocol, with_sample=flag, unseen_only=False)) for flag in (False, True)
    )
    assert (len(plain.log), len(plain.validation.rows), len(sampled.sample), plain.sample) == (
        6960,
        validation_rows,
        validation_rows // 2,
        None,
    )
    assert pairs(plain.test) == pairs(sampled.test) == pairs(coat.unbiased) - pairs(plain.validation.rows)
    assert pairs(sampled.validation.rows) == pairs(plain.validation.rows) - pairs(sampled.sample)
    assert pairs(make_split(coat, spec_of(protocol, number=1)).test) != pairs(plain.test)
    assert set(plain.log.labels) == ({0, 1} if protocol == "binary" else {1, 2, 3, 4, 5})


@pytest.mark.parametrize("with_sample", [False, True])
def test_validation_leaves_out_the_pairs_of_the_log_and_nothing_else_moves(coat, with_sample):
    whole, unseen = (make_split(coat, spec_of("binary", with_sample=with_sample, unseen_only=flag)) for flag in (0, 1))
    assert (
        pairs(unseen.validation.rows) == pairs(whole.validation.rows) - pairs(coat.log) != pairs(whole.validation.rows)
    )
    assert pairs(unseen.subsets_with_unseen["unseen"].rows) == pairs(whole.test) - pairs(coat.log)
    assert pairs(unseen.test) == pairs(whole.test) and (not with_sample or pairs(unseen.sample) == pairs(whole.sample))


def test_the_validation_rows_are_capped_and_a_validation_file_replaces_them(coat, monkeypatch):
    monkeypatch.setattr("mnar.studies.splitters.random_rows.MOST_VALIDATION_ROWS", 100)
    assert len(make_split(coat, spec_of("binary", unseen_only=False)).validation.rows) == 100
    split = make_split(replace(coat, validation=coat.log), spec_of("rating", unseen_only=False))
    assert (split.validation.rows, split.test) == (coat.log, coat.unbiased)


@pytest.mark.parametrize(("protocol", "rows"), [("binary", 696), ("rating", 426)])
def test_both_arms_of_tuning_data_differ_only_in_their_validation_rows(coat, protocol, rows):
    unbiased, biased = (
        make_split(coat, spec_of(protocol, validation=source, matched=True)) for source in ("unbiased", "log")
    )
    assert pairs(unbiased.log) == pairs(biased.log) and len(biased.log) == 6264
    assert pairs(unbiased.test) == pairs(biased.test)
    assert len(unbiased.validation.rows) == len(biased.validation.rows) == rows
    assert pairs(biased.validation.rows) <= pairs(coat.log) - pairs(biased.log)


def test_shares_of_the_log_are_nested(coat):
    logs = [pairs(make_split(coat, spec_of("binary", log_share=share)).log) for share in (0.25, 0.5, 1)]
    assert [len(log) for log in logs] == [1740, 3480, 6960]
    assert logs[0] < logs[1] < logs[2]


def full_matrix():
    """Item i has i likes in the log, and 100 − i rows in all. The block lacks the first user and item."""
    users, items = np.indices((3001, 21))
    log = interactions(users < items, (users < items) | ((users >= 100) & (users < 200 - 2 * items)))
    block = interactions((users + items) % 2, (users > 0) & (items > 0))
    return Dataset("full", log, block, numbered_ids(3001), numbered_ids(21), (0, 1), 0, fully_observed=True)


def test_sparsity_logs_are_nested_and_its_sets_disjoint():
    splits = [
        make_split(full_matrix(), spec_of("rating", splitter=FullMatrix(ratio, "positive")))
        for ratio in (0.1, 0.5, 0.9)
    ]
    assert pairs(splits[0].log) < pairs(splits[1].log) < pairs(splits[2].log)
    for split, logged in zip(splits, (5280, 26_400, 47_520), strict=True):
        parts = [pairs(rows) for rows in (split.log, split.subsets["uniform"].rows, split.validation.rows, split.test)]
        assert [len(part) for part in parts[:3]] == [logged, 6000, 1200]
        assert sum(map(len, parts)) == len(set().union(*parts)) == 60_000
        assert parts[1:3] == [pairs(splits[0].subsets["uniform"].rows), pairs(splits[0].validation.rows)]
        assert (split.users[0], len(split.users), len(split.items)) == (1, 3000, 20)
        assert np.array_equal(split.log.labels, (split.users[split.log.users] + split.items[split.log.items]) % 2)


@pytest.mark.parametrize(
    ("rule", "weights"),
    [("positive", np.arange(1, 21)), ("popularity", np.arange(1, 21) ** -0.5), ("uniform", np.ones(20))],
)
def test_exposure_rates_are_those_of_the_rule(rule, weights):
    split = make_split(full_matrix(), spec_of("rating", splitter=FullMatrix(0.3, rule)))
    exposed, unexposed = (np.bincount(rows.items) for rows in (split.log, split.test))
    candidates = 1 - np.exp(-np.outer(np.geomspace(1e-3, 10, 5000), weights))
    expected = candidates[np.abs(candidates.mean(1) - 0.3).argmin()]
    assert exposed / (exposed + unexposed) == pytest.approx(expected, abs=0.035)


@pytest.mark.slow
@pytest.mark.parametrize(("ratio", "rates"), [(0.1, (0.088, 0.042)), (0.9, (0.050, 0.013))])
def test_like_rates_on_the_real_matrix(data_dir, ratio, rates):
    if not (data_dir / "kuairec-likes").is_dir():
        lacking("needs kuairec-likes in the data folder")
    dataset, spec = (
        Catalog.at(data_dir).load("kuairec-likes"),
        spec_of("rating", splitter=FullMatrix(ratio, "positive")),
    )
    split = make_split(dataset, spec)
    require_usable(dataset, RATING, spec, split)
    assert (split.log.labels.mean(), split.test.labels.mean()) == pytest.approx(rates, abs=0.002)
