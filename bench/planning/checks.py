"""This module tries each split, method and metric of a plan on its data, without training, and refuses what fails."""

import contextlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from mnar.bench.code.faults import explain
from mnar.bench.code.packing import PackedClass, files_of, watched
from mnar.bench.fitting.evaluate import score_with_model, users_with_top_lists
from mnar.bench.fitting.predict import BadPredictions, require_listable
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator, globally_seeded
from mnar.bench.planning.blind_metrics import is_blind, keep_first_users, random_predictions
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.methods import Backbone, Pairs, Task
from mnar.reports.findings.notes import nothing_to_rank
from mnar.reports.schema import setting_in_words
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.components import Components
from mnar.studies.held_out_rows import HeldOutRows, SplitCounts
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.builtin import ALWAYS_SCORED
from mnar.studies.metrics.probes import Probe
from mnar.studies.metrics.true_loss import TrueMse
from mnar.studies.splitters.split import Split, SplitSpec, make_split
from mnar.studies.splitters.subsets import Subset
from mnar.studies.usable import require_usable

_USE_BINARY = "Use the protocol binary instead."


@dataclass(frozen=True)
class CheckedTables:
    """What the checks before training found: warnings, notes, uninformative metrics and counts of held-out rows."""

    warnings: list[str]
    blind: dict[PlannedTable, list[str]]  # the metrics that cannot tell methods apart in any of the table's splits
    notes: list[str]
    held_out: dict[PlannedTable, HeldOutRows]  # the counts of each table's held-out rows


def check_tables(tables: list[PlannedTable], loaded: LoadedCode) -> CheckedTables:
    """Before training, check that each planned results table's splits, metrics and methods work on its dataset.

    A cell that cannot run may be removed from its table instead, with a warning or a note.
    What cannot run, or could not mean anything, is refused.
    """
    warnings = [warning for table in tables for warning in check_data(table.dataset)]
    warnings += _check_metrics_suit_labels(tables, loaded.components)
    # A metric counts as blind until some split shows that it is not.
    blind = {
        table: [metric for metric in table.metrics if metric.direction and not isinstance(metric, Probe)]
        for table in tables
    }
    dropper = CellDropper(loaded.components)
    counts = {table: dict[int, SplitCounts]() for table in tables}
    for (dataset, spec), cells_by_table in _cells_by_split(tables).items():
        split = make_split(dataset, spec)
        for table, cells in cells_by_table.items():
            validation_scorer = ValidationScorer(split, table.tuning_metric, table.protocol.conventions)
            try:
                require_usable(dataset, table.protocol, spec, split)
                _check_tuning_metric(table, validation_scorer, loaded)
            except InputError as error:
                dropper.drop_with_unusable_split(table, spec, cells, error)
                continue
            if spec.number not in counts[table]:
                counts[table][spec.number] = SplitCounts.of(split)
            if spec.number == 0:
                warnings += _check_metrics(table, split, loaded)
                _check_methods(table, cells, validation_scorer, loaded, dropper)
            blind[table] = [metric for metric in blind[table] if _is_blind_on_test_rows(metric, table, split, loaded)]

    for table, metrics in blind.items():
        if titles := [metric.full_title for metric in metrics if metric.full_name in table.columns]:
            warnings.append(f"{table.dataset.name}: {nothing_to_rank(titles)}")
    blind_names = {table: [metric.full_name for metric in metrics] for table, metrics in blind.items()}
    held_out = {
        table: HeldOutRows(table, [by_split[number] for number in sorted(by_split)])
        for table, by_split in counts.items()
    }
    notes = dropper.notes
    for table, rows in held_out.items():
        warnings += [f"{table.dataset.name}: {warning}" for warning in rows.warnings]
        notes += [f"{table.dataset.name}: {note}" for note in (*rows.facts, rows.unranked_in_words) if note]
    return CheckedTables([*dropper.warnings, *warnings], blind_names, list(dict.fromkeys(notes)), held_out)


def check_data(dataset: Dataset) -> list[str]:
    """Raise InputError if the dataset is unfit for comparing methods; otherwise return warnings about its flaws."""
    findings = examine(dataset)
    if findings.faults:
        raise InputError(f"{dataset.name}: {' '.join(findings.faults)}")
    return [f"{dataset.name}: {warning}" for warning in findings.warnings]


def _check_metrics_suit_labels(tables: list[PlannedTable], components: Components) -> list[str]:
    """Return a warning for each metric of probabilities that ratings leave out. Refuse one that no table shows."""
    shown = {name for table in tables for name in table.columns}
    warnings = []
    for table in tables:
        for metric in map(components.metric, table.study.columns):
            if table.protocol.suits(metric):
                continue
            cause = f"it needs probabilities, and under the protocol {table.protocol.name} methods predict ratings"
            if metric.full_name not in shown:
                raise InputError(f"{metric.full_name} cannot score {table.dataset.name}: {cause}. {_USE_BINARY}")
            warnings.append(f"{metric.full_name} is left out of some tables: {cause}.")
    return warnings


