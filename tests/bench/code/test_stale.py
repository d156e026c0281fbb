"""No stale result is shown as current."""

import pickle
import re
import runpy
import shlex
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import GMF, HIT, SMALL, cli, page, plugin, tables_of, write

from mnar.bench import InputError, predictions, refit, report, run
from mnar.bench.code import sources

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FLAGS = ["--datasets=simulated", "--protocol=binary", "--methods=bias", "--trials=2", "--seeds=2", "--splits=1"]


def stale():
    return pd.read_csv("runs/stale.csv")


@pytest.fixture(autouse=True)
def own_path(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))


def test_an_edited_helper_that_fit_imports_is_trained_anew(fits):
    file = plugin(fit="import helper; self.mean = helper.shaped(self.mean)")
    write("helper.py", "def shaped(x):\n    return 1 - x")
    first = run(**SMALL, plugins=file)
    write("helper.py", "def shaped(x):\n    return 0 + x")
    assert run(**SMALL, plugins=file).equals(run(**SMALL, plugins=plugin(file="plain.py"), out="fresh"))
    assert not report().equals(first)


def test_two_plugins_may_each_have_a_helper_of_the_same_name(fits):
    for name, level in (("low", 0.25), ("high", 0.75)):
        write(f"{name}/utils.py", f"LEVEL = {level}")
        plugin(
            name,
            "import utils; self.mean[:] = (LEVEL + utils.LEVEL) / 2",
            file=f"{name}/p.py",
            top="from utils import LEVEL",
        )
    run(**SMALL, plugins=["low/p.py", "high/p.py"])
    assert [set(predictions(name).prediction) for name in ("low", "high")] == [{0.25}, {0.75}]
    with pytest.raises(InputError, match=r"both .*utils.py and .*utils.py as 'utils'"):
        run(**SMALL, plugins=["low/p.py", write("high/hit.py", HIT + "import utils")], metrics="hit@1")


def test_a_row_whose_plugin_was_edited_is_marked_everywhere_until_it_is_renewed(fits, capsys):
    assert cli("run", *FLAGS, "--plugin", plugin()) == 0
    before = tables_of("runs")
    assert stale().empty and "stale" not in page().lower()
    plugin(fit="self.mean /= 2")
    capsys.readouterr()
    assert cli("run", *FLAGS) == 0

    printed = capsys.readouterr()
    assert re.search("warning: .*stale rows of item-mean", printed.err)
    (tex,) = Path("runs/report/tables").glob("*.tex")
    for text in (printed.out, page(), tex.read_text(), Path("runs/report/index.html").read_text()):
        assert "item-mean (stale)" in text and "runner-up, item-mean" not in text and "item-mean leads" not in text
    assert re.search(r"item-mean \w+ changed", page()) and stale().command.item() in printed.out
    assert "item-mean" not in Path("runs/report/comparisons.csv").read_text()
    assert tables_of("runs") == before
    for ask in (report, lambda: predictions("item-mean")):
        with pytest.warns(RuntimeWarning, match="stale"):
            ask()

    assert cli(*shlex.split(stale().command.item())[1:]) == 0
    assert stale().empty and "stale" not in page().lower() and tables_of("runs") != before


def test_undoing_an_edit_or_moving_or_deleting_a_plugin_leaves_its_row_current(fits):
    run(**SMALL, plugins=plugin())
    plugin(fit="self.mean /= 2")
    with pytest.warns(RuntimeWarning, match="stale"):
        report()
    plugin(fit='"""Only a docstring."""')
    report()
    run(**SMALL | {"protocol": "rating"}, plugins=Path("plugin.py").rename("moved.py"))
    plugin(fit="self.mean /= 2")
    report()
    Path("moved.py").unlink()
    assert report().query("method == 'item-mean'").protocol.nunique() == 2 and stale().empty


def test_newer_code_of_the_same_name_makes_rows_in_other_tables_stale(fits):
    run(**SMALL, plugins=plugin())
    with pytest.warns(RuntimeWarning, match="stale rows of item-mean"):
        run(**SMALL | {"protocol": "rating"}, plugins=plugin(fit="self.mean += 0.1", file="copy.py"))
    assert stale()[["protocol", "method"]].to_numpy().tolist() == [["binary", "item-mean"]]


def test_rows_of_older_shared_code_are_stale(fits, monkeypatch):
    run(**SMALL, plugins=plugin())
    read = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda file: read(file) + b"\nx = 1" * (file.name == "split.py"))
    with pytest.warns(RuntimeWarning, match="stale rows of random, constant, bias, popularity and item-mean"):
        report()
    (reason,) = set(stale().reason)
    assert re.search("Every row.* stale", page()) and re.search("shared code.* changed", reason)

    # This process still runs the code that it imported, and must not store its results as the new code's.
    with pytest.warns(RuntimeWarning) as warned:
        run(**SMALL)
    assert re.search(r"version.* mnar\.studies\.splitters\.split\b", str(warned[0].message))
    monkeypatch.setattr("mnar.bench.fitting.perform._imported_digest", sources.installed_digest)
    with pytest.warns(RuntimeWarning, match="stale rows of item-mean"):
        run(**SMALL)


