"""This module gathers the code of a run's fits, with a `CodeRecord` of all that each piece depends on.

The records' digests enter the keys of fits and scores, so a changed piece of code gives new keys.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from mnar.bench.code.fingerprints import digest_of_data
from mnar.bench.code.packing import Code, PackedClass
from mnar.bench.code.records import SHARED_CODE, CodeRecord, OpenedFiles
from mnar.bench.fitting.request import FitCode, Scorer
from mnar.bench.plugins.loading import LoadedCode
from mnar.datasets.dataset import Dataset
from mnar.methods.given_scores import GivenScores
from mnar.studies.cells import PlannedTable
from mnar.studies.identity import key_of
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.probes import Probe
from mnar.studies.parameters import MethodSetup
from mnar.studies.splitters.base import Splitter, kind_of_test_rows


class RunCode:
    """The code that a run uses: its digests, which tell when stored results are stale, and its classes for workers."""

    def __init__(self, loaded: LoadedCode, opened: Iterable[OpenedFiles] = ()) -> None:
        """Start from the run's `loaded` classes, and from the data files that earlier runs saw each class read."""
        self.loaded = loaded
        self._opened = {files.key: files for files in opened}
        self._records: dict[type[Any], CodeRecord] = {}
        self._module_record = cache(_record_of_module)
        self._cached_fit_code: Callable[..., FitCode] = cache(self._make_fit_code)

    @property
    def search(self) -> CodeRecord:
        """The digest and dependencies of the hyperparameter search's source code."""
        return self._module_record("the search", "mnar.bench.planning.search")

    @property
    def scoring(self) -> CodeRecord:
        """The digest and dependencies of the source code that scores a model's predictions."""
        return self._module_record("the scoring", "mnar.bench.fitting.evaluate")

    def training_records(self, splitter: Splitter, *classes: type | None) -> tuple[CodeRecord, ...]:
        """Return digests of the code that training depends on: the shared code, the splitter and each given class."""
        shared = self._module_record(SHARED_CODE, "mnar.bench.fitting.train")
        splitting = self._module_record(f"the splitter {type(splitter).__name__}", type(splitter).__module__)
        return shared, splitting, *(self.class_record(component) for component in classes if component)

    def class_record(self, component: type[Any]) -> CodeRecord:
        """Return the cached digest record of a method, backbone or metric class, covering its code and data files."""
        if component not in self._records:
            self._records[component] = self._make_class_record(component)
        return self._records[component]

    def note_opened_files(self, opened: dict[str, dict[str, str]] | None = None) -> list[CodeRecord | OpenedFiles]:
        """Note which data files each class has read, so that editing one makes its results stale; return what to store.

        `opened` comes from a worker: by a class's digest, the digest of each file that it read. Without it, the files
        that were read in this process count.
        The files are added to the classes' records, and the changed records are returned.
        """
        to_store: list[CodeRecord | OpenedFiles] = []
        for component, record in self._records.items():
            packed = self.loaded.packed(component)
            read = packed.opened if opened is None else opened.get(packed.digest, {})
            # A file that only a cluster's workers have cannot be checked from here.
            unexpected = [path for path in read if record.data_files.get(path) != read[path] and Path(path).exists()]
            if not unexpected:
                continue
            changed = [path for path in unexpected if path in record.data_files]
            seen = self._files_opened_by(packed)
            seen = replace(
                seen,
                first_seen={path: read[path] for path in unexpected} | seen.first_seen,
                spoilt_runs=seen.spoilt_runs + bool(changed),
            )
            files = {path: "changed during the run" if path in changed else read[path] for path in unexpected}
            self._opened[seen.key] = seen
            self._records[component] = replace(record, data_files=record.data_files | files)
            to_store += [seen, self._records[component]]
        return to_store

    def scorer(self, metric: Metric, table: PlannedTable) -> Scorer:
        """Bundle a metric's pickled class with its cutoff and this table's scoring conventions, to send to a worker."""
        return Scorer(
            packed=self.loaded.packed(type(metric)),
            name=metric.full_name,
            cutoff=metric.cutoff,
            conventions=table.conventions_of(metric),
            needs_model=needs_model(metric, table),
            depends_on=(self.scoring, self.class_record(type(metric))),
        )

    def for_fits(self, setup: MethodSetup, tables: Sequence[PlannedTable]) -> FitCode:
        """Return the pickled method, backbone and metrics that a worker needs to train and score for these tables.

        The tables share the fits, so they must have the same splitter and tuning metric.
        """
        return self._cached_fit_code(setup.method, setup.backbone, *dict.fromkeys(tables))

    def _make_fit_code(self, method: type, backbone: type | None, *tables: PlannedTable) -> FitCode:
        """Bundle the pickled method, backbone and metrics for a worker, with the digests of the training code."""
        first = tables[0]
        scorers = [self.scorer(metric, table) for table in tables for metric in table.metrics]
        return FitCode(
            method=self.loaded.packed(method),
            backbone=self.loaded.packed(backbone) if backbone else None,
            tuning_metric=self.scorer(first.tuning_metric, first),
            scorers=tuple({scorer.key: scorer for scorer in scorers}.values()),
            depends_on=self.training_records(
                first.identity.split.splitter, method, backbone, type(first.tuning_metric)
            ),
        )

    def _make_class_record(self, component: type[Any]) -> CodeRecord:
        """Build the digest record that tells whether a class's code or data files changed since results were stored.

        The digest also covers how its data files and its location differ from those first seen.
        """
        packed = self.loaded.packed(component)
        registry = self.loaded.registry_of(component)
        name = vars(component)["name"]
        seen = self._files_opened_by(packed)
        files = {path: digest_of_data(path) for path in seen.first_seen}
        changes = {path: digest for path, digest in files.items() if digest != seen.first_seen[path]}
        moved_to = None if seen.place == _location_of_class(packed) else _location_of_class(packed)
        record_name = f"{'your' if registry.is_replaced(name) else 'the'} {registry.kind} {name}"
        if issubclass(component, GivenScores):  # the scores of another dataset may have the same name
            record_name = f"the file of {name} ({packed.digest[:7]})"
        return CodeRecord(
            name=record_name,
            digest=key_of(packed.digest, changes, moved_to, seen.spoilt_runs),
            own_files=packed.watched_files,
            installed=packed.code.installed,
            libraries=packed.code.libraries,
            data_files={path: digest for path, digest in files.items() if digest},
        )

    def _files_opened_by(self, packed: PackedClass[Any]) -> OpenedFiles:
        """Return the data files that this version of the class has been seen to read. At first there are none."""
        return self._opened.get(packed.digest) or OpenedFiles(packed.digest, _location_of_class(packed), {})


