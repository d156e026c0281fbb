"""Runs jobs on a pool of workers. Every fit is looked up in the store first, and runs at most once."""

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

# A fit of a lower rank runs first. The jobs' own ranks start from 0.
_RETRY_RANK = -2
_TIMING_RANK = -1  # one fit of each workload goes ahead of every job, so that the time left is soon known


@dataclass
class _JobState:
    """How far an open job has come."""

    rank: int
    steps: Steps
    batch: list[FitRequest]  # the fits whose results it needs next
    fits_before: int = 0  # the number of fits in its earlier batches
    awaited: set[str] = field(default_factory=set)  # the keys in the batch that are queued or running
    abandoned: bool = False  # a trial was lost or timed out, so the job starts no more fits


@dataclass(order=True)
class _Queued:
    """A fit that waits for a worker."""

    rank: int  # earlier jobs go first, so that tables are whole after each split
    ticket: int  # within a rank, fits run in the order in which they were queued
    request: FitRequest = field(compare=False)


class Orchestrator:
    """The scheduler of a run's jobs, which answers each fit from the store or else queues it for a worker.

    Once built, it has replayed every job as far as the store allows, and has written nothing.
    """

    def __init__(self, jobs: list[Job], code: RunCode, store: Store) -> None:
        self._code = code
        self._store = store
        self._open: dict[Job, _JobState] = {}  # the jobs that have started and not yet finished
        self._finished: list[Job] = []  # the jobs that have finished, until `run` reports them
        self._results: dict[str, FitResult] = {}  # by the fit's key
        self._waiting: dict[str, list[Job]] = {}  # the jobs that need each queued or running fit, by its key
        self._queue: list[_Queued] = []  # a heap
        self._tickets = itertools.count()
        self._lost_once: set[str] = set()  # the keys of the fits that have had their one retry
        self._timed: set[Workload] = set()  # the workloads of which a fit has been queued
        # Within a split, the jobs that others wait for go first.
        in_order = sorted(jobs, key=lambda job: (job.split, not job.followers))
        # The ranks of the jobs that have not started. A job starts once its backbone's search has ended.
        self._held_back = {job: rank for rank, job in enumerate(in_order)}
        for job in jobs:
            if job.backbone_search is None:
                self._start(job)

    def fits_done(self, job: Job) -> int:
        """Count how many of a job's fits (its tuning trials and final fits) are done or no longer needed."""
        if job not in self._open:
            return 0 if job in self._held_back else job.fit_count
        state = self._open[job]
        return state.fits_before + sum(request.n_models for request in state.batch if request.key not in state.awaited)

    def fits_left(self) -> Counter[Job]:
        """Count the fits that each unfinished job still needs."""
        left = {job: job.fit_count - self.fits_done(job) for job in (*self._open, *self._held_back)}
        return Counter({job: count for job, count in left.items() if count > 0})

    def run(self, pool: Pool, on_fit: Callable[[Job, FitOutput], None], on_job: Callable[[Job], None]) -> None:
        """Run every job to its end. Call `on_fit` after each fit is stored, and `on_job` after each job has ended."""
        while self._open or self._finished:
            while self._queue and pool.has_room():
                pool.submit(heapq.heappop(self._queue).request)
            while self._finished:
                self._close(self._finished.pop(0), on_job)
            if self._open:
                self._collect(pool, on_fit)

    def _collect(self, pool: Pool, on_fit: Callable[[Job, FitOutput], None]) -> None:
        """Take the ended fits from the pool and store them, or requeue those that deserve another try.

        Those are the fits that are handed back unrun, or are lost for the first time.
        """
        for request, output in pool.collect():
            if output is None:
                self._enqueue(request, _RETRY_RANK)
            elif output.result.status == "lost" and request.key not in self._lost_once:
                self._lost_once.add(request.key)
                self._enqueue(request, _RETRY_RANK)
            else:
                job = self._waiting[request.key][0]
                # The files that the fit read are stored first, so that no stored fit lacks the record of them.
                self._store.put(self._code.note_opened_files(output.opened))
                self._accept(request, output)
                on_fit(job, output)

    def _start(self, job: Job) -> None:
        """Start a job (a search and its final fits) and queue its first missing fits, replaying any stored search."""
        search = self._store.get(SearchRecord, job.key)
        steps = job.fit_batches(search.trials if search else None)
        self._open[job] = _JobState(self._held_back.pop(job), steps, next(steps))
        self._advance(job)

    def _close(self, job: Job, on_job: Callable[[Job], None]) -> None:
        """Store a finished job's tuning trials, if a later run can replay them, and then call `on_job`."""
        if trials := job.finished_search():
            self._store.put([SearchRecord(key=job.key, trials=trials)], replace=False)
        on_job(job)

    def _accept(self, request: FitRequest, output: FitOutput) -> None:
        """Store a fit's output, and resume each job that was waiting for this fit and now waits for no other."""
        self._store.put_fit(request.key, output)
        self._results[request.key] = output.result
        for job in self._waiting.pop(request.key):
            self._open[job].awaited.remove(request.key)
            if output.result.was_cut_short and not request.fit.final:
                self._abandon(job)
            if not self._open[job].awaited:
                self._advance(job)

    def _abandon(self, job: Job) -> None:
        """Drop a failed hyperparameter search's queued trials, except those that another job needs too.

        They would waste a worker each, and nothing is stored for them. A trial that waits for a retry stays.
        """
        state = self._open[job]
        state.abandoned = True
        never_run = {queued.request.key for queued in self._queue if queued.rank != _RETRY_RANK}
        for key in state.awaited & never_run:
            state.awaited.remove(key)
            self._waiting[key].remove(job)
            if not self._waiting[key]:
                del self._waiting[key]
        self._queue = sorted(queued for queued in self._queue if queued.request.key in self._waiting)

    def _advance(self, job: Job) -> None:
        """Feed a job its fits' known results until it finishes, or needs fits that must be queued for training.

        The results go in batch by batch. A job that finishes starts its followers.
        """
        state = self._open[job]
        while True:
            missing = [] if state.abandoned else [request for request in state.batch if self._must_run(request)]
            if missing:
                self._wait_for(job, missing)
                return
            state.fits_before += sum(request.n_models for request in state.batch)
            try:
                state.batch = state.steps.send([self._results.get(request.key) for request in state.batch])
            except StopIteration:
                del self._open[job]
                self._finished.append(job)
                for follower in job.followers:
                    self._start(follower)
                return

    def _wait_for(self, job: Job, requests: list[FitRequest]) -> None:
        """Make a job wait for these fits, and queue those that no other job has queued."""
        state = self._open[job]
        distinct = {request.key: request for request in requests}
        for key, request in distinct.items():
            if key not in self._waiting:
                self._enqueue(request, state.rank if job.workload in self._timed else _TIMING_RANK)
                self._timed.add(job.workload)
            self._waiting.setdefault(key, []).append(job)
            state.awaited.add(key)

    def _enqueue(self, request: FitRequest, rank: int) -> None:
        """Queue a fit for a worker. A lower `rank` runs sooner."""
        heapq.heappush(self._queue, _Queued(rank, next(self._tickets), request))

    def _must_run(self, request: FitRequest) -> bool:
        """Whether a fit must be trained: it has no reusable result, or lacks a score that only retraining can give.

        A stored result that can be reused is loaded into `_results` on the way.
        """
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
