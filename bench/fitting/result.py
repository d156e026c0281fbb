"""Defines the records of what came of one fit, and of all of a cell's fits on one split."""

from dataclasses import dataclass, field
from typing import Any, Literal

from numpy.typing import NDArray

from mnar.reports.score import Score
from mnar.studies.identity import FitIdentity

# "stopped": the trial was pruned. "diverged": its predictions could not be scored. "error": the code raised.
# "lost": the worker died, or had a fault of memory, of its GPU or of its installed code.
Status = Literal["ok", "stopped", "diverged", "error", "lost", "timeout"]
# "no room": the GPU is full, or another process holds it. "unusable": this process can compute nothing more on it.
GpuFault = Literal["no room", "unusable"]
Scores = dict[str, dict[str, Score]]  # by the key of a scorer, and then by subset
MOST_STORED_PREDICTIONS = 1_000_000  # a fit with more in any one subset has none stored; each takes 8 bytes


@dataclass(frozen=True)
class FitResult:
    """The stored record of how one fit ended, and of what it cost."""

    status: Status
    params: dict[str, Any]
    seed: int
    cause: str = ""  # why the fit failed, if it did
    score: float | None = None  # the tuning metric on the validation rows, signed so that higher is better
    curve: list[float] = field(default_factory=list)  # each validation score that the method asked for in training
    seconds: float = 0.0  # the time of training
    worker_seconds: float = 0.0  # the time of splitting, training and scoring together
    versions: dict[str, str] = field(default_factory=dict)  # the versions of Python, torch and NumPy
    peak_mb: float = 0.0  # the worker's peak memory up to the end of this fit
    # The terms that a final fit logged, each as a list of (step, value).
    terms: dict[str, list[tuple[int, float]]] = field(default_factory=dict)
    # The share of the scores' variance that each part of a final fit's model accounts for.
    worth: dict[str, float] = field(default_factory=dict)
    log_rows: int = 0  # the number of rows in the training log, or 0 in older stores
    # The results of the further models, if the fit is an average. Its `score` and `seconds` are then those of the whole
    # average, and its parameters, seed and curves are those of the first model.
    averaged_with: list["FitResult"] = field(default_factory=list)

    @property
    def members(self) -> list["FitResult"]:
        """The result of each model that the fit trained. There is only one, unless the fit is an average."""
        return [self, *self.averaged_with]

    @property
    def is_settled(self) -> bool:
        """Whether a rerun would end the same way, so that the result can be reused: it is ok, pruned or diverged.

        Any other result may be the machine's fault, and is tried again.
        """
        return self.status in ("ok", "stopped", "diverged")

    @property
    def was_cut_short(self) -> bool:
        """Whether the fit timed out, or was lost to a fault of its worker, such as a crash or too little memory."""
        return self.status in ("lost", "timeout")


@dataclass(frozen=True)
class FitOutput:
    """Everything that a worker sends back for one fit."""

    result: FitResult
    scores: Scores = field(default_factory=dict)
    predictions: dict[str, NDArray[Any]] = field(default_factory=dict)  # by subset, for a final fit with few enough
    traceback: str = ""
    gpu_fault: GpuFault | None = None
    # For each class's digest, the digests of the files that the class has read, by path.
    opened: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass(frozen=True)
class SplitOutcome:
    """The stored record of a cell's fits on one split: their keys, and which trial was chosen."""

    split: int
    trials: list[str]  # the keys of the search's fits, in order
    chosen: int | None  # the index of the best one in `trials`, or None if there is none
    finals: list[str]  # the keys of the final fits, one for each seed
    cause: str  # why the cell failed on this split, or "" if it did not
    test_rows: str = ""  # the key of the stored test rows that the final fits' predictions are for
    tuned_by: str = ""  # where the parameters came from, if not from `trials`
    search: str = ""  # the key of the search that made `trials`


def failure(fit: FitIdentity, status: Status, cause: str, traceback: str = "") -> FitOutput:
    """Return the output of a fit that failed, which has no scores and no predictions."""
    return FitOutput(FitResult(status, fit.params, fit.seed, cause), traceback=traceback)
