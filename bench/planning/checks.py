"""Trying a plan on its data without training: can each split be used, and each method and metric run on it?"""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import PackedClass, files_of, running
from mnar.bench.fitting.evaluate import Evaluation
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.train import BadPredictions, FitSpec, Validation, build, globally_seeded, task_for
from mnar.bench.planning.blind_metrics import is_blind
from mnar.bench.planning.toolkits import Toolkits
from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset, Floats, Indices
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, Pairs, Task
from mnar.methods.backbones import BACKBONES
from mnar.reports.tables.findings import nothing_to_rank
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED
from mnar.studies.metrics.probes import Probe
from mnar.studies.protocols.splits import Split, SplitSpec, make_split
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
                for cell in cells:
                    _check_method(table, cell, validation, toolkits)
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
        return is_blind(metric, split, split.test, table.protocol.conventions)
    return False


def _guess(split: Split, rows: Indices) -> Floats:
    return np.random.default_rng(0).uniform(*split.label_range, size=len(rows))


def _check_selector(table: PlannedTable, validation: Validation, toolkits: Toolkits) -> None:
    what = f"{table.dataset.name}, {table.protocol.name} protocol: trials cannot be selected"
    with _refusing(what, [toolkits.library.packed(type(table.selector))]):
        validation(lambda users, _: _guess(validation.split, users))
        if is_blind(table.selector, validation.split, validation.split.validation, validation.conventions):
            raise InputError(f"any predictions get the same {table.selector.full_name} on the validation rows.")


def _check_metrics(table: PlannedTable, split: Split, toolkits: Toolkits) -> list[str]:
    further = [each for each in table.metrics if each.full_name not in ALWAYS_SCORED and not isinstance(each, Probe)]
    if not further:
        return []
    held_out = HeldOut.of(split, table.dataset)
    evaluation = Evaluation(held_out, {name: _guess(split, rows.users) for name, rows in held_out.rows.items()})
    warnings = []
    for metric in further:
        with _refusing(
            f"{metric.full_name} cannot score {table.dataset.name}", [toolkits.library.packed(type(metric))]
        ):
            if evaluation.score(metric, table.protocol.conventions)["all"].value is None:
                warnings.append(f"{metric.full_name} is undefined on the test rows of {table.dataset.name}.")
    return warnings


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
