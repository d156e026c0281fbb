"""Pairs that appear in two files. A run on such files must equal the run on files that were cleaned beforehand."""

import numpy as np
import pandas as pd
import pytest
from helpers import frame_of

from mnar.bench import InputError, run
from mnar.datasets.catalog import load_own
from mnar.datasets.description import OwnData
from mnar.datasets.sources.simulator import simulate

QUICK = {"methods": ["bias", "blend"], "protocol": "rating", "trials": 1, "seeds": 1, "splits": 1}
PAIR = ["user", "item"]


def frames(seed=0):
    world = simulate(80, 90, 1200, 1600, seed).dataset
    return frame_of(world.log), frame_of(world.unbiased)


def without(rows, others):
    return rows[~pd.MultiIndex.from_frame(rows[PAIR]).isin(pd.MultiIndex.from_frame(others[PAIR]))]


def loaded(train, test=None, **settings):
    return load_own(OwnData("shop", train, test, **settings))


@pytest.mark.parametrize("seed", range(3))
def test_test_pairs_leave_the_validation_rows(seed):
    log, random = frames(seed)
    random = random.sample(frac=1, random_state=seed).assign(propensity=np.linspace(0.2, 0.4, len(random)))
    test, validation = random[:1000], random[600:]
    leaky, clean = loaded(log, test, validation=validation), loaded(log, test, validation=random[1000:])
    assert leaky.split_digest == clean.split_digest and len(leaky.unbiased) == 1000
    assert "400 pairs" in leaky.warnings[0] and not clean.warnings
    with pytest.raises(InputError, match="no row left"):
        loaded(log, test, validation=test[:500])


def test_blend_gains_nothing_from_test_rows_in_the_validation_file(fits):
    log, random = frames()
    random = random.sample(frac=1, random_state=0)
    clean = run(train=log, test=random[:1000], validation=random[1000:], **QUICK, out="clean")
    with pytest.warns(RuntimeWarning, match="validation pairs.*test pairs"):
        assert run(train=log, test=random[:1000], validation=random, **QUICK).equals(clean)


def test_of_a_log_alone_every_pair_may_be_tested_and_so_leaves_the_validation_rows():
    log, random = frames()
    log = log.assign(timestamp=1.7e9 + np.random.default_rng(0).permutation(len(log)) * 1000)
    dataset = loaded(log, validation=pd.concat([random, log[::3]])[[*PAIR, "rating"]])
    assert dataset.history and len(dataset.validation) == len(without(random, log))


@pytest.mark.parametrize("share", [0.3, 0.99, 1])
@pytest.mark.parametrize("seed", range(3))
def test_random_rows_leave_a_full_export(share, seed):
    log, random = frames(seed)
    export = pd.concat([log, random.sample(frac=share, random_state=seed)])
    leaky, clean = loaded(export, random), loaded(without(log, random), random)
    assert leaky.split_digest == clean.split_digest and leaky.has_random_rows
    assert len(leaky.warnings) == 1 and not clean.warnings


def test_blend_cannot_look_labels_up_in_a_full_export(fits):
    log, random = frames()
    clean = run(train=without(log, random), test=random, **QUICK, out="clean")
    with pytest.warns(RuntimeWarning, match="%.*test pairs.*in the log"):
        assert run(train=pd.concat([log, random.sample(frac=0.99, random_state=0)]), test=random, **QUICK).equals(clean)


def test_validation_rows_and_random_clicks_leave_a_full_export_too():
    log, random = frames()
    random = random.sample(frac=1, random_state=0)
    test, validation = random[:1000], random[1000:]
    leaky = loaded(pd.concat([log, validation]), test, validation=validation)
    assert leaky.split_digest == loaded(without(log, validation), test, validation=validation).split_digest
    clicks, random_clicks = (rows[rows.rating > 3][PAIR] for rows in (log, random))
    assert len(loaded(pd.concat([clicks, random_clicks]), random_clicks).log) == len(without(clicks, random_clicks))


def test_a_log_leaves_a_test_file_that_holds_it():
    log, random = frames()
    leaky = loaded(log, pd.concat([log, random]))
    assert leaky.split_digest == loaded(log, without(random, log)).split_digest
    with pytest.raises(InputError, match="no row left"):
        loaded(log, log.copy())


@pytest.mark.parametrize("seed", range(5))
def test_what_chance_or_habit_gives_stays(seed):
    log, random = frames(seed)
    assert len(log.merge(random, on=PAIR)) > 100 and len(loaded(log, random).log) == len(log)
    clicks, random_clicks = (rows[rows.rating > 3][PAIR] for rows in (log, random))
    assert len(loaded(clicks, random_clicks).log) == len(clicks)
    heard_again = pd.concat([random, log.sample(600, random_state=seed)])
    assert len(loaded(log, heard_again, biased_test=True).log) == len(log)
