"""Training a tuned method again, in this process, for predictions by the dataset's own ids."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mnar.bench.code.packing import running
from mnar.bench.code.records import OpenedFiles
from mnar.bench.execution.inline import on_one_thread
from mnar.bench.fitting.train import Judge, Recipe, Validator, trained
from mnar.bench.planning.run_code import RunCode, side_information_record
from mnar.bench.plugins.loading import LoadedCode, Plugin
from mnar.bench.serving.model import Fitted
from mnar.bench.store.lookup import find_cell
from mnar.bench.store.opening import reading
from mnar.datasets.errors import InputError
from mnar.studies.components import NO_BACKBONE
from mnar.studies.splitters.split import make_split


def refit_cell(
    out: Path,
    wanted: dict[str, str],
    *,
    split: int,
    seed: int,
    plugins: Sequence[Plugin],
    data_dir: str | Path | None,
    device: str,
    warn: Callable[[str], None],
) -> Fitted:
    with reading(out) as store:
        found = find_cell(store, wanted, out)
        final = store.fit(found.outcome(split).finals[0])
        assert final is not None
        table, cell = found.table, found.cell
        dataset, opened = table.source.load(store.arrays, data_dir), store.all(OpenedFiles)
    if dataset.digest != table.dataset.checksum:
        raise InputError(f"{dataset.name} has changed since it was run, so its tuned parameters no longer apply.")

    loaded = LoadedCode(plugins)
    method = loaded.components.methods.named(cell.implements)
    backbone = None if cell.backbone == NO_BACKBONE else loaded.components.backbones.named(cell.backbone)
    selector, spec = loaded.components.metric(table.select_by), replace(cell.split_spec, number=split)
    today = RunCode(loaded, opened).of_training(spec.splitter, method, backbone, type(selector))
    for kind, registry, name in (
        ("method", loaded.components.methods, cell.implements),
        ("backbone", loaded.components.backbones, cell.backbone),
    ):
        if kind in cell.users_own and name in (cell.method, cell.backbone) and not registry.is_users(name):
            raise InputError(
                f"That row was made with your own {kind} {name}, not the built-in one: give it in plugins."
            )
    for record in (*today, side_information_record(dataset)):
        if cell.code.get(record.name) != record.digest:
            warn(
                f"Since {cell.method} was tuned, {record.name} has changed. This trains today's code with the "
                "old parameters, so it may not repeat the stored result. Run the method again to tune it afresh."
            )
            break

    seed += final.seed - 1  # the caller counts from 1, in whichever split
    recipe, rows = Recipe(method, backbone, final.params, seed, table.base_protocol), make_split(dataset, spec)
    packed, validator = (
        loaded.all_packed(method, backbone, type(selector)),
        Validator(Judge(rows, selector, table.conventions)),
    )
    user_ids, item_ids = pd.Index(dataset.user_ids[rows.users]), pd.Index(dataset.item_ids[rows.items])
    log = rows.log if spec.splitter.draws_its_log else dataset.log  # with the rows that a study held out of it
    with running(packed), on_one_thread(), trained(recipe, validator, device) as (model, _):
        fitted = Fitted(model, final.params, user_ids, item_ids, log, packed)
    for each in packed:
        each.code.snapshot.publish()
    return fitted
