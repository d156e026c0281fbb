"""From a run's options to its tables. Whatever is wrong with the input is found here, before any training."""

from dataclasses import dataclass, replace
from pathlib import Path

from mnar.bench.options import Options
from mnar.bench.plugins.loading import Registry
from mnar.datasets.catalog import OFFICIAL, Catalog, load_own
from mnar.datasets.dataset import Dataset
from mnar.datasets.errors import DatasetUnavailable, InputError
from mnar.datasets.sources.own import OwnFiles, name_of
from mnar.studies.cells import PlannedTable, rows_of, tables_of
from mnar.studies.protocols.splits import make_split
from mnar.studies.protocols.usable import require_usable
from mnar.studies.suite import Study, checked_count, load_suite

_OWN_FILES = ""  # stands among dataset names for --train and --test


@dataclass(frozen=True)
class Plan:
    tables: list[PlannedTable]
    missing: list[tuple[Study, str, str]]  # with the dataset's name, and how to get it
    sources: dict[Dataset, dict[str, object]]  # the options that load each dataset again

    def is_official(self, dataset: Dataset) -> bool:
        return self.sources[dataset].get("dataset") in OFFICIAL


def make_plan(options: Options) -> Plan:
    if options.jobs is not None:
        checked_count("--jobs", options.jobs)
    registry = Registry(options.plugins)
    for name in options.methods:
        registry[name]
    studies = _studies(options)
    rows = [rows_of(study, registry) for study in studies]
    catalog = Catalog.at(options.data_dir, options.offline or options.dry_run)
    names = list(dict.fromkeys(name for study in studies for name in study.datasets))
    loaded, unavailable = _load(names, options, catalog)

    tables = [
        table
        for study, its_rows in zip(studies, rows, strict=True)
        for name in study.datasets
        if name in loaded
        for table in tables_of(study, its_rows, loaded[name])
    ]
    if not tables:
        causes = unavailable.values() or ["None of these methods supports the protocol."]
        raise InputError("\n".join(["Nothing is left to run.", *causes]))
    views = (
        (table.dataset, replace(cell.view, split=split))
        for table in tables
        for cell in table.cells
        for split in range(table.study.splits)
    )
    for dataset, view in dict.fromkeys(views):
        require_usable(dataset, view, make_split(dataset, view))
    missing = [(study, name, unavailable[name]) for study in studies for name in study.datasets if name in unavailable]
    return Plan(tables, missing, {dataset: _source(name, options, catalog) for name, dataset in loaded.items()})


def own_files(options: Options) -> OwnFiles:
    assert options.train and options.test
    return OwnFiles(
        name=name_of(Path(options.train)),
        train=Path(options.train),
        test=Path(options.test),
        validation=Path(options.validation) if options.validation else None,
        positive_above=options.positive_above,
        label_range=options.label_range,
    )


def _studies(options: Options) -> list[Study]:
    datasets = tuple(dict.fromkeys([*options.datasets, *[_OWN_FILES] * bool(options.train)]))
    counts = {name: getattr(options, name) for name in ("trials", "seeds", "splits")}
    trials, seeds, splits = (count is not None and checked_count(f"--{name}", count) for name, count in counts.items())
    studies = [
        replace(
            study,
            datasets=datasets or study.datasets,
            methods=study.methods if study.keep_methods else tuple(options.methods) or study.methods,
            backbones=tuple(options.backbones) or study.backbones,
            protocols=(options.protocol,) if options.protocol else study.protocols,
            trials=trials or study.trials,
            seeds=seeds or study.seeds,
            splits=splits or study.splits,
        )
        for study in load_suite(options.suite or ("leaderboard" if datasets else "demo")).studies
        if options.protocol in (None, *study.protocols)
    ]
    if not studies:
        raise InputError(f"Nothing is left to run: the suite has no study under the {options.protocol} protocol.")
    return studies


def _load(names: list[str], options: Options, catalog: Catalog) -> tuple[dict[str, Dataset], dict[str, str]]:
    for name in filter(None, names):
        catalog.own_folder(name)  # a mistyped name fails before any download starts
    loaded, unavailable = {}, {}
    for name in names:
        try:
            loaded[name] = catalog.load(name) if name else load_own(own_files(options))
        except DatasetUnavailable as error:
            if name in options.datasets:
                raise
            unavailable[name] = str(error)
    return loaded, unavailable


def _source(name: str, options: Options, catalog: Catalog) -> dict[str, object]:
    if name:
        folder = catalog.own_folder(name)
        return {"dataset": str(folder.resolve()) if folder else name, "data_dir": str(catalog.folder.resolve())}
    files = {key: getattr(options, key) for key in ("train", "test", "validation")}
    paths: dict[str, object] = {key: str(Path(file).resolve()) for key, file in files.items() if file}
    return paths | {"positive_above": options.positive_above, "label_range": options.label_range}
