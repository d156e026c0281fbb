"""Expands a study into the tables that a run must fill, and each table into its cells. Start from `tables_of`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.components import Components
from mnar.studies.identity import TableIdentity, key_of
from mnar.studies.method_specs import (
    IN_EVERY_TABLE,
    MethodSpec,
    add_ablations_without_features,
    feature_backbone_specs,
    method_specs_of,
    shared_space,
)
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED, ALWAYS_SCORED_IN_CATALOGUE, PROBES
from mnar.studies.metrics.ranking import TopKMetric
from mnar.studies.protocols.base import IMPLICIT, RANKING_TUNING_METRIC, Protocol
from mnar.studies.settings import Settings
from mnar.studies.suite import Study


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
    """Plan the study's results tables on this dataset: one for each protocol under which a requested method can run.

    `where` names the study in error messages. `declared` are the methods that the suite gives the study, whichever of
    them this run picks. The flags say whether the user gave the threshold, and their own data under a built-in name.
    """
    study = _adapt_study(study, dataset)
    all_specs = method_specs_of(study, components, where, dataset.name)
    if dataset.has_features:
        all_specs += feature_backbone_specs(study, components, where, dataset.name)
        all_specs = add_ablations_without_features(all_specs, study)

    for protocol in _suitable_protocols(study, dataset, components):
        protocol = _apply_study_rules(protocol, study, components)
        method_specs = [spec for spec in all_specs if _can_run(spec.setup.method, study, protocol, dataset)]
        if not _has_requested_method(study, method_specs, all_specs):
            continue
        threshold = protocol.threshold_on(dataset, stated=threshold_is_stated)
        labelled = dataset if threshold == dataset.positive_above else dataset.with_threshold(threshold)
        if protocol.select_by == RANKING_TUNING_METRIC and not _has_lists_to_rank(labelled):
            protocol = protocol.with_tuning_metric("auc")  # the table will rank its methods by AUC too

        # With `equal_rows`, every method gives up a sample if any needs one, even one that this run does not pick.
        methods = [method for method in declared if _can_run(method, study, protocol, dataset)]
        methods += [spec.setup.method for spec in method_specs]
        shared_sample = study.equal_rows and any(method.needs_sample for method in methods)
        yield _plan_table(
            Settings(study, protocol, labelled),
            method_specs,
            components,
            shared_sample=shared_sample,
            dataset_is_replaced=dataset_is_replaced,
        )


def _adapt_study(study: Study, dataset: Dataset) -> Study:
    """Return the study adapted to the dataset, so that it tests on the log if the dataset has only a log.

    Refuse a dataset that lacks the full matrix or the randomly shown rows that the study needs.
    """
    if study.draws_its_log and not dataset.full_matrix:
        raise InputError(f"The study {study.name} needs a fully observed dataset, and {dataset.name} is not one.")
    if dataset.is_log_alone:
        study = _adapt_to_log_alone(study, dataset)
    if (study.budgets and not dataset.has_random_rows) or (study.log_alone and dataset.biased_test):
        raise InputError(f"The study {study.name} needs randomly shown rows, which {dataset.name} lacks.")
    return study


def _adapt_to_log_alone(study: Study, dataset: Dataset) -> Study:
    """Return a copy of the study that tests on held-out logged rows, for a dataset that has no test file.

    It validates on the log too, unless there is a validation file.
    """
    sources = list(study.validation)
    if not dataset.validation:
        sources = ["log" if source == "unbiased" else source for source in sources]
    return study.model_copy(update={"log_alone": True, "validation": tuple(dict.fromkeys(sources))})


def _suitable_protocols(study: Study, dataset: Dataset, components: Components) -> list[Protocol]:
    """Return the study's protocols that suit the dataset's labels, or all of them if none does.

    On a log of clicks alone, a study that names no protocol gets `implicit`.
    """
    protocols = [components.protocols.named(name) for name in study.protocols]
    if dataset.has_only_positives(dataset.log) and not study.draws_its_log:
        if "protocols" not in study.model_fields_set:
            return [components.protocols[IMPLICIT.name]]
        protocols = [protocol for protocol in protocols if protocol.feedback.clicks_only] or protocols
    binary = [protocol for protocol in protocols if protocol.feedback.binary_labels]
    return binary if dataset.binary_labels and binary else protocols


def _apply_study_rules(protocol: Protocol, study: Study, components: Components) -> Protocol:
    """Return the protocol adjusted for the study: as the papers ran it, or tuned for top-K ranking, or unchanged.

    It is tuned for ranking if the study does not follow the papers, and its first metric scores a top K.
    """
    if study.follows_papers:
        protocol = protocol.as_in_papers()
    ranks_by_top_k = study.metrics and isinstance(components.metric(study.metrics[0]), TopKMetric)
    if ranks_by_top_k and not study.follows_papers:
        protocol = protocol.with_tuning_metric(RANKING_TUNING_METRIC)
    return protocol


def _can_run(method: type[Method], study: Study, protocol: Protocol, dataset: Dataset) -> bool:
    """Whether the method supports the protocol, and can get randomly shown rows to train on if it needs them."""
    can_give_sample = dataset.has_random_rows and not study.tests_on_all_random_rows
    return protocol.base in method.protocols and (can_give_sample or not method.needs_sample)


def _has_requested_method(study: Study, runnable: list[MethodSpec], all_specs: list[MethodSpec]) -> bool:
    """Whether any method that the study asks for is among those that can run.

    Every table gets the reference methods, so they count only if the study names nothing else.
    """
    requested = [spec for spec in all_specs if spec.role not in IN_EVERY_TABLE]
    if not requested:
        requested = [spec for spec in all_specs if spec.name in study.methods]
    return any(spec in runnable for spec in requested)


def _has_lists_to_rank(dataset: Dataset) -> bool:
    """Whether per-user ranking can be scored: some user has two different labels in the source of the test rows."""
    rows = dataset.unbiased or dataset.log
    return bool(((np.diff(rows.users) == 0) & (np.diff(rows.labels) != 0)).any())


def _plan_table(
    settings: Settings,
    method_specs: list[MethodSpec],
    components: Components,
    *,
    shared_sample: bool,
    dataset_is_replaced: bool,
) -> PlannedTable:
    """Plan one results table: each method under each variation of the data, the metrics, and the table's identity.

    With `shared_sample`, half of the validation rows are set aside for training in every cell.
    """
    study, dataset = settings.study, settings.dataset
    common_split = settings.split_spec({}, with_sample=shared_sample)
    cells = []
    for data_values in settings:
        for method_spec in method_specs:
            cells += _plan_cells(method_spec, settings, data_values, shared_sample=shared_sample)

    in_catalogue = common_split.tests_in_catalogue(dataset)
    protocol = settings.protocol.in_catalogue(
        testing=in_catalogue["all"],
        validating=any(spec.validates_in_catalogue(dataset) for spec in {cell.split_spec for cell in cells}),
    )
    tuning_metric = components.tuning_metric(protocol.select_by)
    columns = _columns(study, protocol, components)
    always_scored = ALWAYS_SCORED_IN_CATALOGUE if any(in_catalogue.values()) else ALWAYS_SCORED
    metrics = _metrics_to_score([*always_scored, *columns], components)

    replaced_rules = _overridden_protocol_and_metrics(protocol, [tuning_metric, *metrics], components)
    if dataset_is_replaced:
        replaced_rules.add(("dataset", dataset.name))
    replaced = replaced_rules.union(*(spec.users_own.items() for spec in method_specs))
    identity = TableIdentity(
        rows=key_of(dataset.split_digest, "biased test") if dataset.biased_test else dataset.split_digest,
        protocol=protocol.name,
        protocol_version=protocol.version,
        base=protocol.base,
        select_by=tuning_metric.full_name,
        conventions=protocol.conventions,
        split=common_split,
        validation=study.validation,
        equal_rows=study.equal_rows,
        space=shared_space(study, components, dataset.name),
        from_backbone=study.starts_from_backbone,
        trials=study.trials,
        seeds=study.seeds,
        splits=study.splits,
        average=study.average,
        users_own=tuple(f"the {kind} {name}" for kind, name in sorted(replaced)),
    )
    return PlannedTable(
        identity, study, dataset, protocol, cells, columns, metrics, tuning_metric, bool(replaced_rules)
    )


def _columns(study: Study, protocol: Protocol, components: Components) -> list[str]:
    """Return the full names of the metrics that a table shows: the study's that suit its labels, or the protocol's."""
    suitable = [metric for metric in map(components.metric, study.columns) if protocol.suits(metric)]
    metrics = suitable or map(components.metric, protocol.columns)
    return list(dict.fromkeys(metric.full_name for metric in metrics))


def _plan_cells(
    method_spec: MethodSpec, settings: Settings, data_values: dict[str, Any], *, shared_sample: bool
) -> list[PlannedCell]:
    """Plan one method's results on one variation of the data: one result, or one for each value of a sweep."""
    method, dataset = method_spec.setup.method, settings.dataset
    # A method that validates itself trains on all the validation rows. But in a study that validates on the log,
    # no other method trains on more than half of them, so it gets only that half too.
    takes_all_rows = method.validates_itself and settings.study.validation == ("unbiased",)
    with_sample = shared_sample or (method.needs_sample and not takes_all_rows)
    split_spec = settings.split_spec(data_values, with_sample=with_sample)

    feedback = settings.protocol.feedback
    label_range = dataset.standard_range or dataset.label_range
    log_size = settings.log_size(split_spec)
    setup = method_spec.setup.adapted_to_data(feedback, label_range, log_size)
    backbone_alone = method_spec.backbone_alone
    if backbone_alone:
        backbone_alone = backbone_alone.adapted_to_data(feedback, label_range, log_size)
    adapted = replace(method_spec, setup=setup, backbone_alone=backbone_alone)
    return [PlannedCell(adapted, split_spec, data_values, swept) for swept in method_spec.sweeps or [{}]]


def _metrics_to_score(names: list[str], components: Components) -> list[Metric]:
    """Return the named metrics without repeats, adding all the DIRL paper's model diagnostics if any one is named."""
    if any(isinstance(components.metric(name), PROBES) for name in names):
        names = names + [probe.name for probe in PROBES]
    return [components.metric(name) for name in dict.fromkeys(names)]


def _overridden_protocol_and_metrics(
    protocol: Protocol, metrics: list[Metric], components: Components
) -> set[tuple[str, str]]:
    """Return (kind, name) for the protocol and each metric with which the user has overridden a built-in name."""
    replaced = {("metric", metric.name) for metric in metrics if components.metrics.is_replaced(metric.name)}
    if components.protocols.is_replaced(protocol.name):
        replaced.add(("protocol", protocol.name))
    return replaced
