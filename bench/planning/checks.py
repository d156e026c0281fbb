"""Trying a plan on its data without training: can each split be used, and each method and metric run on it?"""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import PackedClass, files_of, watched
from mnar.bench.fitting.evaluate import listed_users, score_by_asking
from mnar.bench.fitting.predict import BadPredictions, predicted, require_listable, rows_for
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator, globally_seeded
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset, Floats, Indices, Interactions
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, Pairs, Task
from mnar.reports.findings.notes import nothing_to_rank
from mnar.reports.schema import setting_in_words
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.components import Components
from mnar.studies.held_out_rows import HeldOutRows, SplitCounts
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.metrics.probes import Probe
from mnar.studies.metrics.true_loss import TrueMse
from mnar.studies.splitters.split import Split, SplitSpec, make_split
from mnar.studies.splitters.subsets import Subset
from mnar.studies.usable import require_usable

_FIRST_LOOK = 5_000  # rows, which are nearly always enough to show a difference
_PAIRS_LOOKED_AT = 200_000  # of a catalogue


@dataclass(frozen=True)
class Checked:
    warnings: list[str]
    blind: dict[PlannedTable, list[str]]  # the metrics that no split lets tell methods apart
    notes: list[str]
    held_out: dict[PlannedTable, HeldOutRows]


@dataclass
class LeftOut:
    """Each method takes rows out of the table, or else raises the error that it is given."""

    components: Components
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # of built-in methods on data that plainly lacks what they need

    def unfit(self, table: PlannedTable, cell: PlannedCell, error: InputError) -> None:
        """Nothing that was asked for by name is left out, and no fault of a plugin or a backbone is passed over."""
        study, method = table.study, cell.method_spec.setup.method
        is_named = cell.name in study.extra_rows or (method.name in study.methods and not study.where_possible)
        is_plugin = method.name in self.components.methods.from_plugins
        if is_plugin:
            may_go = method.needs_features and not table.dataset.has_features
        else:
            may_go = method.needs_features or not cell.method_spec.setup.backbone
        if is_named or method.name == study.baseline or not may_go:
            raise error
        table.cells.remove(cell)
        is_expected = (method.needs_features or method.needs_sample) and not is_plugin
        (self.notes if is_expected else self.warnings).append(f"{str(error).rstrip('.')}. This method is left out.")

    def short_of_rows(self, table: PlannedTable, spec: SplitSpec, cells: list[PlannedCell], error: InputError) -> None:
        """A part of the budget may be too small to select on where the whole is not."""
        study, names = table.study, [cell.name for cell in cells]
        may_go = study.where_possible and study.baseline not in names and not table.identity.split.training.with_sample
        if not (spec.training.budget_rows or (spec.training.with_sample and may_go)):
            raise error
        if any(cell in table.cells for cell in cells):
            table.cells[:] = [cell for cell in table.cells if cell not in cells]
            where = f" at {setting_in_words(cells[0].data_values)}" if cells[0].data_values else ""
            self.warnings.append(f"Left out{where}: {', '.join(names)}. {error}")


def check_tables(tables: list[PlannedTable], loaded: LoadedCode) -> Checked:
    """Raises for what cannot run, or could not mean anything."""
    warnings = [warning for table in tables for warning in check_data(table.dataset)]
    blind = {
        table: [each for each in table.metrics if each.direction and not isinstance(each, Probe)] for table in tables
    }
    left_out, counts = LeftOut(loaded.components), {table: dict[int, SplitCounts]() for table in tables}
    users: dict[tuple[Dataset, SplitSpec], dict[PlannedTable, list[PlannedCell]]] = defaultdict(dict)
    for table in tables:
        for cell in table.cells:
            for number in range(table.study.splits):
                users[table.dataset, replace(cell.split_spec, number=number)].setdefault(table, []).append(cell)
    for (dataset, spec), cells_by_table in users.items():
        split = make_split(dataset, spec)
        for table, cells in cells_by_table.items():
            validation_scorer = ValidationScorer(split, table.tuning_metric, table.protocol.conventions)
            try:
                require_usable(dataset, table.protocol, spec, split)
                _check_tuning_metric(table, validation_scorer, loaded)
            except InputError as error:
                left_out.short_of_rows(table, spec, cells, error)
                continue
            if spec.number not in counts[table]:
                counts[table][spec.number] = SplitCounts.of(split)
            if spec.number == 0:
                warnings += _check_metrics(table, split, loaded)
                _check_methods(table, cells, validation_scorer, loaded, left_out)
            blind[table] = [each for each in blind[table] if _is_blind(each, table, split, loaded)]
    for table, metrics in blind.items():
        if titles := [each.full_title for each in metrics if each.full_name in table.columns]:
            warnings.append(f"{table.dataset.name}: {nothing_to_rank(titles)}")
    blind_names = {table: [each.full_name for each in metrics] for table, metrics in blind.items()}
    held_out = {table: HeldOutRows(table, [each[at] for at in sorted(each)]) for table, each in counts.items()}
    notes = left_out.notes
    for table, rows in held_out.items():
        warnings += [f"{table.dataset.name}: {each}" for each in rows.warnings]
        notes += [f"{table.dataset.name}: {each}" for each in (*rows.facts, rows.unranked_in_words) if each]
    return Checked([*left_out.warnings, *warnings], blind_names, list(dict.fromkeys(notes)), held_out)


