"""Workers of a Dask cluster, with one fit in flight on each."""

import contextlib
import time
import uuid
from dataclasses import dataclass
from typing import Any

import distributed

from mnar.bench.execution.devices import gpu_fault
from mnar.bench.execution.worker import work_on_cluster
from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.errors import InputError

_SECONDS_WITHOUT_WORKERS = 900
_SECONDS_ALL_PAUSED = 60


@dataclass(frozen=True)
class _Running:
    request: FitRequest
    future: Any
    started: float


def _has_yet_to_begin(key: str, dask_worker: Any) -> bool:
    task = dask_worker.state.tasks.get(key)
    return task is None or task.state not in ("executing", "long-running", "memory", "error")


class ClusterPool:
    def __init__(self, address: str, device: str, time_limit: float | None) -> None:
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        self._limit = time_limit
        self._running: dict[str, _Running] = {}
        self._sent: dict[tuple[str, str], Any] = {}
        self._addresses: list[str] = []  # of the workers that can take a fit
        self._paused: list[str] = []
        self._unusable: set[str] = set()  # workers that have lost their GPU, and could not be restarted
        try:
            self._look_at_workers()
            self.device_type = self._device_type(device)
        except BaseException:
            self.close()
            raise

    def size(self) -> int:
        return len(self._addresses)

    def has_room(self) -> bool:
        return any(address not in self._running for address in self._addresses)

    def submit(self, request: FitRequest) -> None:
        address = next(address for address in self._addresses if address not in self._running)
        future = None
        with contextlib.suppress(OSError, TimeoutError, KeyError):  # the worker left meanwhile: a lost fit
            future = self._client.submit(
                work_on_cluster,
                request.fit,
                self._send_once(address, request.code.key, request.code),
                self._send_once(address, request.data_key, request.dataset),
                self.device_type,
                self._limit,
                workers=[address],
                pure=False,
            )
        self._running[address] = _Running(request, future, time.monotonic())

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        for _ in range(40):
            time.sleep(0.005)
            if ended := [at for at, each in self._running.items() if not each.future or each.future.done()]:
                break
        self._look_at_workers()
        ended += [address for address in self._running if address not in (*self._addresses, *self._paused, *ended)]
        stuck = [address for address in self._paused if address in self._running and self._is_stuck(address)]
        handed_back = [(self._take_back(address), None) for address in stuck]
        return [*handed_back, *(self._finish(address) for address in ended if address not in stuck)]

    def close(self) -> None:
        self._client.close(timeout=5)

    def _is_stuck(self, address: str) -> bool:
        """A worker that has paused for memory finishes what it has begun, and begins nothing."""
        future = self._running[address].future
        if future is None or future.done():
            return future is None
        waiting = self._client.run(_has_yet_to_begin, future.key, workers=[address], on_error="ignore")
        return bool(waiting.get(address))

    def _take_back(self, address: str) -> FitRequest:
        running = self._running.pop(address)
        if running.future:
            running.future.cancel()
        self._forget_sent(address)
        return running.request

    def _restart(self, address: str) -> None:
        self._forget_sent(address)
        try:
            self._client.restart_workers([address], timeout=120)
        except (ValueError, OSError):  # it has no nanny, or did not come back in time
            self._unusable.add(address)
        self._addresses = [each for each in self._addresses if each != address]

    def _forget_sent(self, address: str) -> None:
        self._sent = {key: future for key, future in self._sent.items() if key[0] != address}

    def _finish(self, address: str) -> tuple[FitRequest, FitOutput]:
        running = self._running.pop(address)
        if running.future and running.future.status == "finished":
            with contextlib.suppress(OSError, distributed.CancelledError):
                output: FitOutput = running.future.result(timeout=60)
                if output.gpu_fault == "unusable":
                    self._restart(address)
                return running.request, output
        if running.future and running.future.status == "error":
            error = running.future.exception()
            if not isinstance(error, distributed.KilledWorker):
                raise InputError(f"The worker at {address} cannot run fits: {error!r}")
        self._forget_sent(address)
        return running.request, running.request.cut_short(time.monotonic() - running.started, self._limit)

    def _send_once(self, address: str, key: str, value: object) -> Any:
        if (address, key) not in self._sent:
            name = f"mnar-{uuid.uuid4().hex}"
            sent = self._client.scatter({name: value}, workers=[address], direct=False, timeout=5)
            self._sent[address, key] = sent[name]
        return self._sent[address, key]

    def _look_at_workers(self) -> None:
        """With no fit in flight, it waits until one can take a fit."""
        started = time.monotonic()
        while True:
            try:
                states = self._client.run_on_scheduler(  # a lambda, since a scheduler need not have our code
                    lambda dask_scheduler: {at: each.status.name for at, each in dask_scheduler.workers.items()}
                )
            except (OSError, AttributeError) as error:  # a client that has given up has no scheduler attribute
                raise InputError(f"The Dask scheduler stopped answering ({error}). Finished fits are kept.") from None
            self._addresses = sorted(at for at in states if states[at] == "running" and at not in self._unusable)
            self._paused = [at for at in states if states[at] == "paused"]
            if self._addresses or self._running:
                return
            waited = time.monotonic() - started
            if self._paused and waited > _SECONDS_ALL_PAUSED:
                raise InputError(
                    f"Every worker has been paused for {_SECONDS_ALL_PAUSED} s, because memory is short. "
                    "Restart them with a higher --memory-limit. Finished fits are kept."
                )
            if waited > _SECONDS_WITHOUT_WORKERS:
                raise InputError(f"The cluster had no worker for {_SECONDS_WITHOUT_WORKERS} s. Finished fits are kept.")
            time.sleep(0.2)

    def _device_type(self, device: str) -> str:
        if device == "cpu":
            return "cpu"
        if not any(self._client.run(gpu_fault, 0).values()):
            return "cuda"
        if device == "cuda":
            raise InputError("--device cuda was asked for, but a worker of the cluster has no working CUDA device.")
        return "cpu"
