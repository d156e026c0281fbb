"""Training a tuned method again, in this process, for predictions by the dataset's own ids."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mnar.bench.code.packing import running
from mnar.bench.code.records import OpenedFiles
from mnar.bench.execution.inline import on_one_thread
from mnar.bench.fitting.train import Judge, Recipe, Validator, trained
from mnar.bench.planning.run_code import RunCode, side_information_records
from mnar.bench.plugins.loading import LoadedCode, Plugin
from mnar.bench.serving.model import Fitted
from mnar.bench.store.lookup import find_cell
from mnar.bench.store.opening import reading
from mnar.datasets.dataset import Floats
from mnar.datasets.errors import InputError
from mnar.methods import Method
from mnar.studies.components import NO_BACKBONE
from mnar.studies.splitters.split import make_split


def refit_cell(
    out: Path,
    wanted: dict[str, str],
    *,
    split: int | None,
    seed: int,
    plugins: Sequence[Plugin],
    data_dir: str | Path | None,
    device: str,
    warn: Callable[[str], None],
) -> Fitted:
    with reading(out) as store:
        found = find_cell(store, wanted, out)
        outcome = found.outcome(split)
        final = store.fit(outcome.finals[0])
        assert final is not None
        table, cell = found.table, found.cell
        source = replace(table.source, positive_above=table.dataset.positive_above)  # even if the run only assumed it
        dataset, opened = source.load(store.arrays, data_dir), store.all(OpenedFiles)
    if dataset.digest != table.dataset.checksum:
        raise InputError(f"{dataset.name} has changed since it was run, so its tuned parameters no longer apply.")

    loaded = LoadedCode(plugins)
    method = loaded.components.methods.named(cell.implements)
    backbone = None if cell.backbone == NO_BACKBONE else loaded.components.backbones.named(cell.backbone)
    selector, spec = loaded.components.metric(table.select_by), replace(cell.split_spec, number=outcome.split)
    today = RunCode(loaded, opened).of_training(spec.splitter, method, backbone, type(selector))
    for kind, registry, name in (
        ("method", loaded.components.methods, cell.implements),
        ("backbone", loaded.components.backbones, cell.backbone),
    ):
        if kind in cell.users_own and name in (cell.method, cell.backbone) and not registry.is_users(name):
            raise InputError(
                f"That row was made with your own {kind} {name}, not the built-in one: give it in plugins."
            )
    if cell.had_features and not dataset.has_features:
        raise InputError(
            f"{cell.method} had features, but the latest run on {dataset.name} gave none. Give them again."
        )
    reads_them = any(loaded.components.reads_features(each) for each in (method, backbone) if each)
    with_features = dataset.has_features and (
        cell.had_features if method.uses_features else reads_them or cell.had_features
    )
    for record in (*today, *side_information_records(dataset, features=with_features, ids=False)):
        if cell.code.get(record.name) != record.digest:
            warn(
                f"Since {cell.method} was tuned, {record.name} has changed. This trains today's code with the "
                "old parameters, so it may not repeat the stored result. Run the method again to tune it afresh."
            )
            break

    seed += final.seed - 1  # the caller counts from 1, in whichever split
    recipe = Recipe(method, backbone, final.params, seed, table.base_protocol, with_features)
    rows = make_split(dataset, spec)
    packed, validator = (
        loaded.all_packed(method, backbone, type(selector)),
        Validator(Judge(rows, selector, table.conventions)),
    )
    user_ids, item_ids = rows.user_side.ids, rows.item_side.ids
    # With the rows that a study held out of it.
    log = rows.log if spec.splitter.draws_its_log else dataset.log.among(rows.users, rows.items)
    with running(packed), on_one_thread(), trained(recipe, validator, device) as (model, _):
        if with_features and dataset.new_item_ids is not None and dataset.new_item_features is not None:
            if _admits(model, dataset.new_item_features, len(item_ids)):
                item_ids = np.append(item_ids, dataset.new_item_ids)
            else:
                warn(
                    f"{cell.method} cannot score the {len(dataset.new_item_features):,} items that only have features."
                )
        fitted = Fitted(model, final.params, pd.Index(user_ids), pd.Index(item_ids), log, packed, rows.scale)
    for each in packed:
        each.code.snapshot.publish()
    return fitted


def _admits(model: Method, features: Floats, first_index: int) -> bool:
    try:
        model.admit_items(features)
        model.predict(np.array([0]), np.array([first_index]))  # a table of its own may not have grown
    except (NotImplementedError, IndexError):
        return False
    return True
