"""Finds, for each row and split of a folder, the job that trains its final fits again.

`replan` plans a recorded run again on this machine, and `match_rows` pairs the folder's rows with that plan's jobs.
"""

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
from mnar.bench.planning.reusing import why_untrusted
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
    """The reason why a method's result on one split cannot be retrained, and whether the results folder is at fault."""

    where: RowSplit
    cause: str
    is_fault: bool  # true if the folder contradicts itself, and false if this merely could not be checked


@dataclass(frozen=True, eq=False)
class Refit:
    """A method's claimed result on one split, with the job that retrains it for verification."""

    where: RowSplit
    run: ListedRun
    plan: Plan
    code: RunCode
    job: Job  # it has one cell, and takes the folder's parameters in place of a search
    change_since_run: str  # in words, a change that might explain different scores. Empty if there is none

    @property
    def table(self) -> PlannedTable:
        """The planned results table that the retrained method belongs to."""
        return self.job.cells[0][0]

    @property
    def cell(self) -> PlannedCell:
        """The planned method, with its backbone and setting, that this job retrains."""
        return self.job.cells[0][1]

    @property
    def is_on_gpu(self) -> bool:
        """Whether the run trained this result on a GPU, so that retraining needs one too."""
        return self.job.identity.first_fit.device_type == "cuda"


@dataclass(frozen=True)
class Replanning:
    """The plans that repeat a recorded run on this machine, and why any of its datasets could not be planned."""

    plans: list[Plan]
    causes: dict[str, str]  # why a dataset has no plan, by its name; under "" if no name is known


def replan(
    run: ListedRun, datasets: Collection[str], users_options: Options, folder: Path, scratch: Path
) -> Replanning:
    """Rebuild a recorded run's plans on this machine, from its flags and suite and the caller's files and plugins.

    Each dataset is planned apart, so that a missing one costs only its own rows.
    """
    plans = []
    causes: dict[str, str] = {}
    try:
        options = _options_to_repeat(run, users_options, folder, scratch)
    except InputError as error:
        return Replanning([], {"": str(error)})
    for name, dataset_options in _by_dataset(options):
        if name in BUILT_IN and name not in datasets:  # planning it might download it for nothing
            continue
        try:
            check_flags(dataset_options)
            plans.append(make_plan(dataset_options))
            causes |= {missing.dataset: missing.cause for missing in plans[-1].missing}
        except InputError as error:
            causes[name] = str(error)
    return Replanning(plans, causes)


def match_rows(folder: Folder, run: ListedRun, replanning: Replanning) -> Iterator[Refit | Finding]:
    """Yield for each of the run's results, split by split, the job that retrains it or the reason why none can.

    A row that the run should have produced, but that no run lists and results.csv lacks, gets a finding too.
    """
    rows = set(run.rows)
    rows_of_any_run = {row for other in folder.runs for row in other.rows}
    unplanned = {where for where in folder.scores if where.row in rows}
    unlisted = []
    for plan in replanning.plans:
        code = RunCode(plan.code)
        for job in jobs_for(plan.tables, code, partial(device_type_of, run)):
            for table, cell in job.cells:
                where = RowSplit(_csv_name_of(table, cell), job.split)
                if where.row in rows:
                    unplanned.discard(where)
                    one_cell = replace(job, cells=[(table, cell)], outcomes={}, followers=[], backbone_search=None)
                    refit = Refit(where, run, plan, code, one_cell, _change_since_run(run, one_cell))
                    yield _with_chosen_params(folder, refit)
                elif where.row not in rows_of_any_run and where not in folder.scores and _was_part_of(run, job, table):
                    unlisted.append(where)
    for where in sorted(unplanned):
        yield _why_unplanned(where, run, replanning)
    if not unplanned:  # otherwise these plans are not quite the run's, and may have rows that it never had
        yield from (missing_row(folder, where) for where in unlisted if folder.covers(where.row))


