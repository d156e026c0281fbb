"""Whole runs with features, with methods that train on all validation rows, and with nested validation sets."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, page, plugin, spec_of, two_files, write

from mnar.bench import InputError, check, predictions, refit, report, run
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.datasets.sources.simulator import simulate
from mnar.studies.splitters.split import make_split

QUICK = {"protocol": "binary", "trials": 1, "seeds": 1, "splits": 1}
NEEDS, USES = (f"ItemMean.{declaration} = True" for declaration in ("needs_features", "uses_features"))
WORLD = simulate(40, 30, 400, 600)
ON_ALL_VALIDATION_ROWS = """
import numpy as np
from mnar.methods import Method

class Whole(Method):
    name = "whole"
    needs_sample = validates_itself = True

    def fit(self, task):
        np.savez(f"{len(task.sample)}-rows", task.sample.users, task.sample.items)
        self.totals = np.bincount(task.sample.items, task.sample.labels, task.n_items)

    def predict(self, users, items):
        return self.totals[items]
"""


def items(**changes):
    """Return the items' features, with two new items: one of the highest quality, and one of the lowest."""
    table = pd.DataFrame(WORLD.item_features, columns=[*"abcd", "quality"]).rename_axis("item").reset_index()
    new = pd.DataFrame({"item": ["fine", "poor"], "quality": [9.5, -9.5]})
    return pd.concat([table, new]).assign(**changes)


def trained(fits):
    """Return the names of the methods that were trained since the last call."""
    names = {name for name, _ in fits}
    fits.clear()
    return names


def test_a_table_trains_only_the_rows_that_get_it_and_the_report_says_which(fits):
    reader = plugin("reader", fit="self.mean += task.item_features is not None", file="reader.py", top=USES)
    given = two_files() | QUICK | {"methods": ["naive", "blend"], "plugins": [plugin(), reader]}
    before = run(**given)
    assert "(features)" not in page() and trained(fits) > {"naive", "blend", "item-mean", "reader"}
    items().to_csv("items.csv", index=False)
    after = run(**given, item_features="items.csv")
    assert trained(fits) == {"blend", "reader"}
    same = before.query("method == 'blend'").value.tolist()
    assert after.query("method == 'blend-wo-features'").value.tolist() == same
    assert after.query("method == 'blend'").value.tolist() != same
    for row in (
        "| Blend † (with features) |",
        "| Blend w/o features † (blend-wo-features) |",
        "| reader (with features) |",
        "| item-mean |",
    ):
        assert row in page()
    assert "share of variance" in page() and "| Item: features |" in page()
    assert "Item: features" in Path("runs/report/index.html").read_text()

    items(a=0.5).to_csv("items.csv", index=False)
    with pytest.warns(RuntimeWarning, match=r"stale.*reader"):
        run(**given | {"plugins": []}, item_features="items.csv", baseline="blend-wo-features")
    assert trained(fits) == {"blend"}


def test_only_a_declaration_gets_a_plugin_features(fits):
    mentions = plugin(
        fit='"""It ignores item_features."""; from mnar.methods import LogSummary as S; S(task, log.labels, 1)'
    )
    results = run(**two_files(), **QUICK, methods="bias", plugins=mentions, item_features=items())
    assert "item-mean" in set(results.method) and "(features)" not in page()


@pytest.mark.slow
@pytest.mark.parametrize(
    "use",
    [
        "task.item_features[:, 0]",
        "task.item_features.shape",
        "self.mean @ task.item_features",
        "__import__('torch').tensor(task.item_features)",
        "task.item_features is not None and task.item_features * 2",
        "list(task.item_feature_names)",
    ],
)
def test_a_plugin_that_reads_features_without_asking_is_told_how_to_ask(fits, use, capsys):
    items().to_csv("items.csv", index=False)
    flags = ["--train", two_files()["train"], "--item-features", "items.csv", "--trials", 1, "--splits", 1]
    assert cli("run", *flags, "--methods", "constant", "--protocol", "binary", "--plugin", plugin(fit=use)) == 1
    assert "needs_features = True" in capsys.readouterr().err
    assert "needs_features = True" in check("plugin.py")[0] and check(plugin(fit=use, top=NEEDS)) == []


