"""This topic says how near each estimator comes to the true loss of models that are held fixed, over fresh logs.

`known_truth.py` calls it for each strength of a bias.
"""

import itertools
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from mnar.reports.grids.layout import Entry, Grid, Header, in_pages, percent_entry
from mnar.reports.naming import PROPENSITY_KINDS, capitalised, dataset_caveat, listed, short_name
from mnar.reports.numbers import percent, signed_percent
from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import EstimateFacts, PropensityKind
from mnar.reports.score import Floats
from mnar.reports.statistics.ranking import column_of

_MOST_PREDICTORS = 4  # in one grid


# Statistics


@dataclass(frozen=True, eq=False)
class Accuracy:
    """One estimator's estimates of each predictor's loss. Its bias, spread and RMSE are shares of the true loss."""

    facts: EstimateFacts
    predictors: list[ResultCell]
    estimates: Floats  # predictors × final fits × logs
    truths: Floats  # predictors × final fits × 1

    @property
    def bias(self) -> Floats:
        """The mean relative error, for each predictor."""
        return np.asarray(self._relative_errors.mean(axis=(1, 2)))

    @property
    def spread(self) -> Floats:
        """The sd of the relative error over logs, with the model held fixed, for each predictor."""
        return np.asarray(np.sqrt(self._relative_errors.var(axis=2, ddof=1).mean(axis=1)))

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(self._relative_errors**2)))

    @property
    def picks(self) -> float | None:
        """How often one log puts two predictors in their true order. A tie counts half. It is None if no two differ."""
        scores = []
        for first, second in itertools.combinations(range(len(self.predictors)), 2):
            true_order = np.sign(self.truths[first] - self.truths[second])
            estimated_order = np.sign(self.estimates[first] - self.estimates[second])
            differ = true_order[:, 0] != 0
            scores += list((1 + true_order * estimated_order)[differ].ravel() / 2)
        return float(np.mean(scores)) if scores else None

    @property
    def _relative_errors(self) -> Floats:
        return self.estimates / self.truths - 1


@lru_cache(maxsize=32)
def _accuracies(table: ResultTable, setting: str) -> list[Accuracy]:
    """Return each estimator's accuracy under one data setting. It is empty unless a column's metric has estimates."""
    accuracies = []
    for facts in table.estimates:
        if facts.metric not in table.columns:
            continue
        ranking = column_of(table, setting, "all", facts.metric)
        ranked = [cell for cell in table.cells if cell in ranking.cells and cell.role != "chance"]
        predictors = [cell for cell in ranked if cell.values("all", facts.metric).all()]  # errors divide by the loss
        if predictors:
            estimates = np.array([_estimates_by_log(cell, facts) for cell in predictors], dtype=np.float64)
            truths = np.array([cell.values("all", facts.metric) for cell in predictors])[..., None]
            accuracies.append(Accuracy(facts, predictors, estimates, truths))
    return accuracies


def _estimates_by_log(cell: ResultCell, facts: EstimateFacts) -> list[Floats]:
    """Return each final fit's estimates, one for each fresh log. A score keeps them in the place of users' values."""
    by_fit = (fit.score_of(facts.subset, facts.metric).by_user() for fit in cell.finals)
    return [np.asarray(by_log.values, np.float64) for by_log in by_fit if by_log]


# Sentences


def sentences_on(table: ResultTable, setting: str, opening: str) -> list[str]:
    """Give the RMSE of the best estimator with each kind of propensity, if any. `opening` starts the first sentence."""
    accuracies = _accuracies(table, setting)
    if not accuracies:
        return []
    names: dict[PropensityKind, str] = {"": "no weights", **PROPENSITY_KINDS}
    parts = []
    for kind, name in names.items():
        if errors := [accuracy.rmse for accuracy in accuracies if accuracy.facts.propensities == kind]:
            parts.append(f"{percent(min(errors))} with {name}")
    sentences = [f"{opening}, the best estimate of a loss is off by {listed(parts[:2])}."]
    if parts[2:]:
        sentences.append(f"It is off by {listed(parts[2:])}.")
    return sentences


def key_to(table: ResultTable) -> list[str]:
    """Return the note on how to read the grids of estimators, or none if the table has no estimates."""
    accuracies = [accuracy for setting in table.data_settings for accuracy in _accuracies(table, setting)]
    if not accuracies:
        return []
    n_logs = accuracies[0].estimates.shape[2]
    return [
        f"Each predictor is trained on a log of its own, and then held fixed while {n_logs} "
        "fresh logs are drawn in each split. Its column has each estimator's bias ± spread (the sd over those "
        "logs), as shares of the true MSE over all cells. The RMSE is over all the predictors. The last column is "
        "how often one log puts two of them in their true order. The imputed loss is user and item offsets, "
        "learned from one more log with the row's own propensities. "
        f"{capitalised(dataset_caveat(table).strip(' ()'))}."
    ]


# Tables


def grids_for(table: ResultTable, setting: str, setting_name: str) -> list[Grid]:
    """Return one data setting's grids, if any, with a row for each estimator and a column for each predictor."""
    accuracies = _accuracies(table, setting)
    if not accuracies:
        return []
    caption = f"Bias ± spread of each predictor's loss, {setting_name}{dataset_caveat(table)}"
    predictors = accuracies[0].predictors
    grids = []
    for page in in_pages(list(range(len(predictors))), _MOST_PREDICTORS):
        blocks: dict[str, list[list[Entry]]] = defaultdict(list)
        for accuracy in accuracies:
            blocks[accuracy.facts.propensities].append(_estimator_row(accuracy, page))
        headers = [
            Header("Estimator"),
            Header("Propensities"),
            *(Header(short_name(table, predictors[index])) for index in page),
            Header("RMSE", -1),
            Header("Picks", 1, beneath="the better"),
        ]
        grids.append(Grid(caption, headers, 2, list(blocks.values()), []))
    return grids


def _estimator_row(accuracy: Accuracy, predictor_indices: list[int]) -> list[Entry]:
    """Return an estimator's names, its bias ± spread for these predictors, its RMSE and its share of right picks."""
    row = [Entry(accuracy.facts.estimator), Entry(accuracy.facts.propensities or "–")]
    for index in predictor_indices:
        bias = accuracy.bias[index]
        row.append(Entry(signed_percent(bias), sd=percent(accuracy.spread[index]), value=bias))
    return [*row, percent_entry(accuracy.rmse), percent_entry(accuracy.picks, decimals=0)]
