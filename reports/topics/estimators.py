"""How near each estimator comes to the true loss of models that are held fixed, over fresh logs."""

import itertools
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import EstimateFacts
from mnar.reports.score import Floats
from mnar.reports.statistics.ranking import column_of


@dataclass(frozen=True, eq=False)
class Accuracy:
    """Bias, spread and RMSE are shares of the true loss."""

    of: EstimateFacts
    predictors: list[ResultCell]
    estimates: Floats  # predictors × final fits × logs
    truths: Floats  # predictors × final fits × 1

    @property
    def bias(self) -> Floats:
        """For each predictor."""
        return np.asarray(self._errors.mean(axis=(1, 2)))

    @property
    def spread(self) -> Floats:
        """For each predictor: the sd over logs, with the model fixed."""
        return np.asarray(np.sqrt(self._errors.var(axis=2, ddof=1).mean(axis=1)))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self._errors**2)))

    @property
    def picks(self) -> float | None:
        """How often one log puts two predictors in their true order. None if no two differ."""
        scores = []
        for first, second in itertools.combinations(range(len(self.predictors)), 2):
            truly, seemingly = (np.sign(each[first] - each[second]) for each in (self.truths, self.estimates))
            scores += list((1 + truly * seemingly)[truly[:, 0] != 0].ravel() / 2)
        return float(np.mean(scores)) if scores else None

    @property
    def _errors(self) -> Floats:
        return self.estimates / self.truths - 1


@lru_cache(maxsize=32)
def accuracies(table: ResultTable, setting: str) -> list[Accuracy]:
    """Empty unless the table shows a metric that has estimates."""
    found = []
    for each in (each for each in table.estimates if each.metric in table.columns):
        ranking = column_of(table, setting, "all", each.metric)
        predictors = [cell for cell in table.cells if cell in ranking.cells and cell.role != "chance"]
        if predictors := [cell for cell in predictors if cell.values("all", each.metric).all()]:
            estimates = np.array([_by_log(cell, each) for cell in predictors], dtype=np.float64)
            truths = np.array([cell.values("all", each.metric) for cell in predictors])[..., None]
            found.append(Accuracy(each, predictors, estimates, truths))
    return found


def _by_log(cell: ResultCell, estimate: EstimateFacts) -> list[Floats]:
    found = (fit.score_of(estimate.subset, estimate.metric).by_user() for fit in cell.finals)
    return [np.asarray(each.values, np.float64) for each in found if each]