@pytest.mark.parametrize(("method", "backbone"), [("blend", "none"), ("naive", "fm")])
def test_an_item_that_only_has_features_is_scored_by_the_model_that_was_tested(fits, method, backbone):
    run(**two_files(), **QUICK | {"protocol": "rating"}, methods=method, backbones="fm", item_features=items())
    model, rows = pickle.loads(pickle.dumps(refit(method, backbone=backbone))), predictions(method)
    assert np.allclose(model.predict(rows.user, rows["item"]), rows.prediction, atol=1e-5)
    fine, poor = (model.predict(range(40), [name] * 40).mean() for name in ("fine", "poor"))
    assert fine > poor + 0.2 and {"fine", "poor"} <= set(model.recommend([0], n=99)["item"])


def test_a_plugin_gets_ids_and_names_and_is_trained_anew_if_the_ids_change(fits):
    saving = "np.savez('seen', task.user_ids, task.item_ids, task.item_feature_names, task.item_features)"
    spy = plugin(fit=saving, top=NEEDS)
    given = two_files() | QUICK | {"methods": "bias", "plugins": spy, "item_features": items()}
    run(**given)
    users, its, names, values = np.load("seen.npz").values()
    assert (users.tolist(), its.tolist()) == (list(map(str, range(40))), list(map(str, range(30))))
    assert np.array_equal(values[:, names.tolist().index("quality")].argsort(), WORLD.item_features[:, -1].argsort())
    with pytest.warns(RuntimeWarning, match=r"item-mean.* 2 items.*features"):
        refit("item-mean", plugins=spy)
    for name in ("log.csv", "random.csv"):
        pd.read_csv(name).eval("user = user + 100").to_csv(name, index=False)
    trained(fits)
    run(**given)
    assert trained(fits) == {"item-mean"} and np.load("seen.npz")["arr_0"][0] == "100"


def test_without_features_a_method_that_needs_them_is_left_out_unless_it_was_named(capsys):
    needy, simulated = plugin(top="ItemMean.needs_features = True"), ["run", "--datasets", "simulated", "--dry-run"]
    assert cli(*simulated, "--plugin", needy) == 0
    printed = capsys.readouterr()
    assert re.search("idcf cannot train.*simulated.*needs features", printed.out)
    assert "idcf on mf" not in printed.out and "naive on mf" in printed.out
    assert "item-mean cannot train" in printed.err and "idcf" not in printed.err
    for flags in (["--methods", "idcf"], ["--backbones", "fm"], ["--plugin", needy, "--methods", "item-mean"]):
        assert cli(*simulated, *flags) == 2 and "needs features" in capsys.readouterr().err
    assert cli(*simulated, "--item-features", needy) == 2 and "needs --train" in capsys.readouterr().err
    with pytest.raises(InputError, match=r"needs user features.*--user-features"):
        run(**two_files(), methods="idcf", item_features=items())


def test_no_test_label_reaches_blend(fits):
    given = two_files() | QUICK | {"methods": "blend", "item_features": items()}
    run(**given)
    before, rows = predictions("blend"), pd.read_csv("random.csv", dtype={"user": str, "item": str})
    is_test = pd.MultiIndex.from_frame(rows[["user", "item"]]).isin(before.set_index(["user", "item"]).index)
    for out, flipped in (("test", is_test), ("validation", ~is_test)):
        rows.assign(rating=rows.rating.where(~flipped, 6 - rows.rating)).to_csv("random.csv", index=False)
        run(**given, out=out)
        after = predictions("blend", out=out)
        assert after.label.equals(before.label) != (out == "test") == after.prediction.equals(before.prediction)


