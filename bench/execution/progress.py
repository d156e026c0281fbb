"""Shows how many of a run's fits are done, and estimates the time that the others will take."""

import csv
import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np

from mnar.bench.execution.orchestrator import Orchestrator
from mnar.bench.execution.pool import Pool
from mnar.bench.execution.status_line import StatusLine
from mnar.bench.fitting.result import FitOutput
from mnar.bench.planning.jobs import Job, Workload
from mnar.methods.backbones.mf import MF

_SECONDS_BETWEEN_LINES = 10
STEP_COSTS = Path(__file__).with_name("step_costs.csv")
_SHARE_OF_MAX_STEPS = 0.6  # with validation and early stopping, a fit takes as long as this share of `max_steps`
_STEPS_WITHOUT_GRADIENTS = 5  # a method without gradients costs about as much as this many steps of plain MF


class RunProgress:
    """The count and the times of a run's finished fits, from which the time left is estimated.

    Methods differ in cost a thousandfold, so each fit that is left is estimated from the fits of its own workload.
    """

    def __init__(self) -> None:
        self.trained = 0  # the number of fits that have ended
        self.worker_seconds = 0.0  # the time that they took in all
        self._seconds: dict[Workload, float] = defaultdict(float)
        self._fits = Counter[Workload]()

    def run_with_progress(
        self,
        orchestrator: Orchestrator,
        pool: Pool,
        on_fit: Callable[[Job, FitOutput], None] = lambda *_: None,
        on_job: Callable[[Job], None] = lambda _: None,
        *,
        with_bar: bool = True,
    ) -> None:
        """Run all of the orchestrator's remaining fits on the pool, showing the progress after each fit."""
        total = orchestrator.fits_left().total()  # a fit that two searches share counts twice, and is trained once

        def show(job: Job, output: FitOutput) -> None:
            self.count(job, output.result.worker_seconds, len(output.result.members))
            left = orchestrator.fits_left()
            status.show(self.in_words(left, total, pool.size()), total - left.total(), total)
            on_fit(job, output)

        with StatusLine(_SECONDS_BETWEEN_LINES, with_bar=with_bar) as status:
            orchestrator.run(pool, show, on_job)

    def count(self, job: Job, seconds: float, fits: int = 1) -> None:
        """Add finished fits of this job, and the seconds that they took, to the running totals."""
        self.trained += fits
        self.worker_seconds += seconds
        self._seconds[job.workload] += seconds
        self._fits[job.workload] += fits

    def seconds_left(self, left: Counter[Job], workers: int) -> float:
        """Estimate how long the workers need for the fits that are left.

        A fit is expected to take the mean time of its workload's fits, or, until one has ended, the time of its steps.
        """
        seconds = 0.0
        for job, count in left.items():
            n_timed = self._fits[job.workload]
            seconds_per_fit = self._seconds[job.workload] / n_timed if n_timed else _seconds_of_a_fit(job)
            seconds += count * seconds_per_fit
        return seconds / workers

    def in_words(self, left: Counter[Job], total: int, workers: int) -> str:
        """Describe the progress, as in "12 of 90 fits, about 3 min left".

        The time left is given only once every workload has been timed.
        """
        text = f"{total - left.total():,} of {total:,} fits"
        if not left or any(job.workload not in self._fits for job in left):
            return text
        busy_workers = max(min(workers, left.total()), 1)
        return f"{text}, about {duration_in_words(self.seconds_left(left, busy_workers))} left"


def duration_in_words(seconds: float) -> str:
    """Round a duration up to whole seconds, minutes or hours, as in "3 min"."""
    if seconds > 2 * 3600:
        return f"{math.ceil(seconds / 3600):,} h"
    if seconds > 120:
        return f"{math.ceil(seconds / 60):,} min"
    return f"{math.ceil(seconds):,} s"


def _seconds_of_a_fit(job: Job) -> float:
    """Estimate the seconds that one of a job's fits will take, from the pre-measured cost of a training step.

    This serves until a fit has been timed.
    """
    setup = job.setup
    if setup.steps is None or setup.backbone is None:
        return _STEPS_WITHOUT_GRADIENTS * _seconds_of_a_step("naive", len(job.dataset.log))
    rows = min(setup.steps.log_size, setup.start["batch_size"] or setup.backbone.batch_size)
    slowdown = _seconds_of_a_step(setup.backbone.name, rows) / _seconds_of_a_step(MF.name, rows)
    steps: int = setup.start["max_steps"]
    return _SHARE_OF_MAX_STEPS * steps * slowdown * _seconds_of_a_step(setup.method.name, rows)


def _seconds_of_a_step(name: str, rows: int) -> float:
    """Estimate the seconds of one training step for the named method or backbone, with a batch size of `rows`.

    A method's cost is that on MF, and a backbone's is that under `naive`. A plugin, which has no measured cost, is
    taken to cost the median.
    """
    costs = _step_costs()
    fixed_ms, ns_per_row = costs.get(name) or np.median(list(costs.values()), axis=0)
    return float(fixed_ms / 1e3 + ns_per_row / 1e9 * rows)


@cache
def _step_costs() -> dict[str, tuple[float, float]]:
    """Read the pre-measured cost of a training step by method or backbone: (fixed ms, ns per row of the batch)."""
    with STEP_COSTS.open(encoding="utf-8") as file:
        return {line["name"]: (float(line["ms"]), float(line["ns_per_row"])) for line in csv.DictReader(file)}
