"""The protocol binary-recent, and the suite recent-papers."""

import re
from dataclasses import replace

import numpy as np
import pytest
from helpers import BUILT_IN, SMALL, cli, interactions, page, predicted, two_files, write
from sklearn.metrics import ndcg_score

from mnar.bench import InputError, run
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.datasets.sources.simulator import simulate
from mnar.studies.protocols.base import BINARY_RECENT
from mnar.studies.splitters.split import make_split

RULES = vars(BINARY_RECENT.conventions)


@pytest.mark.parametrize("seed", range(10))
def test_its_metrics_are_those_of_the_doubly_robust_papers(seed):
    rng = np.random.default_rng(seed)
    labels, scores = (rng.random((30, 9)) < 0.3) * (np.arange(30) > 2)[:, None], rng.random((30, 9))
    hits = np.take_along_axis(labels, np.argsort(-scores)[:, :5], 1).sum(1)
    precision, recall = (hits / 5).mean(), (hits / labels.sum(1).clip(1)).mean()
    ndcg = np.mean([ndcg_score([y], [s], k=5) if y.any() else 1 for y, s in zip(labels, scores, strict=True)])
    expected = {"ndcg@5": ndcg, "recall@5": recall, "f1@5": 2 * precision * recall / (precision + recall)}
    rows = predicted(interactions(labels), scores.flatten(), **RULES)
    assert {name: BUILT_IN.metric(name).value(rows) for name in expected} == pytest.approx(expected)


def test_users_parts_in_the_f1_of_means_vary_as_it_does():
    rng, f1 = np.random.default_rng(0), BUILT_IN.metric("f1@5")
    labels, scores = rng.random((300, 12)) < rng.random((300, 1)), rng.random((300, 12))
    resampled = [
        f1.value(predicted(interactions(labels[users]), scores[users].flatten(), **RULES))
        for users in rng.integers(300, size=(400, 300))
    ]
    by_user = f1.measure(predicted(interactions(labels), scores.flatten(), **RULES)).by_user
    assert by_user.std() / np.sqrt(300) == pytest.approx(np.std(resampled), rel=0.1)
    assert f1.value(predicted(interactions([[0] * 5 + [1]]), [6, 5, 4, 3, 2, 1], **RULES)) == 0


@pytest.mark.parametrize(
    ("labels", "label_range", "threshold"),
    [([1, 5], (1, 5), 2), ([1, 4], (1, 4), 2), ([2.5, 5], (0.5, 5), 2.5), ([0, 1], (0, 1), 0.7), ([1, 9], (1, 10), 0.7),
     ([0.3, 4.1], (0, 5), 0.7), ([1, 3, 13 / 3], (1, 5), 2), ([1, 3, 8 / 3], (1, 5), 8 / 3)],
)  # fmt: skip
def test_three_stars_are_positive_and_other_scales_keep_their_threshold(labels, label_range, threshold):
    rows = interactions([labels])
    dataset = replace(
        simulate(9, 9, 30, 30).dataset, log=rows, unbiased=rows, label_range=label_range, positive_above=0.7
    )
    assert [BINARY_RECENT.threshold_on(dataset, stated=stated) for stated in (False, True)] == [threshold, 0.7]


def test_only_the_table_that_scores_every_random_row_has_the_published_scores(coat, fits, capsys):
    with pytest.warns(RuntimeWarning, match=r"recent-log: cause\b.*left out"):
        results = run("recent-papers", methods=["naive", "cause"], trials=1, seeds=1, splits=1)
    chance = results.query("method == 'constant' and subset == 'all'").set_index(["study", "metric"]).value
    assert chance["recent-log"][["ndcg@5", "f1@5"]].tolist() == pytest.approx([0.460, 0.345], abs=0.001)
    assert chance["recent-unbiased", "ndcg@5"] == pytest.approx(0.503, abs=0.01)
    _, on_random_rows, on_log = (section.partition("\n## ")[0] for section in page().split("\n## Recent"))
    assert "*0.605*" in on_log and "| paper |" not in on_random_rows and "cause" not in on_log.replace("because", "")

    assert cli("table", "--study", "recent-log") == 0
    assert re.search(r"tuned on the log.*every unbiased row", capsys.readouterr().out)

    plan = make_plan(Options("recent-papers", methods=["naive"]))
    split = make_split(plan.tables[1].dataset, plan.tables[1].cells[0].split_spec)
    assert (len(split.test), len(split.log), len(split.validation.rows)) == (4640, 6264, 696)
    assert split.validation.rows.also_in(coat.log).all() and not split.validation.rows.also_in(split.log).any()
    for options in (Options("recent-papers", positive_above=3.0), Options("paper-tables", protocol="binary-recent")):
        plan = make_plan(replace(options, datasets=["coat"], methods=["naive"]))
        assert not any(details.is_as_published for details in plan.details.values())


def test_a_threshold_in_a_dataset_toml_gives_way_with_a_warning():
    two_files()
    write("mine/dataset.toml", 'train = "../log.csv"\ntest = "../random.csv"\npositive_above = 4')
    (warning,) = make_plan(Options("recent-papers", datasets=["mine"], methods=["naive"])).warnings
    assert re.search(r"above 2\b.*dataset\.toml.*\b4\b", warning)


def test_scoring_all_rows_needs_validation_on_the_log():
    with pytest.raises(InputError, match=r"'score_all'.*validation = .log."):
        run(write("s.toml", '[[study]]\nname = "s"\nscore_all = true'), **SMALL)


def test_a_released_suites_own_protocol_of_that_name_goes_first(coat):
    suite = '[[protocol]]\nname = "binary-recent"\nbase = "binary"\n[[study]]\nname = "s"\nprotocols = "binary-recent"'
    (table,) = make_plan(Options(write("s.toml", suite), methods=["naive"])).tables
    assert table.dataset.positive_above == 3 and table.columns[0] == "ndcg@5"
