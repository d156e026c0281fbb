"""`bench fit`: training on every row, of a run's data or of newer data, with what the run chose."""

import shlex
import time
from dataclasses import replace
from pathlib import Path

from mnar.bench.code.records import OpenedFiles
from mnar.bench.execution.devices import one_device
from mnar.bench.fitting.result import FitResult
from mnar.bench.fitting.train import Recipe
from mnar.bench.options import Options
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.serving.choosing import Replay, batching, most_typical, stopping_step
from mnar.bench.serving.model import Fitted
from mnar.bench.serving.newer_data import data_for
from mnar.bench.serving.rebuilding import TodaysCode, Training, Warn
from mnar.bench.store.database import Store
from mnar.bench.store.dataset_summary import feature_columns_in_words
from mnar.bench.store.lookup import FoundCell, find_cell
from mnar.bench.store.opening import reading
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import InputError
from mnar.methods import GradientMethod
from mnar.methods.feedback import FEEDBACK
from mnar.methods.training.duration import usual_batch_size
from mnar.methods.training.terms import VALIDATION
from mnar.reports.naming import YOUR_DATA, cell_in_words
from mnar.studies.splitters.base import TrainingRows
from mnar.studies.splitters.every_row import EveryRow
from mnar.studies.splitters.split import Split, SplitSpec, make_split
from mnar.studies.usable import problem_of_log


def fit_on_every_row(options: Options, wanted: dict[str, str], save: Path | None, warn: Warn) -> Fitted:
    started, out = time.monotonic(), Path(options.out).expanduser()
    with reading(out) as store:
        _require_a_row(store, wanted["method"], options)
        found = find_cell(store, wanted, out, to_ship=True)
        cell, code = found.cell, TodaysCode(found, options.plugins)
        inputs = [*code.inputs(out, options.data_dir), *(path.absolute() for path in options.paths)]
        require_safe_to_write([save] if save else [], inputs)
        code.warn_of_changes(store.all(OpenedFiles), [], warn)
        number, finals = _typical_split(found, store)
        dataset, files = data_for(found, options, store, warn)
    split = _every_row(dataset, found, code)
    training = _training(found, code, finals, split, dataset)
    if training.recipe.with_features and dataset.feature_columns:
        print(f"{dataset.name}:", "\n".join(feature_columns_in_words(dataset)))
    model = code.train(training, dataset, one_device(options.device, warn), inputs, warn)

    rows = f"{len(split.log) + len(split.sample or ()):,} rows of {files}"
    steps = f" for {training.recipe.last_step:,} steps" if training.recipe.last_step else ""
    chosen = f", with the parameters chosen in split {number}" if cell.space else ""
    row = cell_in_words(found.table.name, cell.method, cell.backbone, cell.setting)
    print(f"Using {row}, which was tuned on {found.source.in_words()}.")
    print(f"Trained on {rows}{steps}{chosen}, in {time.monotonic() - started:,.1f} s.")
    if save:
        model.save(save)
        print(f"Saved the model: {save}")
        command = ["bench", "recommend", str(save), "--to", "top.csv"]
        if model._holds_code:
            print("It holds your plugin's code, so it opens only with --allow-code, or allow_code=True in Python.")
            command.append("--allow-code")
        print(f"Next, to write each user's top items, run: {shlex.join(command)}")
    return model


def _require_a_row(store: Store, name: str, options: Options) -> None:
    """Say why a method that exists has no row in any run. It would otherwise be called an unknown one."""
    tables = store.all(TableRecord)
    if not tables or any(cell.method == name for cell in store.all(CellRecord)):
        return
    if method := LoadedCode(options.plugins).components.methods.get(name):
        latest = max(tables, key=lambda table: table.ran_at)
        cause = f"Run it first, with --methods {name}."
        if method.needs_sample and not latest.dataset.has_random_rows:
            lack = "has none" if latest.dataset.is_log_alone else "has test rows that count as biased"
            cause = f"It trains on randomly shown rows, and that dataset {lack}. Fit another method, such as naive."
        data = YOUR_DATA if latest.source.is_users_own else latest.dataset.name
        raise InputError(f"{name} did not run on {data}. {cause}")


def _typical_split(found: FoundCell, store: Store) -> tuple[int, list[FitResult]]:
    """Its number and its final fits. Of a split by time, the last knows most."""
    cell = found.cell
    finals = [[fit for key in outcome.finals if (fit := store.fit(key))] for outcome in cell.outcomes]
    number = len(finals) - 1
    if cell.split_spec.splitter.splits_are_alike:
        number = most_typical([fits[0].params for fits in finals], cell.space)
    return number, finals[number]


def _every_row(dataset: Dataset, found: FoundCell, code: TodaysCode) -> Split:
    tuned = found.cell.split_spec
    if code.method.needs_sample and not dataset.has_random_rows:
        raise InputError(
            f"{found.cell.method} trains on randomly shown rows. Give them with --test or --random-column."
        )
    rows = TrainingRows(tuned.training.clicks_only, with_sample=bool(code.method.needs_sample))
    spec = SplitSpec(EveryRow(), rows, tuned.binarised)
    split = make_split(dataset, spec)
    if problem := problem_of_log(dataset, spec, split, f" (positive if above {dataset.positive_above:g})"):
        raise InputError(f"{dataset.name}, {found.table.protocol} protocol: {problem}")
    return split


def _training(found: FoundCell, code: TodaysCode, finals: list[FitResult], split: Split, dataset: Dataset) -> Training:
    """As many passes over the rows as the run's fits took."""
    final, protocol = finals[0], found.table.base_protocol
    recipe = Recipe(code.method, code.backbone, final.params, final.seed, protocol, code.takes_features(dataset))
    asked_later = final.curve
    if code.backbone and issubclass(code.method, GradientMethod):
        negatives = final.params.get("negatives_per_click", code.method.negatives_per_click)
        usual = final.params["batch_size"] or usual_batch_size(code.backbone.batch_size, FEEDBACK[protocol], negatives)
        size, factor = batching(usual, final.log_rows or found.table.dataset.log_rows, len(split.log))
        params = final.params | {"batch_size": size, "max_steps": round(factor * final.params["max_steps"])}
        recipe = replace(recipe, params=params, last_step=round(factor * stopping_step(finals)))
        asked_later = final.curve[len(final.terms.get(VALIDATION, ())) :]
    return Training(recipe, split, Replay(code.judge(split), scores=asked_later), final.params)
