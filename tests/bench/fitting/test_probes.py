"""The probes, which are metrics that inspect a trained model and not only its predictions."""

import numpy as np
import pytest
from helpers import SMALL, write
from scipy.stats import norm

from mnar.bench import report, run
from mnar.studies.metrics.probes import discriminability


def gaussians(rng, size, distance, positive_share=0.5):
    labels = rng.random(size) < positive_share
    return rng.normal(size=(size, 3)) + distance * labels[:, None] * [1, 0, 0], labels


def test_discriminability_reaches_the_bayes_accuracy():
    rng = np.random.default_rng(0)
    accuracy, _ = discriminability(gaussians(rng, 8000, 2), gaussians(rng, 3000, 2))
    assert accuracy == pytest.approx(norm.cdf(1), abs=0.015)


def test_noise_scores_the_majority_with_both_sources_weighted_equally():
    rng = np.random.default_rng(0)
    accuracy, majority = discriminability(gaussians(rng, 20_000, 0, 0.6), gaussians(rng, 2000, 0, 0.1))
    assert majority == pytest.approx((0.4 + 0.9) / 2, abs=0.015)
    assert accuracy == pytest.approx(majority, abs=0.01)


def test_probes_change_no_score_and_repeat_no_search(fits, coat):
    study = '[[study]]\nname = "{}"\nspace = {{ max_steps = 20 }}\nmetrics = {}\n'
    options = SMALL | {"datasets": "coat", "methods": "naive", "seeds": 1}
    run(write("a.toml", study.format("plain", '["ndcg@5"]')), **options)
    fits.clear()
    run(write("b.toml", study.format("probed", '["discriminability"]')), **options)
    results = report()

    assert fits and all(fit.final for _, fit in fits)
    values = results[results.subset == "all"].set_index(["study", "method", "metric"]).value
    assert values["probed", "naive", "ndcg@5"] == values["plain", "naive", "ndcg@5"]
    assert values["probed", "naive", "label-gap"] == pytest.approx(0.274 - 0.185, abs=0.01)
    assert values["probed", "constant", "prediction-gap"] == pytest.approx(0)
    assert values["probed", "constant", "zero-one"] == pytest.approx(0.185, abs=0.01)
    assert ("probed", "bias", "discriminability") not in values
    fits.clear()
    run("a.toml", **options), run("b.toml", **options)
    assert report().equals(results) and not fits
