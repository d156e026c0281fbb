"""Repeating one final fit of a run, in this process."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mnar.bench.code.records import OpenedFiles
from mnar.bench.execution.devices import one_device
from mnar.bench.fitting.train import Recipe, Validator
from mnar.bench.planning.run_code import side_information_records
from mnar.bench.plugins.loading import Plugin
from mnar.bench.serving.model import Fitted
from mnar.bench.serving.rebuilding import TodaysCode, Training, Warn
from mnar.bench.store.lookup import find_cell
from mnar.bench.store.opening import reading
from mnar.datasets.errors import InputError
from mnar.studies.splitters.split import make_split
from mnar.studies.suite import checked_count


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
    seed = checked_count("seed", seed.item() if hasattr(seed, "item") else seed)
    with reading(out) as store:
        found = find_cell(store, wanted, out)
        outcome, table, code = found.outcome(split), found.table, TodaysCode(found, plugins)
        final = store.fit(outcome.finals[0])
        assert final is not None
        dataset, opened = found.source.load(store.arrays, data_dir), store.all(OpenedFiles)
    if dataset.digest != table.dataset.checksum:
        raise InputError(
            f"{dataset.name} has changed since it was run, or this release reads it differently, so its fits cannot "
            "be repeated. Use 'fit' to train on the data as it is now."
        )
    with_features = code.takes_features(dataset)
    code.warn_of_changes(opened, side_information_records(dataset, features=with_features, ids=False), warn)

    spec = replace(found.cell.split_spec, number=outcome.split)
    rows = make_split(dataset, spec)
    seed += final.seed - 1  # the caller counts from 1, in whichever split
    recipe = Recipe(code.method, code.backbone, final.params, seed, table.base_protocol, with_features)
    training = Training(recipe, rows, Validator(code.judge(rows)), final.params, spec.splitter.draws_its_log)
    return code.train(training, dataset, one_device(device, warn), code.inputs(out, data_dir), warn)
