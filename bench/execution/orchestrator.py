"""Running jobs on a pool of workers. Every fit is looked up in the store first, and runs at most once."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace

from mnar.bench.execution.pool import FitRequest, Pool
from mnar.bench.fitting.result import FitResult
from mnar.bench.planning.jobs import Job
from mnar.bench.store.database import Store


class Orchestrator:
    """Once built, it has replayed every job as far as the store allows, and has written nothing."""

    def __init__(self, jobs: list[Job], store: Store) -> None:
        self.done: Counter[Job] = Counter()  # fits that each job has behind it
        self._store = store
        self._rank = {job: rank for rank, job in enumerate(jobs)}
        self._steps = {job: job.steps((store.note("search", job.key) or {}).get("trials")) for job in jobs}
        self._batches: dict[Job, list[FitRequest]] = {}
        self._records: dict[str, FitResult] = {}
        self._waiting: dict[str, list[Job]] = defaultdict(list)
        self._queue: list[tuple[int, int, FitRequest]] = []  # earlier jobs first, so that workers stay on one split
        self._ticket = itertools.count()
        self._finished: list[Job] = []
        for job in jobs:
            self._advance(job, None)

    def fits_left(self) -> int:
        return sum(job.size - self.done[job] for job in self._batches)

    def run(self, pool: Pool, on_fit: Callable[[FitResult], None], on_job: Callable[[Job], None]) -> None:
        lost_once: set[str] = set()
        while self._batches or self._finished:
            while self._queue and pool.has_room():
                pool.submit(heapq.heappop(self._queue)[2])
            while self._finished:
                self._close(self._finished.pop(0), on_job)
            ended = pool.collect() if self._batches else []
            for order, record in ended:
                if record.status == "lost" and order.key not in lost_once:
                    lost_once.add(order.key)
                    heapq.heappush(self._queue, (-1, next(self._ticket), order))
                else:
                    self._accept(order, record)
                    on_fit(record)

    def _close(self, job: Job, on_job: Callable[[Job], None]) -> None:
        if (trials := job.finished_search()) and not self._store.note("search", job.key):
            self._store.put_notes("search", [(job.key, {"trials": trials})])
        on_job(job)

    def _accept(self, order: FitRequest, record: FitResult) -> None:
        self._store.put_fit(order.key, record)
        self._records[order.key] = replace(record, per_user=b"")
        if record.status in ("lost", "timeout"):
            self._abandon_with(order, record)
        for job in self._waiting.pop(order.key):
            self.done[job] += 1
            if all(each.key in self._records for each in self._batches[job]):
                self._advance(job, [self._records[each.key] for each in self._batches[job]])

    def _abandon_with(self, order: FitRequest, record: FitResult) -> None:
        """Its job has failed, so the trials that the job still has queued are not worth a worker each."""
        owners = self._waiting[order.key]
        doomed = [
            entry for entry in self._queue if entry[2].fit.kind == "trial" and self._waiting[entry[2].key] == owners
        ]
        self._queue = sorted(entry for entry in self._queue if entry not in doomed)
        for _, _, each in doomed:
            self._accept(each, replace(record, params=each.fit.params))

    def _advance(self, job: Job, records: list[FitResult] | None) -> None:
        """Take the job through all that is known, up to a batch with a fit that is yet to run."""
        while True:
            try:
                batch = next(self._steps[job]) if records is None else self._steps[job].send(records)
            except StopIteration:
                self._batches.pop(job, None)
                self._finished.append(job)
                return
            missing = {order.key: order for order in batch if not self._is_known(order.key)}
            self.done[job] += len(batch) - len(missing)
            if missing:
                break
            records = [self._records[order.key] for order in batch]
        self._batches[job] = batch
        for key, order in missing.items():
            if key not in self._waiting:
                heapq.heappush(self._queue, (self._rank[job], next(self._ticket), order))
            self._waiting[key].append(job)

    def _is_known(self, key: str) -> bool:
        if key not in self._records and (stored := self._store.fit(key)) and stored.status in ("ok", "diverged"):
            self._records[key] = replace(stored, per_user=b"")
        return key in self._records
