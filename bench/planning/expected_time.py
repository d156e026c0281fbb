"""How long a run will take, before any fit has been timed. `tests/measure/step_costs.py` writes the costs."""

import csv
import math
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np

from mnar.bench.planning.jobs import Job
from mnar.methods.backbones.mf import MF

STEP_COSTS = Path(__file__).with_name("step_costs.csv")
_SHARE_OF_BUDGET = 0.6  # a fit takes as long as this share of its steps, with validation and after early stopping
_STEPS_OF_A_FORMULA = 5  # a method without gradients costs about so many of plain MF's


def expected_seconds(fits_left: Mapping[Job, int], workers: int) -> float:
    return sum(count * _seconds_of_a_fit(job) for job, count in fits_left.items()) / workers


def duration_in_words(seconds: float) -> str:
    size, unit = (3600, "h") if seconds > 2 * 3600 else (60, "min") if seconds > 120 else (1, "s")
    return f"{math.ceil(seconds / size):,} {unit}"


def _seconds_of_a_fit(job: Job) -> float:
    setup = job.setup
    if setup.steps is None or setup.backbone is None:
        return _STEPS_OF_A_FORMULA * _seconds_of_a_step("naive", len(job.dataset.log))
    rows = min(setup.steps.log_size, setup.start["batch_size"] or setup.backbone.batch_size)
    slowdown = _seconds_of_a_step(setup.backbone.name, rows) / _seconds_of_a_step(MF.name, rows)
    steps: int = setup.start["max_steps"]
    return _SHARE_OF_BUDGET * steps * slowdown * _seconds_of_a_step(setup.method.name, rows)


def _seconds_of_a_step(name: str, rows: int) -> float:
    """Of a method on MF, or of `naive` on a backbone. A plugin is taken to cost what the median one does."""
    costs = _costs()
    fixed, by_row = costs.get(name) or np.median(list(costs.values()), axis=0)
    return float(fixed / 1e3 + by_row / 1e9 * rows)


@cache
def _costs() -> dict[str, tuple[float, float]]:
    with STEP_COSTS.open(encoding="utf-8") as file:
        return {line["name"]: (float(line["ms"]), float(line["ns_per_row"])) for line in csv.DictReader(file)}
