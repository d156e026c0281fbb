"""What one fit leaves behind."""

from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from mnar.reports.score import Score

Status = Literal["ok", "diverged", "error", "lost", "timeout"]
Scores = dict[str, dict[str, Score]]  # by the key of a scorer, and then by subset
MOST_STORED_PREDICTIONS = 1_000_000  # of one fit, at 8 bytes each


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
    versions: dict[str, str] = field(default_factory=dict)
    peak_mb: float = 0.0  # of the worker, so far
    terms: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # a final fit's curves: steps and values

    @property
    def is_settled(self) -> bool:
        """Divergence follows from the fit's key. The other failures may be the machine's, and are tried again."""
        return self.status in ("ok", "diverged")

    @property
    def was_cut_short(self) -> bool:
        return self.status in ("lost", "timeout")


@dataclass(frozen=True)
class FitOutput:
    """A worker's answer."""

    result: FitResult
    scores: Scores = field(default_factory=dict)
    predictions: dict[str, NDArray[Any]] = field(default_factory=dict)  # by subset, for a final fit with few enough
    traceback: str = ""
