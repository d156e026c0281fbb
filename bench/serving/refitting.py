"""Trains a stored cell's method again, with the current code, and returns it as a model.

`refit_cell` repeats one of a run's fits. `shipping.py` uses the same classes to train on every row.
"""

import pickle
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mnar.bench.code.packing import running
from mnar.bench.code.records import CodeRecord, OpenedFiles
from mnar.bench.execution.devices import device_for_this_process
from mnar.bench.execution.pool import on_one_thread
from mnar.bench.fitting.predict import BadPredictions
from mnar.bench.fitting.train import Recipe, ValidationScorer, Validator, trained_average
from mnar.bench.planning.jobs import final_seed
from mnar.bench.planning.run_code import RunCode, side_information_records
from mnar.bench.plugins.loading import LoadedCode, Plugin
from mnar.bench.serving.live import LiveMethod
from mnar.bench.serving.model import Fitted, pair_matrix
from mnar.bench.serving.model_file import Facts
from mnar.bench.store.lookup import FoundCell, find_cell, plugin_flags
from mnar.bench.store.opening import FILE_NAME, reading
from mnar.datasets.dataset import NO_ROWS, Dataset, Floats, Interactions
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.studies.components import NO_BACKBONE, Registry
from mnar.studies.parameters import MethodSetup
from mnar.studies.splitters.split import Split, make_split
from mnar.studies.suite import checked_count

Warn = Callable[[str], None]
_PAIRS_TRIED = 1000  # this many logged pairs are predicted to see whether training diverged


def refit_cell(
    out: Path,
    wanted: dict[str, str],
    *,
    split: int | None,
    seed: int,
    plugins: Sequence[Plugin],
    data_dir: str | Path | None,
    device: str,
    warn: Warn,
) -> Fitted:
    """Retrain a method from a stored run with its tuned parameters, on one split and seed, and return the model.

    `wanted` picks the stored result.
    Data that has changed since the run is refused.
    """
    seed = checked_count("seed", seed.item() if hasattr(seed, "item") else seed)
    with reading(out) as store:
        found = find_cell(store, wanted, out)
        outcome = found.outcome(split)
        table = found.table
        trainer = CellTrainer(found, plugins)
        final = store.fit(outcome.finals[0])
        assert final is not None
        dataset = found.source.load(store.arrays, data_dir)
        opened = store.all(OpenedFiles)
    if dataset.digest != table.dataset.checksum:
        raise InputError(
            f"{dataset.name} has changed since it was run, or this release reads it differently, so its fits cannot "
            "be repeated. Use 'fit' to train on the data as it is now."
        )
    with_features = trainer.takes_features(dataset)
    trainer.warn_of_changes(opened, side_information_records(dataset, features=with_features, ids=False), warn)

    spec = replace(found.cell.split_spec, number=outcome.split)
    rows = make_split(dataset, spec)
    members = []
    for number, member in enumerate(final.members):
        # The caller counts from 1 in every split, but each split has its own range of seeds.
        own_seed = final_seed(outcome.split, seed, number) if number else final.seed + seed - 1
        recipe = Recipe(trainer.method, trainer.backbone, member.params, own_seed, table.base_protocol, with_features)
        members.append((recipe, Validator(trainer.validation_scorer(rows))))
    training = Training(members, rows, final.params, spec.splitter.draws_its_log)
    return trainer.train(
        training, dataset, device_for_this_process(device, warn), trainer.input_files(out, data_dir), warn
    )


