"""Expanding a study into tables. A cell is one row of a table under one setting."""

import hashlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.studies.components import NO_BACKBONE, Components
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED, ALWAYS_SCORED_IN_CATALOGUE, PROBES
from mnar.studies.metrics.probes import Probe
from mnar.studies.parameters import MethodSetup
from mnar.studies.protocols.base import IMPLICIT, Protocol
from mnar.studies.protocols.splits import SplitSpec
from mnar.studies.rows import Row, is_reference, rows_of, shared_space
from mnar.studies.suite import Overrides, Study


@dataclass(frozen=True, eq=False)
class PlannedCell:
    name: str  # the row's
    data_setting: str
    setup: MethodSetup
    split_spec: SplitSpec  # of split 0
    swept: dict[str, Any]  # replaces tuned parameters in the final fits
    backbone_alone: MethodSetup | None  # whose search this cell's starts from

    @property
    def backbone(self) -> str:
        return self.setup.backbone.name if self.setup.backbone else NO_BACKBONE

    @property
    def setting(self) -> str:
        return " ".join([self.data_setting, *(_setting(*each) for each in self.swept.items())]).strip()


@dataclass(frozen=True, eq=False)
class PlannedTable:
    """Cells that may be compared with each other."""

    study: Study
    dataset: Dataset
    protocol: Protocol
    variant_with: Callable[[int, int], str]  # the variant that it would have with these numbers of seeds and splits
    cells: list[PlannedCell]
    columns: list[str]  # the metrics that it shows
    metrics: list[Metric]  # all that are scored
    selector: Metric
    ranks_catalogue: bool  # for some of its test rows
    space: Overrides  # that all its gradient methods share

    @property
    def tests_in_catalogue(self) -> bool:
        """Whether that holds for the subset `all`."""
        return self.cells[0].split_spec.tests_in_catalogue(self.dataset)

    @cached_property
    def variant(self) -> str:
        return self.variant_with(self.study.seeds, self.study.splits)


def tables_of(
    study: Study,
    dataset: Dataset,
    components: Components,
    where: str,
    declared: Sequence[type[Method]] = (),
    *,
    threshold_is_stated: bool = False,
) -> list[PlannedTable]:
    """`declared` are the methods that the suite gives the study, whichever of them this run picks."""
    if study.ratios and not dataset.fully_observed:
        raise InputError(f"The study {study.name} needs a fully observed dataset, which {dataset.name} is not.")
    if dataset.is_log_alone:
        study = _from_log_alone(study, dataset)
    all_rows = rows_of(study, components, where, dataset.name)
    space = shared_space(study, components, dataset.name)
    tables = []
    for protocol in _protocols(study, dataset, components):
        rows = [row for row in all_rows if protocol.base in row.setup.method.protocols]
        if study.spends_no_budget:  # no unbiased row is left to train on
            rows = [row for row in rows if not row.setup.method.needs_sample]
        if not _has_what_was_asked(study, rows, all_rows):
            continue
        expects_sample = any(method.needs_sample and protocol.base in method.protocols for method in declared)
        has_sample_method = expects_sample or any(row.setup.method.needs_sample for row in rows)
        common = replace(
            protocol.split_spec,
            budget=0.0 if study.spends_no_budget else protocol.budget,
            validation=study.validation[0],
            matched=study.equal_rows and len(study.validation) > 1 and "unbiased" in study.validation,
            sampled=study.equal_rows and has_sample_method and not study.spends_no_budget,
            exposure=study.exposure,
            catalogue=study.ranking == "catalogue",
            log_alone=study.log_alone,
        )
        threshold = protocol.threshold_on(dataset, stated=threshold_is_stated)
        labelled = dataset if threshold == dataset.positive_above else dataset.with_threshold(threshold)
        cells = [
            cell
            for setting, spec in _data_settings(study, common)
            for row in rows
            for cell in _cells(row, setting, spec, protocol, labelled)
        ]
        protocol = _as_ranked(protocol, labelled, [cell.split_spec for cell in cells])
        tested = [labelled.unbiased, labelled.log] if study.log_alone else [labelled.unbiased]
        ranks_catalogue = any(common.ranks_catalogue(labelled, source) for source in tested)
        columns = list(dict.fromkeys(components.metric(name).full_name for name in study.metrics or protocol.columns))
        variant = partial(_variant, study, labelled, protocol, space, common.sampled and not expects_sample)
        selector = components.metric(protocol.select_by)
        metrics = _scored([*(ALWAYS_SCORED_IN_CATALOGUE if ranks_catalogue else ALWAYS_SCORED), *columns], components)
        tables.append(
            PlannedTable(study, labelled, protocol, variant, cells, columns, metrics, selector, ranks_catalogue, space)
        )
    return tables