def _cells_by_split(
    tables: list[PlannedTable],
) -> dict[tuple[Dataset, SplitSpec], dict[PlannedTable, list[PlannedCell]]]:
    """Group the planned methods by the data split they use, then by results table, so each split is made only once."""
    groups: dict[tuple[Dataset, SplitSpec], dict[PlannedTable, list[PlannedCell]]] = defaultdict(dict)
    for table in tables:
        for cell in table.cells:
            for number in range(table.study.splits):
                groups[table.dataset, replace(cell.split_spec, number=number)].setdefault(table, []).append(cell)
    return groups


@dataclass
class CellDropper:
    """Removes methods that cannot run from a planned results table, where allowed, and collects messages saying so."""

    components: Components
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # about built-in methods on data that plainly lacks what they need

    def drop_untrainable(self, table: PlannedTable, cell: PlannedCell, error: InputError) -> None:
        """Remove a method that cannot train on the data from the results table, or raise `error` if it is required.

        Nothing that was asked for by name is dropped, and no fault of a plugin or a backbone is passed over.
        """
        study, method = table.study, cell.method_spec.setup.method
        is_named = cell.name in study.extra_rows or (method.name in study.methods and not study.where_possible)
        is_plugin = method.name in self.components.methods.from_plugins
        if is_plugin:
            may_drop = method.needs_features and not table.dataset.has_features
        else:
            may_drop = method.needs_features or not cell.method_spec.setup.backbone
        if is_named or method.name == study.baseline or not may_drop:
            raise error
        table.cells.remove(cell)
        message = f"{str(error).rstrip('.')}. This method is left out."
        if (method.needs_features or method.needs_sample) and not is_plugin:
            self.notes.append(message)
        else:
            self.warnings.append(message)

    def drop_with_unusable_split(
        self, table: PlannedTable, spec: SplitSpec, cells: list[PlannedCell], error: InputError
    ) -> None:
        """Remove methods whose data split is unusable from the results table, or raise `error` if they are required.

        Only cells that get a part of the validation rows are dropped. A part may be too small to choose the best
        trial on, even where the whole is not.
        """
        study = table.study
        names = [cell.name for cell in cells]
        may_drop = (
            study.where_possible and study.baseline not in names and not table.identity.split.training.with_sample
        )
        if not (spec.training.budget_rows or (spec.training.with_sample and may_drop)):
            raise error
        if any(cell in table.cells for cell in cells):
            table.cells[:] = [cell for cell in table.cells if cell not in cells]
            where = f" at {setting_in_words(cells[0].data_values)}" if cells[0].data_values else ""
            self.warnings.append(f"Left out{where}: {', '.join(names)}. {error}")


def _check_tuning_metric(table: PlannedTable, validation_scorer: ValidationScorer, loaded: LoadedCode) -> None:
    """Refuse a tuning metric that cannot score the validation rows, or that gives all predictions the same score."""
    prefix = f"{table.dataset.name}, {table.protocol.name} protocol: the best trial cannot be chosen"
    with _as_input_error(prefix, [loaded.packed(type(table.tuning_metric))]):
        if not table.protocol.suits(table.tuning_metric):
            raise InputError(f"{table.tuning_metric.full_name} needs probabilities, and not ratings. {_USE_BINARY}")
        split = _shrink_catalogues(validation_scorer.split, table.tuning_metric, [validation_scorer.split.validation])
        replace(validation_scorer, split=split).score(lambda users, _: random_predictions(split, users))
        if is_blind(table.tuning_metric, split, split.validation, validation_scorer.conventions):
            raise InputError(f"all predictions get the same {table.tuning_metric.full_name} on the validation rows.")


def _check_metrics(table: PlannedTable, split: Split, loaded: LoadedCode) -> list[str]:
    """Refuse a metric that cannot score this split, and return a warning for each one that would have no value."""
    name, warnings = table.dataset.name, []
    for metric in table.metrics:
        with _as_input_error(f"{metric.full_name} cannot score {name}", [loaded.packed(type(metric))]):
            if metric.reads_sampled_items:
                raise InputError("it is only a tuning metric, for a protocol's select_by. Show ndcg@K instead.")
            if isinstance(metric, TrueMse) and split.truth is None:
                raise InputError("it needs a study with 'strengths', whose logs have known propensities.")
            if isinstance(metric, Probe):
                if table.study.average > 1:
                    raise InputError("this metric is a probe of a single model, so it cannot be used with --average.")
                if table.has_catalogue_subset or table.protocol.feedback.clicks_only:
                    raise InputError("this metric is a probe, which needs labels on both the log and the test rows.")
            elif metric.reads_top_lists:
                users_with_top_lists(split, metric.k)  # this raises if the lists would be too long
            elif metric.full_name not in ALWAYS_SCORED or table.has_catalogue_subset:
                small_split = _shrink_catalogues(split, metric, split.subsets.values())
                scores = score_with_model(
                    metric, table.protocol.conventions, lambda users, _: random_predictions(split, users), small_split
                )
                if table.judged_on not in scores:
                    warnings.append(f"{metric.full_name} cannot weight rows, so it has no score on {name}.")
                elif scores[table.judged_on].value is None:
                    warnings.append(f"{metric.full_name} is undefined on the test rows of {name}.")
    return warnings


