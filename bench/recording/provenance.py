"""Collects a run's command, hardware, versions and digests, so that `bench verify` can repeat it elsewhere."""

import importlib.metadata
import platform
from datetime import UTC, datetime

from mnar.bench.execution.devices import gpus_in, hardware, wants_gpu
from mnar.bench.fitting.request import FitCode
from mnar.bench.options import Options
from mnar.bench.planning.jobs import Job
from mnar.bench.planning.plan import Plan
from mnar.reports.schema import RunInfo
from mnar.studies.cells import PlannedTable
from mnar.studies.identity import key_of

_LIBRARIES = ("mnar-bench", "torch", "numpy", "scipy", "optuna", "scikit-learn")


def run_info(options: Options, plan: Plan, jobs: list[Job], device_type: str) -> RunInfo:
    """Return the record of a run: its command, hardware and versions, and digests of its data and code."""
    on_cluster = bool(options.scheduler) and not options.debug
    codes = dict.fromkeys(job.code for job in jobs)
    return RunInfo(
        command=options.command(),
        date=datetime.now(UTC).date().isoformat(),
        hardware=f"a Dask cluster ({device_type})" if on_cluster else hardware(device_type),
        versions={"python": platform.python_version()}
        | {library: importlib.metadata.version(library) for library in _LIBRARIES},
        flags=options.flags(),
        suite=plan.suite.text,
        suite_file="" if plan.suite.is_built_in else plan.suite.file_name,
        data={data_name(table): table.dataset.whole_digest for table in plan.tables},
        plugins={name: digest for code in codes for name, digest in plugin_digests(code).items()},
        code={name: digest for code in codes for name, digest in code_digests(code).items()},
    )


def device_type_of(run: RunInfo, table: PlannedTable) -> str:
    """Infer whether a recorded run trained a results table on "cuda" or "cpu", from its hardware and its command."""
    had_gpus = bool(gpus_in(run.hardware)) or run.hardware.endswith("(cuda)")
    return "cuda" if "--device cuda" in run.command or (had_gpus and wants_gpu(table, "auto")) else "cpu"


def data_name(table: PlannedTable) -> str:
    """Return "<dataset>, <protocol>", the name under which a run records the digest of a results table's data.

    It is the key in `RunInfo.data`, and names the protocol since each may label the data differently.
    """
    return f"{table.dataset.name}, {table.protocol.name}"


def plugin_digests(code: FitCode) -> dict[str, str]:
    """Return the digest of each of the user's own classes in `code`, by its name."""
    return {packed.load().name: packed.own_digest for packed in code.classes if packed.own_digest}


def code_digests(code: FitCode) -> dict[str, str]:
    """Return a digest of each part of mnar-bench's source that training depends on, by the part's name.

    Unlike a store's digests, these do not change with a library's version.
    """
    records = (*code.depends_on, *code.tuning_metric.depends_on)
    return {record.name: key_of(record.installed) for record in records}
