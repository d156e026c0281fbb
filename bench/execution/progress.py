"""How far a run is, and how long it has left."""

from collections import Counter, defaultdict
from collections.abc import Callable

from mnar.bench.execution.orchestrator import Orchestrator
from mnar.bench.execution.pool import Pool
from mnar.bench.execution.status_line import StatusLine
from mnar.bench.fitting.result import FitOutput
from mnar.bench.planning.expected_time import duration_in_words
from mnar.bench.planning.jobs import Job, Workload

_SECONDS_BETWEEN_LINES = 10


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
            self.count(job.workload, output.result.worker_seconds)
            left = orchestrator.fits_left()
            status.show(self.in_words(left, total, pool.size()), total - left.total(), total)
            on_fit(job, output)

        with StatusLine(_SECONDS_BETWEEN_LINES, with_bar=with_bar) as status:
            orchestrator.run(pool, show, on_job)

    def count(self, workload: Workload, seconds: float) -> None:
        self.trained += 1
        self.worker_seconds += seconds
        self._seconds[workload] += seconds
        self._fits[workload] += 1

    def in_words(self, left: Counter[Workload], total: int, workers: int) -> str:
        """Count the fits that are done. The time left follows once every kind of fit has been timed."""
        text = f"{total - left.total():,} of {total:,} fits"
        if not left or any(workload not in self._fits for workload in left):
            return text
        seconds = sum(count * self._seconds[workload] / self._fits[workload] for workload, count in left.items())
        return f"{text}, about {duration_in_words(seconds / max(min(workers, left.total()), 1))} left"
