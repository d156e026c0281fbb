"""`bench speed`: our loop beside plain PyTorch, each in a fresh process with one thread."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch
from joblib.externals.loky import ProcessPoolExecutor

from mnar.bench.execution.devices import hardware, worker_devices
from mnar.bench.execution.local import WORKER_ENVIRONMENT
from mnar.bench.execution.worker import keep_freed_memory, peak_mb
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator
from mnar.bench.speed.plain_torch import PlainDirl, PlainMF
from mnar.datasets.catalog import Catalog
from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import DatasetUnavailable
from mnar.datasets.sources.simulator import simulate
from mnar.methods import GradientMethod, Task
from mnar.methods.builtin.dirl import Dirl
from mnar.methods.builtin.naive import Naive
from mnar.studies.metrics.auc import Auc
from mnar.studies.protocols.base import BINARY
from mnar.studies.splitters.split import make_split


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    validation_auc: float | None = None


def measure_speed(device: str, data_dir: Path | None) -> None:
    device = worker_devices(device, 1, print)[0]
    print(f"{hardware(torch.device(device).type)}; torch {torch.__version__} on {device}, one thread; d = 64")
    large = simulate(15_400, 1000, 311_704, 54_000).dataset
    try:
        coat, coat_name = Catalog.at(data_dir).load("coat"), "Coat"
    except DatasetUnavailable:
        coat, coat_name = simulate(290, 300, 6960, 4640).dataset, "simulated data of Coat's shape"
    whole: dict[str, Any] = {"dim": 64, "batch_size": len(large.log)}
    works: dict[str, tuple[Callable[..., Timing], Dataset, dict[str, GradientMethod]]] = {
        "MF, one pass over a simulated log of Yahoo!R3's shape": (
            time_pass,
            large,
            {"ours, one batch (exact)": Naive(**whole), "ours, default batches": Naive(dim=64)},
        ),
        "DIRL, one step on that whole log": (
            time_pass,
            large,
            {"ours, exact": Dirl(**whole, exact=True), "ours, sampled terms": Dirl(**whole)},
        ),
        f"DIRL, a whole fit on {coat_name}, mean of five seeds": (
            _time_fits,
            coat,
            {"ours, exact": Dirl(dim=64, exact=True), "ours, sampled terms": Dirl(dim=64)},
        ),
    }
    for work, (measure, dataset, ours) in works.items():
        print(f"\n{work}")
        plain = in_fresh_process(measure, next(iter(ours.values())), dataset, device, True)
        _print("plain PyTorch", plain, plain)
        for label, method in ours.items():
            _print(label, in_fresh_process(measure, method, dataset, device, False), plain)


def in_fresh_process(measure: Callable[..., Timing], *arguments: object) -> Timing:
    with ProcessPoolExecutor(max_workers=1, initializer=keep_freed_memory, env=WORKER_ENVIRONMENT) as executor:
        timing: Timing = executor.submit(measure, *arguments).result()
    return timing


def time_pass(method: GradientMethod, dataset: Dataset, device: str, plain: bool) -> Timing:
    """The median of the passes in three seconds, and of three at least, after one to warm up."""
    task = _task(method, dataset, device, 1, [])
    if plain:
        one_pass = (PlainDirl(task, method) if isinstance(method, Dirl) else PlainMF(task, method)).step
    else:
        method._prepare(task)

        def one_pass() -> None:
            for batch in method.batches:
                method.step(batch)

    one_pass()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 3:
        times.append(_seconds(one_pass, device))
    return Timing(statistics.median(times), peak_mb())


def _time_fits(method: Dirl, dataset: Dataset, device: str, plain: bool) -> Timing:
    times, scores = [], []
    for seed in range(1, 6):
        curve: list[float] = []
        task = _task(method, dataset, device, seed, curve)
        times.append(_seconds(PlainDirl(task, method).fit if plain else partial(method.fit, task), device))
        scores.append(max(curve))
    return Timing(statistics.mean(times), peak_mb(), statistics.mean(scores))


def _task(method: GradientMethod, dataset: Dataset, device: str, seed: int, curve: list[float]) -> Task:
    validation_scorer = ValidationScorer(make_split(dataset, BINARY.usual_split()), Auc(), BINARY.conventions)
    return Recipe(type(method), None, {}, seed, BINARY.base).task(Validator(validation_scorer, curve), device)


def _seconds(work: Callable[[], None], device: str) -> float:
    synchronize = torch.cuda.synchronize if device.startswith("cuda") else torch.cpu.synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def _print(label: str, timing: Timing, plain: Timing) -> None:
    quality = f"  validation AUC {timing.validation_auc:.4f}" if timing.validation_auc else ""
    ratio = plain.seconds / timing.seconds
    print(f"  {label:24}{1000 * timing.seconds:10,.1f} ms{ratio:8.1f}×{timing.peak_mb:8,.0f} MB{quality}", flush=True)
