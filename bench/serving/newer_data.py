"""The data that `bench fit` trains on: the run's files as they are now, but for those that it is given anew."""

from dataclasses import replace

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

_MUCH_GROWTH = 3


def data_for(found: FoundCell, options: Options, store: Store, warn: Warn) -> Dataset:
    tuned_on = found.table.dataset
    if options.describes_data:
        dataset = load_own(as_described(options, _files_of_the_run(found, options)))
    else:
        dataset = found.source.load(store.arrays, options.data_dir)
    if dataset.digest == tuned_on.checksum:
        return dataset

    checked = examine(dataset)
    if checked.faults:
        raise InputError(f"{dataset.name}: {' '.join(checked.faults)}")
    for warning in checked.warnings:
        warn(f"{dataset.name}: {warning}")
    if dataset.is_log_alone and not tuned_on.is_log_alone:
        warn("The run's test rows are in no file of yours, so this model lacks them. Give them as its test rows.")
    if not 1 / _MUCH_GROWTH <= len(dataset.log) / tuned_on.log_rows <= _MUCH_GROWTH:
        warn(
            f"The parameters were chosen for a log of {tuned_on.log_rows:,} pairs, and this one has "
            f"{len(dataset.log):,}. A run on these files may choose better ones."
        )
    return dataset


def _files_of_the_run(found: FoundCell, options: Options) -> OwnData:
    """Nothing is held out, so their times are not needed."""
    source = replace(found.source, split="random")
    folder = Catalog.at(options.data_dir or source.data_dir).own_folder(source.dataset) if source.dataset else None
    if not (folder or source.train or options.has_own_data):
        raise InputError("The run's log is in no file of yours, so other files or settings need --train too.")
    if folder:
        return replace(described_in(folder), split="random", positive_above=source.positive_above)
    return source.as_own_data()
