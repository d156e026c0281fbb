"""What a run says of itself, so that `bench verify` can repeat it elsewhere."""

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
    on_cluster, codes = options.scheduler and not options.debug, dict.fromkeys(job.code for job in jobs)
    return RunInfo(
        command=options.command(),
        date=datetime.now(UTC).date().isoformat(),
        hardware=f"a Dask cluster ({device_type})" if on_cluster else hardware(device_type),
        versions={"python": platform.python_version()}
        | {each: importlib.metadata.version(each) for each in _LIBRARIES},
        flags=options.flags(),
        suite=plan.suite.text,
        suite_file="" if plan.suite.is_built_in else plan.suite.file_name,
        data={data_name(table): table.dataset.whole_digest for table in plan.tables},
        plugins={name: digest for code in codes for name, digest in plugin_digests(code).items()},
        code={name: digest for code in codes for name, digest in code_digests(code).items()},
    )


def device_type_of(run: RunInfo, table: PlannedTable) -> str:
    """The kind of device on which a recorded run trained a table, from the hardware and the command that it names."""
    had_gpus = bool(gpus_in(run.hardware)) or run.hardware.endswith("(cuda)")
    return "cuda" if "--device cuda" in run.command or (had_gpus and wants_gpu(table, "auto")) else "cpu"


def data_name(table: PlannedTable) -> str:
    """A protocol may label a dataset in its own way."""
    return f"{table.dataset.name}, {table.protocol.name}"


def plugin_digests(code: FitCode) -> dict[str, str]:
    """Of the user's own classes, by their names."""
    return {each.load().name: each.own_digest for each in code.classes if each.own_digest}


def code_digests(code: FitCode) -> dict[str, str]:
    """Of our own source, piece by piece. Unlike a store's digests, they do not change with a library's version."""
    records = (*code.rests_on, *code.tuning_metric.rests_on)
    return {record.name: key_of(record.installed) for record in records}
