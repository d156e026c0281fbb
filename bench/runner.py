"""A run from start to end: plan, fit what the store lacks, report."""

import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from mnar.bench.execution.local import LocalPool
from mnar.bench.execution.orchestrator import Orchestrator
from mnar.bench.execution.pool import Pool
from mnar.bench.execution.progress import RunProgress
from mnar.bench.options import Options
from mnar.bench.planning.jobs import Job, jobs_for
from mnar.bench.planning.plan import Plan, make_plan
from mnar.bench.results.dataset_summary import in_words, summarise
from mnar.bench.results.reading import write_report
from mnar.bench.results.recorder import RunNotes, describe
from mnar.bench.store.database import reading, writing
from mnar.datasets.errors import InputError
from mnar.reports.schema import PlannedTable
from mnar.studies.wording import protocol_in_words


def execute(options: Options) -> tuple[list[PlannedTable], list[str]]:
    """Returns all the tables of the output folder, and this run's failed cells with their causes."""
    started, out = time.monotonic(), Path(options.out).expanduser()
    plan = make_plan(options)
    _announce(plan)
    with closing(_pool(options)) as pool, (reading if options.dry_run else writing)(out) as store:
        jobs = jobs_for(plan.tables, pool.device_type)
        orchestrator = Orchestrator(jobs, store)
        _print_work(plan, jobs, orchestrator, each_cell=options.dry_run)
        if options.dry_run:
            return [], []
        notes = RunNotes(store, plan, options, pool.device_type)
        progress = RunProgress(orchestrator.fits_left)
        with progress.bar:
            orchestrator.run(pool, progress.count, notes.finish)
        workers = pool.size()
    results = write_report(out, shown={(table.study.name, table.dataset.name, table.variant) for table in plan.tables})
    print(
        f"Trained {progress.trained:,} fits in {time.monotonic() - started:,.1f} s; "
        f"fitting and scoring took {progress.worker_seconds:,.1f} s over {workers} worker(s)."
    )
    return results.tables, notes.failures


def _pool(options: Options) -> Pool:
    if options.scheduler is None:
        return LocalPool(options.device, options.jobs, options.time_limit)
    try:
        from mnar.bench.execution.cluster import ClusterPool
    except ImportError:
        raise InputError("--scheduler needs Dask: install mnar-bench with its extra 'cluster'.") from None
    return ClusterPool(options.scheduler, options.device, options.time_limit)


def _announce(plan: Plan) -> None:
    for dataset in dict.fromkeys(table.dataset for table in plan.tables):
        print(in_words(summarise(dataset)))
    for name, cause in {name: cause for _, name, cause in plan.missing}.items():
        print(f"Skipping {name}. {cause}")
    for table in plan.tables:
        print(f"{table.study.name} on {table.dataset.name}. {protocol_in_words(table)}")


def _print_work(plan: Plan, jobs: list[Job], orchestrator: Orchestrator, *, each_cell: bool) -> None:
    if each_cell:
        needed, stored = Counter[object](), Counter[object]()
        for job in jobs:
            for table, cell in job.cells:
                needed[cell] += job.trials + table.study.seeds
                stored[cell] += min(orchestrator.done[job], job.trials + table.study.seeds)
        for table in plan.tables:
            for cell in table.cells:
                print(f"  {describe(table, cell)}: {needed[cell]} fits, {stored[cell]} stored")
    cells, fits = sum(len(table.cells) for table in plan.tables), sum(job.size for job in jobs)
    left = orchestrator.fits_left()
    print(f"{cells:,} cells, {fits:,} fits: {orchestrator.done.total():,} stored, {left:,} to run.", flush=True)
