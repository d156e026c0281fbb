"""How far a run is, and how long it has left."""

from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import timedelta

from mnar.bench.execution.orchestrator import Orchestrator
from mnar.bench.execution.pool import Pool
from mnar.bench.execution.status_line import StatusLine
from mnar.bench.fitting.result import FitOutput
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

        def show(job: Job, output: FitOutput) -> None:
            self.count(job.workload, output.result.worker_seconds)
            left = orchestrator.fits_left()
            status.show(self.in_words(left, pool.size()), self.trained, self.trained + left.total())
            on_fit(job, output)

        with StatusLine(_SECONDS_BETWEEN_LINES, with_bar=with_bar) as status:
            orchestrator.run(pool, show, on_job)

    def count(self, workload: Workload, seconds: float) -> None:
        self.trained += 1
        self.worker_seconds += seconds
        self._seconds[workload] += seconds
        self._fits[workload] += 1

    def in_words(self, left: Counter[Workload], workers: int) -> str:
        seconds = sum(count * self._price(workload) for workload, count in left.items())
        time_left = timedelta(seconds=round(seconds / max(min(workers, left.total()), 1)))
        text = f"{self.trained:,} of {self.trained + left.total():,} fits"
        if untimed := {workload.method for workload in left if workload not in self._fits}:
            at_least = f", at least {time_left} left" if time_left else ""
            return f"{text}{at_least}: {len(untimed)} method(s) not yet timed"
        return f"{text}, about {time_left} left"

    def _price(self, workload: Workload) -> float:
        """Until it is timed, a method is taken to cost what the cheapest does on the same backbone and data."""
        if workload in self._fits:
            return self._seconds[workload] / self._fits[workload]
        alike = [each for each in self._fits if (each.backbone, each.data) == (workload.backbone, workload.data)]
        return min(map(self._price, alike), default=0.0)
