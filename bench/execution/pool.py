"""What the orchestrator needs of a set of workers, wherever they are."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Protocol

from mnar.bench.code.packing import Parcel
from mnar.bench.fitting.result import FitResult
from mnar.bench.fitting.train import FitSpec
from mnar.datasets.dataset import Dataset


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class FitRequest:
    """A fit, with all that a worker needs for it."""

    fit: FitSpec
    code: str  # fingerprint of the method and of the harness
    parcel: Parcel
    dataset: Dataset
    device_type: str

    @cached_property
    def key(self) -> str:
        return key_of(asdict(self.fit), self.code, self.dataset.digest, self.device_type)

    def cut_short(self, seconds: float, limit: float | None) -> FitResult:
        """The record of a fit whose worker ended after `seconds` without an answer."""
        if limit and seconds >= limit:
            return FitResult("timeout", self.fit.params, self.fit.seed, f"a fit outran the time limit of {limit:g} s")
        return FitResult("lost", self.fit.params, self.fit.seed, "its worker died twice: a crash, or too little memory")


class Pool(Protocol):
    device_type: str

    def size(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, order: FitRequest) -> None: ...

    def collect(self) -> list[tuple[FitRequest, FitResult]]:
        """The fits that have ended, after waiting briefly for one."""

    def close(self) -> None:
        """Stop at once, whatever is running."""
