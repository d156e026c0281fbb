"""Weights, units and new ids: what a score means. The files of `CASES` are made up, and each has its right value."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, HIT, cli, every_format, frame_of, page, plugin, write
from sklearn.metrics import roc_auc_score

from mnar.bench import InputError, predictions, refit, run
from mnar.bench.recording.dataset_summary import in_words
from mnar.datasets.catalog import load_own
from mnar.datasets.description import OwnData
from mnar.datasets.sources.simulator import simulate

ONCE = {"trials": 1, "seeds": 1, "splits": 1}
DATA = simulate(60, 50, 900, 1200).dataset
LOG, RANDOM = frame_of(DATA.log), frame_of(DATA.unbiased)


def scores(results, subset="all"):
    return results[results.subset == subset].set_index(["protocol", "method", "metric", "split"]).value.sort_index()


def test_a_test_files_propensities_in_percent_are_refused_and_not_passed_over():
    in_percent = RANDOM.assign(propensity=np.resize([5, 20], len(RANDOM)))
    with pytest.raises(InputError, match="propensity=none"):
        run(train=LOG, test=in_percent, dry_run=True)


def test_one_tiny_propensity_bears_no_verdict(fits, capsys):
    run(train=CASES / "tiny-propensities/log.csv", methods="bias", protocol="rating", trials=1)
    assert all(
        re.search(r"144 weighted[^.]*effective sample size[^.]* 1\.0\b", text.replace("\\", ""))
        for text in every_format(capsys)
    )
    assert set(pd.read_csv("runs/report/comparisons.csv").subset) == {"all"}
    assert "Gain over" not in page().partition("weighted by inverse propensities**")[2].partition("Protocol")[0]


@pytest.mark.parametrize(("alpha", "has_verdicts"), [(1.2, False), (3, True)])
def test_weights_with_a_heavy_tail_bear_no_verdict(fits, alpha, has_verdicts):
    world = simulate(200, 100, 3000, 5000).dataset
    test = frame_of(world.unbiased)
    quantiles = np.random.default_rng(0).permutation(np.linspace(0, 1, len(test) + 2)[1:-1])
    test["propensity"] = quantiles ** (1 / alpha)  # so the weights follow Pareto's law
    run(
        train=frame_of(world.log),
        test=test,
        methods="bias",
        baseline="constant",
        protocol="rating",
        trials=1,
        splits=2,
        seeds=1,
        slice_by="activity",
    )
    weights = 1 / test.propensity
    assert weights.sum() ** 2 / (weights**2).sum() > 50, "their effective sample size is not what withholds it"
    assert pd.read_csv("runs/report/comparisons.csv").empty != has_verdicts
    assert ("heavy tail" in page()) != has_verdicts and ("activity=low" in page())
    assert bool(re.search(r"activity=low.*\[.*, .*\]", page())) == has_verdicts


@pytest.mark.filterwarnings("ignore:.*stale rows")
def test_a_test_files_propensities_weight_its_scores_and_its_tuning_metric(fits, capsys):
    log, test = (pd.read_csv(CASES / f"test-propensities-ignored/{name}.csv") for name in ("log", "explore"))
    given, dataset = {"methods": "bias", "protocol": "rating", **ONCE, "trials": 2}, load_own(OwnData("x", log, test))
    found = scores(run(train=log, test=test, **given), "unseen")["rating", "bias"]
    assert f"{np.average(test.rating > 3, weights=1 / test.propensity):.1%} positive" in in_words(dataset)
    rows = predictions("bias").astype({"user": int, "item": int}).merge(test, on=["user", "item"])
    weights = 1 / rows.propensity
    assert found["mse", 0] == pytest.approx(np.average((rows.prediction.clip(1, 5) - rows.label) ** 2, weights=weights))
    assert found["auc", 0] == pytest.approx(roc_auc_score(rows.label > 3, rows.prediction, sample_weight=weights))
    assert round(found["mse", 0], 3) == 0.716
    effective_sample_size = f"effective sample size is {weights.sum() ** 2 / (weights**2).sum():.0f}"
    for text in every_format(capsys):
        assert effective_sample_size in text and "unbiased" not in text.lower() and "  random rows:" not in text

    validation = test.merge(rows[["user", "item"]], how="left", indicator=True).query("_merge == 'left_only'")
    errors = (refit("bias").predict(validation.user, validation["item"]).clip(1, 5) - validation.rating) ** 2
    chosen = pd.read_csv("runs/trials.csv").query("chosen == 1").score.item()
    assert -chosen == pytest.approx(np.average(errors, weights=1 / validation.propensity))

    both = pd.concat([log.assign(bucket="old", propensity=None), test.assign(bucket="explore")])
    in_one = run(
        train=both.rename(columns={"propensity": "p"}), random_column="bucket=explore", columns="propensity=p", **given
    )
    assert scores(in_one, "unseen")["rating", "bias"].equals(found)
    with pytest.warns(RuntimeWarning, match="not look random"):
        plain = run(train=log, test=test, columns="propensity=none", **given)
    assert round(scores(plain)["rating", "bias", "mse", 0], 3) == 0.617
    with pytest.warns(RuntimeWarning, match="hit@3 cannot weight"):
        run(train=log, test=test, plugins=write("hit.py", HIT), metrics=["mse", "hit@3"], **given)
    with pytest.raises(InputError, match=r"row 1: .*propensity.* above 0"):
        run(train=log, test=test.assign(propensity=test.propensity.shift(fill_value=0)), **given)


def test_watch_times_rank_alike_in_milliseconds_and_in_minutes(fits):
    suite = write("s.toml", '[[study]]\nname = "s"\nmethods = "naive"\nprotocols = "rating"\nspace.max_steps = 60')
    found = []
    for ending, threshold in (("", 18_000), ("_small", 0.3)):
        files = {"train": CASES / f"label-unit/log{ending}.csv", "test": CASES / f"label-unit/random{ending}.csv"}
        given = {"columns": "label=play_time", "positive_above": threshold, "out": f"runs{ending}"}
        found.append(scores(run(suite, **files, **given, **ONCE | {"trials": 3}))["rating"].unstack("metric"))
    milliseconds, minutes = found
    assert milliseconds["ndcg@5"].to_numpy() == pytest.approx(minutes["ndcg@5"], abs=1e-4)
    assert milliseconds.mse.to_numpy() == pytest.approx(minutes.mse * 60_000**2, rel=1e-3)
    assert re.search(r"\*\*\d\.\d{3}e[78]\*\*", page()) and re.search(r"\*\*0\.0\d{3}\*\*", page("runs_small"))
    stored, model = predictions("naive"), refit("naive")
    assert (
        model.predict(stored.user, stored.item) == pytest.approx(stored.prediction) and stored.prediction.mean() > 5000
    )
    assert model.recommend(1).score.max() > 5000


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_verdicts_do_not_depend_on_the_unit(fits, unit):
    found = []
    for size in (1, unit):
        log, test = (rows.assign(rating=size * rows.rating) for rows in (LOG, RANDOM))
        run(
            train=log, test=test, positive_above=3.5 * size, methods="bias", protocol="rating", trials=1, out=f"r{size}"
        )
        found.append(pd.read_csv(f"r{size}/report/comparisons.csv"))
    assert found[0].method.equals(found[1].method) and found[0].p.to_numpy() == pytest.approx(found[1].p, abs=1e-4)


@pytest.mark.parametrize("is_log_alone", [False, True])
@pytest.mark.parametrize(("label", "scored_as"), [(70, 70), (700, 50)], ids=["high", "an outlier"])
@pytest.mark.filterwarnings("ignore")
def test_no_test_label_shapes_training(fits, is_log_alone, label, scored_as):
    spy = plugin(fit="self.given = (task.label_range, log.labels.tolist(), task.validate(self.predict))")
    files = {"train": LOG.assign(rating=LOG.rating * 10)} | (
        {} if is_log_alone else {"test": RANDOM.assign(rating=RANDOM.rating * 10)}
    )
    given, seen = {"methods": "constant", "plugins": spy, "protocol": "rating", "positive_above": 30, **ONCE}, []
    for out in ("first", "second"):
        run(**files, **given, out=out)
        seen.append(refit("item-mean", plugins=spy, out=out).method.given)
        tested, rows = predictions("item-mean", out=out).iloc[0], files["train" if is_log_alone else "test"]
        rows.loc[(rows.user == int(tested.user)) & (rows["item"] == int(tested["item"])), "rating"] = label
    assert seen[0] == seen[1] and seen[0][0] == (1, 5) and tested.label == scored_as


def test_one_click_users_are_warned_of(fits, capsys):
    assert cli("run", "--train", CASES / "one-click-users/log.csv", "--methods", "popularity", "--splits", 1) == 0
    assert all(
        re.search(r"122 of 199 test rows \\?\(61\\?\.3\\?%\\?\) have a user", text) for text in every_format(capsys)
    )


@pytest.mark.parametrize("has_test_file", [False, True])
@pytest.mark.filterwarnings("ignore")
def test_items_without_a_training_click_give_nothing_away(fits, has_test_file):
    clicks = pd.read_csv(CASES / "long-tail/log.csv").sample(frac=1, random_state=0)
    cheat = plugin(fit="self.mean = 1.0 * (count == 0)", top="ItemMean.protocols = ('implicit',)")
    files = {"train": clicks[:5000], "test": clicks[5000:]} if has_test_file else {"train": clicks}
    results = run(**files, methods="popularity", plugins=cheat, metrics="gauc", **ONCE)
    assert scores(results)["implicit", "item-mean", "gauc", 0] == pytest.approx(0.5)
    left_out, held_out = (
        int(number.replace(",", ""))
        for number in re.search(r"([\d,]+) of ([\d,]+) test rows are left out", page()).groups()
    )
    assert held_out - left_out == len(predictions("popularity")) and held_out == (2000 if has_test_file else 1500)


def test_a_large_catalogue_is_ranked_for_a_fixed_sample_of_users(fits, monkeypatch):
    monkeypatch.setattr("mnar.studies.splitters.split.MOST_TESTED_PAIRS", 20 * 50)
    monkeypatch.setattr("mnar.studies.splitters.subsets._FEWEST_USERS", 1)
    run(train=LOG[["user", "item"]], methods="popularity", splits=2, seeds=1)
    first, other, second = (
        set(predictions(name, split=split).user) for name, split in (("popularity", 0), ("random", 0), ("random", 1))
    )
    assert len(first) == 20 and first == other and len(first & second) > 14
    assert re.search(r"sample of 20 [^.]*\d\d test users", page())


def saved(random, rows, name, names, unit, offset):
    """Save the same rows under other ids, in another order, unit and format."""
    rows = rows.assign(rating=rows.rating * unit + offset, **{role: rows[role].map(names[role]) for role in names})
    rows = rows.sample(frac=1, random_state=random).sample(frac=1, axis="columns", random_state=random)
    ways = {
        "csv": lambda path: rows.to_csv(
            path, index=False, sep=";", decimal=",", lineterminator="\r\n", encoding="utf-8-sig"
        ),
        "tsv.gz": lambda path: rows.to_csv(path, index=False, sep="\t"),
        "jsonl": lambda path: rows.to_json(path, orient="records", lines=True, double_precision=15),
        "parquet": rows.to_parquet,
        "xlsx": lambda path: rows.to_excel(path, index=False),
    }
    ending = random.choice(list(ways))
    ways[ending](f"{name}.{ending}")
    return f"{name}.{ending}"


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore")
def test_ids_order_unit_and_format_change_nothing(fits, seed):
    random = np.random.default_rng(seed)
    log = pd.concat([LOG, LOG.sample(100, random_state=seed).assign(rating=2)])
    log = log.assign(timestamp=1_700_000_000 + random.integers(300, size=len(log)))
    test = RANDOM.assign(propensity=random.uniform(0.2, 1, len(RANDOM)).round(3))
    is_validation = random.random(len(test)) < 0.2
    files = (
        {"train": log, "test": test[~is_validation], "validation": test[is_validation]} if seed % 2 else {"train": log}
    )
    names = {
        role: dict(enumerate(f"{role[0]}é-{number}" for number in random.permutation(60))) for role in ("user", "item")
    }
    unit, offset = random.choice([0.125, 60, 1000]), random.choice([-300, 0, 7])
    given = {"methods": "bias", "trials": 1, "seeds": 1, "splits": 2, "metrics": ["mse", "ndcg@3", "gauc"]}

    plain = run(**files, **given, out="plain").query("method != 'random'")
    files = {part: saved(random, rows, part, names, unit, offset) for part, rows in files.items()}
    other = run(**files, **given, positive_above=3 * unit + offset, out="other").query("method != 'random'")
    power = other.metric.map({"mse": 2, "mae": 1}).fillna(0) * (other.protocol == "rating")
    assert len(plain) > 100 and (other.value / unit**power).to_numpy() == pytest.approx(plain.value, rel=1e-6)
    assert len({len(predictions("bias", out=out, protocol="rating")) for out in ("plain", "other")}) == 1
