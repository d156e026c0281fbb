"""What the orchestrator needs of a set of workers, wherever they are."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Protocol

from mnar.bench._fit import Fit
from mnar.bench._record import Record
from mnar.datasets._dataset import Dataset
from mnar.methods._plugins import Parcel


def key_of(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True, eq=False)
class Order:
    """A fit, with all that a worker needs for it."""

    fit: Fit
    code: str  # fingerprint of the method and of the harness
    parcel: Parcel
    dataset: Dataset
    device_type: str

    @cached_property
    def key(self) -> str:
        return key_of(asdict(self.fit), self.code, self.dataset.digest, self.device_type)

    def cut_short(self, seconds: float, limit: float | None) -> Record:
        """The record of a fit whose worker ended after `seconds` without an answer."""
        if limit and seconds >= limit:
            return Record("timeout", self.fit.params, self.fit.seed, f"a fit outran the time limit of {limit:g} s")
        return Record("lost", self.fit.params, self.fit.seed, "its worker died twice: a crash, or too little memory")


class Pool(Protocol):
    device_type: str

    def size(self) -> int: ...

    def has_room(self) -> bool: ...

    def submit(self, order: Order) -> None: ...

    def collect(self) -> list[tuple[Order, Record]]:
        """The fits that have ended, after waiting briefly for one."""

    def close(self) -> None:
        """Stop at once, whatever is running."""