def _shrink_catalogues(split: Split, metric: Metric, scored_subsets: Iterable[Subset]) -> Split:
    """Return the split with its full-catalogue ranking cut down to a few users, so that a metric is quick to try.

    First refuse a metric that could not score `scored_subsets` at their full size.
    """
    for subset in scored_subsets:
        if subset.unranked is not None and not metric.reads_places:
            require_listable(metric, split, subset)
    subsets = {name: keep_first_users(subset, split) for name, subset in split.subsets.items()}
    return replace(split, subsets=subsets, validation=keep_first_users(split.validation, split))


def _check_methods(
    table: PlannedTable,
    cells: list[PlannedCell],
    validation_scorer: ValidationScorer,
    loaded: LoadedCode,
    dropper: CellDropper,
) -> None:
    """Check that each planned method can train on the split; if one cannot, drop it from the table or raise."""
    metrics = loaded.all_packed(*map(type, (table.tuning_metric, *table.metrics)))
    for cell in cells:
        setup = cell.method_spec.setup
        _require_distinct_helpers([*loaded.all_packed(setup.method, setup.backbone), *metrics])
        try:
            _check_method(table, cell, validation_scorer, loaded)
        except InputError as error:
            dropper.drop_untrainable(table, cell, error)


def _check_method(
    table: PlannedTable, cell: PlannedCell, validation_scorer: ValidationScorer, loaded: LoadedCode
) -> None:
    """Refuse a method that cannot train here: it lacks features, fails `check_task` or has a broken backbone."""
    setup = cell.method_spec.setup
    prefix = f"{cell.name} cannot train on {table.dataset.name}"
    if setup.needs_features and not table.dataset.has_features:
        who = "the method" if setup.method.needs_features else f"the backbone {cell.backbone}"
        raise InputError(f"{prefix}: {who} needs features. Give them with --user-features and --item-features.")
    packed = loaded.all_packed(setup.method, setup.backbone)
    for params in (*setup.candidates(), cell.final_params(setup.start)):
        recipe = Recipe(setup.method, setup.backbone, params, 1, table.protocol.base, setup.gets_features)
        with _as_input_error(prefix, packed):
            try:
                method = recipe.build()
            except Exception:  # a choice that cannot be built is a failed trial, and the search goes on
                continue
            task = recipe.task(Validator(validation_scorer), "cpu")
            method.check_task(task)
        if params is setup.start and setup.backbone and loaded.components.backbones.is_users(cell.backbone):
            with _as_input_error(f"The backbone {cell.backbone} cannot be built", [loaded.packed(setup.backbone)]):
                _try_backbone(task.backbones[cell.backbone](), task, params["dim"])


def _require_distinct_helpers(classes: list[PackedClass[Any]]) -> None:
    """Refuse plugin classes that import different helper files under the same module name, as these would clash.

    Python has only one module of a name at a time.
    """
    first = {name: source for packed in reversed(classes) for name, source in packed.code.snapshot.sources.items()}
    for packed in classes:
        for name, source in packed.code.snapshot.sources.items():
            if source.digest != first[name].digest:
                raise InputError(
                    f"One fit would import both {first[name].file} and {source.file} as '{name}'. Rename one of them."
                )


def _try_backbone(backbone: Backbone, task: Task, dim: int) -> None:
    """Build a backbone, and refuse it unless its `represent` returns one vector of length `dim` per user-item pair.

    That would otherwise fail later, inside a built-in method.
    """
    with globally_seeded(task.seed):
        backbone.build(task, dim, None)
        pairs = Pairs(torch.zeros(3, dtype=torch.int64), torch.zeros(3, dtype=torch.int64))
        if (shape := tuple(backbone.represent(pairs).shape)) != (3, dim):
            raise InputError(
                f"represent must return the shape (n, dim), which is {(3, dim)} here, but it returned {shape}."
            )


@contextlib.contextmanager
def _as_input_error(prefix: str, classes: list[PackedClass[Any]]) -> Iterator[None]:
    """Turn any error in the block, which runs these classes' code, into an InputError that starts with `prefix`."""
    try:
        with watched(classes):
            yield
    except (InputError, BadPredictions) as error:
        raise InputError(f"{prefix}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"{prefix}: {explain(error, files_of(classes))}") from error


def _is_blind_on_test_rows(metric: Metric, table: PlannedTable, split: Split, loaded: LoadedCode) -> bool:
    """Whether the metric cannot tell methods apart on this split's test rows: good and bad predictions score alike.

    A metric that raises an error on our made-up predictions may still score a method's, so it is not called blind.
    """
    with contextlib.suppress(Exception), watched([loaded.packed(type(metric))]):
        return is_blind(metric, split, split.subsets_with_unseen[table.judged_on], table.protocol.conventions)
    return False
