"""Expanding a study into tables. A cell is one entrant under one setting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.studies.components import NO_BACKBONE, Components
from mnar.studies.identity import Problem, TableIdentity, key_of
from mnar.studies.method_specs import (
    IN_EVERY_TABLE,
    MethodSpec,
    method_specs_of,
    on_feature_backbone,
    shared_space,
    with_and_without_features,
)
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED, ALWAYS_SCORED_IN_CATALOGUE, PROBES
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.metrics.ranking import OfTop
from mnar.studies.parameters import MethodSetup
from mnar.studies.protocols.base import FOR_RANKING, IMPLICIT, Protocol
from mnar.studies.settings import Settings
from mnar.studies.splitters.split import SplitSpec
from mnar.studies.suite import Study


@dataclass(frozen=True, eq=False)
class PlannedCell:
    method_spec: MethodSpec  # with the ranges and steps that its data needs
    split_spec: SplitSpec  # of split 0
    data_values: dict[str, Any]  # its setting: what the study varies of the data,
    swept_values: dict[str, Any]  # and what replaces a tuned parameter in the final fits

    @property
    def name(self) -> str:
        return self.method_spec.name

    @property
    def backbone(self) -> str:
        return self.method_spec.setup.backbone.name if self.method_spec.setup.backbone else NO_BACKBONE

    def final_params(self, tuned: dict[str, Any]) -> dict[str, Any]:
        return self.method_spec.setup.with_steps(tuned | self.swept_values) | self.swept_values


@dataclass(frozen=True, eq=False)
class PlannedTable:
    """Cells that may be compared with each other."""

    identity: TableIdentity
    study: Study
    dataset: Dataset
    protocol: Protocol
    cells: list[PlannedCell]
    columns: list[str]  # the metrics that it shows
    metrics: list[Metric]  # all that are scored
    tuning_metric: Metric
    has_replaced_rules: bool  # its data, its protocol or a metric is the user's, under a built-in name

    @property
    def name(self) -> tuple[str, str, str, str]:
        """As the CSV files and the store have it."""
        return self.study.name, self.dataset.name, self.protocol.name, self.identity.variant

    @property
    def ranks_catalogue(self) -> bool:
        """For some of its test rows."""
        return any(self.identity.split.tests_in_catalogue(self.dataset).values())

    @property
    def tests_in_catalogue(self) -> bool:
        return self.identity.split.tests_in_catalogue(self.dataset)["all"]

    @property
    def judged_on(self) -> str:
        return self.identity.split.judged_on(self.dataset)

    @property
    def varies_its_data(self) -> bool:
        return any(cell.data_values for cell in self.cells)

    def conventions_of(self, metric: Metric) -> Conventions:
        return self.protocol.conventions if metric.follows_conventions else Conventions()

    def has_features(self, cell: PlannedCell) -> bool:
        return bool(self.problem(cell, 0).features)

    def backbone_problem(self, cell: PlannedCell, alone: MethodSetup, split: int) -> Problem:
        """Rows that train on half of the budget share the others' search of the backbone, which needs no sample."""
        training = replace(cell.split_spec.training, with_sample=self.identity.split.training.with_sample)
        return self._problem(alone, replace(cell.split_spec, training=training, number=split))

    def problem(self, cell: PlannedCell, split: int) -> Problem:
        return self._problem(cell.method_spec.setup, replace(cell.split_spec, number=split))

    def _problem(self, setup: MethodSetup, spec: SplitSpec) -> Problem:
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


