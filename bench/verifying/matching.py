"""Finding, for each row and split of a folder, the job that trains its final fits again."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from mnar.bench.execution.devices import gpus_in, hardware
from mnar.bench.options import A_DATAFRAME, FILES, RECORDED, Options
from mnar.bench.planning.jobs import Job, jobs_for
from mnar.bench.planning.plan import Plan, make_plan
from mnar.bench.planning.reusing import fault_of
from mnar.bench.planning.run_code import RunCode
from mnar.bench.planning.saved_csv import CellName
from mnar.bench.plugins.loading import LoadedCode
from mnar.bench.preflight import check_flags
from mnar.bench.recording.provenance import code_digests, data_name, device_type_of, plugin_digests
from mnar.bench.verifying.folder import Folder, ListedRun, RowSplit
from mnar.datasets.catalog import BUILT_IN, Catalog
from mnar.datasets.errors import InputError
from mnar.reports.naming import listed
from mnar.reports.schema import setting_in_words
from mnar.studies.cells import PlannedCell, PlannedTable


@dataclass(frozen=True)
class Finding:
    where: RowSplit
    cause: str
    is_fault: bool  # the folder contradicts itself. Otherwise something could not be checked


@dataclass(frozen=True, eq=False)
class Refit:
    where: RowSplit
    run: ListedRun
    plan: Plan
    code: RunCode
    job: Job  # of one cell, and with no search
    doubt: str  # what has changed since the run, and might explain other figures

    @property
    def table(self) -> PlannedTable:
        return self.job.cells[0][0]

    @property
    def cell(self) -> PlannedCell:
        return self.job.cells[0][1]

    @property
    def is_on_gpu(self) -> bool:
        return self.job.identity.first_fit.device_type == "cuda"


@dataclass(frozen=True)
class Replanning:
    plans: list[Plan]
    causes: dict[str, str]  # why a dataset has no plan, by its name; under "" if no name is known


def matched(folder: Folder, run: ListedRun, replanning: Replanning) -> Iterator[Refit | Finding]:
    """Yield a refit or a finding for each split of the run's rows, and for each row that it gives and no run lists."""
    rows, of_any_run = set(run.rows), {row for each in folder.runs for row in each.rows}
    unplanned = {where for where in folder.figures if where.row in rows}
    unlisted = []
    for plan in replanning.plans:
        code = RunCode(plan.code)
        for job in jobs_for(plan.tables, code, partial(device_type_of, run)):
            for table, cell in job.cells:
                if (where := RowSplit(_name_of(table, cell), job.split)).row in rows:
                    unplanned.discard(where)
                    alone = replace(job, cells=[(table, cell)], outcomes={}, followers=[], backbone_search=None)
                    yield _ready(folder, Refit(where, run, plan, code, alone, _doubt(run, alone)))
                elif where.row not in of_any_run and where not in folder.figures and _was_part_of(run, job, table):
                    unlisted.append(where)
    for where in sorted(unplanned):
        yield _why_unplanned(where, run, replanning)
    if not unplanned:  # otherwise these plans are not quite the run's, and may have rows that it never had
        yield from (missing_row(folder, where) for where in unlisted if folder.covers(where.row))


def missing_row(folder: Folder, where: RowSplit) -> Finding:
    """Judge a row and split that the run should have produced, and that results.csv lacks."""
    if any(search.chosen is None for at, search in folder.searches.items() if at.row == where.row):
        return Finding(where, "the search failed in the recorded run, so there are no scores", is_fault=False)
    cause = (
        "the recorded run should produce this row, but results.csv lacks it. "
        "The row was deleted, removed by 'bench forget', or never finished"
    )
    return Finding(where, cause, is_fault=True)


def _was_part_of(run: ListedRun, job: Job, table: PlannedTable) -> bool:
    """Whether the run had this job's data and classes. A later release, or another plugin, may add rows to its plan."""
    had_data = run.data.get(data_name(table)) == table.dataset.whole_digest
    return had_data and code_digests(job.code).keys() <= run.code.keys()


def nudged(refit: Refit, share: float) -> Refit:
    """With each parameter that is a real number changed by that share."""
    setup = refit.job.setup
    start = {name: value * (1 + share) if isinstance(value, float) else value for name, value in setup.start.items()}
    return replace(refit, job=replace(refit.job, setup=replace(setup, start=start), outcomes={}))


def _name_of(table: PlannedTable, cell: PlannedCell) -> CellName:
    return CellName(*table.name, cell.name, cell.backbone, setting_in_words(cell.data_values | cell.swept_values))


def _ready(folder: Folder, refit: Refit) -> Refit | Finding:
    """With the parameters that the folder says were chosen."""
    where, job, search = refit.where, refit.job, folder.searches.get(refit.where)
    if where not in folder.figures:
        return missing_row(folder, where)
    if (subset := refit.table.judged_on) not in {figure.subset for figure in folder.figures[where]}:
        return Finding(
            where,
            f"results.csv lacks this row's scores on the subset {subset}, by which the table is ranked",
            is_fault=True,
        )
    params: dict[str, Any] = {}
    if search and (fault := fault_of(search, job)):
        return Finding(where, refit.doubt or f"in trials.csv, {fault}", is_fault=not refit.doubt)
    if search and search.chosen is not None:
        params = search.trials[search.chosen]
    elif job.trials and where in folder.borrowed:
        params = folder.borrowed[where]
    elif job.trials:
        return Finding(where, "neither trials.csv nor borrowed.csv has the chosen parameters", is_fault=False)
    job.take(params, "the folder")
    return refit


