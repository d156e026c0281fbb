"""A result depends on the files that a plugin reads, and on the versions of its libraries."""

import os
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import GMF, HIT, SMALL, page, plugin, write

from mnar.bench import predictions, refit, report, run
from mnar.bench.code.records import OpenedFiles
from mnar.bench.store.opening import reading

pytestmark = pytest.mark.filterwarnings("error:.*(stale|changed|Failed)")


def save_level(level, file="level.txt"):
    """Write a level to a file, and date it long ago, since a file that is written during a fit is no input."""
    if file.endswith(".parquet"):
        pd.DataFrame({"level": [level]}).to_parquet(file)
    else:
        write(file, f"LEVEL = {level}" if file.endswith(".py") else str(level))
    os.utime(file, (1e9, 1e9))


def level(**where):
    """Return the one value that item-mean predicts for every row."""
    (prediction,) = set(predictions("item-mean", **where).prediction)
    return prediction


def trained(fits):
    """Return the names of the methods that have been trained, and clear the list."""
    names = {name for name, _ in fits}
    fits.clear()
    return names


READINGS = {
    "in fit": ("level.txt", {"fit": "self.mean[:] = np.loadtxt('level.txt')"}),
    "in predict": ("level.txt", {"predict": "0 * items + float(open('level' + '.txt').read())"}),
    "on import": ("level.txt", {"fit": "self.mean[:] = LEVEL", "top": "LEVEL = np.loadtxt('level.txt')"}),
    "in a thread": (
        "level.txt",
        {
            "fit": "self.mean[:] = ThreadPoolExecutor().submit(np.loadtxt, 'level.txt').result()",
            "top": "from concurrent.futures import ThreadPoolExecutor",
        },
    ),
    "by compiled code": (
        "level.parquet",
        {"fit": "self.mean[:] = pq.read_table('level.parquet')[0][0].as_py()", "top": "import pyarrow.parquet as pq"},
    ),
    "as code": ("config.py", {"fit": "self.mean[:] = __import__('runpy').run_path('config.py')['LEVEL']"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("how", READINGS)
def test_a_plugin_is_trained_anew_when_a_file_that_it_reads_changes_and_only_then(fits, how):
    file, code = READINGS[how]
    options = SMALL | {"plugins": plugin(**code)}
    save_level(0.25, file)
    run(**options), fits.clear(), run(**options)
    assert not fits and level() == 0.25

    save_level(0.75, file)
    with pytest.warns(RuntimeWarning, match="stale rows of item-mean\\."):
        report()
    assert re.search(rf"{re.escape(file)}[^.]*item-mean[^.]*changed", page())
    with pytest.warns(RuntimeWarning, match=r"item-mean \w+ changed"):
        refit("item-mean", plugins="plugin.py")
    run(**options)
    assert trained(fits) == {"item-mean"} and level() == 0.75

    save_level(0.25, file)
    run(**options)
    assert not fits and level() == 0.25


@pytest.mark.slow
def test_a_worker_reports_what_it_read(no_figures):
    options = SMALL | {"plugins": plugin(**READINGS["in fit"][1]), "jobs": 1}
    for saved in (0.25, 0.75):
        save_level(saved)
        run(**options)
        assert level() == saved
    with reading(Path("runs")) as store:
        assert [list(files.first_seen) for files in store.all(OpenedFiles)] == [[str(Path("level.txt").resolve())]]


def test_a_copy_of_a_plugin_beside_another_file_has_results_of_its_own(fits):
    for folder, saved in (("a", 0.25), ("b", 0.75)):
        save_level(saved, f"{folder}/level.txt")
        run(
            **SMALL,
            plugins=plugin(fit="self.mean[:] = np.loadtxt(__file__[:-9] + 'level.txt')", file=f"{folder}/plugin.py"),
        )
        assert level() == saved


def test_what_a_fit_writes_is_no_input(fits):
    checkpoint = "torch.save(torch.rand(9), 'best.pt'); torch.load('best.pt'); print(1, file=open('fit.log', 'a'))"
    options = SMALL | {"plugins": plugin(fit=checkpoint, top="import torch")}
    run(**options), fits.clear(), run(**options)
    assert not fits


def test_fits_of_a_run_in_which_the_file_changed_are_stale_and_never_reused(fits, monkeypatch):
    options = SMALL | {"plugins": plugin(**READINGS["in fit"][1])}
    save_level(0.25)
    with monkeypatch.context() as patched, pytest.warns(RuntimeWarning, match="stale rows of item-mean"):
        load = np.loadtxt
        patched.setattr(np, "loadtxt", lambda file: save_level(0.75 if fits[-1][1].final else 0.25) or load(file))
        run(**options)
    save_level(0.25)
    run(**options)
    assert level() == 0.25


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*scores alike")
def test_a_backbones_file_and_a_metrics_file_touch_only_what_depends_on_them(fits):
    write("gmf.py", GMF.replace("self.start))", "float(open('start.txt').read())))"))
    write("hit.py", HIT.replace("return rows.top(self.k).positive.any() if", "return float(open('hit.txt').read()) if"))
    suite = write("s.toml", '[[study]]\nname = "s"\nspace = { max_steps = 5 }')
    options = SMALL | {"methods": "naive", "backbones": ["mf", "gmf"], "metrics": ["ndcg@5", "hit@2"]}
    options |= {"plugins": ["gmf.py", "hit.py"]}
    save_level(1, "start.txt"), save_level(0.25, "hit.txt")
    run(suite, **options), fits.clear()
    save_level(0.75, "hit.txt")
    assert set(run(suite, **options).query("metric == 'hit@2'").value) == {0.75} and not fits
    save_level(2, "start.txt")
    run(suite, **options)
    assert {fit.params["backbone"] for _, fit in fits} == {"gmf"}


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["levels", "the-levels"])
def test_a_plugin_is_trained_anew_when_its_library_is_upgraded(no_figures, monkeypatch, distribution):
    def install(version, level):
        write("site/levels.py", f"LEVEL = {level}")
        info = f"site/{distribution.replace('-', '_')}.dist-info"
        write(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {distribution}\nVersion: {version}\n")
        write(f"{info}/top_level.txt", "levels\n")

    install("1.0", 0.25)
    monkeypatch.syspath_prepend(Path("site").resolve())
    options = SMALL | {"plugins": plugin(fit="import levels; self.mean[:] = levels.LEVEL"), "jobs": 1}
    run(**options)
    install("2.0", 0.5)
    with pytest.warns(RuntimeWarning, match="stale rows of item-mean\\."):
        report()
    assert re.search(rf"{distribution}[^.]*item-mean[^.]*1\.0 to 2\.0", page())
    run(**options)
    assert level() == 0.5 and "levels" not in sys.modules
