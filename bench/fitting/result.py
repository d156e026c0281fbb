"""What one fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any, Literal

# "diverged" follows from the fit's key, so it is final. The other failures may be the machine's, and are retried.
Status = Literal["ok", "diverged", "error", "lost", "timeout"]


@dataclass(frozen=True)
class FitResult:
    status: Status
    params: dict[str, Any]
    seed: int
    cause: str = ""
    score: float | None = None  # on the validation rows; higher is better
    curve: list[float] = field(default_factory=list)  # each score that the method asked for
    seconds: float = 0.0  # in `fit`
    worker_seconds: float = 0.0  # with splitting and scoring
    metrics: dict[str, dict[str, float]] = field(default_factory=dict)  # by subset
    versions: dict[str, str] = field(default_factory=dict)
    peak_mb: float = 0.0  # of the worker, so far
    per_user: bytes = b""  # zlib of little-endian float32: subsets × PER_USER × users
