"""Writing a run's tables and cells to the store, with all that a report must say of them."""

import importlib.metadata
import platform
from collections import defaultdict
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import UTC, datetime

from pydantic import TypeAdapter

from mnar.bench.code.keys import key_of
from mnar.bench.execution.devices import hardware
from mnar.bench.execution.error_log import ErrorLog
from mnar.bench.fitting.held_out import HeldOut
from mnar.bench.fitting.request import Scorer
from mnar.bench.options import Options
from mnar.bench.planning.jobs import Job
from mnar.bench.planning.plan import Plan
from mnar.bench.planning.toolkits import needs_model
from mnar.bench.results.code_records import (
    component_record,
    digests,
    equal_rows_record,
    extra_row_record,
    shared_record,
    side_information_record,
)
from mnar.bench.results.dataset_summary import summarise
from mnar.bench.results.rescoring import score_stored_predictions
from mnar.bench.results.staleness import CurrentCode
from mnar.bench.store.database import Store
from mnar.bench.store.records import CellRecord, CodeRecord, ScorerRecord, SplitOutcome, TableRecord, table_key
from mnar.datasets.arrays import as_arrays
from mnar.methods.builtin.naive import MfOffset
from mnar.reports.naming import cell_in_words
from mnar.reports.schema import MetricInfo, Papers, PublishedFigure, RunInfo, Searched
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.metrics.base import Metric
from mnar.studies.metrics.probes import Probe
from mnar.studies.papers import claims, published_figures
from mnar.studies.protocols.splits import make_split
from mnar.studies.rows import is_reference
from mnar.studies.wording import protocol_in_words, settings_of, title_of


