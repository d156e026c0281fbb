"""Defines the records of a table that a run must fill, and of its cells. `tables.py` makes them from a study.

A cell is one row of one table: a method on a backbone, under one setting.
"""

from dataclasses import dataclass, replace
from typing import Any

from mnar.datasets.dataset import Dataset
from mnar.studies.components import NO_BACKBONE
from mnar.studies.identity import Problem, TableIdentity
from mnar.studies.method_specs import (
    MethodSpec,
)
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.parameters import MethodSetup
from mnar.studies.protocols.base import Protocol
from mnar.studies.splitters.split import SplitSpec
from mnar.studies.suite import Study


@dataclass(frozen=True, eq=False)
class PlannedCell:
    """One result that a run must compute: a method on a backbone, under one value of whatever the study varies.

    It becomes one row of a results table. The varied values, its setting, are `data_values` and `swept_values`.
    """

    method_spec: MethodSpec  # its ranges and numbers of steps are already adapted to this cell's data
    split_spec: SplitSpec  # the spec of split 0. The other splits differ only in their number
    data_values: dict[str, Any]  # what the study varies in the data, such as {"log_share": 0.5}
    swept_values: dict[
        str, Any
    ]  # the value that a sweep gives a parameter in the final fits, in place of the tuned one

    @property
    def name(self) -> str:
        """The name under which the method is listed in the results table."""
        return self.method_spec.name

    @property
    def backbone(self) -> str:
        """The name of the method's backbone, or "none" for a method that has none."""
        return self.method_spec.setup.backbone.name if self.method_spec.setup.backbone else NO_BACKBONE

    def final_params(self, tuned: dict[str, Any]) -> dict[str, Any]:
        """Return the hyperparameters for the fits after tuning: the `tuned` values, overridden by a sweep's value.

        The limits on training steps are recomputed to suit them.
        """
        return self.method_spec.setup.with_steps(tuned | self.swept_values) | self.swept_values


@dataclass(frozen=True, eq=False)
class PlannedTable:
    """The plan of one results table: the methods that a study compares on one dataset under one protocol."""

    identity: TableIdentity
    study: Study
    dataset: Dataset
    protocol: Protocol
    cells: list[PlannedCell]
    columns: list[str]  # the names of the metrics that it shows
    metrics: list[Metric]  # all the metrics that are scored, whether they are shown or not
    tuning_metric: Metric
    has_replaced_rules: bool  # its dataset, its protocol or a metric is the user's own, under a built-in name

    @property
    def name(self) -> tuple[str, str, str, str]:
        """The four strings that identify this results table: study, dataset, protocol and a digest of its settings.

        They name it in the CSV files and in the store, where the digest is called the variant.
        """
        return self.study.name, self.dataset.name, self.protocol.name, self.identity.variant

    @property
    def has_catalogue_subset(self) -> bool:
        """Whether any of the table's test sets is scored by ranking the whole item catalogue for each user."""
        return any(self.identity.split.tests_in_catalogue(self.dataset).values())

    @property
    def tests_in_catalogue(self) -> bool:
        """Whether the main test set, named `all`, is scored by ranking the whole item catalogue for each user."""
        return self.identity.split.tests_in_catalogue(self.dataset)["all"]

    @property
    def judged_on(self) -> str:
        """The name of the test set that the methods are ranked on: "all", or "unseen" for the pairs not in the log."""
        return self.identity.split.judged_on(self.dataset)

    @property
    def varies_its_data(self) -> bool:
        """Whether the study varies the data within this results table, such as the share of the log to train on."""
        return any(cell.data_values for cell in self.cells)

    def conventions_of(self, metric: Metric) -> Conventions:
        """Return the scoring conventions, such as NDCG's gain, that `metric` is computed with in this results table.

        They are the protocol's, or the defaults for a metric that ignores conventions.
        """
        return self.protocol.conventions if metric.follows_conventions else Conventions()

    def has_features(self, cell: PlannedCell) -> bool:
        """Whether the method that `cell` runs is given features of users or items."""
        return bool(self.problem(cell, 0).features)

    def backbone_problem(self, cell: PlannedCell, alone: MethodSetup, split: int) -> Problem:
        """Identify the data and tuning metric for tuning a method's backbone alone, to warm-start the method's search.

        The backbone trains on no randomly shown rows. So a method that trains on half of the validation rows shares
        this search with the methods that do not.
        """
        training = replace(cell.split_spec.training, with_sample=self.identity.split.training.with_sample)
        return self._make_problem(alone, replace(cell.split_spec, training=training, number=split))

    def problem(self, cell: PlannedCell, split: int) -> Problem:
        """Identify the data and the tuning metric that the method of `cell` is given in split number `split`."""
        return self._make_problem(cell.method_spec.setup, replace(cell.split_spec, number=split))

    def _make_problem(self, setup: MethodSetup, spec: SplitSpec) -> Problem:
        """Identify the data and the tuning metric that this method is given on this split, using the data's digests.

        Features and ids count only if the method gets them.
        """
        return Problem(
            rows=self.dataset.split_digest,
            propensities=self.dataset.propensity_digest,
            features=self.dataset.feature_digest if setup.gets_features and self.dataset.has_features else "",
            ids=self.dataset.id_digest if setup.gets_ids else "",
            protocol=self.protocol.base,
            split=spec,
            select_by=self.tuning_metric.full_name,
            conventions=self.conventions_of(self.tuning_metric),
        )
