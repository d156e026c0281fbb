"""The code of a run's fits, with a record of all that each piece rests on."""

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
from mnar.studies.splitters.base import Splitter, rows_in_words


def needs_model(metric: Metric, table: PlannedTable) -> bool:
    """Otherwise stored predictions can answer it."""
    return isinstance(metric, Probe) or metric.reads_top_lists or (table.ranks_catalogue and not metric.reads_places)


class RunCode:
    def __init__(self, loaded: LoadedCode, opened: Iterable[OpenedFiles] = ()) -> None:
        """`opened` is what earlier runs saw."""
        self.loaded = loaded
        self._opened = {each.key: each for each in opened}
        self._records: dict[type[Any], CodeRecord] = {}
        self._of_module = cache(_record_of_module)
        self._for_fits: Callable[..., FitCode] = cache(self._make_fit_code)

    @property
    def search(self) -> CodeRecord:
        return self._of_module("the search", "mnar.bench.planning.search")

    @property
    def scoring(self) -> CodeRecord:
        return self._of_module("the scoring", "mnar.bench.fitting.evaluate")

    def of_training(self, splitter: Splitter, *classes: type | None) -> tuple[CodeRecord, ...]:
        shared = self._of_module(SHARED_CODE, "mnar.bench.fitting.train")
        splitting = self._of_module(f"the splitter {type(splitter).__name__}", type(splitter).__module__)
        return shared, splitting, *(self.of_class(each) for each in classes if each)

    def of_class(self, component: type[Any]) -> CodeRecord:
        if component not in self._records:
            packed, registry, name = (
                self.loaded.packed(component),
                self.loaded.registry_of(component),
                vars(component)["name"],
            )
            seen = self._seen_by(packed)
            files = {path: digest_of_data(path) for path in seen.first_seen}
            changes = {path: digest for path, digest in files.items() if digest != seen.first_seen[path]}
            moved_to = None if seen.place == _place_of(packed) else _place_of(packed)
            called = f"{'your' if registry.is_replaced(name) else 'the'} {registry.kind} {name}"
            if issubclass(component, GivenScores):  # another dataset's may bear the same name
                called = f"the file of {name} ({packed.digest[:7]})"
            self._records[component] = CodeRecord(
                name=called,
                digest=key_of(packed.digest, changes, moved_to, seen.spoilt_runs),
                own_files=packed.watched_files,
                installed=packed.code.installed,
                libraries=packed.code.libraries,
                data_files={path: digest for path, digest in files.items() if digest},
            )
        return self._records[component]

    def learn(self, opened: dict[str, dict[str, str]] | None = None) -> list[CodeRecord | OpenedFiles]:
        """Hear which files a worker has seen each class read, or else this process. Returns what must be stored."""
        news: list[CodeRecord | OpenedFiles] = []
        for component, record in self._records.items():
            packed = self.loaded.packed(component)
            read = packed.opened if opened is None else opened.get(packed.digest, {})
            # A file that only a cluster's workers have cannot be checked from here.
            if unexpected := [
                path for path in read if record.data_files.get(path) != read[path] and Path(path).exists()
            ]:
                seen, changed = self._seen_by(packed), [path for path in unexpected if path in record.data_files]
                seen = replace(
                    seen,
                    first_seen={path: read[path] for path in unexpected} | seen.first_seen,
                    spoilt_runs=seen.spoilt_runs + bool(changed),
                )
                files = {path: "changed during the run" if path in changed else read[path] for path in unexpected}
                self._opened[seen.key] = seen
                self._records[component] = replace(record, data_files=record.data_files | files)
                news += [seen, self._records[component]]
        return news

    def scorer(self, metric: Metric, table: PlannedTable) -> Scorer:
        return Scorer(
            packed=self.loaded.packed(type(metric)),
            name=metric.full_name,
            cutoff=metric.cutoff,
            conventions=table.conventions_of(metric),
            needs_model=needs_model(metric, table),
            rests_on=(self.scoring, self.of_class(type(metric))),
        )

    def for_fits(self, setup: MethodSetup, tables: Sequence[PlannedTable]) -> FitCode:
        """For fits that these tables share, and so split and select alike."""
        return self._for_fits(setup.method, setup.backbone, *dict.fromkeys(tables))

    def _make_fit_code(self, method: type, backbone: type | None, *tables: PlannedTable) -> FitCode:
        first, scorers = tables[0], [self.scorer(metric, table) for table in tables for metric in table.metrics]
        return FitCode(
            method=self.loaded.packed(method),
            backbone=self.loaded.packed(backbone) if backbone else None,
            tuning_metric=self.scorer(first.tuning_metric, first),
            scorers=tuple({scorer.key: scorer for scorer in scorers}.values()),
            rests_on=self.of_training(first.identity.split.splitter, method, backbone, type(first.tuning_metric)),
        )

    def _seen_by(self, packed: PackedClass[Any]) -> OpenedFiles:
        return self._opened.get(packed.digest) or OpenedFiles(packed.digest, _place_of(packed), {})


def side_information_records(dataset: Dataset, *, features: bool, ids: bool) -> list[CodeRecord]:
    """Digests of a dataset's side information. A stored result is stale once a later run has other ones."""
    given = {"the table of propensities": dataset.propensity_digest, "the kind of test rows": rows_in_words(dataset)}
    given |= {"the table of features": dataset.feature_digest} if features else {}
    given |= {"the table of ids": dataset.id_digest} if ids else {}
    return [CodeRecord(f"{what} of {dataset.name} ({dataset.digest[:7]})", given[what]) for what in given]


def _record_of_module(name: str, module: str) -> CodeRecord:
    code = Code.of_modules(module)
    return CodeRecord(name, code.digest, installed=code.installed, libraries=code.libraries)


def _place_of(packed: PackedClass[Any]) -> list[str]:
    return [str(Path.cwd()), *sorted(packed.code.own_files)]
