"""The data that `bench fit` trains on: the run's files as they are now, but for those that it is given anew."""

from dataclasses import replace

from mnar.bench.data_source import DataSource
from mnar.bench.options import Options
from mnar.bench.planning.own_data import as_described
from mnar.bench.serving.rebuilding import Warn
from mnar.bench.store.database import Store
from mnar.bench.store.lookup import FoundCell
from mnar.datasets.catalog import Catalog, load_own
from mnar.datasets.checks import examine
from mnar.datasets.dataset import Dataset
from mnar.datasets.description import OwnData, described_in
from mnar.datasets.errors import InputError
from mnar.datasets.scales import is_another_scale
from mnar.reports.schema import DatasetSummary

_MUCH_GROWTH = 3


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
