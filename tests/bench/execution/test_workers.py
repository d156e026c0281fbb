"""Real worker processes, on this machine and on a Dask cluster on loopback."""

import os
import random
import re
import signal
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import psutil
import pytest
from distributed import Client, LocalCluster, Status
from helpers import (
    GMF,
    HIT,
    ITEM_MEAN,
    ROOT,
    SMALL,
    RecordingPool,
    cli,
    page,
    plugin,
    start,
    stored_fits,
    tables_of,
    two_files,
    wait_until,
    write,
)

from mnar.bench import InputError, report, run
from mnar.bench.execution.killing import kill_children
from mnar.bench.execution.local import LocalPool
from mnar.bench.recording.recorder import Recorder
from mnar.methods import Method, builtin

pytestmark = [pytest.mark.usefixtures("no_figures"), pytest.mark.xdist_group("workers")]
IMPORTS = "import os, pathlib, time\n"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    # By default the cluster gives up on a worker that is absent 15 s after it died, even if it died again since.
    with dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}), LocalCluster(
        n_workers=2, threads_per_worker=2, processes=True, host="127.0.0.1", dashboard_address=None,
        worker_dashboard_address=None, scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("dask")),
    ) as cluster:  # fmt: skip
        yield cluster.scheduler_address


@pytest.fixture(params=["local", "cluster"])
def workers(request):
    return {"jobs": 2} if request.param == "local" else {"scheduler": request.getfixturevalue("scheduler")}


def run_inline(monkeypatch, *arguments, **options):
    """Run in this process, and return the tables that real workers must match."""
    with monkeypatch.context() as patched:
        patched.setattr("mnar.bench.runner._make_pool", lambda *_: RecordingPool([]))
        run(*arguments, **options, out="inline")
    return tables_of("inline")


def test_results_do_not_depend_on_the_workers(scheduler, monkeypatch):
    suite = write("s.toml", '[[study]]\nname = "s"\nspace = { max_steps = 10, dim = 5 }')
    options = SMALL | two_files() | {"datasets": (), "methods": "dirl", "trials": 12, "plugins": plugin()}
    run(suite, **options, jobs=1, out="one")
    run(suite, **options, jobs=2, out="two")

    sent, scatter = [], Client.scatter

    def scatter_without_a_shared_disk(client, data, workers, **rest):
        for file in ("plugin.py", "log.csv", "random.csv"):
            Path(file).unlink(missing_ok=True)
        sent.extend((workers[0], id(value)) for value in data.values())
        return scatter(client, data, workers=workers, **rest)

    monkeypatch.setattr(Client, "scatter", scatter_without_a_shared_disk)
    run(suite, **options, scheduler=scheduler, out="cluster")
    assert tables_of("one") == tables_of("two") == tables_of("cluster")
    assert len(sent) == len(set(sent)) and len({worker for worker, _ in sent}) == 2


@pytest.mark.slow
def test_every_worker_keeps_its_freed_memory(workers):
    allocator = "__import__('sys').modules['mnar.bench.execution.worker']"
    checking = plugin(fit=f"assert {allocator}.keep_freed_memory.cache_info().currsize")
    assert len(run(**SMALL | {"methods": "item-mean"}, plugins=checking, **workers).query("method == 'item-mean'"))


@pytest.mark.slow
def test_every_kind_of_plugin_works_in_workers(monkeypatch):
    write("site/installed_method.py", ITEM_MEAN.replace("item-mean", "installed"))
    write("site/installed_method-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: installed-method\nVersion: 1\n")
    write("site/installed_method-1.dist-info/entry_points.txt", "[mnar.methods]\nx = installed_method:ItemMean\n")
    monkeypatch.syspath_prepend(Path("site").resolve())
    write("dropped/dropped.py", ITEM_MEAN.replace("item-mean", "dropped"))
    monkeypatch.setattr(builtin, "__path__", [*builtin.__path__, str(Path("dropped").resolve())])
    # A worker learns of that extra folder the way it learns of anything else on its path.
    write("site/sitecustomize.py", f"import mnar.methods.builtin as b; b.__path__.append({builtin.__path__[-1]!r})")
    monkeypatch.setenv("PYTHONPATH", str(Path("site").resolve()))
    notebook = {"__name__": "__main__"}
    exec(ITEM_MEAN.replace("item-mean", "notebook"), notebook)

    @dataclass
    class Local(Method):
        name = "local"

        def fit(self, task):
            self.counts = np.bincount(task.log.items, minlength=task.n_items)

        def predict(self, users, items):
            return self.counts[items]

    methods = ["installed", "dropped", Local]
    results = run(**SMALL | {"methods": methods}, plugins=[notebook["ItemMean"], plugin("file")], jobs=1)
    values = results.groupby("method").value.apply(list)
    assert values["installed"] == values["dropped"] == values["notebook"] == values["file"] != values["local"]


