"""`bench fit`: training on every row, of a run's data or of newer data, with what the run chose."""

import math
import shlex
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mnar.bench.code.records import OpenedFiles
from mnar.bench.data_source import DataSource
from mnar.bench.execution.devices import one_device
from mnar.bench.fitting.result import FitResult
from mnar.bench.fitting.train import Recipe, Validator
from mnar.bench.options import Options
from mnar.bench.overwriting import require_safe_to_write
from mnar.bench.planning.run_data import as_described
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.recording.dataset_summary import feature_columns_in_words
from mnar.bench.serving.model import Fitted
from mnar.bench.serving.refitting import TodaysCode, Training, Warn
from mnar.bench.store.database import Store
from mnar.bench.store.lookup import FoundCell, find_cell
from mnar.bench.store.opening import reading
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset
from mnar.datasets.description import OwnData, described_in
from mnar.datasets.errors import InputError
from mnar.datasets.scales import is_another_scale
from mnar.methods import GradientMethod
from mnar.methods.feedback import FEEDBACK
from mnar.methods.method import Predictor
from mnar.methods.training.duration import usual_batch_size
from mnar.methods.training.terms import VALIDATION
from mnar.reports.naming import YOUR_DATA, cell_in_words
from mnar.reports.schema import DatasetSummary, Searched
from mnar.studies.splitters.base import TrainingRows
from mnar.studies.splitters.every_row import EveryRow
from mnar.studies.splitters.split import Split, SplitSpec, make_split
from mnar.studies.usable import problem_of_log

_MOST_GROWTH = 4  # of a batch
_MUCH_GROWTH = 3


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
    return Training(recipe, split, Replay(code.validation_scorer(split), scores=asked_later), final.params)


def most_typical(choices: list[dict[str, Any]], space: dict[str, Searched]) -> int:
    """The choice that is nearest to the others. An average would be a setting that no validation row has judged."""

    def distance(first: Any, second: Any, searched: Searched) -> float:
        """As a share of its range."""
        if first == second:
            return 0.0
        if searched.values:
            are_ordered = all(type(each) in (int, float) for each in searched.values)
            places = np.searchsorted(sorted(searched.values), [first, second]) if are_ordered else None
            return 1.0 if places is None else float(np.ptp(places)) / max(len(searched.values) - 1, 1)
        ends = np.clip([first, second, searched.low, searched.high], searched.low, searched.high)
        ends = np.log(ends) if searched.log else ends
        return float(np.ptp(ends[:2]) / (np.ptp(ends[2:]) or 1))

    totals = [
        sum(distance(one[name], other[name], space[name]) for other in choices for name in space) for one in choices
    ]
    return int(np.argmin(np.round(totals, 9)))


def stopping_step(finals: list[FitResult]) -> int:
    """The median of the steps at which they validated best. 0 if the shared loop did not validate them."""
    best = [max(points, key=lambda point: point[1])[0] for fit in finals if (points := fit.terms.get(VALIDATION))]
    return sorted(best)[len(best) // 2] if best else 0


def batching(usual_size: int, rows_before: int, rows: int) -> tuple[int, float]:
    """The size of a batch, and the factor on the steps, that keep a fit's passes over a log of other length.

    Batches grow with the log as far as they may, since Adam moves as far in a step of any size.
    """
    before = math.ceil(rows_before / usual_size)
    batches = max(before, math.ceil(rows / (_MOST_GROWTH * usual_size)))
    return math.ceil(rows / batches), batches / before


@dataclass
class Replay(Validator):
    """No row is left to validate on. A method that asks is told the scores of its fit in the run, and so does alike."""

    scores: list[float] = field(default_factory=list)

    def __call__(self, predict: Predictor) -> float:
        asked = len(self.curve)
        self.curve.append(self.scores[asked] if asked < len(self.scores) else min(self.scores, default=0.0))
        return self.curve[-1]


def data_for(found: FoundCell, options: Options, store: Store, warn: Warn) -> tuple[Dataset, str]:
    """Return the dataset to train on, and the names of its files."""
    if options.describes_data:
        described = as_described(options, _files_of_the_run(found, options))
        dataset = load_own(described)
        files = DataSource.of_files(described).in_words() if described.paths else dataset.name
    else:
        dataset, files = found.source.load(store.arrays, options.data_dir), found.source.in_words()
    if dataset.digest != found.table.dataset.checksum:
        if options.positive_above is None and not options.positive_labels:
            _require_the_same_scale(dataset, found.table.dataset)
        _check_changed_data(dataset, found.table.dataset, warn)
    return dataset, files


def _require_the_same_scale(dataset: Dataset, tuned_on: DatasetSummary) -> None:
    if is_another_scale(dataset.log.labels, dataset.label_range, tuned_on.label_range):
        (low, high), (old_low, old_high) = dataset.label_range, tuned_on.label_range
        raise InputError(
            f"{dataset.name} has labels from {low:g} to {high:g}, but the run had {old_low:g} to {old_high:g}, "
            f"positive above {tuned_on.positive_above:g}. Give the threshold of these labels with --positive-above, "
            "or use 'bench run' on these files first."
        )


def _check_changed_data(dataset: Dataset, tuned_on: DatasetSummary, warn: Warn) -> None:
    checked = examine(dataset)
    if checked.faults:
        raise InputError(f"{dataset.name}: {' '.join(checked.faults)}")
    for warning in checked.warnings:
        warn(f"{dataset.name}: {warning}")
    if dataset.is_log_alone and not tuned_on.is_log_alone:
        warn(
            "The run's test rows did not come from a file of yours, so this model is trained without them. "
            "To include them, give them with --test."
        )
    if not 1 / _MUCH_GROWTH <= len(dataset.log) / tuned_on.log_rows <= _MUCH_GROWTH:
        warn(
            f"The parameters were chosen for a log of {tuned_on.log_rows:,} pairs, and this one has "
            f"{len(dataset.log):,}. A new run on these files may find better parameters."
        )


def _files_of_the_run(found: FoundCell, options: Options) -> OwnData:
    """Nothing is held out, so their times are not needed."""
    source = replace(found.source, split="random")
    folder = Catalog.at(options.data_dir or source.data_dir).own_folder(source.dataset) if source.dataset else None
    if not (folder or source.train or options.has_own_data):
        raise InputError(
            "The run's log did not come from a file of yours. To change its files or settings, give --train too."
        )
    if folder:
        return replace(described_in(folder), split="random", positive_above=source.positive_above)
    return source.as_own_data()