@pytest.mark.slow
def test_an_edited_backbone_or_metric_marks_the_rows_that_depend_on_it(fits):
    suite = write("s.toml", '[[study]]\nname = "s"\nspace = { max_steps = 5 }')
    options = SMALL | {
        "methods": "naive",
        "backbones": ["mf", "gmf"],
        "metrics": "hit@2",
        "plugins": ["gmf.py", "hit.py"],
    }
    write("gmf.py", GMF), write("hit.py", HIT)
    first = run(suite, **options)
    for file, text, expected in (("gmf.py", GMF, {"gmf"}), ("hit.py", HIT, {"gmf", "mf", "none"})):
        write(file, text.replace("self.start))", "-self.start))").replace("positive.any() if", "positive.all() if"))
        with pytest.warns(RuntimeWarning, match="stale"):
            report()
        assert set(stale().backbone) == expected
        fits.clear()
        results = run(suite, **options)
        assert {fit.params["backbone"] for _, fit in fits} == ({"gmf"} if file == "gmf.py" else set())
    assert (results.query("metric == 'hit@2'").value < first.query("metric == 'hit@2'").value).all()

    write("hit.py", HIT)
    with pytest.warns(RuntimeWarning, match="hit@2.* stale.* left out"):
        results = run(suite, **options | {"metrics": (), "plugins": "gmf.py"})
    assert "hit@2" not in set(results.metric) and stale().empty


def test_an_edited_variant_of_a_suite_marks_the_rows_that_were_not_run_again(fits):
    study = '[[study]]\nname = "s"\nspace = {{ max_steps = 5 }}\nvariants.mine = {{ method = "naive", lr = {} }}'
    options = SMALL | {"methods": ()}
    run(write("s.toml", study.format(0.05)), **options, backbones=["mf", "ncf"])
    with pytest.warns(RuntimeWarning, match="stale rows of mine"):
        run(write("s.toml", study.format(0.001)), **options, backbones="mf")
    assert stale().backbone.tolist() == ["ncf"]


def test_an_edited_script_marks_the_row_of_the_class_that_it_defines(fits, monkeypatch):
    script = plugin(file="script.py", top=f"from mnar.bench import run\nrun(**{SMALL}, plugins=ItemMean)")
    runpy.run_path(str(script.resolve()), run_name="__main__")
    report()
    write(script, script.read_text().replace("return self", "return 1 - self"))
    with pytest.warns(RuntimeWarning, match="stale rows of item-mean"):
        report()


def test_forget_removes_rows_and_their_files_and_keeps_their_fits(fits, capsys):
    plugins = ["--plugin", plugin(), "--plugin", plugin("broken", "1 / 0", file="broken.py")]
    assert cli("run", *FLAGS, *plugins) == 1
    before = tables_of("runs")
    assert cli("forget", "item-mean", "brokn") == 2
    assert "mean 'broken'" in capsys.readouterr().err and "item-mean" in set(report().method)
    assert cli("forget", "item-mean", "broken") == 0
    shown = [*tables_of("runs"), page().split("## Reproducing")[0]]
    assert not any(name in text for name in ("item-mean", "broken") for text in shown)

    assert cli("forget", "random,constant,bias,popularity") == 0
    assert report().empty and not list(Path("runs/report").glob("*/*.tex"))
    fits.clear()
    assert cli("run", *FLAGS, *plugins[:2]) == 0
    assert not fits and tables_of("runs")[0] == before[0]


@pytest.mark.slow
def test_figures_that_a_report_no_longer_has_are_removed_and_a_users_own_are_not():
    run(**SMALL, plugins=plugin(), debug=True)
    (time,) = Path("runs/report/figures").glob("*-time.png")
    mine = write(time.with_stem(f"{time.stem}-cropped"), "")
    assert cli("forget", "item-mean") == 0
    assert mine.exists() and not time.exists() and list(time.parent.glob("*-unseen.png"))


def test_refit_seeds_like_a_run_and_says_when_the_code_has_changed(fits):
    noisy = "self.mean += np.random.normal(0, 0.01, task.n_items) + random.random() / 99 + torch.rand(1).item() / 99"
    run(**SMALL, plugins=plugin(fit=noisy, top="import random, torch"))
    rows, state = predictions("item-mean", seed=2), np.random.get_state()[1].copy()  # noqa: NPY002
    assert np.array_equal(
        refit("item-mean", seed=2, plugins="plugin.py").predict(rows.user, rows["item"]), rows.prediction
    )
    assert np.array_equal(state, np.random.get_state()[1])  # noqa: NPY002
    with pytest.warns(RuntimeWarning, match=r"item-mean \w+ changed"):
        refit("item-mean", plugins=plugin())
    with warnings.catch_warnings(action="error"):
        refit("bias")


def test_a_refitted_method_that_holds_a_helpers_object_can_be_pickled(fits):
    write("box_helper.py", "class Box:\n    size = 3")
    run(**SMALL, plugins=plugin(fit="import box_helper; self.box = box_helper.Box()"))
    assert pickle.loads(pickle.dumps(refit("item-mean", plugins="plugin.py").method)).box.size == 3