class CellTrainer:
    """Retrains the method behind one stored result, with its backbone and tuning metric, using the current code."""

    def __init__(self, found: FoundCell, plugins: Sequence[Plugin]) -> None:
        self._cell, self._table = found.cell, found.table
        self._loaded = LoadedCode(plugins)
        cell, components = found.cell, self._loaded.components
        if cell.is_given:
            raise InputError(f"{cell.method} is a file of scores, so there is nothing to train.")
        self.method: type[Method] = self._class_named(components.methods, cell.implements)
        self.backbone = None if cell.backbone == NO_BACKBONE else self._class_named(components.backbones, cell.backbone)
        if not components.knows_metric(found.table.select_by):
            raise self._missing_plugin_error("metric", found.table.select_by)
        self.tuning_metric = components.metric(found.table.select_by)

    def input_files(self, out: Path, data_dir: str | Path | None) -> list[Path]:
        """Return the files that retraining reads: the store of results, the dataset's files and the plugins."""
        files = [out / FILE_NAME, *self._table.source.files(data_dir), *self._loaded.files()]
        return [file.absolute() for file in files]

    def takes_features(self, dataset: Dataset) -> bool:
        """Whether to give the method the dataset's features. Raise if it was tuned with features and now has none."""
        cell = self._cell
        if cell.had_features and not dataset.has_features:
            raise InputError(
                f"{cell.method} was tuned with features, but {dataset.name} now has none. Give them again."
            )
        needs_them = MethodSetup.of(self.method, self.backbone).needs_features
        return dataset.has_features and (cell.had_features or needs_them)

    def warn_of_changes(self, opened: list[OpenedFiles], other_records: Sequence[CodeRecord], warn: Warn) -> None:
        """Warn if the method's training code or the code in `other_records` has changed since it was tuned."""
        cell = self._cell
        classes = (self.method, self.backbone, type(self.tuning_metric))
        current = RunCode(self._loaded, opened).training_records(cell.split_spec.splitter, *classes)
        changed = [record.name for record in (*current, *other_records) if cell.code.get(record.name) != record.digest]
        if changed:
            warn(
                f"Since {cell.method} was tuned, {changed[0]} has changed. The current code is trained with the "
                "old parameters, so the result may differ from the stored one. Run the method again to retune it."
            )

    def validation_scorer(self, split: Split) -> ValidationScorer:
        """Return a scorer of predictions on the split's validation rows, by the metric that the method was tuned on."""
        return ValidationScorer(split, self.tuning_metric, self._table.conventions)

    def train(
        self, training: "Training", dataset: Dataset, device: str, protected_files: list[Path], warn: Warn
    ) -> Fitted:
        """Train the method as `training` describes, and return it as a model that can predict, recommend and be saved.

        The model refuses to be saved over any of the `protected_files`.
        """
        name = self._cell.method
        packed = self._loaded.all_packed(self.method, self.backbone, type(self.tuning_metric))
        user_ids, item_ids = training.split.user_side.ids, training.split.item_side.ids
        with running(packed), on_one_thread():
            try:
                for recipe, validator in training.members:
                    recipe.build().check_task(recipe.task(validator, "cpu"))
            except ValueError as error:
                raise InputError(f"{name} cannot train on {dataset.name}: {error}") from error
            with trained_average(training.members, device) as (method, members):
                task = members[0].task
                new_ids, new_features = dataset.new_item_ids, dataset.new_item_features
                if training.with_features and new_ids is not None and new_features is not None:
                    before_adding = LiveMethod(method, packed, len(user_ids), len(item_ids))
                    if _try_to_add_items(before_adding, new_features, device):
                        item_ids = np.append(item_ids, new_ids)
                    else:
                        warn(f"{name} cannot score the {len(new_ids):,} items that appear only in the features.")
        for packed_class in packed:
            packed_class.code.snapshot.publish()

        shape = len(user_ids), len(item_ids)
        live = LiveMethod(method, packed, *shape)
        try:
            live.predict(task.log.users[:_PAIRS_TRIED], task.log.items[:_PAIRS_TRIED])
        except BadPredictions as error:
            raise InputError(
                f"{name} diverged on {dataset.name}: {error}. Use 'bench run' to tune it on this data."
            ) from None
        rows_per_user = np.bincount(np.append(task.log.users, (task.sample or NO_ROWS).users), minlength=task.n_users)
        facts = Facts(
            name=name,
            params=training.params,
            user_ids=pd.Index(user_ids),
            item_ids=pd.Index(item_ids),
            rated=pair_matrix(training.rated_rows(dataset), shape),
            has_trained=rows_per_user > 0,
            scale=training.split.scale,
        )
        return Fitted(facts, live, protected_files)

    def _class_named(self, registry: Registry[Any], name: str) -> Any:
        """Look up a method or backbone class by name. Raise if the run took it from a plugin that is not loaded now."""
        cell = self._cell
        was_replaced = registry.kind in cell.users_own and name in (cell.method, cell.backbone)
        if name not in registry or (was_replaced and not registry.is_users(name)):
            raise self._missing_plugin_error(registry.kind, name)
        return registry[name]

    def _missing_plugin_error(self, kind: str, name: str) -> InputError:
        """Return the error that asks for a missing plugin, and names the run's plugin files.

        Those files are never loaded unasked, since a store may come from anyone.
        """
        flags = plugin_flags(self._cell.command)
        hint = f" The run had {shlex.join(flags)}." if flags else ""
        return InputError(
            f"That row was made with your own {kind} {name}. Give it with --plugin, or with plugins= in Python.{hint}"
        )


@dataclass(frozen=True)
class Training:
    """All that is needed to train one model: the method with its parameters, the validator and the data split."""

    members: list[tuple[Recipe, Validator]]  # there are several if the model is an average
    split: Split
    params: dict[str, Any]  # the best trial's. Those of its recipe may be scaled to a log of another length
    draws_its_log: bool = False  # whether the log is drawn from a full matrix, in which every pair is rated

    @property
    def recipes(self) -> list[Recipe]:
        return [recipe for recipe, _ in self.members]

    @property
    def with_features(self) -> bool:
        """Whether the method is given the dataset's features."""
        return self.recipes[0].with_features

    def rated_rows(self, dataset: Dataset) -> list[Interactions]:
        """Return the interactions whose items count as already rated and are not recommended, held-out ones included.

        Their users and items are numbered as in the split.
        """
        if self.draws_its_log:
            return [self.split.log]
        files = filter(None, (dataset.log, dataset.unbiased, dataset.validation))
        return [rows.among(self.split.users, self.split.items) for rows in files]


def _try_to_add_items(live: LiveMethod, features: Floats, device: str) -> bool:
    """Give a trained method the features of new items, and return whether a trial prediction on a new item works.

    The method may have a table of items that did not grow. So the test runs on the CPU, since an index out of range
    ruins a GPU's context.
    """
    try:
        live.method.admit_items(features)
        on_cpu = live if device == "cpu" else pickle.loads(pickle.dumps(live))
        on_cpu.method.predict(np.array([0]), np.array([live.n_items]))
    except (NotImplementedError, IndexError):
        return False
    return True
