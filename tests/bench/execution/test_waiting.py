"""What a user waits for: the refusal of a bad flag, the time left, and the report."""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
from helpers import SMALL, cli, jobs_of, page, plugin, two_files, write

from mnar.bench import run
from mnar.bench.execution.progress import RunProgress
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.methods import GradientMethod
from mnar.methods.backbones import MF

WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from mnar.bench.cli import main; main()"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--suite leaderbord", "leaderboard"),
        ("--datasets caot", "coat"),
        ("--trials 0", "--trials"),
        ("--train missing.csv", "missing.csv"),
        ("--plugin missing.py", "missing.py"),
    ],
)
def test_a_bad_flag_is_refused_without_torch(flags, message):
    done = subprocess.run([sys.executable, "-c", WITHOUT_TORCH, "run", *flags.split()], capture_output=True, text=True)
    assert done.returncode == 2 and message in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("flag", "typed", "meant"),
    [
        ("methods", "niave", "naive"),
        ("backbones", "nfc", "ncf"),
        ("protocol", "binray", "binary"),
        ("metrics", "ndgc@5", "ndcg"),
    ],
)
def test_a_mistyped_name_is_refused_with_the_nearest_one_before_anything_is_written(flag, typed, meant, capsys):
    assert cli("run", f"--{flag}", typed) == 2 and not Path("runs").exists()
    assert re.search(f"{typed}.*mean '{meant}", capsys.readouterr().err)


def test_the_time_left_follows_the_methods_that_remain():
    plan = make_plan(Options(datasets=["simulated"], methods=["bias"], protocol="binary", splits=1))
    cheap, costly, untimed = jobs_of(plan)[:3]
    progress = RunProgress()
    for job, seconds in [(cheap, 0.1)] * 100 + [(costly, 4), (costly, 6)]:
        progress.count(job, seconds)

    def numbers_shown(left, total, workers):
        return re.findall(r"\d+(?: (?:s|min|h)\b)?", progress.in_words(Counter(left), total, workers))

    assert numbers_shown({costly: 10}, 122, 2) == ["112", "122", "25 s"]
    assert numbers_shown({cheap: 25}, 127, 2) == ["102", "127", "2 s"]
    assert numbers_shown({costly: 1}, 122, 8) == ["121", "122", "5 s"]
    assert numbers_shown({costly: 1, untimed: 10}, 122, 1) == ["111", "122"]


def test_each_method_is_timed_first_and_the_report_shows_its_progress(fits, capsys):
    run(**SMALL | {"methods": ["bias", "item-mean"], "trials": 4}, plugins=plugin())
    assert [name for name, _ in fits[:5]] == ["random", "constant", "bias", "popularity", "item-mean"]
    assert "report: " in capsys.readouterr().err


def test_no_method_waits_for_a_whole_table_before_it_is_timed(fits):
    suite = write("s.toml", '[[study]]\nname = "s"\ndatasets = "simulated"\nspace = { max_steps = 2 }')
    run(suite, methods=["ips", "cvib"], trials=6, seeds=1, splits=1)
    first_final = next(index for index, (name, fit) in enumerate(fits) if name == "ips" and fit.final)
    assert {(name, fit.problem.protocol) for name, fit in fits[:first_final]} >= {("ips", "rating"), ("cvib", "rating")}


def test_the_csv_files_outlive_a_report_that_crashes(fits, monkeypatch):
    def out_of_memory(*_):
        raise MemoryError

    monkeypatch.setattr("mnar.bench.reporting.writing.table_as_text", out_of_memory)
    with pytest.raises(MemoryError):
        run(**SMALL)
    assert "bias" in set(pd.read_csv("runs/results.csv").method) & set(pd.read_csv("runs/trials.csv").method)


def test_a_long_log_raises_the_most_steps_unless_a_suite_sets_them(monkeypatch):
    def steps_and_patience(space=""):
        suite = write("s.toml", f'[[study]]\nname = "s"\nprotocols = "rating"\nmethods = "naive"\n{space}')
        (table,) = make_plan(Options(suite, **two_files())).tables
        start = next(cell.method_spec.setup.start for cell in table.cells if cell.name == "naive")
        return start["max_steps"], start["patience"]

    assert steps_and_patience() == (500, 100)
    monkeypatch.setattr(MF, "batch_size", 1)
    rows = len(pd.read_csv("log.csv"))
    assert steps_and_patience() == (30 * rows, 2 * rows)
    assert steps_and_patience("space = { max_steps = 500 }") == (500, 2 * rows)


@pytest.mark.parametrize(
    "keys", ["space = { batch_size = 8 }", "space = { batch_size = [8, 16] }", "sweep.batch_size = [8, 16]"]
)
def test_the_steps_follow_a_batch_size_that_is_fixed_searched_or_swept(fits, monkeypatch, keys):
    monkeypatch.setattr(GradientMethod, "_train", lambda method: batches.append(len(method.batches)))
    batches, suite = [], write("s.toml", f'[[study]]\nname = "s"\nprotocols = "rating"\nmethods = "naive"\n{keys}')
    run(suite, **two_files(), trials=5, seeds=1, splits=1)
    steps = [fit.params["max_steps"] for name, fit in fits if name == "naive"]
    assert steps == [max(500, 30 * count) for count in batches] and max(steps) > 1400


def test_the_report_names_the_rows_that_ran_out_of_steps(fits):
    rows = "variants.cut = { method = 'naive', max_steps = 10 }\nvariants.whole = { method = 'naive', patience = 5 }"
    suite = write("s.toml", f'[[study]]\nname = "s"\nprotocols = "rating"\nmethods = "bias"\n{rows}')
    run(suite, **two_files(), trials=1, seeds=2, splits=1)
    for text in (page(), Path("runs/report/index.html").read_text()):
        assert "ended by max" in text and "cut 2 of 2." in text
