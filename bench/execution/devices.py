"""Chooses the device that each worker trains on, and describes this machine's hardware."""

import os
import platform
import re
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from pathlib import Path

import joblib
import torch
from joblib.externals.loky import ProcessPoolExecutor

from mnar.bench.execution.processes import safe_import_path
from mnar.datasets.errors import InputError, unknown
from mnar.studies.cells import PlannedTable

_WORKERS_PER_GPU = 4
# A CPU's step on a shorter log takes a few milliseconds, much of it in calls that a GPU must make too.
FEWEST_ROWS_FOR_A_GPU = 250_000


def wants_gpu(table: PlannedTable, device: str) -> bool:
    """Whether to train a results table's methods on a GPU. `--device auto` does so if the training log is large.

    That depends on the table alone, so that other datasets in a run never move its fits to another device.
    """
    if device != "auto":
        return device == "cuda"
    split_specs = {cell.split_spec for cell in table.cells}
    return max(spec.log_size(table.dataset) for spec in split_specs) >= FEWEST_ROWS_FOR_A_GPU


def worker_devices(device: str, jobs: int | None, warn: Callable[[str], None]) -> list[str]:
    """Return a device for each worker: working GPUs round-robin, or else the CPU. `jobs` is the number of workers."""
    faults = _gpu_faults_in_subprocess() if device != "cpu" and torch.cuda.device_count() else []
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


def device_for_this_process(device: str, warn: Callable[[str], None]) -> str:
    """Return the device for a fit in this process. `device` may also name one GPU as torch does, as in cuda:1."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise unknown("device", str(device), ("auto", "cpu", "cuda"))
    kind, _, number = str(device).partition(":")
    working = worker_devices(kind, 1, warn)[0]
    return str(device) if number else working


def gpu_fault(index: int) -> str:
    """Return why this GPU cannot compute, or "" if it can. Torch counts even the GPUs that its build cannot use."""
    try:
        ones = torch.ones(2, 2, device=f"cuda:{index}")
        (ones @ ones).sum().item()
    except Exception as error:
        return str(error).strip().partition("\n")[0] or type(error).__name__
    return ""


def _gpu_faults_in_subprocess() -> list[str]:
    """Test each GPU in a subprocess, and return for each why it cannot compute, or "" if it can.

    The subprocess keeps the driver from holding GPU memory.
    """
    indices = range(torch.cuda.device_count())
    try:
        with safe_import_path(), ProcessPoolExecutor(max_workers=1) as executor:
            return list(executor.map(gpu_fault, indices))
    except BrokenExecutor:
        return ["a test computation on it crashed" for _ in indices]


def hardware(device_type: str = "cpu") -> str:
    """Describe this machine in one line: its processor, its cores, its system and, for "cuda", its GPUs."""
    processor = platform.processor() or platform.machine()
    cpu_info = Path("/proc/cpuinfo")
    if cpu_info.is_file():
        models = [line for line in cpu_info.read_text(encoding="utf-8").splitlines() if line.startswith("model name")]
        if models:
            processor = models[0].partition(":")[2].strip()
    n_gpus = torch.cuda.device_count() if device_type == "cuda" else 0
    gpus = [torch.cuda.get_device_name(index) for index in range(n_gpus)]
    # The instruction set decides how the processor rounds, and a cloud's name for a processor does not give it.
    instructions = torch.backends.cpu.get_cpu_capability()
    return ", ".join([f"{processor} ({instructions})", f"{os.cpu_count()} cores", platform.system(), *gpus])


def gpus_in(hardware: str) -> set[str]:
    """Parse the GPU names out of a machine's one-line description, as the function `hardware` writes it."""
    _, _, after_cores = hardware.partition(" cores, ")
    return set(after_cores.split(", ")[1:])
