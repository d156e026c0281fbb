"""These tests cover the `bench` command: its errors, its lists, its help, and what it prints."""

import dataclasses
import inspect
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import BENCH, SMALL, cli, plugin, two_files, write
from typer.main import get_command

from mnar.bench import cli as commands
from mnar.bench import run
from mnar.bench.cli import app
from mnar.bench.options import Options

SUITE_WITH_A_PROTOCOL = '[[protocol]]\nname = "stars"\nbase = "binary"\n[[study]]\nname = "s"'


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --methods dirll", "mean 'dirl'"),
        ("run --suite ablations --methods Naive", "mean 'naive'"),
        ("run --datasets caot", "mean 'coat'"),
        ("run --suite paper-table", "mean 'paper-tables'"),
        ("run --backbones nfc", "mean 'ncf'"),
        ("run --protocol ratings", "mean 'rating'"),
        ("run --trials 0", "--trials .*whole number"),
        ("run --jobs -1", "--jobs .*whole number"),
        ("run --time-limit 0", "--time-limit .*positive"),
        ("run --test a.csv", "--test .*needs --train"),
        ("run --train a.csv --test b.csv", r"a\.csv: .*No such file"),
        ("run --label-range 0,5", "--label-range .*needs --train"),
        ("run --positive-above 5", "simulated .*positives.* 1 to 5"),
        ("run --positive-above nan", "not divide"),
        ("run --metrics ndgc@10", "mean 'ndcg@10'"),
        ("run --metrics ndcg@0", "whole number from 1"),
        ("run --metrics recall@K", "whole number from 1"),
        ("run --metrics auc@5", "Unknown metric"),
        ("forget naive", "no results"),
        ("run --train a --test b --label-range 5", "--label-range .*two numbers"),
        ("run --plugin absent.py", r"absent\.py: .*plugin.*No such file"),
        ("run --methods dirl --protocol rating", "Nothing .*to run"),
        ("report", "no results"),
        ("data describe caot", "mean 'coat'"),
        ("new ../x", "cannot name a file"),
        ("new dirl", "exists already"),
    ],
)
def test_bad_usage_exits_2_before_anything_is_written(capsys, arguments, message):
    assert cli(*arguments.split()) == 2
    assert re.search(message, capsys.readouterr().err)
    assert not Path("runs").exists()


def test_a_study_that_draws_its_log_refuses_data_that_is_no_full_matrix(capsys):
    files = two_files()
    assert cli("run", "--suite", "sparsity", "--train", files["train"], "--test", files["test"]) == 2
    assert "fully observed" in capsys.readouterr().err and not Path("runs").exists()


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_cuda_without_a_gpu_is_an_error(capsys):
    assert cli("run", "--device", "cuda") == 2
    assert "no CUDA device" in capsys.readouterr().err


def test_lists(capsys):
    write("data/mine/dataset.toml", "")
    assert cli("list", "methods", "--plugin", plugin()) == cli("list", "suites") == 0
    assert cli("list", "datasets", "--data-dir", "data") == 0
    assert cli("list", "metrics") == cli("list", "backbones") == 0
    assert cli("list", "protocols", "--suite", write("s.toml", SUITE_WITH_A_PROTOCOL)) == 0
    names = {line.split()[0] for line in capsys.readouterr().out.splitlines()}
    assert {"item-mean", "dirl", "paper-tables", "kuairec", "mine", "f1@K", "lightgcn", "rating", "stars"} <= names


def test_describe_shows_coats_known_numbers(coat, capsys):
    assert cli("data", "describe", "coat") == 0
    printed = capsys.readouterr().out
    for fact in (
        "290 users × 300 items",
        "density 8.00%",
        "27.4% positive",
        "18.5% positive",
        "366 of the random rows",
    ):
        assert fact in printed


