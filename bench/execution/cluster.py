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


@dataclass(frozen=True)
class _Running:
    request: FitRequest
    future: Any
    started: float


class ClusterPool:
    def __init__(self, address: str, device: str, time_limit: float | None) -> None:
        try:
            self._client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        self._limit = time_limit
        self._running: dict[str, _Running] = {}
        self._sent: dict[tuple[str, str], Any] = {}
        try:
            self._addresses = self._living()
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
                request.spec,
                self._send_once(address, request.toolkit.key, request.toolkit),
                self._send_once(address, request.data_key, request.dataset),
                self.device_type,
                self._limit,
                workers=[address],
                pure=False,
            )
        self._running[address] = _Running(request, future, time.monotonic())

    def collect(self) -> list[tuple[FitRequest, FitOutput]]:
        for _ in range(40):
            time.sleep(0.005)
            if ended := [at for at, each in self._running.items() if not each.future or each.future.done()]:
                break
        self._addresses = self._living()
        ended += [address for address in self._running if address not in (*self._addresses, *ended)]
        return [self._finish(address) for address in ended]

    def close(self) -> None:
        self._client.close(timeout=5)

    def _finish(self, address: str) -> tuple[FitRequest, FitOutput]:
        running = self._running.pop(address)
        if running.future and running.future.status == "finished":
            with contextlib.suppress(OSError, distributed.CancelledError):
                return running.request, running.future.result(timeout=60)
        if running.future and running.future.status == "error":
            error = running.future.exception()
            if not isinstance(error, distributed.KilledWorker):
                raise InputError(f"The worker at {address} cannot run fits: {error!r}")
        self._sent = {key: future for key, future in self._sent.items() if key[0] != address}
        return running.request, running.request.cut_short(time.monotonic() - running.started, self._limit)

    def _send_once(self, address: str, key: str, value: object) -> Any:
        if (address, key) not in self._sent:
            name = f"mnar-{uuid.uuid4().hex}"
            sent = self._client.scatter({name: value}, workers=[address], direct=False, timeout=5)
            self._sent[address, key] = sent[name]
        return self._sent[address, key]

    def _living(self) -> list[str]:
        """The workers' addresses, waiting for one if there is none."""
        deadline = time.monotonic() + _SECONDS_WITHOUT_WORKERS
        while time.monotonic() < deadline:
            try:
                if addresses := sorted(self._client.nthreads()):
                    return addresses
            except (OSError, AttributeError) as error:  # a client that has given up has no scheduler attribute
                raise InputError(f"The Dask scheduler stopped answering ({error}). Finished fits are kept.") from None
            if self._running:
                return []
            time.sleep(0.2)
        raise InputError(f"The cluster had no worker for {_SECONDS_WITHOUT_WORKERS} s. Finished fits are kept.")

    def _device_type(self, device: str) -> str:
        if device == "cpu":
            return "cpu"
        if not any(self._client.run(gpu_fault, 0).values()):
            return "cuda"
        if device == "cuda":
            raise InputError("--device cuda was asked for, but a worker of the cluster has no CUDA device that works.")
        return "cpu"