def _doubt(run: ListedRun, job: Job) -> str:
    table = job.cells[0][0]
    if run.data.get(data_name(table)) != table.dataset.whole_digest:
        return f"the features, propensities or ids of {table.dataset.name} differ from those that the run used"
    if names := [name for name, digest in plugin_digests(job.code).items() if run.plugins.get(name) != digest]:
        return f"the plugin of {listed(names)} is not the one that the run used"
    if job.identity.first_fit.device_type == "cuda" and gpus_in(run.hardware) != gpus_in(hardware("cuda")):
        return "the run used another kind of GPU, which may draw other random numbers"
    if names := [name for name, digest in code_digests(job.code).items() if run.code.get(name) != digest]:
        return f"{names[0]} has changed since the run, which used mnar-bench {run.versions.get('mnar-bench')}"
    return ""


def _why_unplanned(where: RowSplit, run: ListedRun, replanning: Replanning) -> Finding:
    row = where.row
    tables = [(plan, table) for plan in replanning.plans for table in plan.tables if table.dataset.name == row.dataset]
    if any(_name_of(table, cell) == row for _, table in tables for cell in table.cells):
        return Finding(where, "the recorded run has no such split", is_fault=True)
    if not tables:
        cause = replanning.causes.get(row.dataset) or "; ".join(dict.fromkeys(replanning.causes.values()))
        if cause and run.plugins:
            cause += f" The run used the plugin of {listed(list(run.plugins))}"
        return Finding(where, cause or f"no dataset named {row.dataset} was found", is_fault=False)
    known = tables[0][0].code.components
    if all(table.dataset.whole_digest not in run.data.values() for _, table in tables):
        cause = f"your copy of {row.dataset} differs from the data that the run used"
    elif absent := [name for name in run.plugins if name not in (*known.methods, *known.backbones, *known.metrics)]:
        cause = (
            f"these rows may need the plugin of {listed(absent, 'or')}, which runs only if you pass it with --plugin"
        )
    elif row.method in dict(run.flags.get("scores", ())) and row.method not in known.methods:
        cause = f"the file of scores was not found. Give it with --scores {row.method}=FILE"
    else:
        cause = "the run's recorded suite and flags do not produce these rows with the plugins that you gave"
    return Finding(where, cause, is_fault=False)


def replan(run: ListedRun, datasets: Collection[str], given: Options, folder: Path, scratch: Path) -> Replanning:
    """Each dataset apart, so that one which is missing costs only its own rows."""
    plans, causes = [], dict[str, str]()
    try:
        options = _options_of(run, given, folder, scratch)
    except InputError as error:
        return Replanning([], {"": str(error)})
    for name, part in _by_dataset(options):
        if name in BUILT_IN and name not in datasets:  # it might be downloaded for nothing
            continue
        try:
            check_flags(part)
            plans.append(make_plan(part))
            causes |= {each.dataset: each.cause for each in plans[-1].missing}
        except InputError as error:
            causes[name] = str(error)
    return Replanning(plans, causes)


def _options_of(run: ListedRun, given: Options, folder: Path, scratch: Path) -> Options:
    """Only the flags of `RECORDED` are read from the folder, and none of those can name code."""
    try:
        recorded = TypeAdapter(Options).validate_python({key: run.flags[key] for key in RECORDED if key in run.flags})
    except ValidationError:
        raise InputError("the flags in runs.json are not in the format that a run writes") from None
    suite = scratch / "suite.toml"
    suite.write_text(run.suite, encoding="utf-8")
    places = folder, Catalog.at(given.data_dir).folder
    scores = {name: _found(file, places) for name, file in recorded.scores} | dict(given.scores)
    options = replace(
        recorded,
        **{name: _data_file(name, recorded, given, places) for name in FILES},
        suite=suite,
        datasets=[_dataset(name, folder) for name in recorded.datasets],
        scores=[(name, scores[name]) for name, _ in recorded.scores if scores[name] is not None],
        plugins=given.plugins,
        data_dir=given.data_dir,
        offline=given.offline,
    )
    return _without_absent_plugins(options)


def _without_absent_plugins(options: Options) -> Options:
    """The other rows can be checked without them."""
    known = LoadedCode(options.plugins).components
    methods = {*known.methods, *dict(options.scores)}
    return replace(
        options,
        methods=[name for name in options.methods if name in methods],
        backbones=[name for name in options.backbones if name in known.backbones],
        metrics=[name for name in options.metrics if known.knows_metric(name)],
        baseline=options.baseline if options.baseline in methods else None,
    )


def _data_file(name: str, recorded: Options, given: Options, places: tuple[Path, ...]) -> Any:
    typed, stated = getattr(recorded, name), getattr(given, name)
    if typed is None or stated is not None:
        return None if typed is None else stated
    if file := _found(typed, places):
        return file
    raise InputError(f"the run read {typed}, which was not found. Give it with --{name.replace('_', '-')}")


def _found(typed: object, places: tuple[Path, ...]) -> Path | None:
    """Beside the results, where the run had it, or in the data folder."""
    path = Path(str(typed)).expanduser()
    files = (places[0] / path.name, path, *(place / path.name for place in places[1:]))
    return None if typed == A_DATAFRAME else next((file for file in files if file.is_file()), None)


def _dataset(typed: str, folder: Path) -> str:
    """A dataset's folder may lie beside the results, or else in the data folder."""
    name = Path(typed).name
    described = (each for each in (folder / name, Path(typed)) if (each / "dataset.toml").is_file())
    return str(next(described, name))


def _by_dataset(options: Options) -> Iterator[tuple[str, Options]]:
    if options.has_own_data or not options.datasets:
        yield "", options
    else:
        yield from ((Path(name).name, replace(options, datasets=[name])) for name in options.datasets)
