"""Tracebacks, the debugger, and GPUs that cannot be used."""

import subprocess
from pathlib import Path

import pytest
import torch
from helpers import BENCH, SMALL, RecordingPool, cli, jobs_of, plugin, two_files, write

from mnar.bench import InputError, run
from mnar.bench.execution.devices import worker_devices
from mnar.bench.fitting.perform import perform
from mnar.bench.options import Options
from mnar.bench.planning.plan import make_plan
from mnar.datasets.sources.simulator import simulate

RUN = ["run", "--datasets=simulated", "--protocol=binary", "--methods=bias", "--trials=2", "--seeds=1", "--splits=1"]


def test_a_crash_is_one_line_on_the_screen_and_whole_in_the_log(fits, capsys):
    write("crashing.py", "def divide(x):\n    return x / 0")
    assert cli(*RUN, "--plugin", plugin(fit="import crashing; crashing.divide(1)")) == 1
    printed, log = capsys.readouterr(), Path("runs/errors.log").read_text()
    assert "crashing.py, line 2: ZeroDivisionError" in printed.err and "Traceback" not in printed.err
    assert "runs/errors.log" in printed.out
    assert log.count("Traceback") == 2
    for words in ("item-mean (", "split 0, seed 100000, {'prior': 5.0}", "line 16, in fit", "return x / 0"):
        assert words in log


@pytest.mark.parametrize(("change", "status"), [({"fit": "1 / 0"}, 1), ({"top": "1 / 0"}, 2)])
def test_debug_prints_the_traceback_once(no_figures, capsys, change, status):
    assert cli(*RUN, "--debug", "--plugin", plugin(**change)) == status
    errors = capsys.readouterr().err
    assert errors.count("Traceback") == 1 and "    1 / 0" in errors


@pytest.mark.slow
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
    monkeypatch.setattr("mnar.bench.execution.devices._gpu_faults_in_subprocess", lambda: faults)
    warned = []
    assert worker_devices("auto", 3, warned.append) == expected and len(warned) == len(list(filter(None, faults)))
    assert worker_devices("cpu", 2, warned.append) == ["cpu", "cpu"]


@pytest.mark.slow
@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_gpu_that_torch_counts_but_cannot_use_leaves_the_cpu(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    warned = []
    assert worker_devices("auto", 1, warned.append) == ["cpu"] and "the CPU" in warned[0]
    with pytest.raises(InputError, match=r"--device cuda.*GPU cannot"):
        worker_devices("cuda", 1, warned.append)


@pytest.mark.parametrize(
    ("message", "status", "fault"),
    [
        ("CUDA error: out of memory", "lost", "no room"),
        ("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`", "lost", "no room"),
        ("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED", "lost", "no room"),
        ("cusolver error: CUSOLVER_STATUS_ALLOC_FAILED", "lost", "no room"),
        ("CUDA error: CUDA-capable device(s) is/are busy or unavailable", "lost", "no room"),
        ("CUDA error: an illegal memory access was encountered", "lost", "unusable"),
        ("DefaultCPUAllocator: not enough memory", "lost", None),
        ("Expected all tensors to be on the same device, but found cuda:0 and cpu", "error", None),
    ],
)
def test_a_gpus_faults_are_told_from_a_plugins(message, status, fault):
    options = Options(
        datasets=["simulated"], methods=["item-mean"], plugins=[plugin(fit=f"raise RuntimeError({message!r})")]
    )
    job = jobs_of(make_plan(options))[-1]
    output = perform(job.identity.first_fit, job.code, job.dataset, "cpu")
    assert (output.result.status, output.gpu_fault) == (status, fault)


@pytest.mark.parametrize(
    ("device", "fewest_rows", "on_gpu"),
    [
        ("auto", 250_000, set()),
        ("auto", 1000, {"simulated"}),
        ("cuda", 250_000, {"simulated", "log"}),
        ("cpu", 1, set()),
    ],
)
def test_only_a_long_log_goes_to_a_gpu_unasked(no_figures, monkeypatch, device, fewest_rows, on_gpu):
    def pool(options, device, warn):
        made = RecordingPool(fits)
        made.device_type = "cpu" if device == "cpu" else "cuda"
        return made

    fits = []
    monkeypatch.setattr("mnar.bench.runner._make_pool", pool)
    monkeypatch.setattr("mnar.bench.recording.provenance.hardware", str)
    monkeypatch.setattr("mnar.bench.execution.devices.FEWEST_ROWS_FOR_A_GPU", fewest_rows)
    run(**SMALL, **two_files(), device=device)
    rows = {fit.problem.rows for _, fit in fits if fit.device_type == "cuda"}
    assert {"simulated" if digest == simulate().dataset.digest else "log" for digest in rows} == on_gpu
