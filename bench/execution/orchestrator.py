"""Running jobs on a pool of workers. Every fit is looked up in the store first, and runs at most once."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from mnar.bench.execution.pool import Pool
from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput, FitResult
from mnar.bench.planning.jobs import Job, Steps, Workload
from mnar.bench.planning.run_code import RunCode
from mnar.bench.store.database import Store
from mnar.bench.store.records import SearchRecord

_RETRY_RANK = -2
_TIMING_RANK = -1  # one fit of each workload goes ahead of every job, so that the time left is soon known


@dataclass
class _JobState:
    rank: int
    steps: Steps
    batch: list[FitRequest]
    fits_before: int = 0  # in its earlier batches
    awaited: set[str] = field(default_factory=set)  # the keys in the batch that are queued or running
    abandoned: bool = False


@dataclass(order=True)
class _Queued:
    rank: int  # earlier jobs first, so that tables are whole after each split
    ticket: int
    request: FitRequest = field(compare=False)


class Orchestrator:
    """Once built, it has replayed every job as far as the store allows, and has written nothing."""

    def __init__(self, jobs: list[Job], code: RunCode, store: Store) -> None:
        self._code, self._store = code, store
        self._open: dict[Job, _JobState] = {}
        self._finished: list[Job] = []
        self._results: dict[str, FitResult] = {}
        self._waiting: dict[str, list[Job]] = {}  # for each key that is queued or running
        self._queue: list[_Queued] = []
        self._tickets = itertools.count()
        self._lost_once: set[str] = set()
        self._timed: set[Workload] = set()
        in_order = sorted(jobs, key=lambda job: (job.split, not job.followers))  # first those that others wait for
        self._held_back = {job: rank for rank, job in enumerate(in_order)}  # until its backbone's search has ended
        for job in jobs:
            if job.backbone_search is None:
                self._start(job)

    def fits_done(self, job: Job) -> int:
        if job not in self._open:
            return 0 if job in self._held_back else job.size
        state = self._open[job]
        return state.fits_before + sum(request.key not in state.awaited for request in state.batch)

    def fits_left(self) -> Counter[Job]:
        """Count the fits that each unfinished job still needs."""
        left = {job: job.size - self.fits_done(job) for job in (*self._open, *self._held_back)}
        return Counter({job: count for job, count in left.items() if count > 0})

    def run(self, pool: Pool, on_fit: Callable[[Job, FitOutput], None], on_job: Callable[[Job], None]) -> None:
        while self._open or self._finished:
            while self._queue and pool.has_room():
                pool.submit(heapq.heappop(self._queue).request)
            while self._finished:
                self._close(self._finished.pop(0), on_job)
            for request, output in pool.collect() if self._open else []:
                if output is None:
                    self._enqueue(request, _RETRY_RANK)
                elif output.result.status == "lost" and request.key not in self._lost_once:
                    self._lost_once.add(request.key)
                    self._enqueue(request, _RETRY_RANK)
                else:
                    job = self._waiting[request.key][0]
                    self._store.put(self._code.learn(output.opened))  # first, or the fit might outlive its files
                    self._accept(request, output)
                    on_fit(job, output)

    def _start(self, job: Job) -> None:
        search = self._store.get(SearchRecord, job.key)
        steps = job.steps(search.trials if search else None)
        self._open[job] = _JobState(self._held_back.pop(job), steps, next(steps))
        self._advance(job)

    def _close(self, job: Job, on_job: Callable[[Job], None]) -> None:
        if trials := job.finished_search():
            self._store.put([SearchRecord(key=job.key, trials=trials)], replace=False)
        on_job(job)

    def _accept(self, request: FitRequest, output: FitOutput) -> None:
        self._store.put_fit(request.key, output)
        self._results[request.key] = output.result
        for job in self._waiting.pop(request.key):
            self._open[job].awaited.remove(request.key)
            if output.result.was_cut_short and not request.fit.final:
                self._abandon(job)
            if not self._open[job].awaited:
                self._advance(job)

    def _abandon(self, job: Job) -> None:
        """Its search has failed, so its queued trials are not worth a worker each. They leave no trace."""
        state = self._open[job]
        state.abandoned = True
        for key in state.awaited & {queued.request.key for queued in self._queue if queued.rank != _RETRY_RANK}:
            state.awaited.remove(key)
            self._waiting[key].remove(job)
            if not self._waiting[key]:
                del self._waiting[key]
        self._queue = sorted(queued for queued in self._queue if queued.request.key in self._waiting)

    def _advance(self, job: Job) -> None:
        """Take the job through all that is known, up to a batch with a fit that is yet to run."""
        state = self._open[job]
        while state.abandoned or not (missing := [request for request in state.batch if self._must_run(request)]):
            state.fits_before += len(state.batch)
            try:
                state.batch = state.steps.send([self._results.get(request.key) for request in state.batch])
            except StopIteration:
                del self._open[job]
                self._finished.append(job)
                for follower in job.followers:
                    self._start(follower)
                return
        for key, request in {request.key: request for request in missing}.items():
            if key not in self._waiting:
                self._enqueue(request, state.rank if job.workload in self._timed else _TIMING_RANK)
                self._timed.add(job.workload)
            self._waiting.setdefault(key, []).append(job)
            state.awaited.add(key)

    def _enqueue(self, request: FitRequest, rank: int) -> None:
        heapq.heappush(self._queue, _Queued(rank, next(self._tickets), request))

    def _must_run(self, request: FitRequest) -> bool:
        key = request.key
        if key not in self._results:
            stored = self._store.fit(key)
            if stored is None or not stored.is_settled:
                return True
            self._results[key] = stored
        if not request.fit.final or self._results[key].status != "ok":
            return False
        # It is trained. Scores that it lacks come from its predictions, unless none were kept or a probe wants more.
        scored = self._store.scorer_keys(key)
        lacking = [scorer for scorer in request.code.scorers if scorer.key not in scored]
        return any(scorer.needs_model or not self._store.has_arrays(key) for scorer in lacking)