def missing_row(folder: Folder, where: RowSplit) -> Finding:
    """Report a method's result on a split as missing from results.csv: a fault, unless its parameter search failed."""
    if any(search.chosen is None for searched, search in folder.searches.items() if searched.row == where.row):
        return Finding(where, "the search failed in the recorded run, so there are no scores", is_fault=False)
    cause = (
        "the recorded run should produce this row, but results.csv lacks it. "
        "The row was deleted, removed by 'bench forget', or never finished"
    )
    return Finding(where, cause, is_fault=True)


def _was_part_of(run: ListedRun, job: Job, table: PlannedTable) -> bool:
    """Whether the recorded run had this job's dataset and classes, and so should have produced its result.

    A later release, or another plugin, may add rows to the run's plan.
    """
    had_data = run.data.get(data_name(table)) == table.dataset.whole_digest
    return had_data and code_digests(job.code).keys() <= run.code.keys()


def nudged(refit: Refit, share: float) -> Refit:
    """Return a copy of a retraining job with each float hyperparameter multiplied by `1 + share`."""
    reused = [
        {name: value * (1 + share) if isinstance(value, float) else value for name, value in params.items()}
        for params in refit.job.reused
    ]
    return replace(refit, job=replace(refit.job, reused=reused, outcomes={}))


def _csv_name_of(table: PlannedTable, cell: PlannedCell) -> CellName:
    """Return the values that identify a planned method's result in the CSV files: its table, method and setting."""
    return CellName(*table.name, cell.name, cell.backbone, setting_in_words(cell.data_values | cell.swept_values))


def _with_chosen_params(folder: Folder, refit: Refit) -> Refit | Finding:
    """Give a retraining job the hyperparameters that the results folder says were chosen, and return it.

    Return a finding instead if the folder lacks the row's scores or parameters, or its search cannot be trusted.
    """
    where, job = refit.where, refit.job
    search = folder.searches.get(where)
    if where not in folder.scores:
        return missing_row(folder, where)
    subset = refit.table.judged_on
    if subset not in {key.subset for key in folder.scores[where]}:
        return Finding(
            where,
            f"results.csv lacks this row's scores on the subset {subset}, by which the table is ranked",
            is_fault=True,
        )
    best_first: list[dict[str, Any]] = [{}]  # a method without a search keeps its defaults
    fault = why_untrusted(search, job) if search else ""
    if fault:
        return Finding(where, refit.change_since_run or f"in trials.csv, {fault}", is_fault=not refit.change_since_run)
    if search and search.chosen is not None:
        best_first = search.best_first()
    elif job.trials and where in folder.reused_params:
        best_first = folder.reused_params[where]
    elif job.trials:
        return Finding(where, "neither trials.csv nor borrowed.csv has the chosen parameters", is_fault=False)
    job.skip_search(best_first, "the folder")
    return refit


def _change_since_run(run: ListedRun, job: Job) -> str:
    """Return in words how the job's data, plugins, GPU or code differ from the run's, or "" if none does."""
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
    """Explain why planning the recorded run again gave no job for this method's result on this split."""
    row = where.row
    tables = [(plan, table) for plan in replanning.plans for table in plan.tables if table.dataset.name == row.dataset]
    if any(_csv_name_of(table, cell) == row for _, table in tables for cell in table.cells):
        return Finding(where, "the recorded run has no such split", is_fault=True)
    if not tables:
        cause = replanning.causes.get(row.dataset) or "; ".join(dict.fromkeys(replanning.causes.values()))
        if cause and run.plugins:
            cause += f" The run used the plugin of {listed(list(run.plugins))}"
        return Finding(where, cause or f"no dataset named {row.dataset} was found", is_fault=False)
    first_plan, _ = tables[0]
    components = first_plan.code.components
    loaded_names = {*components.methods, *components.backbones, *components.metrics}
    absent = [name for name in run.plugins if name not in loaded_names]
    if all(table.dataset.whole_digest not in run.data.values() for _, table in tables):
        cause = f"your copy of {row.dataset} differs from the data that the run used"
    elif absent:
        cause = (
            f"these rows may need the plugin of {listed(absent, 'or')}, which runs only if you pass it with --plugin"
        )
    elif row.method in dict(run.flags.get("scores", ())) and row.method not in components.methods:
        cause = f"the file of scores was not found. Give it with --scores {row.method}=FILE"
    else:
        cause = "the run's recorded suite and flags do not produce these rows with the plugins that you gave"
    return Finding(where, cause, is_fault=False)