@pytest.mark.slow
def test_a_crash_is_retried_once_and_a_killer_or_a_sleeper_fails_only_its_cell(workers, monkeypatch):
    options = SMALL | {"trials": 1, "seeds": 1}
    mark = Path("mark").resolve()
    mark.touch()
    once = plugin("once", f"mark = pathlib.Path('{mark}'); mark.exists() or (mark.touch(), os._exit(1))", top=IMPORTS)
    unbroken = run_inline(monkeypatch, **options, plugins=once)
    mark.unlink()
    killer = plugin("killer", "os.kill(os.getpid(), 9)", file="killer.py", top=IMPORTS)
    sleeper = plugin("sleeper", "time.sleep(600)", file="sleeper.py", top=IMPORTS)
    with pytest.warns(RuntimeWarning) as warned:
        run(**options, plugins=[once, sleeper], time_limit=2, **workers)
        run(**options, plugins=[killer], **workers)
    slept, killed = (str(warning.message) for warning in warned if "Failed" in str(warning.message))
    assert "sleeper (" in slept and "time limit" in slept
    assert "killer (" in killed and "died twice" in killed
    assert mark.exists()
    assert tables_of("runs")[0] == unbroken[0]


@pytest.mark.slow
def test_signals_lose_nothing_and_leave_no_worker(workers, monkeypatch):
    # By the file's size, since what a fit reads would be part of its key.
    slow = plugin(fit=f"time.sleep(os.path.getsize('{Path('pause').resolve()}') / 4)", top=IMPORTS)
    options = SMALL | {"trials": 40, "plugins": slow}
    write("pause", "")
    unbroken = run_inline(monkeypatch, **options)
    command = [
        "run",
        "--datasets=simulated",
        "--protocol=binary",
        "--methods=bias",
        "--trials=40",
        "--seeds=2",
        "--splits=1",
    ]
    command += [f"--plugin={slow}", *(f"--{key}={value}" for key, value in workers.items())]
    rng = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGTERM):
        target = max(stored_fits(), 20) + rng.randint(2, 14)
        write("pause", ".")
        driver = start(*command)
        wait_until(lambda target=target, driver=driver: stored_fits() >= target or driver.poll() is not None)
        children = psutil.Process(driver.pid).children(recursive=True)
        write("pause", "." * 8)  # so that the run outlasts the report on a slow machine
        assert not report().empty
        (os.killpg if number == signal.SIGINT else os.kill)(driver.pid, number)  # Ctrl-C reaches the whole group
        _, errors = driver.communicate(timeout=30)
        wait_until(lambda children=children: not any(map(is_alive, children)), 30)
        assert stored_fits() >= target
        if number != signal.SIGKILL:
            assert driver.returncode == 128 + number
            assert "same command" in errors and "Traceback" not in errors
    write("pause", "")
    with monkeypatch.context() as patched:
        patched.setattr("mnar.bench.runner._make_pool", lambda *_: RecordingPool([]))
        assert cli(*command) == 0
    assert tables_of("runs") == unbroken


