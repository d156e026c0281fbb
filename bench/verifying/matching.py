"""Finding, for each row and split of a folder, the job that trains its final fits again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from mnar.bench.execution.devices import gpus_in, hardware
from mnar.bench.planning.borrowing import fault_of
from mnar.bench.planning.jobs import Job, jobs_for
from mnar.bench.planning.plan import Plan
from mnar.bench.planning.run_code import RunCode
from mnar.bench.planning.saved_csv import CellName
from mnar.bench.provenance import code_digests, data_name, device_type_of, plugin_digests
from mnar.bench.verifying.folder import Folder, ListedRun, RowSplit
from mnar.bench.verifying.replanning import Replanning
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
        return Finding(where, "its search failed in the run, so it has no scores", is_fault=False)
    cause = "its run gives this row, but results.csv lacks it. It was cut out, forgotten or never finished"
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
        return Finding(where, f"results.csv lacks its subset {subset}, by which its table ranks", is_fault=True)
    params: dict[str, Any] = {}
    if search and (fault := fault_of(search, job)):
        return Finding(where, refit.doubt or f"in trials.csv, {fault.replace(' there', '')}", is_fault=not refit.doubt)
    if search and search.chosen is not None:
        params = search.trials[search.chosen]
    elif job.trials and where in folder.borrowed:
        params = folder.borrowed[where]
    elif job.trials:
        return Finding(where, "neither trials.csv nor borrowed.csv has its parameters", is_fault=False)
    job.take(params, "the folder")
    return refit


def _doubt(run: ListedRun, job: Job) -> str:
    table = job.cells[0][0]
    if run.data.get(data_name(table)) != table.dataset.whole_digest:
        return f"the features, propensities or ids of {table.dataset.name} are not the run's"
    if names := [name for name, digest in plugin_digests(job.code).items() if run.plugins.get(name) != digest]:
        return f"the plugin of {listed(names)} is not the one that the run had"
    if job.identity.first_fit.device_type == "cuda" and gpus_in(run.hardware) != gpus_in(hardware("cuda")):
        return "the run had another kind of GPU, which may draw other random numbers"
    if names := [name for name, digest in code_digests(job.code).items() if run.code.get(name) != digest]:
        return f"{names[0]} is not that of the run, which had mnar-bench {run.versions.get('mnar-bench')}"
    return ""


def _why_unplanned(where: RowSplit, run: ListedRun, replanning: Replanning) -> Finding:
    row = where.row
    tables = [(plan, table) for plan in replanning.plans for table in plan.tables if table.dataset.name == row.dataset]
    if any(_name_of(table, cell) == row for _, table in tables for cell in table.cells):
        return Finding(where, "its run has no such split", is_fault=True)
    if not tables:
        cause = replanning.causes.get(row.dataset) or "; ".join(dict.fromkeys(replanning.causes.values()))
        if cause and run.plugins:
            cause += f" Its run had the plugin of {listed(list(run.plugins))}"
        return Finding(where, cause or f"no data that are named {row.dataset} are here", is_fault=False)
    known = tables[0][0].code.components
    if all(table.dataset.whole_digest not in run.data.values() for _, table in tables):
        cause = f"the data of {row.dataset} here are not those that the run had"
    elif absent := [name for name in run.plugins if name not in (*known.methods, *known.backbones, *known.metrics)]:
        cause = f"it may need the plugin of {listed(absent, 'or')}, which runs only if you pass it with --plugin"
    elif row.method in dict(run.flags.get("scores", ())) and row.method not in known.methods:
        cause = f"its file of scores is not here: give it with --scores {row.method}=FILE"
    else:
        cause = "its run's suite and flags do not give that row with these plugins"
    return Finding(where, cause, is_fault=False)
