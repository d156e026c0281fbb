"""Training on all the rows, for the model that is shipped. No store holds this splitter."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import NO_ROWS, Dataset, Floats, Interactions
from mnar.studies.splitters.base import Draws, Known, Parts, Splitter, TrainingRows


@dataclass(frozen=True)
class EveryRow(Splitter):
    """The other files are the sample of a method that takes one, and otherwise more of the log."""

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        others = dataset.unbiased.joined(dataset.validation or NO_ROWS)
        if training.with_sample:
            return Parts(training.shown(dataset.log, dataset), NO_ROWS, {"all": NO_ROWS}, others, others)
        log = dataset.log.joined(others)
        whole = replace(dataset, log=log, propensities=_propensities_of(log, dataset))
        return Parts(training.shown(log, dataset), NO_ROWS, {"all": NO_ROWS}, known=Known(whole, whole, whole))

    def in_words(self, dataset: Dataset) -> str:
        return "No row is held out."


def _propensities_of(joined: Interactions, dataset: Dataset) -> Floats | None:
    """Weighted by their inverses, each file stands for all pairs. Together they do so once, each by its size."""
    if dataset.propensities is None:
        return None
    weights = np.empty(len(joined))
    for rows, own in (
        (dataset.validation, dataset.validation_propensities),
        (dataset.unbiased, dataset.unbiased_propensities),
        (dataset.log, dataset.propensities),
    ):
        if rows:
            weights[joined.also_in(rows)] = 1 if own is None else 1 / own / np.mean(1 / own)
    propensities: Floats = weights.sum() / np.sum(1 / dataset.propensities) / weights
    return propensities.clip(max=1)
