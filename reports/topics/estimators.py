"""This topic says how accurately each estimator, such as IPS, estimates a fixed model's true loss from biased logs.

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
    """How closely one estimator, such as IPS, recovers the true loss of fixed models over many simulated logs.

    Those models are the predictors. The bias, spread and RMSE are shares of the true loss.
    """

    facts: EstimateFacts
    predictors: list[ResultCell]
    estimates: Floats  # predictors × final fits × logs
    truths: Floats  # predictors × final fits × 1

    @property
    def bias(self) -> Floats:
        """The estimator's mean relative error in estimating the true loss, for each evaluated model."""
        return np.asarray(self._relative_errors.mean(axis=(1, 2)))

    @property
    def spread(self) -> Floats:
        """The standard deviation of the estimator's relative error over simulated logs, for each fixed model."""
        return np.asarray(np.sqrt(self._relative_errors.var(axis=2, ddof=1).mean(axis=1)))

    @property
    def rmse(self) -> float:
        """The root mean square of the estimator's relative errors, over all models and simulated logs."""
        return float(np.sqrt(np.mean(self._relative_errors**2)))

    @property
    def picks(self) -> float | None:
        """How often the estimates from one log order two models as their true losses do. A tie counts half.

        It is None if no two models differ.
        """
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
    """Measure how closely each estimator recovers the models' true loss, under one condition of the simulated data.

    The list is empty unless a shown metric has estimates.
    """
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
    """Return an estimator's estimates of each final fit's loss, with one estimate for each simulated log.

    A score keeps them in the place of users' values.
    """
    by_fit = (fit.score_of(facts.subset, facts.metric).by_user() for fit in cell.finals)
    return [np.asarray(by_log.values, np.float64) for by_log in by_fit if by_log]


# Sentences


def sentences_on(table: ResultTable, setting: str, opening: str) -> list[str]:
    """Say how far the best estimator of a model's loss is off (its RMSE) with each kind of propensity, if any.

    `opening` starts the first sentence.
    """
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
    """Return the legend of the tables on the bias and spread of loss estimators, or none without such estimates."""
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
    """Lay out each estimator's bias and spread in estimating each model's loss, under one condition of the data."""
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
    """Build a loss estimator's line of a table: its bias ± spread by model, its RMSE, and how often it ranks right."""
    row = [Entry(accuracy.facts.estimator), Entry(accuracy.facts.propensities or "–")]
    for index in predictor_indices:
        bias = accuracy.bias[index]
        row.append(Entry(signed_percent(bias), sd=percent(accuracy.spread[index]), value=bias))
    return [*row, percent_entry(accuracy.rmse), percent_entry(accuracy.picks, decimals=0)]