def tables_of(
    study: Study,
    dataset: Dataset,
    components: Components,
    where: str,
    declared: Sequence[type[Method]] = (),
    *,
    threshold_is_stated: bool = False,
    dataset_is_replaced: bool = False,
) -> Iterator[PlannedTable]:
    """`declared` are the methods that the suite gives the study, whichever of them this run picks."""
    if study.draws_its_log and not dataset.full_matrix:
        raise InputError(f"The study {study.name} needs a fully observed dataset, and {dataset.name} is not one.")
    if dataset.is_log_alone:
        study = _from_log_alone(study, dataset)
    if (study.budgets and not dataset.has_random_rows) or (study.log_alone and dataset.biased_test):
        raise InputError(f"The study {study.name} needs randomly shown rows, which {dataset.name} lacks.")
    everyone = method_specs_of(study, components, where, dataset.name)
    if dataset.has_features:
        everyone += on_feature_backbone(study, components, where, dataset.name)
        everyone = with_and_without_features(everyone, study)
    for protocol in _protocols(study, dataset, components):
        protocol = protocol.as_in_papers() if study.follows_papers else protocol
        if study.metrics and isinstance(components.metric(study.metrics[0]), OfTop) and not study.follows_papers:
            protocol = protocol.selecting_by(FOR_RANKING)
        method_specs = [each for each in everyone if _can_run(each.setup.method, study, protocol, dataset)]
        if not _has_what_was_asked(study, method_specs, everyone):
            continue
        threshold = protocol.threshold_on(dataset, stated=threshold_is_stated)
        labelled = dataset if threshold == dataset.positive_above else dataset.with_threshold(threshold)
        if protocol.select_by == FOR_RANKING and not _has_lists_to_rank(labelled):
            protocol = protocol.selecting_by("auc")  # by which its table will rank
        declares_sample = any(each.needs_sample and _can_run(each, study, protocol, dataset) for each in declared)
        has_sample = study.equal_rows and (
            declares_sample or any(each.setup.method.needs_sample for each in method_specs)
        )
        settings = Settings(study, protocol, labelled)
        common = settings.split_spec({}, with_sample=has_sample)
        cells = [
            cell
            for values in settings
            for method_spec in method_specs
            for cell in _cells(method_spec, settings, values, has_sample=has_sample)
        ]
        in_catalogue = common.tests_in_catalogue(labelled)
        protocol = protocol.in_catalogue(
            testing=in_catalogue["all"],
            validating=any(spec.validates_in_catalogue(labelled) for spec in {cell.split_spec for cell in cells}),
        )
        tuning_metric = components.tuning_metric(protocol.select_by)
        columns = list(dict.fromkeys(components.metric(name).full_name for name in study.columns or protocol.columns))
        always = ALWAYS_SCORED_IN_CATALOGUE if any(in_catalogue.values()) else ALWAYS_SCORED
        metrics = _scored([*always, *columns], components)

        replaced_rules = {
            ("metric", each.name) for each in (tuning_metric, *metrics) if components.metrics.is_replaced(each.name)
        }
        if components.protocols.is_replaced(protocol.name):
            replaced_rules.add(("protocol", protocol.name))
        if dataset_is_replaced:
            replaced_rules.add(("dataset", dataset.name))
        replaced = replaced_rules.union(*(each.users_own.items() for each in method_specs))
        identity = TableIdentity(
            rows=key_of(labelled.split_digest, "biased test") if labelled.biased_test else labelled.split_digest,
            protocol=protocol.name,
            protocol_version=protocol.version,
            base=protocol.base,
            select_by=tuning_metric.full_name,
            conventions=protocol.conventions,
            split=common,
            validation=study.validation,
            equal_rows=study.equal_rows,
            space=shared_space(study, components, dataset.name),
            from_backbone=study.starts_from_backbone,
            trials=study.trials,
            seeds=study.seeds,
            splits=study.splits,
            users_own=tuple(f"the {kind} {name}" for kind, name in sorted(replaced)),
        )
        yield PlannedTable(
            identity, study, labelled, protocol, cells, columns, metrics, tuning_metric, bool(replaced_rules)
        )


def _from_log_alone(study: Study, dataset: Dataset) -> Study:
    """The log stands in for the budget too, unless there is a validation file."""
    validations = [each if each != "unbiased" or dataset.validation else "log" for each in study.validation]
    return study.model_copy(update={"log_alone": True, "validation": tuple(dict.fromkeys(validations))})


def _protocols(study: Study, dataset: Dataset, components: Components) -> list[Protocol]:
    """A study leaves out those that the labels do not suit, if that leaves it any."""
    protocols = [components.protocols.named(name) for name in study.protocols]
    if dataset.has_only_positives(dataset.log) and not study.draws_its_log:
        if "protocols" not in study.model_fields_set:
            return [components.protocols[IMPLICIT.name]]
        protocols = [protocol for protocol in protocols if protocol.feedback.clicks_only] or protocols
    binary = [protocol for protocol in protocols if protocol.feedback.binary_labels]
    return binary if dataset.binary_labels and binary else protocols


def _has_lists_to_rank(dataset: Dataset) -> bool:
    rows = dataset.unbiased or dataset.log
    return bool(((np.diff(rows.users) == 0) & (np.diff(rows.labels) != 0)).any())


def _can_run(method: type[Method], study: Study, protocol: Protocol, dataset: Dataset) -> bool:
    has_sample = dataset.has_random_rows and not study.tests_on_all_random_rows
    return protocol.base in method.protocols and (has_sample or not method.needs_sample)


def _has_what_was_asked(study: Study, method_specs: list[MethodSpec], everyone: list[MethodSpec]) -> bool:
    """Every table has the references, so they alone make one only where the study names nothing but them."""
    asked = [each for each in everyone if each.role not in IN_EVERY_TABLE]
    asked = asked or [each for each in everyone if each.name in study.methods]
    return any(each in method_specs for each in asked)


def _scored(names: list[str], components: Components) -> list[Metric]:
    if any(isinstance(components.metric(name), PROBES) for name in names):
        names += [probe.name for probe in PROBES]
    return [components.metric(name) for name in dict.fromkeys(names)]


def _cells(
    method_spec: MethodSpec, settings: Settings, values: dict[str, Any], *, has_sample: bool
) -> list[PlannedCell]:
    method, dataset = method_spec.setup.method, settings.dataset
    # Where the log validates, no other method gets more than half of the budget.
    takes_it_all = method.validates_itself and settings.study.validation == ("unbiased",)
    spec = settings.split_spec(values, with_sample=has_sample or (method.needs_sample and not takes_it_all))
    data = settings.protocol.feedback, dataset.standard_range or dataset.label_range, settings.log_size(spec)
    alone = method_spec.backbone_alone
    placed = replace(method_spec, setup=method_spec.setup.on_data(*data), backbone_alone=alone and alone.on_data(*data))
    return [PlannedCell(placed, spec, values, swept) for swept in method_spec.sweeps or [{}]]