SIGNALLED_INSIDE_DASK = """
import os, signal, time
from mnar.bench import cli
from mnar.bench.execution.cluster import ClusterPool

def signal_before_the_next_call_begins():
    time.sleep(0.5)
    os.kill(os.getpid(), {number})
    time.sleep(0.5)

def collect(pool):
    pool._client.loop.add_callback(signal_before_the_next_call_begins)
    pool._client.nthreads()

signal.signal(signal.SIGINT, signal.default_int_handler)
ClusterPool.collect = collect
cli.main()
"""


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_inside_a_call_to_dask_prints_no_traceback(scheduler, number):
    command = [sys.executable, "-c", SIGNALLED_INSIDE_DASK.format(number=int(number)), "run", "--datasets=simulated"]
    command += ["--protocol=binary", "--methods=bias", f"--scheduler={scheduler}"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert ended.returncode == 128 + number
    assert "same command" in ended.stderr and "Traceback" not in ended.stderr


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_helpers_reach_the_workers_as_they_were_at_launch(workers, monkeypatch):
    """The first fit breaks every file. Later ones, in either worker, must not notice."""
    write("lab/early.py", "POWER = 2")
    write("lab/kit/__init__.py", "")
    write("lab/kit/late.py", "from .deeper import SCALE")
    write("lab/kit/deeper.py", "SCALE = 0.5")
    fit = "from kit import late; self.mean = late.SCALE * self.mean**POWER"
    file = plugin(fit=fit, file="lab/plugin.py", top="from early import POWER")
    expected = run_inline(monkeypatch, **SMALL, plugins=file)
    texts, begin = {path: path.read_text() for path in Path("lab").rglob("*.py")}, Recorder.begin

    def break_the_files_and_begin(*arguments):
        for path in texts:
            path.write_text("raise ValueError('edited after launch')")
        begin(*arguments)

    with monkeypatch.context() as patched, pytest.warns(RuntimeWarning, match="stale rows of item-mean"):
        patched.setattr(Recorder, "begin", break_the_files_and_begin)
        run(**SMALL, plugins=file, **workers)
    assert tables_of("runs") == expected

    # The same workers, if they are a cluster's, must then take up an edit.
    for path, text in texts.items():
        path.write_text(text.replace("0.5", "0.25"))
    run(**SMALL, plugins=file, **workers)
    assert tables_of("runs") == run_inline(monkeypatch, **SMALL, plugins=file) != expected


@pytest.mark.slow
def test_a_plugins_backbone_and_metric_work_in_workers(workers, monkeypatch):
    suite = write("s.toml", '[[study]]\nname = "s"\nspace = { max_steps = 10 }')
    plugins = [write("gmf.py", GMF), write("hit.py", HIT)]
    options = SMALL | {"methods": "naive", "backbones": "gmf", "metrics": "hit@3", "plugins": plugins}
    run(suite, **options, **workers)
    assert tables_of("runs") == run_inline(monkeypatch, suite, **options)


@pytest.mark.slow
def test_a_timeout_ends_the_fits_children_and_stores_only_trials_that_ran(workers):
    pids = Path("pids").resolve()
    child = "subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(600)'])"
    fit = f"print({child}.pid, file=open('{pids}', 'a'), flush=True); time.sleep(600)"
    sleeper = plugin(fit=fit, top=IMPORTS + "import subprocess, sys")
    with pytest.warns(RuntimeWarning, match="exceeded.* limit"):
        run(**SMALL | {"trials": 5}, plugins=sleeper, time_limit=2, **workers)
    children = list(map(int, pids.read_text().split()))
    wait_until(lambda: not any(psutil.pid_exists(pid) and is_alive(psutil.Process(pid)) for pid in children), 20)
    statuses = pd.read_csv("runs/trials.csv").query("method == 'item-mean'").status
    assert statuses.tolist() == ["timeout"] * len(children) and len(children) <= 2
    assert re.search("exceeded.* limit", page())


@pytest.mark.slow
def test_a_first_trial_that_times_out_on_one_worker_still_leaves_a_report():
    flags = [
        "--datasets=simulated",
        "--protocol=binary",
        "--methods=bias",
        "--seeds=1",
        "--splits=1",
        "--trials=2",
        "--jobs=1",
    ]
    assert cli("run", *flags, "--time-limit=1", "--plugin", plugin(fit="time.sleep(600)", top=IMPORTS)) == 1
    assert pd.read_csv("runs/trials.csv").query("method == 'item-mean'").status.tolist() == ["timeout"]
    assert "bias" in set(pd.read_csv("runs/results.csv").method)


ASSERTS = """
torch.poisoned = getattr(torch, "poisoned", False)
def on_the_gpu(poisons):
    torch.poisoned |= poisons
    if torch.poisoned:
        raise RuntimeError("CUDA error: device-side assert triggered")
"""


@pytest.mark.slow
def test_a_worker_that_can_no_longer_use_its_gpu_is_replaced_and_one_cell_fails(workers):
    """The fault is simulated: like a real one, it stays with the process."""
    files = [
        plugin(name, f"on_the_gpu({name == 'guilty'})", file=f"{name}.py", top=f"import torch{ASSERTS}")
        for name in ("guilty", "innocent")
    ]
    with pytest.warns(RuntimeWarning) as warned:
        results = run(**SMALL | {"trials": 1}, plugins=files, **workers)
    (failure,) = (str(warning.message) for warning in warned if "Failed" in str(warning.message))
    assert "guilty (" in failure and "guilty.py" in failure and "device-side assert" in failure
    assert "innocent" in set(results.method)


@pytest.mark.slow
@pytest.mark.parametrize(
    "fault",
    ["CUBLAS_STATUS_ALLOC_FAILED when calling it", "CUDA-capable device(s) is/are busy or unavailable"],
    ids=["full", "exclusive"],
)
def test_a_gpu_without_room_gets_fewer_workers(monkeypatch, capsys, fault):
    """A simulated GPU, with room for one process."""
    crowded = "len([each for each in psutil.Process().parent().children() if 'Loky' in str(each.cmdline())]) > 1"
    top = f"import psutil\ndef full(): raise RuntimeError('CUDA error: {fault}')"
    pool = LocalPool(["cpu"] * 3, None)
    monkeypatch.setattr("mnar.bench.runner._make_pool", lambda *_: pool)
    results = run(**SMALL | {"trials": 5}, plugins=plugin(fit=f"{crowded} and full()", top=top))
    assert "item-mean" in set(results.method) and set(pd.read_csv("runs/trials.csv").status) == {"ok"}
    assert "on 1 worker." in capsys.readouterr().out


@pytest.fixture
def pause(scheduler):
    def set_status(status, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False  # or its monitor would undo this
        dask_worker.status = status

    with Client(scheduler, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=120)
        yield lambda *addresses: client.run(set_status, Status.paused, workers=list(addresses) or None)
        client.run(set_status, Status.running)


@pytest.mark.slow
def test_a_fit_leaves_a_worker_that_has_paused_for_memory(scheduler, pause, monkeypatch):
    expected, submit, paused = run_inline(monkeypatch, **SMALL), Client.submit, []

    def pause_and_submit(client, *arguments, workers, **rest):
        if not paused:
            paused.append(pause(*workers))
        return submit(client, *arguments, workers=workers, **rest)

    monkeypatch.setattr(Client, "submit", pause_and_submit)
    run(**SMALL, scheduler=scheduler)
    assert paused and tables_of("runs") == expected


@pytest.mark.slow
def test_a_cluster_that_stays_paused_ends_the_run_with_the_cause(scheduler, pause, monkeypatch):
    monkeypatch.setattr("mnar.bench.execution.cluster._SECONDS_ALL_PAUSED", 1)
    pause()
    with pytest.raises(InputError, match="--memory-limit"):
        run(**SMALL, scheduler=scheduler)


@pytest.mark.slow
def test_the_manuals_cluster_listens_on_loopback_alone():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    lines = re.findall(
        r"(?m)^    (dask .*)", (ROOT / "docs" / "reference" / "running.md").read_text().replace("8786", port)
    )
    assert len(lines) == 2 and all(
        "--host 127.0.0.1" in line and "--dashboard-address 127.0.0.1" in line for line in lines
    )
    started = [psutil.Popen([sys.executable, "-m", *line.split()], stderr=subprocess.DEVNULL) for line in lines]
    try:
        with Client(f"tcp://127.0.0.1:{port}", timeout=60, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        family = [member for process in started for member in (process, *process.children(recursive=True))]
        links = [link for process in family for link in process.net_connections()]
        assert {link.laddr.ip for link in links if link.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    finally:
        for process in started:
            kill_children(process), process.kill(), process.wait()


def test_a_scheduler_without_dask_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "mnar.bench.execution.cluster", None)
    with pytest.raises(InputError, match="'cluster' extra"):
        run(**SMALL, scheduler="tcp://127.0.0.1:1")


@pytest.mark.slow
@pytest.mark.gpu
def test_a_run_on_a_gpu_scores_like_one_on_the_cpu():
    options = SMALL | {"methods": ["naive", "dirl"], "trials": 1}
    cpu, gpu = (
        run(**options, device=device, out=device).groupby(["method", "metric"]).value.mean()
        for device in ("cpu", "cuda")
    )
    pd.testing.assert_series_equal(cpu, gpu, atol=0.03)