def _from_log_alone(study: Study, dataset: Dataset) -> Study:
    """The log stands in for the budget too, unless there is a validation file."""
    validations = [each if each != "unbiased" or dataset.validation else "log" for each in study.validation]
    return study.model_copy(update={"log_alone": True, "validation": tuple(dict.fromkeys(validations))})


def _protocols(study: Study, dataset: Dataset, components: Components) -> list[Protocol]:
    """A study leaves out those that the labels do not suit, if that leaves it any."""
    protocols = [components.protocols.named(name) for name in study.protocols]
    if dataset.has_only_positives(dataset.log) and not study.ratios:
        if "protocols" not in study.model_fields_set:
            return [IMPLICIT]
        protocols = [protocol for protocol in protocols if protocol.feedback.clicks_only] or protocols
    binary = [protocol for protocol in protocols if protocol.feedback.binary_labels]
    return binary if dataset.binary_labels and binary else protocols


def _has_what_was_asked(study: Study, rows: list[Row], all_rows: list[Row]) -> bool:
    """Every table has the references, so they alone make one only where the study names nothing but them."""
    asked = [row for row in all_rows if not is_reference(row.name, row.setup.method)]
    asked = asked or [row for row in all_rows if row.name in study.methods]
    return any(row in rows for row in asked)


def _as_ranked(protocol: Protocol, dataset: Dataset, specs: list[SplitSpec]) -> Protocol:
    return protocol.in_catalogue(
        testing=specs[0].tests_in_catalogue(dataset),
        validating=any(spec.ranks_catalogue(dataset, spec.validation_source(dataset)) for spec in specs),
    )


def _scored(names: list[str], components: Components) -> list[Metric]:
    if any(isinstance(components.metric(name), Probe) for name in names):
        names += [probe.name for probe in PROBES]
    return [components.metric(name) for name in dict.fromkeys(names)]


def _data_settings(study: Study, common: SplitSpec) -> Iterator[tuple[str, SplitSpec]]:
    validations = study.validation if len(study.validation) > 1 else ()
    axes: dict[str, tuple[Any, ...]] = {"ratio": study.ratios, "log_share": study.log_shares, "validation": validations}
    axes = {name: values for name, values in axes.items() if values}
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        yield " ".join(_setting(*each) for each in chosen.items()), replace(common, **chosen)


def _cells(row: Row, setting: str, spec: SplitSpec, protocol: Protocol, dataset: Dataset) -> list[PlannedCell]:
    spec = replace(spec, sampled=spec.sampled or bool(row.setup.method.needs_sample))
    sweeps = [{parameter: value} for parameter, value in row.sweeps]
    feedback, n_rows = protocol.feedback, spec.log_size(dataset)

    def on_data(setup: MethodSetup) -> MethodSetup:
        return setup.on_labels(feedback, dataset.label_range).on_log(n_rows, feedback)

    setup, alone = on_data(row.setup), row.backbone_alone and on_data(row.backbone_alone)
    return [PlannedCell(row.name, setting, setup, spec, swept, alone) for swept in sweeps or [{}]]


def _setting(name: str, value: object) -> str:
    return f"{name}={str(value).removesuffix('.0') if isinstance(value, float) else value}"


def _variant(
    study: Study,
    dataset: Dataset,
    protocol: Protocol,
    space: Overrides,
    unexpected_sample: bool,
    seeds: int,
    splits: int,
) -> str:
    """A digest of all that must be equal for a fair comparison.

    Stores hold these digests. So a setting that format 1 lacked counts only where it departs from what that did.
    A new one also joins `settings_of`, which tells readers how two variants differ.
    """
    settings: list[object] = [
        dataset.digest,
        protocol.name,
        protocol.version,
        (study.validation, study.equal_rows, study.exposure if study.ratios else None),
        sorted(space.items()),
        (study.trials, seeds, splits),
    ]
    conventions = protocol.conventions
    if protocol.is_derived:
        ranking = (conventions.gain, conventions.users_without_positive)
        settings.append((protocol.base, protocol.budget, protocol.select_by.lower(), ranking))
    if conventions.f1 != "per-user":
        settings.append(conventions.f1)
    if study.score_all:
        settings.append("score all")
    if study.log_alone:
        settings.append("log alone")
    if study.ranking == "catalogue":
        settings.append("catalogue")
    if unexpected_sample:  # its rows are equal to each other, but not to those of the study as it is declared
        settings.append("sampled")
    if study.starts_from_backbone:
        settings.append("from backbone")
    # The letter keeps spreadsheets and pandas from reading a digest such as 12e45678 as a number.
    return "v" + hashlib.sha256(repr(tuple(settings)).encode()).hexdigest()[:7]