class Recorder:
    """Records a plan's tables at once, and each cell when its last split ends."""

    def __init__(self, store: Store, plan: Plan, options: Options, warn: Callable[[str], None]) -> None:
        self.failures: list[str] = []
        self._scorers: dict[str, list[Scorer]] = {}  # by the key of a table: all that its fits should have scores from
        self._store, self._plan, self._options, self._warn = store, plan, options, warn
        self._library = plan.toolkits.library
        self._shared = shared_record(plan.toolkits.shared)
        self._outcomes: dict[PlannedCell, list[SplitOutcome]] = defaultdict(list)

    def begin(self, device_type: str) -> None:
        plan, store = self._plan, self._store
        metrics = {table: self._metrics_of(table) for table in plan.tables}
        classes = [*self._library.plugin_classes(), *(type(each) for table in plan.tables for each in metrics[table])]
        code = [component_record(self._library, each) for each in dict.fromkeys(classes)]
        code += [record for table in plan.tables for cell in table.cells for record in self._code_of(table, cell)]
        store.put({record.name: record for record in code}.values())
        store.put([_run_info(self._options, device_type), TypeAdapter(Papers).validate_python(claims()), *plan.missing])
        for table, source in plan.sources.items():
            if source.kept_as and not store.has_arrays(source.kept_as):
                store.put_arrays(source.kept_as, as_arrays(table.dataset))
        store.put([self._table(table, metrics[table]) for table in plan.tables])
        store.put([self._cell(table, cell, []) for table in plan.tables for cell in table.cells], replace=False)

    def finish(self, job: Job) -> None:
        finished = []
        for table, cell in job.cells:
            outcomes = self._outcomes[cell]
            outcomes.append(self._with_test_rows(job.outcomes[cell], table, cell))
            if len(outcomes) == table.study.splits:
                finished.append(self._cell(table, cell, sorted(outcomes, key=lambda outcome: outcome.split)))
                if cause := finished[-1].cause:
                    self.failures.append(f"{describe(table, cell)}: {cause}")
        self._store.put(finished)

    def score_what_is_lacking(self, log: ErrorLog) -> None:
        """Only a metric that this run asked for can fail it."""
        asked = {(_key_of_table(table), metric.full_name) for table in self._plan.tables for metric in table.metrics}
        for fault in score_stored_predictions(self._store, self._scorers, log):
            if (fault.table, fault.metric) in asked:
                self.failures.append(fault.message)
            else:
                self._warn(fault.message)

    def _with_test_rows(self, outcome: SplitOutcome, table: PlannedTable, cell: PlannedCell) -> SplitOutcome:
        if outcome.cause or not self._store.has_arrays(outcome.finals[0]):
            return outcome
        dataset, spec = table.dataset, replace(cell.split_spec, split=outcome.split)
        key = key_of(dataset.digest, dataset.id_digest, asdict(spec), self._shared.digest)
        if not self._store.has_arrays(key):
            self._store.put_arrays(key, HeldOut.of(make_split(dataset, spec), dataset).as_arrays())
        return replace(outcome, test_rows=key)

    def _earlier_scorers(self, table: PlannedTable) -> list[ScorerRecord]:
        earlier = self._store.get(TableRecord, _key_of_table(table))
        return earlier.scorers if earlier else []

    def _metrics_of(self, table: PlannedTable) -> list[Metric]:
        """Those of this run, and those that earlier runs asked for, as far as this one knows them."""
        metrics = {metric.full_name: metric for metric in table.metrics}
        components = self._library.components
        for earlier in (scorer.metric for scorer in self._earlier_scorers(table)):
            if components.knows_metric(earlier.name) and not needs_model(components.metric(earlier.name), table):
                metrics.setdefault(earlier.name, components.metric(earlier.name))
        return list(metrics.values())

    def _scorer_records(self, table: PlannedTable, metrics: list[Metric]) -> list[ScorerRecord]:
        scorers = [self._plan.toolkits.scorer(metric, table) for metric in metrics]
        self._scorers[_key_of_table(table)] = scorers
        current = {
            scorer.key: ScorerRecord(
                key=scorer.key,
                metric=_info(metric, is_blind=metric.full_name in self._plan.blind[table]),
                code=digests(self._shared, component_record(self._library, type(metric))),
                command=self._options.command(),
            )
            for scorer, metric in zip(scorers, metrics, strict=True)
        }
        kept, code, components = [], CurrentCode(self._store), self._library.components
        for earlier in (each for each in self._earlier_scorers(table) if each.key not in current):
            name = earlier.metric.name
            if components.knows_metric(name) or not code.change_since(earlier.code):
                kept.append(earlier)
            else:
                self._warn(f"The scores of {name} are stale, and are left out until a run has its plugin again.")
        return [*kept, *current.values()]

    def _table(self, table: PlannedTable, metrics: list[Metric]) -> TableRecord:
        study, protocol = table.study, table.protocol
        shows_papers = study.published and self._plan.is_as_published(table)
        published = published_figures(table.dataset.name, protocol.name) if shows_papers else []
        return TableRecord(
            study=study.name,
            title=study.title or study.name,
            dataset=summarise(table.dataset),
            protocol=protocol.name,
            variant=table.variant,
            wording=protocol_in_words(table),
            columns=self._plan.columns_of(table),
            trials=study.trials,
            seeds=study.seeds,
            splits=study.splits,
            ablation=study.has_fixed_rows,
            improvement=study.improvement,
            published=TypeAdapter(list[PublishedFigure]).validate_python(published),
            changed_threshold=self._plan.changed_threshold(table),
            in_catalogue=table.tests_in_catalogue,
            selector=_info(table.selector, is_blind=False),
            settings=settings_of(table),
            ran_at=datetime.now(UTC).isoformat(),
            source=self._plan.sources[table],
            base_protocol=protocol.base,
            select_by=table.selector.full_name,
            conventions=protocol.conventions,
            scorers=self._scorer_records(table, metrics),
        )

    def _code_of(self, table: PlannedTable, cell: PlannedCell) -> list[CodeRecord]:
        searched_first = cell.backbone_alone.method if cell.backbone_alone else None
        classes = (cell.setup.method, cell.setup.backbone, type(table.selector), searched_first)
        records = [self._shared, *(component_record(self._library, each) for each in classes if each)]
        if cell.name in table.study.extra_rows:
            records.append(extra_row_record(table.study, cell.name))
        if table.study.equal_rows:
            records.append(equal_rows_record(table))
        return [*records, side_information_record(table.dataset)]

    def _cell(self, table: PlannedTable, cell: PlannedCell, outcomes: list[SplitOutcome]) -> CellRecord:
        method, backbone = cell.setup.method, cell.setup.backbone
        status = "failed" if any(outcome.cause for outcome in outcomes) else "done"
        return CellRecord(
            method=cell.name,
            backbone=cell.backbone,
            backbone_title=(vars(backbone).get("title") or backbone.name) if backbone else "",
            setting=cell.setting,
            data_setting=cell.data_setting,
            status=status if outcomes else "unfinished",
            summary=self._library.components.methods.summary(method.name),
            citation=str(method.citation),
            reference=is_reference(cell.name, method) or (method is MfOffset and cell.name == method.name),
            needs_sample=bool(method.needs_sample),
            reconstructed=bool(method.reconstructed),
            space={name: Searched(**asdict(searched)) for name, searched in cell.setup.space.items()},
            title=title_of(cell, table.study),
            table=_key_of_table(table),
            implements=method.name,
            split_spec=cell.split_spec,
            outcomes=outcomes,
            code=digests(*self._code_of(table, cell)),
            command=self._options.command(),
        )


def describe(table: PlannedTable, cell: PlannedCell) -> str:
    return cell_in_words(
        table.study.name, table.dataset.name, table.protocol.name, cell.name, cell.backbone, cell.setting
    )


def _key_of_table(table: PlannedTable) -> str:
    return table_key(table.study.name, table.dataset.name, table.protocol.name, table.variant)


def _info(metric: Metric, *, is_blind: bool) -> MetricInfo:
    if isinstance(metric, Probe):
        return MetricInfo(metric.name, metric.title, metric.direction, True, metric.yardstick_for)
    return MetricInfo(metric.full_name, metric.full_title, 0 if is_blind else metric.direction, is_blind=is_blind)


def _run_info(options: Options, device_type: str) -> RunInfo:
    versions = {"python": platform.python_version()}
    for library in ("mnar-bench", "torch", "numpy", "optuna", "scikit-learn"):
        versions[library] = importlib.metadata.version(library)
    on_cluster = options.scheduler and not options.debug
    return RunInfo(
        command=options.command(),
        date=datetime.now(UTC).date().isoformat(),
        hardware=f"a Dask cluster ({device_type})" if on_cluster else hardware(device_type),
        versions=versions,
    )
