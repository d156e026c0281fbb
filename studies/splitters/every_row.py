"""The splitter that trains on all the rows, for the model that is shipped. No store holds this splitter."""

from dataclasses import dataclass, replace

import numpy as np

from mnar.datasets.dataset import NO_ROWS, Dataset, Floats, Interactions
from mnar.studies.splitters.base import Draws, KnownData, Parts, Splitter, TrainingRows


@dataclass(frozen=True)
class EveryRow(Splitter):
    """The splitter that trains on every row and holds none out, for the model that is shipped.

    The test and validation files become the sample of a method that takes one. Otherwise they are added to the log.
    """

    def divide(self, dataset: Dataset, training: TrainingRows, draws: Draws) -> Parts:
        """Give all the dataset's rows to training, and leave the validation and test sets empty."""
        other_rows = dataset.unbiased.joined(dataset.validation or NO_ROWS)
        no_tests = {"all": NO_ROWS}
        if training.with_sample:
            log = training.visible_rows(dataset.log, dataset)
            return Parts(log, NO_ROWS, no_tests, sample=other_rows, all_validation_rows=other_rows)
        log = dataset.log.joined(other_rows)
        whole = replace(dataset, log=log, propensities=_joined_propensities(log, dataset))
        return Parts(training.visible_rows(log, dataset), NO_ROWS, no_tests, known=KnownData(whole, whole, whole))

    def in_words(self, dataset: Dataset) -> str:
        return "No row is held out."


def _joined_propensities(joined: Interactions, dataset: Dataset) -> Floats | None:
    """Return a propensity for each row of the merged log, validation and test files, or None if the log has none.

    Weighted by its own inverse propensities, each file represents all pairs. The joined rows must represent them only
    once, so each file counts in proportion to its number of rows.
    """
    if dataset.propensities is None:
        return None
    weights = np.empty(len(joined))
    for rows, of_file in (
        (dataset.validation, dataset.validation_propensities),
        (dataset.unbiased, dataset.unbiased_propensities),
        (dataset.log, dataset.propensities),
    ):
        if rows:
            weights[joined.also_in(rows)] = 1 if of_file is None else 1 / of_file / np.mean(1 / of_file)
    propensities: Floats = weights.sum() / np.sum(1 / dataset.propensities) / weights
    return propensities.clip(max=1)