def check_data(dataset: Dataset) -> list[str]:
    found = examine(dataset)
    if found.faults:
        raise InputError(f"{dataset.name}: {' '.join(found.faults)}")
    return [f"{dataset.name}: {warning}" for warning in found.warnings]


def _is_blind(metric: Metric, table: PlannedTable, split: Split, loaded: LoadedCode) -> bool:
    """One that fails on these predictions may yet score a method's."""
    with contextlib.suppress(Exception), watched([loaded.packed(type(metric))]):
        return is_blind(metric, split, split.with_unseen[table.judged_on], table.protocol.conventions)
    return False


def _check_tuning_metric(table: PlannedTable, validation_scorer: ValidationScorer, loaded: LoadedCode) -> None:
    what = f"{table.dataset.name}, {table.protocol.name} protocol: the best trial cannot be chosen"
    with _refusing(what, [loaded.packed(type(table.tuning_metric))]):
        split = _for_a_first_look(validation_scorer.split, table.tuning_metric, [validation_scorer.split.validation])
        replace(validation_scorer, split=split).score(lambda users, _: guess(split, users))
        if is_blind(table.tuning_metric, split, split.validation, validation_scorer.conventions):
            raise InputError(f"all predictions get the same {table.tuning_metric.full_name} on the validation rows.")


def _check_metrics(table: PlannedTable, split: Split, loaded: LoadedCode) -> list[str]:
    name, warnings = table.dataset.name, []
    for metric in table.metrics:
        with _refusing(f"{metric.full_name} cannot score {name}", [loaded.packed(type(metric))]):
            if metric.reads_sampled_items:
                raise InputError("it is only a tuning metric, for a protocol's select_by. Show ndcg@K instead.")
            if isinstance(metric, TrueMse) and split.truth is None:
                raise InputError("it needs a study with 'strengths', whose logs have known propensities.")
            if isinstance(metric, Probe):
                if table.ranks_catalogue or table.protocol.feedback.clicks_only:
                    raise InputError("this metric is a probe, which needs labels on both the log and the test rows.")
            elif metric.reads_top_lists:
                listed_users(split, metric.k)  # this raises if the lists would be too long
            elif metric.full_name not in ALWAYS_SCORED or table.ranks_catalogue:
                few = _for_a_first_look(split, metric, split.subsets.values())
                scores = score_by_asking(metric, table.protocol.conventions, lambda users, _: guess(split, users), few)
                if table.judged_on not in scores:
                    warnings.append(f"{metric.full_name} cannot weight rows, so it has no score on {name}.")
                elif scores[table.judged_on].value is None:
                    warnings.append(f"{metric.full_name} is undefined on the test rows of {name}.")
    return warnings


def _for_a_first_look(split: Split, metric: Metric, read: Iterable[Subset]) -> Split:
    """With its catalogues cut to a few users, if the metric can read those that it must at their full size."""
    for subset in read:
        if subset.unranked is not None and not metric.reads_places:
            require_listable(metric, split, subset)
    subsets = {name: for_first_users(subset, split) for name, subset in split.subsets.items()}
    return replace(split, subsets=subsets, validation=for_first_users(split.validation, split))


def _check_methods(
    table: PlannedTable,
    cells: list[PlannedCell],
    validation_scorer: ValidationScorer,
    loaded: LoadedCode,
    left_out: LeftOut,
) -> None:
    metrics = loaded.all_packed(*map(type, (table.tuning_metric, *table.metrics)))
    for cell in cells:
        _require_distinct_helpers(
            [*loaded.all_packed(cell.method_spec.setup.method, cell.method_spec.setup.backbone), *metrics]
        )
        try:
            _check_method(table, cell, validation_scorer, loaded)
        except InputError as error:
            left_out.unfit(table, cell, error)


