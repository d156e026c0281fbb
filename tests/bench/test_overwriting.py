"""No command loses a user's file, and a file that is replaced keeps its permissions and its links."""

import errno
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import SMALL, cli, plugin, two_files, wait_until, write

from mnar.bench import InputError, fit, load, refit, run

QUICK = ["--methods", "bias", "--protocol", "rating", "--trials", 1, "--seeds", 1, "--splits", 1]
pytestmark = pytest.mark.usefixtures("fits")


def contents(folder="."):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.fixture
def shop():
    two_files()
    write("shop/dataset.toml", 'train = "log.csv"\ntest = "random.csv"')
    write("shop/item_features.csv", "item,colour\n" + "".join(f"{item},{'rgb'[item % 3]}\n" for item in range(30)))
    for name in ("log.csv", "random.csv"):
        shutil.copy(name, "shop")
    return "shop"


@pytest.mark.parametrize("name", ["results.csv", "trials.csv", "runs.json", "errors.log", "report/comparisons.csv"])
@pytest.mark.parametrize("has_run_there", [False, True])
def test_a_run_refuses_to_write_over_its_test_file(name, has_run_there, capsys):
    two_files()
    if has_run_there:
        assert cli("run", "--train", "log.csv", "--test", "random.csv", *QUICK, "--out", ".") == 0
    write(name, Path("random.csv").read_text())
    before = contents()
    assert cli("run", "--train", "log.csv", "--test", name, *QUICK, "--out", ".") == 2
    assert name in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_an_input_is_known_under_another_name(link):
    two_files()
    link("random.csv", "pairs.csv")
    before = contents()
    assert cli("run", "--train", "log.csv", "--test", "random.csv", *QUICK, "--write-pairs", "pairs.csv") == 2
    assert contents() == before


@pytest.mark.parametrize("file", ["shop/random.csv", "shop/log.csv", "shop/item_features.csv"])
def test_the_files_of_a_datasets_folder_are_inputs_of_every_command(shop, file):
    before = contents(shop)
    assert cli("run", "--datasets", shop, *QUICK, "--write-pairs", file) == 2
    assert cli("run", "--datasets", shop, *QUICK) == 0
    assert cli("fit", "bias", "--save", file) == cli("fit", "bias", "--save", "shop/dataset.toml") == 2
    for model in (fit("bias"), refit("bias")):
        with pytest.raises(InputError, match=file):
            model.save(file)
    assert contents(shop) == before


def test_a_plugins_helpers_an_earlier_search_and_the_audits_log_are_inputs_too():
    helper, mine = write("helper.py", "SHIFT = 0\n"), plugin(top="import helper\n")
    run(**SMALL, plugins=mine, out="first")
    assert cli("fit", "item-mean", "--out", "first", "--plugin", mine, "--save", helper) == 2
    Path("first/store.sqlite").unlink()
    shutil.copy(two_files()["train"], "first/audit.html")
    before = contents()
    with pytest.raises(InputError, match=r"trials\.csv"):
        run(**SMALL, tuned="first", out="first")
    assert cli("audit", "--train", "first/audit.html", "--out", "first") == 2
    assert contents() == before and helper.read_text() == "SHIFT = 0\n"


def test_a_run_replaces_only_the_files_of_a_run():
    mine = write("mine/results.csv", "quarter,sales\n1,100\n")
    with pytest.raises(InputError, match=r"results\.csv"):
        run(**SMALL, out="mine")
    assert list(contents("mine")) == [mine] and "sales" in mine.read_text()
    first = run(**SMALL)
    Path("runs/store.sqlite").unlink()
    assert run(**SMALL).equals(first)


def test_a_replaced_file_keeps_its_permissions_and_a_link_stays_a_link():
    run(**SMALL)
    for name in ("model", "kept/top.csv"):
        write(name, "old").chmod(0o600)
    Path("runs/results.csv").chmod(0o640)
    Path("top.csv").symlink_to("kept/top.csv")
    assert cli("fit", "bias", "--save", "model") == cli("recommend", "model", "--to", "top.csv") == cli("report") == 0
    modes = [stat.S_IMODE(Path(name).stat().st_mode) for name in ("model", "kept/top.csv", "runs/results.csv")]
    assert modes == [0o600, 0o600, 0o640]
    assert Path("top.csv").is_symlink() and len(pd.read_csv("kept/top.csv")) == 3000


def test_a_link_in_someone_elses_folder_does_not_steer_the_report():
    run(**SMALL)
    Path("runs/results.csv").unlink()
    Path("runs/results.csv").symlink_to(write("notes.txt", "mine").resolve())
    assert cli("report") == 0 and Path("notes.txt").read_text() == "mine"


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_recommend_that_is_stopped_leaves_the_old_file_and_no_draft(number):
    run(**SMALL)
    fit("bias", save="model")
    write("lists/top.csv", "old")
    slowly = f"""
import signal, time, mnar.bench.output_files as files
signal.signal({int(number)}, signal.SIG_DFL)
files._write_csv = lambda *_: time.sleep(600)
from mnar.bench.cli import main
main()"""
    with subprocess.Popen([sys.executable, "-c", slowly, "recommend", "model", "--to", "lists/top.csv"]) as command:
        wait_until(lambda: any(Path("lists").glob(".*")))
        command.send_signal(number)
    assert command.returncode == 128 + number and contents("lists") == {Path("lists/top.csv"): b"old"}


def test_a_file_that_another_program_holds_does_not_end_a_run(monkeypatch, capsys):
    """As Excel holds a file under Windows. It lets go after the first interim report."""
    replace, held = Path.replace, [True]

    def replace_unless_held(draft, target):
        if Path(target).name == "results.csv" and held and held.pop():
            raise PermissionError(errno.EACCES, "Access is denied", str(draft), None, str(target))
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", replace_unless_held)
    monkeypatch.setattr("mnar.bench.runner._SECONDS_BETWEEN_REPORTS", 0)
    with pytest.warns(RuntimeWarning, match=r"runs.results\.csv"):
        assert run(**SMALL | {"splits": 3}).split.nunique() == 3
    held.append(True)
    assert cli("report") == 2 and "results.csv" in capsys.readouterr().err


def test_every_path_may_start_at_home(shop, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    plugin()
    write("suite.toml", '[[study]]\nname = "s"\nmethods = "bias"')
    monkeypatch.chdir(write("elsewhere/note", "").parent)
    run("~/suite.toml", **SMALL | {"datasets": "~/shop"}, plugins="~/plugin.py", out="~/runs")
    assert len(refit("item-mean", out="~/runs", plugins=["~/plugin.py"]).recommend(0, 2)) == 2
    assert cli("fit", "bias", "--out=~/runs", "--save=~/model") == cli("recommend", "~/model", "--to=~/top.csv") == 0
    assert cli("report", "--out=~/runs") == cli("table", "--out=~/runs") == 0
    assert len(load("~/model").recommend()) == len(pd.read_csv("../top.csv")) and not Path("~").exists()


def test_the_command_that_renews_a_stale_row_runs_as_it_is(shop):
    Path("my data").mkdir()
    shutil.move(shop, "my data")
    assert cli("run", "--datasets", shop, "--data-dir", "my data", *QUICK, "--plugin", plugin()) == 0
    plugin(predict="self.mean[items] + 0")
    assert cli("report") == 0
    (command,) = pd.read_csv("runs/stale.csv").command
    assert cli(*shlex.split(command)[1:]) == 0 and pd.read_csv("runs/stale.csv").empty
