"""Metrics, protocols and backbones of one's own; and training once to score often."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import GMF, HIT, SMALL, cli, page, plugin, two_files, write
from sklearn import metrics as oracle

from mnar.bench import InputError, predictions, refit, report, run
from mnar.methods import GradientMethod
from mnar.studies import DerivedProtocol, Metric

SIX = {"ndcg@5", "precision@5", "recall@5", "auc", "mse", "mae"}
QUICK = '[[study]]\nname = "s"\nspace = { max_steps = 15, dim = 5 }\n'


def value(results, metric, method="bias", **where):
    query = {"metric": metric, "method": method, "subset": "all", "seed": 1, "split": 0} | where
    return results[(results[list(query)] == pd.Series(query)).all(axis=1)].value.item()


def mean_ndcg(rows, k, gains=lambda labels: labels):
    users = [own for _, own in rows.groupby("user") if gains(own.label).any()]
    return np.mean([oracle.ndcg_score([gains(own.label)], [own.prediction], k=k) for own in users])


def test_another_metric_trains_nothing_and_scores_the_rows_that_are_not_named(fits):
    metrics, hit = ["NDCG@10", "f1@3", "gauc", "hit@2"], write("hit.py", HIT)
    fresh = run(**SMALL | {"splits": 2}, plugins=[plugin(), hit], metrics=metrics, out="fresh")
    assert set(run(**SMALL | {"splits": 2}, plugins="plugin.py").metric) == SIX
    fits.clear()
    results = run(**SMALL | {"splits": 2}, plugins=hit, metrics=metrics)
    assert not fits and results.equals(fresh)
    assert set(results.metric) == SIX | {"ndcg@10", "f1@3", "gauc", "hit@2"}
    assert "the best NDCG@10" in page() and "| Method | NDCG@10 ↑ |" in page() and "| F1@3 ↑ | GAUC ↑ |" in page()
    assert Path("runs/report/comparisons.csv").read_text() == Path("fresh/report/comparisons.csv").read_text()
    assert set(pd.read_csv("runs/report/comparisons.csv").metric) == {"ndcg@10", "f1@3", "gauc", "hit@2"}

    assert run(**SMALL | {"splits": 2}).equals(fresh) and "the best NDCG@5" in page()
    rows = predictions("item-mean", split=1, seed=2)
    assert value(results, "ndcg@10", "item-mean", split=1, seed=2) == pytest.approx(mean_ndcg(rows, 10))
    hits = [
        own.nlargest(2, "prediction").label.any() for _, own in predictions("random").groupby("user") if own.label.any()
    ]
    assert value(results, "hit@2", "random") == pytest.approx(np.mean(hits))


def test_predictions_carry_the_datasets_own_ids_and_need_no_data(fits):
    files = two_files()
    for name in files.values():
        frame = pd.read_csv(name)
        frame.assign(user="u" + frame.user.astype(str), item=frame["item"] + 100).to_csv(name, index=False)
    results = run(**files, methods="bias", trials=2, seeds=2, splits=1)
    held_out, fitted = pd.read_csv("random.csv", dtype={"item": str}), refit("bias", protocol="binary")
    for name in files.values():
        Path(name).unlink()

    rows = predictions("bias", protocol="binary")
    assert list(rows) == ["user", "item", "label", "prediction"] and len(rows) == len(held_out) - round(
        0.2 * len(held_out)
    )
    joined = rows.merge(held_out, on=["user", "item"], validate="1:1")
    assert len(joined) == len(rows) and (joined.label == (joined.rating > 3)).all()
    assert np.array_equal(rows.prediction, fitted.predict(rows.user, rows["item"]))
    assert oracle.roc_auc_score(rows.label, rows.prediction) == pytest.approx(value(results, "auc", protocol="binary"))
    assert set(predictions("bias", protocol="rating").label) == {1, 2, 3, 4, 5}
    for wrong, message in (
        ({"seed": 3}, "seeds 1 to 2"),
        ({"split": 1}, "splits 0 to 0"),
        ({"metod": "x"}, "'method'"),
    ):
        with pytest.raises(InputError, match=message):
            predictions("bias", protocol="binary", **wrong)


def test_past_the_limit_no_predictions_are_kept_and_only_final_fits_are_repeated(fits, monkeypatch):
    fresh = run(**SMALL, metrics="f1@2", out="fresh")
    monkeypatch.setattr("mnar.bench.fitting.perform.MOST_STORED_PREDICTIONS", 100)
    run(**SMALL, plugins=plugin())
    with pytest.raises(InputError, match=r"No predictions.* bias"):
        predictions("bias")
    fits.clear()
    results = run(**SMALL, metrics="f1@2")
    assert len(fits) == 8 and all(fit.final for _, fit in fits)
    assert results.query("method != 'item-mean'").reset_index(drop=True).equals(fresh)
    assert re.search("Not scored[^.]*F1@2: item-mean", page())


def test_a_metric_that_fails_for_one_method_costs_no_training(fits):
    class Spread(Metric):
        name = "spread"
        higher_is_better = False

        def value(self, rows):
            return 1 / float(np.ptp(rows.predictions))

    with pytest.warns(RuntimeWarning, match=r"constant \(.*\): spread .*test_scoring.py, line .* ZeroDivision"):
        results = run(**SMALL, metrics=[Spread])
    assert set(results.query("metric == 'spread'").method) == set(results.method) - {"constant"} and "constant" in set(
        results.method
    )
    with pytest.warns(RuntimeWarning, match="^constant .* spread cannot"):  # no longer a failure
        run(**SMALL, plugins=Spread, metrics="mse")
    assert "| MSE ↓ |" in page() and "ZeroDivisionError" in Path("runs/errors.log").read_text()


def test_a_metric_that_cannot_score_at_all_is_refused_before_training(fits):
    with pytest.raises(InputError, match=r"hit@2 .*simulated: hit.py, line 9: AttributeError"):
        run(**SMALL, plugins=write("hit.py", HIT.replace(".top", ".best")), metrics="hit@2")
    assert not fits


def test_a_fixed_cutoff_comes_from_the_name_and_a_name_without_one_has_none(fits):
    fixed = write("fixed.py", HIT.replace('"hit@K"', '"top@2"'))
    results = run(**SMALL, plugins=[fixed, write("hit.py", HIT)], metrics=["top@2", "hit@2"])
    assert value(results, "top@2") == value(results, "hit@2") > 0
    with pytest.raises(InputError, match="no attribute 'k'"):
        run(**SMALL, plugins=write("none.py", HIT.replace('"hit@K"', '"hit"')), metrics="hit")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("setup(self, task)", "setup(self)", "gmf.py: TypeError"),
        ("    def setup", "    def represent(self, pairs):\n        return self.users[:3, :2]\n    def setup", "shape"),
        (
            "    def setup",
            "    def check_task(self, task):\n        raise ValueError('no')\n    def setup",
            "Error: no",
        ),
    ],
)
def test_a_backbone_that_cannot_be_built_is_refused_before_training(old, new, message):
    with pytest.raises(InputError, match=message):
        run(
            **SMALL | {"methods": "naive"},
            plugins=write("gmf.py", GMF.replace(old, new)),
            backbones="gmf",
            dry_run=True,
        )


def test_a_methods_copy_of_itself_has_the_same_backbone(fits):
    @dataclass
    class Taught(GradientMethod):
        name = "taught"
        is_teacher: bool = False

        def setup(self):
            if not self.is_teacher:
                (teacher := replace(self, is_teacher=True)).fit(self.task)
                assert teacher.model.start == self.model.start == 0.7

    suite = write("s.toml", QUICK.replace("dim = 5", "dim = 5, gmf.start = 0.7"))
    results = run(suite, **SMALL | {"methods": [Taught]}, plugins=write("gmf.py", GMF), backbones="gmf")
    assert "taught" in set(results.method)


def test_a_threshold_for_a_named_dataset_relabels_it_and_hides_the_papers_scores(fits, coat):
    options = SMALL | {"suite": "paper-tables", "datasets": "coat"}
    run(**options, positive_above=3, out="usual")
    assert " in the paper |" in page("usual")
    run(**options, positive_above=2)
    rows = predictions("bias")
    ratings = dict(zip(zip(coat.unbiased.users, coat.unbiased.items, strict=True), coat.unbiased.labels, strict=True))
    assert rows.label.tolist() == [ratings[int(row.user), int(row.item)] >= 3 for row in rows.itertuples()]
    assert "Coat, positive above 2" in page() and " in the paper |" not in page()
    assert np.array_equal(refit("bias").predict(rows.user, rows["item"]), rows.prediction)


def test_a_suites_protocol_changes_threshold_validation_rows_and_tuning_metric(fits):
    protocol = '[[protocol]]\nname = "stars"\nbase = "binary"\npositive_above = 2\nbudget = 0.5\nselect_by = "mae"\n'
    files = two_files()
    options = SMALL | files | {"datasets": (), "protocol": "stars", "trials": 4}
    run(write("s.toml", protocol + QUICK), **options, plugins=plugin(fit="assert task.protocol == 'binary'"))

    unbiased, rows = pd.read_csv("random.csv", dtype={"user": str, "item": str}), predictions("item-mean")
    joined = unbiased.merge(rows, how="left", on=["user", "item"])
    tested, validation = joined.dropna(), joined[joined.label.isna()]
    assert len(validation) == round(len(unbiased) / 2) and (tested.label == (tested.rating > 2)).all()
    log = pd.read_csv("log.csv", dtype=str)
    validation = validation[~(validation.user + " " + validation["item"]).isin(log.user + " " + log["item"])]
    errors = refit("item-mean", plugins="plugin.py").predict(validation.user, validation["item"]) - (
        validation.rating > 2
    )
    trials = pd.read_csv("runs/trials.csv").query("method == 'item-mean'")
    assert trials.query("chosen == 1").score.item() == trials.score.max() == pytest.approx(-errors.abs().mean())
    for pattern in (r"stars \(from binary v2\)[^.]*above 2", "rows are 50%", "by MAE on"):
        assert re.search(pattern, page())


def test_a_protocol_that_changes_only_conventions_trains_nothing(fits):
    run(**SMALL | {"protocol": "rating"})
    fits.clear()
    steep = DerivedProtocol(name="steep", base="rating", gain="exponential", users_without_positive="zero")
    run(**SMALL | {"protocol": steep})
    results = report()
    assert not fits and results.variant.nunique() == 2
    rows = predictions("bias", protocol="steep")
    assert value(results, "ndcg@5", protocol="steep") == pytest.approx(mean_ndcg(rows, 5, lambda labels: 2**labels - 1))
    assert value(results, "ndcg@5", protocol="rating") == pytest.approx(mean_ndcg(rows, 5))
    with_positive = rows.groupby("user").label.max().gt(3).mean()
    recall = value(results, "recall@5", protocol="rating")
    assert value(results, "recall@5", protocol="steep") == pytest.approx(recall * with_positive)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('base = "binry"', "protocol p: .*base 'binry'.*mean 'binary'"),
        ("", "'base'.* missing"),
        ('base = "binary"\nbudget = 20', "'budget'.* less than 1"),
        ('base = "binary"\nbudget = 0.0001', "too few.* trial"),
        ('base = "binary"\nbudjet = 0.1', "mean 'budget'"),
        ('base = "binary"\nselect_by = "acu"', "mean 'auc'"),
        ('base = "binary"\nselect_by = "zero-one"', "'zero-one'.* tuning metric"),
        ('base = "binary"\npositive_above = 7', "7 .*not divide"),
        ('base = "rating"\ngain = "exp"', "'gain'.*'label'.*'positive'.*'exponential'"),
    ],
)
def test_a_wrong_protocol_is_refused(capsys, lines, message):
    suite = write("s.toml", f'{QUICK}[[protocol]]\nname = "p"\n{lines}')
    assert cli("run", "--suite", suite, "--protocol=p", "--datasets=simulated", "--dry-run") == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_backbones_own_parameters_are_searched_fixed_swept_and_refitted(fits):
    suite = QUICK.replace("dim = 5", "dim = 5, lightgcn.layers = 0") + "sweep.gmf.start = [0.1]\nmethods = 'naive'"
    options = {
        "datasets": "simulated",
        "protocol": "binary",
        "trials": 3,
        "seeds": 1,
        "splits": 1,
        "plugins": write("gmf.py", GMF),
    }
    results = run(write("s.toml", suite), **options, backbones=["mf", "lightgcn", "gmf"])
    assert value(results, "auc", "naive", backbone="mf") == value(results, "auc", "naive", backbone="lightgcn")
    starts = [fit.params["gmf.start"] for _, fit in fits if fit.params.get("backbone") == "gmf"]
    assert len(set(starts)) == 4 and (starts[0], starts[-1]) == (1, 0.1)
    rows, fitted = predictions("naive", backbone="gmf"), refit("naive", backbone="gmf", plugins="gmf.py")
    assert fitted.method.model.start == 0.1 and np.array_equal(fitted.predict(rows.user, rows["item"]), rows.prediction)
    assert report().equals(results)


def test_coats_features_and_propensities_reach_the_task(fits, coat, data_dir):
    spy = "np.savez(f'seen{len(log)}', log.users, log.items, task.user_features, task.item_features, task.propensities)"
    suite = write("s.toml", '[[study]]\nname = "s"\nlog_shares = [0.5, 1]')
    run(suite, **SMALL | {"datasets": "coat"}, plugins=plugin(fit=spy, top="ItemMean.needs_features = True"))
    names = ("user_features", "item_features", "propensities")
    user_features, item_features, matrix = (np.loadtxt(next(data_dir.glob(f"coat/**/{name}.ascii"))) for name in names)
    for share in (0.5, 1):
        users, items, *seen = np.load(f"seen{round(share * 6960)}.npz").values()
        for found, expected in zip(seen, (user_features, item_features, share * matrix[users, items]), strict=True):
            assert np.array_equal(found, expected)
    nothing = plugin(fit="assert task.user_features is task.item_features is task.propensities is None")
    assert "item-mean" in set(run(**SMALL, plugins=nothing, out="simulated").method)
