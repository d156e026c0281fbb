"""Which device each worker trains on."""

import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from pathlib import Path

import joblib
import torch
from joblib.externals.loky import ProcessPoolExecutor

from mnar.bench.execution.worker import safe_import_path
from mnar.datasets.errors import InputError, unknown
from mnar.studies.cells import PlannedTable

_WORKERS_PER_GPU = 4
# A CPU's step on a shorter log takes a few milliseconds, much of it in calls that a GPU must make too.
FEWEST_ROWS_FOR_A_GPU = 250_000


def wants_gpu(table: PlannedTable, device: str) -> bool:
    """It follows from the table alone, so that other datasets in a run never move its fits to another device."""
    if device != "auto":
        return device == "cuda"
    return (
        max(spec.log_size(table.dataset) for spec in {cell.split_spec for cell in table.cells}) >= FEWEST_ROWS_FOR_A_GPU
    )


def worker_devices(device: str, jobs: int | None, warn: Callable[[str], None]) -> list[str]:
    """A device for each worker, going round the GPUs that work."""
    faults = _gpu_faults_elsewhere() if device != "cpu" and torch.cuda.device_count() else []
    gpus = [f"cuda:{index}" for index, fault in enumerate(faults) if not fault]
    if device == "cuda" and not gpus:
        cause = f"the GPU cannot be used ({faults[0]})" if faults else "torch sees no CUDA device"
        raise InputError(f"--device cuda was asked for, but {cause}. Use --device cpu or auto.")
    for index, fault in enumerate(faults):
        if fault:
            warn(f"GPU {index} cannot be used ({fault}), so training runs on {'the others' if gpus else 'the CPU'}.")
    if not gpus:
        return ["cpu"] * (jobs or joblib.cpu_count())
    count = jobs or max(len(gpus), min(joblib.cpu_count(), _WORKERS_PER_GPU * len(gpus)))
    return [gpus[worker % len(gpus)] for worker in range(count)]


def one_device(device: str, warn: Callable[[str], None]) -> str:
    """For a fit in this process. It may be named as torch does, as in cuda:1."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise unknown("device", str(device), ("auto", "cpu", "cuda"))
    kind, _, number = str(device).partition(":")
    working = worker_devices(kind, 1, warn)[0]
    return str(device) if number else working


def gpu_fault(index: int) -> str:
    """Why this GPU cannot compute, or nothing if it can. Torch counts even those that its build cannot use."""
    try:
        ones = torch.ones(2, 2, device=f"cuda:{index}")
        (ones @ ones).sum().item()
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""


def _gpu_faults_elsewhere() -> list[str]:
    """Tried in another process, so that the driver holds no GPU memory."""
    indices = range(torch.cuda.device_count())
    try:
        with safe_import_path(), ProcessPoolExecutor(max_workers=1) as executor:
            return list(executor.map(gpu_fault, indices))
    except BrokenExecutor:
        return ["a test computation on it crashed" for _ in indices]


def hardware(device_type: str = "cpu") -> str:
    processor, info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if info.is_file():
        models = [line for line in info.read_text(encoding="utf-8").splitlines() if line.startswith("model name")]
        processor = models[0].partition(":")[2].strip() if models else processor
    gpus = [torch.cuda.get_device_name(at) for at in range(torch.cuda.device_count())] if device_type == "cuda" else []
    instructions = torch.backends.cpu.get_cpu_capability()  # they decide how it rounds, and a cloud's names do not
    return ", ".join([f"{processor} ({instructions})", f"{os.cpu_count()} cores", platform.system(), *gpus])


def gpus_in(hardware: str) -> set[str]:
    """The names of the GPUs in a line that `hardware` wrote."""
    _, _, after_cores = hardware.partition(" cores, ")
    return set(after_cores.split(", ")[1:])
