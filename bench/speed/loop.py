"""Carries out `bench speed`, which times our loop beside plain PyTorch, each in a fresh process with one thread."""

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
from mnar.bench.execution.processes import WORKER_ENVIRONMENT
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
    """What one measurement found. Only whole fits have a validation AUC."""

    seconds: float
    peak_mb: float
    validation_auc: float | None = None


def measure_speed(device: str, data_dir: Path | None) -> None:
    """Time MF and DIRL in plain PyTorch and in mnar-bench's training loop, and print the times side by side."""
    device = worker_devices(device, 1, print)[0]
    print(f"{hardware(torch.device(device).type)}; torch {torch.__version__} on {device}, one thread; d = 64")
    large = simulate(15_400, 1000, 311_704, 54_000).dataset
    try:
        coat, coat_name = Catalog.at(data_dir).load("coat"), "Coat"
    except DatasetUnavailable:
        coat, coat_name = simulate(290, 300, 6960, 4640).dataset, "simulated data of Coat's shape"
    one_batch: dict[str, Any] = {"dim": 64, "batch_size": len(large.log)}
    # Each title has the function that measures, the data, and our methods by their labels.
    comparisons: dict[str, tuple[Callable[..., Timing], Dataset, dict[str, GradientMethod]]] = {
        "MF, one pass over a simulated log of Yahoo!R3's shape": (
            time_pass,
            large,
            {"ours, one batch (exact)": Naive(**one_batch), "ours, default batches": Naive(dim=64)},
        ),
        "DIRL, one step on that whole log": (
            time_pass,
            large,
            {"ours, exact": Dirl(**one_batch, exact=True), "ours, sampled terms": Dirl(**one_batch)},
        ),
        f"DIRL, a whole fit on {coat_name}, mean of five seeds": (
            _time_fits,
            coat,
            {"ours, exact": Dirl(dim=64, exact=True), "ours, sampled terms": Dirl(dim=64)},
        ),
    }
    for title, (measure, dataset, our_methods) in comparisons.items():
        print(f"\n{title}")
        first_method = next(iter(our_methods.values()))  # the plain version takes its settings from this one
        plain = in_fresh_process(measure, first_method, dataset, device, plain=True)
        _print_timing("plain PyTorch", plain, plain)
        for label, method in our_methods.items():
            _print_timing(label, in_fresh_process(measure, method, dataset, device, plain=False), plain)


def in_fresh_process(measure: Callable[..., Timing], *arguments: object, plain: bool) -> Timing:
    """Call `measure` in a new process that is set up like a worker, so that its peak memory is its own."""
    with ProcessPoolExecutor(max_workers=1, initializer=keep_freed_memory, env=WORKER_ENVIRONMENT) as executor:
        timing: Timing = executor.submit(measure, *arguments, plain).result()
    return timing


def time_pass(method: GradientMethod, dataset: Dataset, device: str, plain: bool) -> Timing:
    """Time one training epoch of `method` or, with `plain`, of its plain PyTorch version.

    After one pass to warm up, it takes the median of at least three passes that last at least three seconds in all.
    """
    task = _binary_task(method, dataset, device, 1, [])
    if plain:
        plain_model = PlainDirl(task, method) if isinstance(method, Dirl) else PlainMF(task, method)
        one_pass = plain_model.step
    else:
        method._prepare(task)

        def one_pass() -> None:
            for batch in method.batches:
                method.step(batch)

    one_pass()
    times: list[float] = []
    while len(times) < 3 or sum(times) < 3:
        times.append(_time_call(one_pass, device))
    return Timing(statistics.median(times), peak_mb())


def _time_fits(method: Dirl, dataset: Dataset, device: str, plain: bool) -> Timing:
    """Time five whole fits of DIRL, or of its plain version. Return the mean time and mean best validation AUC."""
    times, scores = [], []
    for seed in range(1, 6):
        curve: list[float] = []
        task = _binary_task(method, dataset, device, seed, curve)
        fit = PlainDirl(task, method).fit if plain else partial(method.fit, task)
        times.append(_time_call(fit, device))
        scores.append(max(curve))
    return Timing(statistics.mean(times), peak_mb(), statistics.mean(scores))


def _binary_task(method: GradientMethod, dataset: Dataset, device: str, seed: int, curve: list[float]) -> Task:
    """Build a training task with binarised labels on the default split. Each validation AUC is appended to `curve`."""
    validation_scorer = ValidationScorer(make_split(dataset, BINARY.usual_split()), Auc(), BINARY.conventions)
    return Recipe(type(method), None, {}, seed, BINARY.base).task(Validator(validation_scorer, curve), device)


def _time_call(work: Callable[[], None], device: str) -> float:
    """Return how long `work` takes, including the time for the device to finish."""
    synchronize = torch.cuda.synchronize if device.startswith("cuda") else torch.cpu.synchronize
    synchronize()
    started = time.perf_counter()
    work()
    synchronize()
    return time.perf_counter() - started


def _print_timing(label: str, timing: Timing, plain: Timing) -> None:
    """Print one line: the time, the speed-up over plain PyTorch, the peak memory and any validation AUC."""
    quality = f"  validation AUC {timing.validation_auc:.4f}" if timing.validation_auc else ""
    ratio = plain.seconds / timing.seconds
    print(f"  {label:24}{1000 * timing.seconds:10,.1f} ms{ratio:8.1f}×{timing.peak_mb:8,.0f} MB{quality}", flush=True)