def _options_to_repeat(run: ListedRun, users_options: Options, folder: Path, scratch: Path) -> Options:
    """Return the options that repeat a recorded run here, with its files found on this machine.

    Only the flags in `RECORDED` are read from the folder, and none of those can name code.
    """
    try:
        recorded = TypeAdapter(Options).validate_python({key: run.flags[key] for key in RECORDED if key in run.flags})
    except ValidationError:
        raise InputError("the flags in runs.json are not in the format that a run writes") from None
    suite = scratch / "suite.toml"
    suite.write_text(run.suite, encoding="utf-8")
    places = folder, Catalog.at(users_options.data_dir).folder
    score_files = {name: _find_file(file, places) for name, file in recorded.scores} | dict(users_options.scores)
    options = replace(
        recorded,
        **{name: _data_file(name, recorded, users_options, places) for name in FILES},
        suite=suite,
        datasets=[_locate_dataset(name, folder) for name in recorded.datasets],
        scores=[(name, score_files[name]) for name, _ in recorded.scores if score_files[name] is not None],
        plugins=users_options.plugins,
        data_dir=users_options.data_dir,
        offline=users_options.offline,
    )
    return _without_absent_plugins(options)


def _without_absent_plugins(options: Options) -> Options:
    """Drop the methods, backbones and metrics whose plugins were not given, so that the rest can still be verified."""
    known = LoadedCode(options.plugins).components
    methods = {*known.methods, *dict(options.scores)}
    return replace(
        options,
        methods=[name for name in options.methods if name in methods],
        backbones=[name for name in options.backbones if name in known.backbones],
        metrics=[name for name in options.metrics if known.knows_metric(name)],
        baseline=options.baseline if options.baseline in methods else None,
    )


def _data_file(name: str, recorded: Options, users_options: Options, places: tuple[Path, ...]) -> Any:
    """Return the data file for the option `name`, such as "train": the one that the caller gave, or else the run's.

    Return None if the run had none. Refuse if the run's file is needed and is not found.
    """
    recorded_file = getattr(recorded, name)
    users_file = getattr(users_options, name)
    if recorded_file is None:
        return None
    if users_file is not None:
        return users_file
    if file := _find_file(recorded_file, places):
        return file
    raise InputError(f"the run read {recorded_file}, which was not found. Give it with --{name.replace('_', '-')}")


def _find_file(recorded: object, places: tuple[Path, ...]) -> Path | None:
    """Look for a file that the run read: beside the results, at its recorded path, and then in the data folder.

    `places` are the results folder and the data folder. Return None if it is nowhere, or was a DataFrame.
    """
    if recorded == A_DATAFRAME:
        return None
    path = Path(str(recorded)).expanduser()
    files = (places[0] / path.name, path, *(place / path.name for place in places[1:]))
    return next((file for file in files if file.is_file()), None)


def _locate_dataset(recorded: str, folder: Path) -> str:
    """Find the folder of a dataset that the run used, or return its bare name to be looked up in the catalog.

    The folder is sought beside the results, and then at its recorded path.
    """
    name = Path(recorded).name
    for place in (folder / name, Path(recorded)):
        if (place / "dataset.toml").is_file():
            return str(place)
    return name


def _by_dataset(options: Options) -> Iterator[tuple[str, Options]]:
    """Yield each dataset's name with a copy of the options that names only that dataset.

    Options that give the user's own files, or that name no dataset, are yielded whole under the name "".
    """
    if options.has_own_data or not options.datasets:
        yield "", options
    else:
        yield from ((Path(name).name, replace(options, datasets=[name])) for name in options.datasets)