def test_own_files_are_first_described_and_name_the_dataset(fits, capsys):
    two_files()
    assert cli("run", "--train", "log.csv", "--test", "random.csv", "--methods", "bias", "--trials", 1) == 0
    understood = capsys.readouterr().out.split("to run.")[0]
    for words in ("label = rating", "40 users × 30 items", "positive if above 3"):
        assert words in understood
    assert set(pd.read_csv("runs/results.csv").dataset) == {"log"}


def test_the_terminal_has_the_table_the_answer_and_the_path_and_leaves_the_rules_to_the_page(fits, capsys):
    flags = ["--datasets", "simulated", "--protocol", "rating", "--methods", "naive", "--trials", 1, "--splits", 2]
    assert cli("run", *flags, "--dry-run") == 0 and capsys.readouterr().out.count("Protocol rating") == 1
    assert cli("run", *flags, "--seeds", 1) == 0
    printed = capsys.readouterr().out
    assert re.search(r"\nMF \(naive\) +\d", printed) and "Protocol rating" not in printed
    *answer, path = printed.split("\n\n")[-1].splitlines()
    assert "the best MSE" in answer[0] and path == f"Report: {Path('runs/report/index.html')}"
    assert "Protocol rating" in Path("runs/report/index.html").read_text()


def test_a_new_plugin_is_short_passes_its_check_and_is_never_overwritten(capsys):
    assert cli("new", "my-loss") == cli("check", "my-loss.py") == 0
    assert "binary on MF; binary on NCF; rating on MF; rating on NCF" in capsys.readouterr().out
    assert len(Path("my-loss.py").read_text().splitlines()) <= 25
    write("my-loss.py", "mine")
    assert cli("new", "my-loss") == 2
    assert Path("my-loss.py").read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"predict": "np.full(len(items), self.mean.mean())"}, "does not learn"),
        ({"fit": "self.mean += np.random.default_rng().normal(0, 0.01)"}, "ignores its seed"),
        ({"fit": "self.mean += np.random.normal(0, 0.01)"}, "ignores its seed"),
        ({"fit": "self.mean[3] = np.nan"}, "NaN"),
        ({"predict": "self.mean[items, None]"}, "wrong shape"),
        ({"fit": "self.n = np.bincount(log.users)", "predict": "self.mean[items] + 0 * self.n[users]"}, "user with no"),
        ({"fit": "self.mean[count == 0] = np.nan"}, "an item with no history"),
        ({"fit": "log.labels[:] -= 1"}, "changes its input"),
        ({"fit": "log.labels.flags.writeable = True; log.labels[:] -= 1"}, "changes its input"),
        ({"predict": "self.mean[items] - 9"}, "label's scale"),
        ({"fit": "1 / 0"}, "plugin.py, line 16: ZeroDivisionError"),
    ],
)
def test_check_says_what_is_wrong(capsys, change, words):
    assert cli("check", plugin(**change)) == 1
    assert words in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("command", [[*BENCH, "report"], [sys.executable, "-c", "from mnar.bench import *; report()"]])
def test_redirected_output_is_utf8_whatever_the_code_page(fits, monkeypatch, command):
    run(**SMALL, plugins=plugin("日本"))
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    printed = subprocess.run(command, capture_output=True, check=True).stdout.decode()
    assert "±" in printed and "日本" in printed and "?" not in printed


def test_the_flags_the_keywords_and_the_options_are_the_same():
    options = {field.name for field in dataclasses.fields(Options)}
    assert set(inspect.signature(run).parameters) == set(inspect.signature(commands.run).parameters) == options


def test_it_says_its_version(capsys):
    assert cli("--version") == 0 and capsys.readouterr().out.split() == ["mnar-bench", version("mnar-bench")]


def test_the_help_of_run_starts_with_examples_and_has_every_flag_once_in_a_group(capsys):
    assert cli("run", "--help") == 0
    examples, _, groups = capsys.readouterr().out.partition("What to run:")
    assert len(re.findall(r"(?m)^ +bench run", examples)) == 3
    declared = [param.opts[0] for param in get_command(app).commands["run"].params]
    assert sorted(re.findall(r"(?m)^  (--[\w-]+)", groups.partition("Help:")[0])) == sorted(declared)