def needs_model(metric: Metric, table: PlannedTable) -> bool:
    """Whether computing the metric needs the trained model itself, and not only its stored test predictions."""
    return (
        isinstance(metric, Probe) or metric.reads_top_lists or (table.has_catalogue_subset and not metric.reads_places)
    )


def side_information_records(dataset: Dataset, *, features: bool, ids: bool) -> list[CodeRecord]:
    """Return digests of a dataset's side information, so that stored results go stale when it changes.

    They cover its propensities and its kind of test rows, and its features and ids if asked.
    """
    digests = {
        "the table of propensities": dataset.propensity_digest,
        "the kind of test rows": kind_of_test_rows(dataset),
    }
    if features:
        digests["the table of features"] = dataset.feature_digest
    if ids:
        digests["the table of ids"] = dataset.id_digest
    return [CodeRecord(f"{part} of {dataset.name} ({dataset.digest[:7]})", digest) for part, digest in digests.items()]


def _record_of_module(name: str, module: str) -> CodeRecord:
    """Return a `CodeRecord` called `name`, with the digest of one of this package's modules and all that it imports."""
    code = Code.of_modules(module)
    return CodeRecord(name, code.digest, installed=code.installed, libraries=code.libraries)


def _location_of_class(packed: PackedClass[Any]) -> list[str]:
    """Return the working folder and the class's source paths, on which any relative path that it opens depends."""
    return [str(Path.cwd()), *sorted(packed.code.own_files)]
