"""How far a run is, and how long it has left."""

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
_SHARE_OF_BUDGET = 0.6  # a fit takes as long as this share of its steps, with validation and after early stopping
_STEPS_OF_A_FORMULA = 5  # a method without gradients costs about so many of plain MF's


class RunProgress:
    """Methods differ in cost a thousandfold, so the fits that are left are each priced by their own kind."""

    def __init__(self) -> None:
        self.trained, self.worker_seconds = 0, 0.0
        self._seconds: dict[Workload, float] = defaultdict(float)
        self._fits = Counter[Workload]()

    def follow(
        self,
        orchestrator: Orchestrator,
        pool: Pool,
        on_fit: Callable[[Job, FitOutput], None] = lambda *_: None,
        on_job: Callable[[Job], None] = lambda _: None,
        *,
        with_bar: bool = True,
    ) -> None:
        """Run every fit that is left, and show how far that is."""
        total = orchestrator.fits_left().total()  # a fit that two searches share counts twice, and is trained once

        def show(job: Job, output: FitOutput) -> None:
            self.count(job, output.result.worker_seconds)
            left = orchestrator.fits_left()
            status.show(self.in_words(left, total, pool.size()), total - left.total(), total)
            on_fit(job, output)

        with StatusLine(_SECONDS_BETWEEN_LINES, with_bar=with_bar) as status:
            orchestrator.run(pool, show, on_job)

    def count(self, job: Job, seconds: float) -> None:
        """Record that one of the job's fits has ended, after so many seconds."""
        self.trained += 1
        self.worker_seconds += seconds
        self._seconds[job.workload] += seconds
        self._fits[job.workload] += 1

    def seconds_left(self, left: Counter[Job], workers: int) -> float:
        """Estimate how long the workers need for the fits that are left.

        A fit is expected to take the mean time of its workload's fits, or, until one has ended, the time of its steps.
        """
        seconds = 0.0
        for job, count in left.items():
            timed = self._fits[job.workload]
            seconds += count * (self._seconds[job.workload] / timed if timed else _seconds_of_a_fit(job))
        return seconds / workers

    def in_words(self, left: Counter[Job], total: int, workers: int) -> str:
        """Count the fits that are done. The time left follows once every kind of fit has been timed."""
        text = f"{total - left.total():,} of {total:,} fits"
        if not left or any(job.workload not in self._fits for job in left):
            return text
        busy_workers = max(min(workers, left.total()), 1)
        return f"{text}, about {duration_in_words(self.seconds_left(left, busy_workers))} left"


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
