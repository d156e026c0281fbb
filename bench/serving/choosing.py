"""One way to train, from a run whose splits each chose their own."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mnar.bench.fitting.result import FitResult
from mnar.bench.fitting.train import Validator
from mnar.methods.method import Predictor
from mnar.methods.training.terms import VALIDATION
from mnar.reports.schema import Searched

_MOST_GROWTH = 4  # of a batch


def most_typical(choices: list[dict[str, Any]], space: dict[str, Searched]) -> int:
    """The choice that is nearest to the others. An average would be a setting that no validation row has judged."""

    def distance(first: Any, second: Any, searched: Searched) -> float:
        """As a share of its range."""
        if first == second:
            return 0.0
        if searched.values:
            are_ordered = all(type(each) in (int, float) for each in searched.values)
            places = np.searchsorted(sorted(searched.values), [first, second]) if are_ordered else None
            return 1.0 if places is None else float(np.ptp(places)) / max(len(searched.values) - 1, 1)
        ends = np.clip([first, second, searched.low, searched.high], searched.low, searched.high)
        ends = np.log(ends) if searched.log else ends
        return float(np.ptp(ends[:2]) / (np.ptp(ends[2:]) or 1))

    totals = [
        sum(distance(one[name], other[name], space[name]) for other in choices for name in space) for one in choices
    ]
    return int(np.argmin(np.round(totals, 9)))


def stopping_step(finals: list[FitResult]) -> int:
    """The median of the steps at which they validated best. 0 if the shared loop did not validate them."""
    best = [max(points, key=lambda point: point[1])[0] for fit in finals if (points := fit.terms.get(VALIDATION))]
    return sorted(best)[len(best) // 2] if best else 0


def batching(usual_size: int, rows_before: int, rows: int) -> tuple[int, float]:
    """The size of a batch, and the factor on the steps, that keep a fit's passes over a log of other length.

    Batches grow with the log as far as they may, since Adam moves as far in a step of any size.
    """
    before = math.ceil(rows_before / usual_size)
    batches = max(before, math.ceil(rows / (_MOST_GROWTH * usual_size)))
    return math.ceil(rows / batches), batches / before


@dataclass
class Replay(Validator):
    """No row is left to validate on. A method that asks is told the scores of its fit in the run, and so does alike."""

    scores: list[float] = field(default_factory=list)

    def __call__(self, predict: Predictor) -> float:
        asked = len(self.curve)
        self.curve.append(self.scores[asked] if asked < len(self.scores) else min(self.scores, default=0.0))
        return self.curve[-1]