def _check_method(
    table: PlannedTable, cell: PlannedCell, validation_scorer: ValidationScorer, loaded: LoadedCode
) -> None:
    setup, what = cell.method_spec.setup, f"{cell.name} cannot train on {table.dataset.name}"
    if setup.needs_features and not table.dataset.has_features:
        who = "the method" if setup.method.needs_features else f"the backbone {cell.backbone}"
        raise InputError(f"{what}: {who} needs features. Give them with --user-features and --item-features.")
    packed = loaded.all_packed(setup.method, setup.backbone)
    for params in (*setup.candidates(), cell.final_params(setup.start)):
        recipe = Recipe(setup.method, setup.backbone, params, 1, table.protocol.base, setup.gets_features)
        with _refusing(what, packed):
            try:
                method = recipe.build()
            except Exception:  # a choice that cannot be built is a failed trial, and the search goes on
                continue
            task = recipe.task(Validator(validation_scorer), "cpu")
            method.check_task(task)
        if params is setup.start and setup.backbone and loaded.components.backbones.is_users(cell.backbone):
            with _refusing(f"The backbone {cell.backbone} cannot be built", [loaded.packed(setup.backbone)]):
                _try_backbone(task.backbones[cell.backbone](), task, params["dim"])


def _require_distinct_helpers(classes: list[PackedClass[Any]]) -> None:
    """Python has one module of each name at a time."""
    first = {name: source for each in reversed(classes) for name, source in each.code.snapshot.sources.items()}
    for each in classes:
        for name, source in each.code.snapshot.sources.items():
            if source.digest != first[name].digest:
                raise InputError(
                    f"One fit would import both {first[name].file} and {source.file} as '{name}'. Rename one of them."
                )


def _try_backbone(backbone: Backbone, task: Task, dim: int) -> None:
    """A wrong shape would otherwise fail later, inside a built-in method."""
    with globally_seeded(task.seed):
        backbone.build(task, dim, None)
        pairs = Pairs(torch.zeros(3, dtype=torch.int64), torch.zeros(3, dtype=torch.int64))
        if (shape := tuple(backbone.represent(pairs).shape)) != (3, dim):
            raise InputError(
                f"represent must return the shape (n, dim), which is {(3, dim)} here, but it returned {shape}."
            )


@contextlib.contextmanager
def _refusing(what: str, classes: list[PackedClass[Any]]) -> Iterator[None]:
    try:
        with watched(classes):
            yield
    except (InputError, BadPredictions) as error:
        raise InputError(f"{what}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{what}: {explain(error, files_of(classes))}") from error


def is_blind(metric: Metric, split: Split, subset: Subset, conventions: Conventions) -> bool:
    """Whether it gives one value to the labels themselves, to their reverse and to a guess."""
    if subset.unranked is not None or metric.reads_sampled_items:
        return _are_equal(_values_by_asking(metric, split, for_first_users(subset, split), conventions))
    rows = subset.rows
    first_users = rows.where(rows.users <= rows.users[:_FIRST_LOOK][-1])
    if len(first_users) < len(rows) and np.ptp(_values(metric, split, first_users, conventions)) > 1e-12:
        return False
    return _are_equal(_values(metric, split, rows, conventions))


def _are_equal(values: list[float]) -> bool:
    return bool(np.ptp(values) <= 1e-12 * np.abs(values).max())


def for_first_users(subset: Subset, split: Split) -> Subset:
    """A catalogue is costly to rank, and much the same for every user."""
    if subset.unranked is None:
        return subset
    kept = subset.rows.users <= np.unique(subset.rows.users)[: 1 + _PAIRS_LOOKED_AT // len(split.items)][-1]
    return subset.where(kept)


def guess(split: Split, users: Indices) -> Floats:
    return np.random.default_rng(0).uniform(*split.scale.standard, size=len(users))


def _values(metric: Metric, split: Split, rows: Interactions, conventions: Conventions) -> list[float]:
    attempts = (rows.labels, sum(split.label_range) - rows.labels, split.scale.to_own(guess(split, rows.users)))
    return [metric.measure(predicted(split, rows, each, conventions)).value for each in attempts]


def _values_by_asking(metric: Metric, split: Split, subset: Subset, conventions: Conventions) -> list[float]:
    positives, (low, high) = subset.rows.where(subset.rows.labels > split.positive_above), split.scale.standard

    def right(users: Indices, items: Indices) -> Floats:
        is_positive = Interactions(users, items, np.empty(len(users))).also_in(positives)
        return np.where(is_positive, high, low)

    attempts = (right, lambda *pairs: low + high - right(*pairs), lambda users, _: guess(split, users))
    return [metric.measure(rows_for(metric, each, split, subset, conventions)).value for each in attempts]
