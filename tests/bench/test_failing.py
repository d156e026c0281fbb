"""Tracebacks, the debugger, and GPUs that cannot be used."""

import subprocess
from pathlib import Path

import pytest
import torch
from helpers import BENCH, cli, plugin, write

from mnar.bench import InputError
from mnar.bench.execution.devices import worker_devices

RUN = ["run", "--datasets=simulated", "--protocol=binary", "--methods=bias", "--trials=2", "--seeds=1"]


def test_a_crash_is_one_line_on_the_screen_and_whole_in_the_log(fits, capsys):
    write("crashing.py", "def divide(x):\n    return x / 0")
    assert cli(*RUN, "--plugin", plugin(fit="import crashing; crashing.divide(1)")) == 1
    printed, log = capsys.readouterr(), Path("runs/errors.log").read_text()
    assert "crashing.py, line 2: ZeroDivisionError" in printed.err and "Traceback" not in printed.err
    assert "runs/errors.log" in printed.out
    assert log.count("Traceback") == 2
    for words in ("item-mean, split 0, seed 100000, {'prior': 5.0}", "line 16, in fit", "return x / 0"):
        assert words in log


@pytest.mark.parametrize(("change", "status"), [({"fit": "1 / 0"}, 1), ({"top": "1 / 0"}, 2)])
def test_debug_prints_the_traceback_once(no_figures, capsys, change, status):
    assert cli(*RUN, "--debug", "--plugin", plugin(**change)) == status
    errors = capsys.readouterr().err
    assert errors.count("Traceback") == 1 and "    1 / 0" in errors


def test_debug_reaches_a_breakpoint_and_quitting_it_stops_the_run():
    command = [*BENCH, *RUN, "--debug", "--plugin", plugin(fit="breakpoint(); self.seen = True")]
    done = subprocess.run(command, input="p task.n_items + 1000\nq\n", capture_output=True, text=True)
    assert "(Pdb) 1200" in done.stdout and done.returncode == 130


@pytest.mark.parametrize(
    ("faults", "expected"),
    [(["", ""], ["cuda:0", "cuda:1", "cuda:0"]), (["busy", ""], ["cuda:1"] * 3), (["old", "old"], ["cpu"] * 3)],
)
def test_workers_are_spread_over_the_gpus_that_work(monkeypatch, faults, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("mnar.bench.execution.devices._gpu_faults_elsewhere", lambda: faults)
    warned = []
    assert worker_devices("auto", 3, warned.append) == expected and len(warned) == len(list(filter(None, faults)))
    assert worker_devices("cpu", 2, warned.append) == ["cpu", "cpu"]


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_torch_counts_but_cannot_use_leaves_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    warned = []
    assert worker_devices("auto", 1, warned.append) == ["cpu"] and "runs on the CPU" in warned[0]
    with pytest.raises(InputError, match="the GPU cannot be used"):
        worker_devices("cuda", 1, warned.append)
