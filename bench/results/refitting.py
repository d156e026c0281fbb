"""Training a tuned method again, in this process, for predictions by the dataset's own ids."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from mnar.bench.code.packing import running
from mnar.bench.execution.inline import on_one_thread
from mnar.bench.fitting.request import SharedCode
from mnar.bench.fitting.train import FitSpec, Validation, build, globally_seeded, task_for
from mnar.bench.plugins.loading import Library, Plugin
from mnar.bench.results.code_records import component_record, shared_record, side_information_record
from mnar.bench.results.fitted import Fitted
from mnar.bench.results.lookup import find_cell
from mnar.bench.store.opening import reading
from mnar.datasets.errors import InputError
from mnar.methods.method import Predictor
from mnar.studies.components import NO_BACKBONE
from mnar.studies.protocols.splits import make_split


@dataclass
class _WhileTraining:
    """A task's `validate`. A method keeps its task, and a saved model must not hold the split's test rows."""

    validate: Callable[[Predictor], float] | None

    def __call__(self, predict: Predictor) -> float:
        if self.validate is None:
            raise InputError("A model that was saved has no validation rows.")
        return self.validate(predict)

    def __reduce__(self) -> tuple[Any, ...]:
        return _WhileTraining, (None,)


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
        dataset = table.source.load(store, data_dir)
    if dataset.digest != table.dataset.checksum:
        raise InputError(f"{dataset.name} has changed since it was run, so its tuned parameters no longer apply.")

    library = Library(plugins)
    method_type = library.components.methods.named(cell.implements)
    backbone_type = None if cell.backbone == NO_BACKBONE else library.components.backbones.named(cell.backbone)
    selector = library.components.metric(table.select_by)
    classes: list[type[object]] = [each for each in (method_type, backbone_type, type(selector)) if each]
    today = [shared_record(SharedCode.read()), *(component_record(library, each) for each in classes)]
    for record in (*today, side_information_record(dataset)):
        if cell.code.get(record.name) != record.digest:
            warn(
                f"Since {cell.method} was tuned, {record.name} has changed. This trains today's code with the "
                "old parameters, so it may not repeat the stored result. Run the method again to tune it afresh."
            )
            break

    seed += final.seed - 1  # the caller counts from 1, in whichever split
    spec = FitSpec(table.base_protocol, replace(cell.split_spec, split=split), final.params, seed, final=True)
    rows = make_split(dataset, spec.split)
    packed = [library.packed(each) for each in classes]
    with running(packed), on_one_thread(), globally_seeded(seed):
        method = build(method_type, spec.params)
        task = task_for(method, spec, Validation(rows, selector, table.conventions), device, [], backbone_type)
        method.fit(replace(task, validate=_WhileTraining(task.validate)))
    for each in packed:
        each.code.snapshot.publish()
    user_ids, item_ids = pd.Index(dataset.user_ids[rows.users]), pd.Index(dataset.item_ids[rows.items])
    log = dataset.log if spec.split.ratio is None else rows.log  # with the rows that a study held out of it
    return Fitted(method, spec.params, user_ids, item_ids, log, packed)