def test_nested_validation_sets_share_one_test_set_and_the_whole_one_its_fits(fits):
    given = {
        "datasets": "simulated",
        "methods": "random-rows-only",
        "plugins": write("whole.py", ON_ALL_VALIDATION_ROWS),
    } | QUICK
    run(**given)
    trained(fits)
    results = run("random-rows", **given)
    usual = make_split(simulate().dataset, spec_of("binary"))
    sizes = [100, 300, 1000, len(simulate().dataset.unbiased) - len(usual.test)]
    assert set(results.setting) == {f"random_rows={size}" for size in sizes}
    assert {fit.problem.split.training.budget_rows for _, fit in fits} == {100, 300, 1000}
    samples = [set(zip(*np.load(f"{size}-rows.npz").values(), strict=True)) for size in sizes]
    assert samples[0] < samples[1] < samples[2] < samples[3]
    assert samples[3].isdisjoint(zip(usual.test.users, usual.test.items, strict=True))
    for size in (sizes[0], sizes[-1]):
        tested = predictions("whole", study="random-rows", setting=f"random_rows={size}")
        assert tested[["user", "item"]].astype(int).T.values.tolist() == [[*usual.test.users], [*usual.test.items]]
    assert "whole †" in page() and report().query("study == 'random-rows'").shape == results.shape


def test_a_validation_set_without_a_positive_is_left_out_of_the_curve():
    files = two_files(n_users=100, n_items=100, log_rows=2000, test_rows=9000)
    rows = pd.read_csv("random.csv")
    rows.assign(rating=np.where(rows.index % 150, 1, 5)).to_csv("random.csv", index=False)
    plan = make_plan(Options("random-rows", **files, methods=["naive"], protocol="binary"))
    sizes = {cell.data_values["random_rows"] for cell in plan.tables[0].cells}
    assert 1000 in sizes and 100 not in sizes and "Left out at random_rows=100: " in plan.warnings[0]


def test_where_the_log_validates_no_method_gets_more_than_half_of_the_random_rows():
    suite = write("s.toml", '[[study]]\nname = "s"\nmethods = ["blend", "pooled"]\nvalidation = "log"')
    (table,) = make_plan(Options(suite, datasets=["simulated"], protocol="binary")).tables
    blend, pooled = (make_split(table.dataset, cell.split_spec) for cell in table.cells[-2:])
    assert (
        len(blend.all_validation_rows) == len(pooled.sample) and blend.all_validation_rows.also_in(pooled.sample).all()
    )


def test_a_method_that_validates_itself_has_no_validate_and_no_search():
    asking = write("asking.py", ON_ALL_VALIDATION_ROWS.replace("np.savez", "task.validate(self.predict); np.savez"))
    assert "no validation rows" in check(asking)[0]
    with pytest.raises(InputError, match=r"validates_itself.*no validation rows.*tune"):
        check(plugin(top="ItemMean.needs_sample = ItemMean.validates_itself = True"))
    suite = write("s.toml", '[[study]]\nname = "s"\nvariants.b = { method = "blend", damping = [1.0, 2.0] }')
    with pytest.raises(InputError, match=r"blend validates itself.*search"):
        run(suite, datasets="simulated")


def test_own_data_gets_the_shortlist_with_what_can_run_on_it():
    def rows(**given):
        tables = make_plan(Options(**given)).tables
        return {table.study.name for table in tables}, {cell.name for table in tables for cell in table.cells}

    files = two_files()
    for name in ("log", "random"):
        pd.read_csv(f"{name}.csv").query("rating > 3")[["user", "item"]].to_csv(f"{name}-clicks.csv", index=False)
    studies, names = rows(**files)
    assert studies == {"shortlist"} and names > {"blend", "naive", "random-rows-only"}
    assert rows(**files, methods=["ips"])[0] == {"leaderboard"}
    assert make_plan(Options(**files)).warnings[0].startswith("Left out: random-rows-only. log, rating")
    assert "blend" in rows(train="log-clicks.csv", test="random.csv")[1]
    for given in ({"train": "log.csv"}, {"train": "log-clicks.csv", "test": "random-clicks.csv"}):
        assert {"blend", "naive"} & rows(**given)[1] == {"naive"}
    with pytest.raises(InputError, match=r"random rows.*same label"):
        rows(train="log-clicks.csv", test="random-clicks.csv", methods=["blend"])
