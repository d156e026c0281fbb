"""Trying a plan on its data without training: can each split be used, and each method and metric run on it?"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import PackedClass, files_of, running
from mnar.bench.fitting.evaluate import score_by_asking
from mnar.bench.fitting.predict import BadPredictions, require_listable
from mnar.bench.fitting.train import FitSpec, Validation, build, globally_seeded, task_for
from mnar.bench.planning.blind_metrics import for_first_users, guess, is_blind
from mnar.bench.planning.toolkits import Toolkits
from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, Pairs, Task
from mnar.methods.backbones import BACKBONES
from mnar.reports.tables.findings import nothing_to_rank
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED
from mnar.studies.metrics.probes import Probe
from mnar.studies.protocols.splits import Split, SplitSpec, make_split
from mnar.studies.protocols.subsets import Subset
from mnar.studies.protocols.usable import require_usable


@dataclass(frozen=True)
class Checked:
    warnings: list[str]
    blind: dict[PlannedTable, list[str]]  # the metrics that no split lets tell methods apart


def check_tables(tables: list[PlannedTable], toolkits: Toolkits) -> Checked:
    """Raises for what cannot run, or could not mean anything."""
    warnings = [warning for table in tables for warning in _check_data(table.dataset)]
    blind = {
        table: [each for each in table.metrics if each.direction and not isinstance(each, Probe)] for table in tables
    }
    users: dict[tuple[Dataset, SplitSpec], dict[PlannedTable, list[PlannedCell]]] = defaultdict(dict)
    for table in tables:
        for cell in table.cells:
            for number in range(table.study.splits):
                users[table.dataset, replace(cell.split_spec, split=number)].setdefault(table, []).append(cell)
    for (dataset, spec), cells_by_table in users.items():
        split = make_split(dataset, spec)
        for table, cells in cells_by_table.items():
            require_usable(dataset, table.protocol, spec, split)
            validation = Validation(split, table.selector, table.protocol.conventions)
            _check_selector(table, validation, toolkits)
            if spec.split == 0:
                warnings += _check_metrics(table, split, toolkits)
                warnings += _check_methods(table, cells, validation, toolkits)
            blind[table] = [each for each in blind[table] if _is_blind(each, table, split, toolkits)]
    for table, metrics in blind.items():
        if titles := [each.full_title for each in metrics if each.full_name in table.columns]:
            warnings.append(f"{table.dataset.name}: {nothing_to_rank(titles)}")
    return Checked(warnings, {table: [each.full_name for each in metrics] for table, metrics in blind.items()})


def _check_data(dataset: Dataset) -> list[str]:
    found = examine(dataset)
    if found.faults:
        raise InputError(f"{dataset.name}: {' '.join(found.faults)}")
    return [f"{dataset.name}: {warning}" for warning in found.warnings]


def _is_blind(metric: Metric, table: PlannedTable, split: Split, toolkits: Toolkits) -> bool:
    """One that fails on these predictions may yet score a method's."""
    with contextlib.suppress(Exception), running([toolkits.library.packed(type(metric))]):
        return is_blind(metric, split, split.subsets["all"], table.protocol.conventions)
    return False


def _check_selector(table: PlannedTable, validation: Validation, toolkits: Toolkits) -> None:
    what = f"{table.dataset.name}, {table.protocol.name} protocol: trials cannot be selected"
    with _refusing(what, [toolkits.library.packed(type(table.selector))]):
        split = _for_a_first_look(validation.split, table.selector, [validation.split.selection])
        replace(validation, split=split)(lambda users, _: guess(split, users))
        if is_blind(table.selector, split, split.selection, validation.conventions):
            raise InputError(f"any predictions get the same {table.selector.full_name} on the validation rows.")


def _check_metrics(table: PlannedTable, split: Split, toolkits: Toolkits) -> list[str]:
    name, warnings = table.dataset.name, []
    for metric in table.metrics:
        with _refusing(f"{metric.full_name} cannot score {name}", [toolkits.library.packed(type(metric))]):
            if isinstance(metric, Probe):
                if table.ranks_catalogue or table.protocol.feedback.clicks_only:
                    raise InputError("a probe needs labels on both the log and the test rows.")
            elif metric.full_name not in ALWAYS_SCORED or table.ranks_catalogue:
                few = _for_a_first_look(split, metric, split.subsets.values())
                scores = score_by_asking(metric, table.protocol.conventions, lambda users, _: guess(split, users), few)
                if scores["all"].value is None:
                    warnings.append(f"{metric.full_name} is undefined on the test rows of {name}.")
    return warnings


def _for_a_first_look(split: Split, metric: Metric, read: Iterable[Subset]) -> Split:
    """With its catalogues cut to a few users, if the metric can read those that it must at their full size."""
    for subset in read:
        if subset.unranked is not None and not metric.reads_places:
            require_listable(metric, split, subset)
    subsets = {name: for_first_users(subset, split) for name, subset in split.subsets.items()}
    return replace(split, subsets=subsets, selection=for_first_users(split.selection, split))


def _check_methods(
    table: PlannedTable, cells: list[PlannedCell], validation: Validation, toolkits: Toolkits
) -> Iterator[str]:
    """A built-in method that cannot train here leaves the table, unless it was asked for by name."""
    study = table.study
    for cell in cells:
        try:
            _check_method(table, cell, validation, toolkits)
        except InputError as error:
            is_plugin = cell.name in toolkits.library.components.methods.from_plugins
            if study.methods or study.extra_rows or is_plugin or cell.setup.backbone:
                raise
            table.cells.remove(cell)
            yield f"{error} It is left out."


def _check_method(table: PlannedTable, cell: PlannedCell, validation: Validation, toolkits: Toolkits) -> None:
    setup, toolkit = cell.setup, toolkits.for_fits(cell.setup, [table])
    for params in (*setup.candidates(), setup.start | cell.swept):
        with _refusing(f"{cell.name} cannot train on {table.dataset.name}", toolkit.classes):
            try:
                method = build(setup.method, params)
            except Exception:  # a choice that cannot be built is a failed trial, and the search goes on
                continue
            spec = FitSpec(table.protocol.base, cell.split_spec, params, seed=1)
            task = task_for(method, spec, validation, "cpu", [], setup.backbone)
            method.check_task(task)
        if params is setup.start and toolkit.backbone and cell.backbone not in BACKBONES:
            with _refusing(f"The backbone {cell.backbone} cannot be built", [toolkit.backbone]):
                _try_backbone(task.backbones[cell.backbone](), task, params["dim"])


def _try_backbone(backbone: Backbone, task: Task, dim: int) -> None:
    """A wrong shape would otherwise fail later, inside a built-in method."""
    with globally_seeded(task.seed):
        backbone.build(task, dim, None)
        pairs = Pairs(torch.zeros(3, dtype=torch.int64), torch.zeros(3, dtype=torch.int64))
        if (shape := tuple(backbone.represent(pairs).shape)) != (3, dim):
            raise InputError(f"represent must give the shape (n, dim), which is {(3, dim)} here, not {shape}.")


@contextlib.contextmanager
def _refusing(what: str, classes: list[PackedClass[Any]]) -> Iterator[None]:
    try:
        with running(classes):
            yield
    except (InputError, BadPredictions) as error:
        raise InputError(f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{what}: {explain(error, files_of(classes))}") from error
