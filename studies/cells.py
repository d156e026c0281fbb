"""Expanding a study into cells: the rows of its tables."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from mnar.bench.plugins.loading import REFERENCES, Registry
from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError, unknown
from mnar.datasets.toml_file import Section
from mnar.methods import GradientMethod
from mnar.methods.backbones.base import BACKBONES
from mnar.studies.parameters import MethodSetup
from mnar.studies.protocols.base import PROBES, PROTOCOLS
from mnar.studies.protocols.splits import SplitSpec
from mnar.studies.suite import Study


@dataclass(frozen=True, eq=False)
class PlannedCell:
    name: str  # the method's, or that of the study's variant of it
    backbone: str
    data_setting: str
    recipe: MethodSetup
    view: SplitSpec  # of split 0
    swept: dict[str, Any]  # replaces tuned parameters in the final fits

    @property
    def setting(self) -> str:
        return " ".join([self.data_setting, *(_setting(*each) for each in self.swept.items())]).strip()


@dataclass(frozen=True, eq=False)
class PlannedTable:
    """Cells that may be compared with each other."""

    study: Study
    dataset: Dataset
    protocol: str
    variant: str
    cells: list[PlannedCell]

    @property
    def probed(self) -> bool:
        return any(metric in PROBES for metric in self.study.metrics)


def rows_of(study: Study, registry: Registry) -> dict[str, MethodSetup]:
    """The study's methods by row name. Whatever it names wrongly is an error here, before any data is read."""
    for backbone in study.backbones:
        if backbone not in BACKBONES:
            raise unknown("backbone", backbone, BACKBONES)
    for space in (study.space, *study.space_on.values()):
        MethodSetup.of(GradientMethod).narrowed(space)
    names = list(study.methods)
    if not names and not study.variants:
        excluded = [registry[name].name for name in study.exclude]
        names = [name for name in registry.methods if name not in excluded]
    if not study.keep_methods:
        names += registry.plugins
    rows = {name: MethodSetup.of(registry[name]) for name in (*REFERENCES, *names)}
    for name, variant in study.variants.items():
        if name in registry.methods:
            raise variant.error("a variant needs a name that no method has")
        rows[name] = MethodSetup.of(registry[variant.required("method", str)])
        rows[name].narrowed(_parameters(variant))
    if study.improvement not in ("", *rows, *registry.methods):
        raise unknown("method", study.improvement, registry.methods)
    for parameter in study.sweep.entries:
        if not any(parameter in recipe.start for recipe in rows.values()):
            known = {name for recipe in rows.values() for name in recipe.start}
            raise study.sweep.error(str(unknown("parameter", parameter, known)))
    return rows


def tables_of(study: Study, rows: dict[str, MethodSetup], dataset: Dataset) -> list[PlannedTable]:
    if study.ratios and not dataset.fully_observed:
        raise InputError(f"The study {study.name} needs a fully observed dataset, which {dataset.name} is not.")
    protocols = ("binary",) if dataset.binary_labels and len(study.protocols) > 1 else study.protocols
    tables = []
    for protocol in protocols:
        supported = {name: recipe for name, recipe in rows.items() if protocol in recipe.method.protocols}
        # Reference rows alone make no table, unless they are all that was asked for.
        if len(supported) > len(REFERENCES) or len(rows) == len(REFERENCES):
            cells = [
                cell
                for setting, view in _views(study, protocol, supported)
                for name, recipe in supported.items()
                for cell in _cells(study, dataset, name, recipe, setting, view)
            ]
            tables.append(PlannedTable(study, dataset, protocol, _variant(study, dataset, protocol), cells))
    return tables


def _views(study: Study, protocol: str, rows: dict[str, MethodSetup]) -> Iterator[tuple[str, SplitSpec]]:
    common = SplitSpec(
        protocol,
        validation=study.validation[0],
        matched=study.equal_rows and len(study.validation) > 1,
        sampled=study.equal_rows and any(recipe.method.needs_sample for recipe in rows.values()),
        exposure=study.exposure,
    )
    validations = study.validation if len(study.validation) > 1 else ()
    axes: dict[str, tuple[Any, ...]] = {"ratio": study.ratios, "log_share": study.log_shares, "validation": validations}
    axes = {name: values for name, values in axes.items() if values}
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        yield " ".join(_setting(*each) for each in chosen.items()), replace(common, **chosen)


def _cells(
    study: Study, dataset: Dataset, name: str, recipe: MethodSetup, setting: str, view: SplitSpec
) -> Iterator[PlannedCell]:
    view = replace(view, sampled=view.sampled or recipe.method.needs_sample)
    backbones = study.backbones if issubclass(recipe.method, GradientMethod) else ("none",)
    if issubclass(recipe.method, GradientMethod):
        recipe = recipe.narrowed(_space(study, dataset))
    if name in study.variants:
        recipe = recipe.narrowed(_parameters(study.variants[name]))
    sweeps = [
        {parameter: recipe.checked(study.sweep, parameter, value)}
        for parameter, values in study.sweep.entries.items()
        if parameter in recipe.start
        for value in (values if isinstance(values, list) else [values])
    ]
    for backbone, swept in itertools.product(dict.fromkeys(backbones), sweeps or [{}]):
        start = recipe.start if backbone == "none" else recipe.start | {"backbone": backbone}
        yield PlannedCell(name, backbone, setting, replace(recipe, start=start), view, swept)


def _space(study: Study, dataset: Dataset) -> Section:
    special = study.space_on.get(dataset.name)
    return replace(study.space, entries=study.space.entries | (special.entries if special else {}))


def _parameters(variant: Section) -> Section:
    return replace(variant, entries={key: value for key, value in variant.entries.items() if key != "method"})


def _setting(name: str, value: object) -> str:
    return f"{name}={str(value).removesuffix('.0') if isinstance(value, float) else value}"


def _variant(study: Study, dataset: Dataset, protocol: str) -> str:
    """A digest of all that must be equal for a fair comparison."""
    settings = (
        dataset.digest,
        protocol,
        PROTOCOLS[protocol].version,
        (study.validation, study.equal_rows, study.exposure if study.ratios else None),
        sorted(_space(study, dataset).entries.items()),
        (study.trials, study.seeds, study.splits),
    )
    # The letter keeps spreadsheets and pandas from reading a digest such as 12e45678 as a number.
    return "v" + hashlib.sha256(repr(settings).encode()).hexdigest()[:7]
