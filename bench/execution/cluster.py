"""Runs fits on the workers of a Dask cluster, one at a time on each worker."""

import contextlib
import time
import uuid
from dataclasses import dataclass
from typing import Any

import distributed

from mnar.bench.execution.devices import gpu_fault
from mnar.bench.execution.worker import run_fit_on_cluster
from mnar.bench.fitting.request import FitRequest
from mnar.bench.fitting.result import FitOutput
from mnar.datasets.errors import InputError

_SECONDS_WITHOUT_WORKERS = 900
_SECONDS_ALL_PAUSED = 60


@dataclass(frozen=True)
class _RunningFit:
    """A fit that has been given to a worker."""

    request: FitRequest
    future: Any  # Dask's future, or None if the fit could not be sent
    started: float


def _has_yet_to_begin(key: str, dask_worker: Any) -> bool:
    """Whether the task with this key has not begun. Dask runs this on a worker, and fills in `dask_worker`."""
    task = dask_worker.state.tasks.get(key)
    return task is None or task.state not in ("executing", "long-running", "memory", "error")


class ClusterPool:
    """The `Pool` whose workers are those of a Dask scheduler. They may join, leave or pause during a run."""

    def __init__(self, address: str, device: str, time_limit: float | None) -> None:
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        self._time_limit = time_limit
        self._running: dict[str, _RunningFit] = {}  # by the worker's address
        self._sent: dict[tuple[str, str], Any] = {}  # the futures of code and datasets, by worker's address and key
        self._addresses: list[str] = []  # the workers that can take fits
        self._paused: list[str] = []  # the workers that have paused because memory is short
        self._unusable: set[str] = set()  # workers that have lost their GPU, and could not be restarted
        try:
            self._refresh_workers()
            self.device_type = self._choose_device_type(device)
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
        with contextlib.suppress(OSError, TimeoutError, KeyError):  # if the worker has just left, the fit is lost
            future = self._client.submit(
                run_fit_on_cluster,
                request.fit,
                self._send_once(address, request.code.key, request.code),
                self._send_once(address, request.data_key, request.dataset),
                self.device_type,
                self._time_limit and self._time_limit * request.n_models,
                workers=[address],
                pure=False,
            )
        self._running[address] = _RunningFit(request, future, time.monotonic())

    def collect(self) -> list[tuple[FitRequest, FitOutput | None]]:
        """Return each ended fit with its output. A fit stuck on a paused worker is returned with None, for a retry."""
        ended = self._wait_for_ended_fits()
        self._refresh_workers()
        gone = [address for address in self._running if address not in (*self._addresses, *self._paused, *ended)]
        stuck = [address for address in self._paused if address in self._running and self._is_stuck(address)]
        handed_back = [(self._take_back(address), None) for address in stuck]
        finished = [self._finish(address) for address in (*ended, *gone) if address not in stuck]
        return [*handed_back, *finished]

    def close(self) -> None:
        self._client.close(timeout=5)

    def _wait_for_ended_fits(self) -> list[str]:
        """Return the addresses of the workers whose fits have ended, after waiting up to 0.2 s for one."""
        for _ in range(40):
            time.sleep(0.005)
            ended = [address for address, fit in self._running.items() if not fit.future or fit.future.done()]
            if ended:
                return ended
        return []

    def _is_stuck(self, address: str) -> bool:
        """Whether the fit given to a paused Dask worker has yet to begin, and so cannot run there.

        Such a worker finishes what it has begun, but begins nothing.
        """
        future = self._running[address].future
        if future is None or future.done():
            return future is None
        waiting = self._client.run(_has_yet_to_begin, future.key, workers=[address], on_error="ignore")
        return bool(waiting.get(address))

    def _take_back(self, address: str) -> FitRequest:
        """Cancel a worker's fit, and return its request so that it can be queued again."""
        running = self._running.pop(address)
        if running.future:
            running.future.cancel()
        self._forget_sent(address)
        return running.request

    def _restart(self, address: str) -> None:
        """Restart a worker that has lost its GPU. If that fails, the worker gets no more fits."""
        self._forget_sent(address)
        try:
            self._client.restart_workers([address], timeout=120)
        except (ValueError, OSError):  # it has no nanny, or did not come back in time
            self._unusable.add(address)
        self._addresses = [other for other in self._addresses if other != address]

    def _forget_sent(self, address: str) -> None:
        """Forget which code and datasets a worker has, so that they are sent again."""
        self._sent = {key: future for key, future in self._sent.items() if key[0] != address}

    def _finish(self, address: str) -> tuple[FitRequest, FitOutput]:
        """Fetch a worker's ended fit as (request, output). If the worker died, the output is "lost" or "timeout"."""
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
        return running.request, running.request.output_of_dead_worker(
            time.monotonic() - running.started, self._time_limit
        )

    def _send_once(self, address: str, key: str, value: object) -> Any:
        """Send a value to a worker unless it has it already, and return the future that stands for it there."""
        if (address, key) not in self._sent:
            name = f"mnar-{uuid.uuid4().hex}"
            sent = self._client.scatter({name: value}, workers=[address], direct=False, timeout=5)
            self._sent[address, key] = sent[name]
        return self._sent[address, key]

    def _refresh_workers(self) -> None:
        """Update the lists of available and paused workers. If none is available and no fit runs, wait for one."""
        started = time.monotonic()
        while True:
            states = self._worker_states()
            self._addresses = sorted(
                address for address, state in states.items() if state == "running" and address not in self._unusable
            )
            self._paused = [address for address, state in states.items() if state == "paused"]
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

    def _worker_states(self) -> dict[str, str]:
        """Ask the scheduler for each worker's state, such as "running" or "paused", by its address."""
        try:
            # A lambda is sent whole, and a scheduler need not have our code.
            states: dict[str, str] = self._client.run_on_scheduler(
                lambda dask_scheduler: {name: worker.status.name for name, worker in dask_scheduler.workers.items()}
            )
        except (OSError, AttributeError) as error:  # a client that has given up has no scheduler attribute
            raise InputError(f"The Dask scheduler stopped answering ({error}). Finished fits are kept.") from None
        return states

    def _choose_device_type(self, device: str) -> str:
        """Return "cuda" if `--device` allows it and every worker has a working GPU, or else "cpu"."""
        if device == "cpu":
            return "cpu"
        if not any(self._client.run(gpu_fault, 0).values()):
            return "cuda"
        if device == "cuda":
            raise InputError("--device cuda was asked for, but a worker of the cluster has no working CUDA device.")
        return "cpu"
