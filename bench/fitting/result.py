"""What one fit leaves behind, and what a cell's fits on one split do."""

from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from mnar.reports.score import Score
from mnar.studies.identity import FitIdentity

Status = Literal["ok", "stopped", "diverged", "error", "lost", "timeout"]
# "no room": the GPU is full, or another process holds it. "unusable": this process can compute nothing more on it.
GpuFault = Literal["no room", "unusable"]
Scores = dict[str, dict[str, Score]]  # by the key of a scorer, and then by subset
MOST_STORED_PREDICTIONS = 1_000_000  # of one fit in any one subset, at 8 bytes each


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
    worth: dict[str, float] = field(default_factory=dict)  # a final fit's parts, with their shares of its variance
    log_rows: int = 0  # that it trained on. Older stores do not say

    @property
    def is_settled(self) -> bool:
        """These follow from the fit's key. The other failures may be the machine's, and are tried again."""
        return self.status in ("ok", "stopped", "diverged")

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
    gpu_fault: GpuFault | None = None
    opened: dict[str, dict[str, str]] = field(default_factory=dict)  # the files that each class read, by its digest


@dataclass(frozen=True)
class SplitOutcome:
    """The keys of a cell's fits on one split."""

    split: int
    trials: list[str]
    chosen: int | None
    finals: list[str]
    cause: str  # of its failure
    test_rows: str = ""  # the key of the rows that its stored predictions are for
    tuned_by: str = ""  # where its parameters came from, if not from `trials`
    search: str = ""  # the key of the search that `trials` are


def failure(fit: FitIdentity, status: Status, cause: str, traceback: str = "") -> FitOutput:
    return FitOutput(FitResult(status, fit.params, fit.seed, cause), traceback=traceback)
