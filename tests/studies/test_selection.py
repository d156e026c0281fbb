"""The tuning metric, which chooses the best trial and checkpoint, and the pruning of poor trials."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import BUILT_IN, SMALL, plugin, spec_of, tables_of, write

from mnar.bench import InputError, run
from mnar.bench.fitting.train import ValidationScorer
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.datasets.sources.simulator import World, simulate
from mnar.studies.metrics.discount import _SHARES, _expected_discounts
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.pruning import Pruner
from mnar.studies.splitters.split import make_split

DATA = simulate().dataset


def score(matrix, split):
    return ValidationScorer(split, BUILT_IN.metric("discount@5"), Conventions()).score(
        lambda users, items: matrix[users, items]
    )


def test_the_expected_discount_is_the_mean_over_random_lists():
    rng = np.random.default_rng(0)
    for n, index in itertools.product((2, 4, 16, 90), (0, 2048, 3600, 4096)):
        above = (rng.random((20_000, n - 1)) > _SHARES[index]).sum(1)
        assert _expected_discounts(n, 5)[index] == pytest.approx(np.mean((above < 5) / np.log2(above + 2)), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_the_score_follows_its_formula_row_by_row(seed):
    split = make_split(DATA, spec_of("binary", number=seed))
    matrix = np.random.default_rng(seed).integers(12, size=(DATA.n_users, DATA.n_items)) / 12  # with many ties
    rows, logged = split.validation.rows, set(zip(split.log.users, split.log.items, strict=True))
    unseen = [user for user, item in zip(split.test.users, split.test.items, strict=True) if (user, item) not in logged]
    n, g, factors, discounts = round(len(unseen) / len(set(unseen))), rows.labels.mean(), [], []
    for user, item, y in zip(rows.users, rows.items, rows.labels, strict=True):
        others = np.array([matrix[user, other] for other in split.sampled_items.items if (user, other) not in logged])
        q = np.mean((others < matrix[user, item]) + (others == matrix[user, item]) / 2)
        liked, count = rows.labels[rows.users == user].sum(), np.count_nonzero(rows.users == user)
        factors.append(((liked + 4 * g) / (count + 4)) ** -0.5 * (y - (liked - y + 4 * g) / (count + 3)))
        discounts.append(
            sum(math.comb(n - 1, k) * (1 - q) ** k * q ** (n - 1 - k) / math.log2(k + 2) for k in range(5))
        )
    assert score(matrix, split) == pytest.approx(np.mean(factors * (discounts - np.mean(discounts))), abs=1e-5)


def test_it_depends_only_on_rankings_and_on_no_logged_pair():
    split, world = make_split(DATA, spec_of("binary")), World(DATA.n_users, DATA.n_items, 0)
    truth = world.tastes @ world.traits.T + world.quality
    looked_up = truth.copy()
    looked_up[split.log.users, split.log.items] = 100 * split.log.labels - 50
    assert score(truth + 9 * world.leniency, split) == score(looked_up, split) == score(truth, split)
    assert score(truth, split) > score(0 * truth + world.quality, split) > 0.01 > score(-truth, split)
    assert score(0 * truth + world.leniency, split) == pytest.approx(0, abs=1e-12)


def test_a_row_of_weight_two_counts_as_much_as_two_in_the_mean():
    split, matrix = make_split(DATA, spec_of("binary")), np.random.default_rng(0).random((DATA.n_users, DATA.n_items))
    users = split.validation.rows.users

    def with_weights(weights):
        return score(matrix, replace(split, validation=replace(split.validation, weights=weights)))

    assert with_weights(np.full(len(users), 7.0)) == pytest.approx(score(matrix, split))
    assert with_weights(1.0 + (users % 2)) != pytest.approx(score(matrix, split))


@pytest.mark.parametrize(
    ("keys", "flags", "tuning_metrics"),
    [
        ("", {}, ["discount@5", "mse"]),
        ("", {"metrics": ["ndcg@10"]}, ["discount@5", "mse"]),
        ('metrics = "recall@3"', {}, ["discount@5", "discount@5"]),
        ('protocols = ["implicit", "binary-recent"]', {}, ["discount@5", "auc"]),
        ('protocols = ["implicit", "binary"]', {"rules": "papers"}, ["ndcg@5", "auc"]),
        ("published = true", {}, ["auc", "mse"]),
        ('ranking = "catalogue"', {}, ["ndcg@20", "ndcg@20"]),
    ],
)
def test_a_table_is_tuned_by_what_it_ranks(keys, flags, tuning_metrics):
    suite = write("s.toml", f'[[study]]\nname = "s"\ndatasets = "simulated"\nmethods = "naive"\nsplits = 1\n{keys}')
    assert [table.tuning_metric.full_name for table in make_plan(Options(suite, **flags)).tables] == tuning_metrics


def test_it_cannot_be_a_column():
    with pytest.raises(InputError, match=r"discount@5.*simulated.*tuning metric"):
        run(**SMALL, metrics="discount@5")


@pytest.mark.parametrize(
    ("curve", "is_pruned"),
    [
        ([1, 1, 1], False),  # too early to tell
        ([1, 1, 1, 1], True),
        ([1, 2, 3, 4.9], False),  # behind, but gaining fast
        ([1, 4, 4.5, 4.9], True),
        ([6, 1, 1, 1], False),  # level with the median
        ([5.5, 1, 1, 1, 1, 1, 1], True),
    ],
)
def test_the_pruner_by_hand(curve, is_pruned):
    pruner = Pruner.of([[1, 2, 3, 4], [5, 6, 2], [], [1, 2, 7, 8, 9]])
    assert pruner == Pruner((1, 2, 6, 6, 6), 9) and pruner.should_prune(curve) == is_pruned


def test_any_method_that_validates_is_pruned_and_a_run_replays_it(fits):
    """Its score is the same at every check, so stopping can change nothing but the time."""
    checks = "[task.validate(self.predict) for _ in range(9)]"
    options = SMALL | {"trials": 15, "seeds": 1, "protocol": "rating"}
    run(**options, plugins=plugin(), out="whole")
    run(**options, plugins=plugin(fit=checks, file="checking.py"))
    whole, trials = (pd.read_csv(f"{out}/trials.csv").query("method == 'item-mean'") for out in ("whole", "runs"))
    assert set(trials.status[:5]) == {"ok"} and 1 <= (trials.status == "stopped").sum() <= 10
    columns = ["params", "score", "chosen"]
    assert trials[columns].equals(whole[columns]) and tables_of("whole")[0] == tables_of("runs")[0]

    fits.clear()
    before = tables_of("runs")
    run(**options, plugins="checking.py")
    assert not fits and tables_of("runs") == before
    run(**options, plugins="checking.py", tuned="runs", out="reusing")
    assert all(fit.final for _, fit in fits)
