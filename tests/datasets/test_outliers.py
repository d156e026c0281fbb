"""A few labels that lie far from the others are capped, and ordinary labels are not."""

import numpy as np
import pandas as pd
import pytest
from helpers import frame_of

from mnar.bench import run
from mnar.datasets.catalog import load_own
from mnar.datasets.description import OwnData
from mnar.datasets.outliers import capped, fences_of
from mnar.datasets.sources.simulator import simulate

QUICK = {"methods": "bias", "protocol": "rating", "trials": 2, "seeds": 1, "splits": 1, "positive_above": 1.0}


def watch_ratios():
    world, rng = simulate(100, 80, 2000, 2000).dataset, np.random.default_rng(0)
    frames = (frame_of(rows).rename(columns={"rating": "watch_ratio"}) for rows in (world.log, world.unbiased))
    return [rows.assign(watch_ratio=0.3 * rows.watch_ratio + rng.uniform(0, 0.2, len(rows))) for rows in frames]


@pytest.mark.parametrize(("file", "far"), [(0, [573]), (1, [573]), (0, [-573, -88.5]), (0, np.arange(60) + 400.5)])
def test_a_few_far_labels_hardly_move_a_score(fits, file, far):
    def scores(log, test):
        return (
            run(train=log, test=test, **QUICK)
            .query("subset == 'unseen' and method == 'bias'")
            .set_index("metric")
            .value
        )

    files = watch_ratios()
    clean = scores(*files)
    ratios = files[file].watch_ratio
    extremes = ratios.nlargest(len(far)) if far[0] > 0 else ratios.nsmallest(len(far))
    files[file].loc[extremes.index, "watch_ratio"] = far
    with pytest.warns(RuntimeWarning, match=f"{len(far)} label.*--label-range"):
        spoilt = scores(*files)
    assert spoilt["mse"] == pytest.approx(clean["mse"], rel=0.03)
    assert spoilt["ndcg@5"] == pytest.approx(clean["ndcg@5"], abs=0.005)


@pytest.mark.parametrize("top", [5, 10])
def test_a_rare_rating_is_not_far(top):
    log, _ = watch_ratios()
    ratings = np.r_[1, top - 2, np.resize([top, top, top - 1], len(log) - 2)]
    rated = log[["user", "item"]].assign(rating=ratings)
    assert load_own(OwnData("films", rated, positive_above=top - 1)).log.labels.min() == 1


def test_a_stated_scale_keeps_them():
    log, test = watch_ratios()
    log.loc[0, "watch_ratio"] = 573
    dataset = load_own(OwnData("videos", log, test, positive_above=1, label_range=(0, 600)))
    assert dataset.log.labels.max() == 573 and not dataset.warnings


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, n: rng.normal(size=n),
        lambda rng, n: rng.uniform(-10, 10, n),
        lambda rng, n: rng.choice(10, n, p=np.array([1, 1, 1, 2, 5, 10, 20, 30, 20, 10]) / 100) + 1.0,
        lambda rng, n: np.where(rng.random(n) < 0.99, 0, rng.uniform(1, 100, n)),
        lambda rng, n: np.where(rng.random(n) < 0.999, 0, 1000.0),
    ],
    ids=["normal", "uniform", "out of ten", "mostly zero", "two values"],
)
def test_ordinary_labels_are_never_far(draw, seed):
    labels = draw(np.random.default_rng(seed), 5000)
    assert np.array_equal(capped(labels, fences_of(labels), np.median(labels)), labels)


def test_no_label_crosses_the_threshold_and_their_order_stays():
    labels = pd.Series(np.random.default_rng(0).lognormal(0, 2, 5000)).sort_values().to_numpy()
    for threshold in (1, labels[-3]):
        capped_labels = capped(labels, fences_of(labels), threshold)
        assert np.array_equal(capped_labels > threshold, labels > threshold) and (np.diff(capped_labels) >= 0).all()
        assert 0 < np.mean(capped_labels != labels) < 0.02
