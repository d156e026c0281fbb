"""What the store keeps beside the fits, so that a report needs no plugin, no data and no torch."""

import importlib.metadata
import os
import platform
from collections import defaultdict
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import torch

from mnar.bench.execution.pool import key_of
from mnar.bench.options import Options
from mnar.bench.planning.jobs import Job
from mnar.bench.planning.plan import Plan
from mnar.bench.plugins.loading import REFERENCES, summary_of
from mnar.bench.results.dataset_summary import summarise
from mnar.bench.store.database import Note, Store
from mnar.studies.cells import PlannedCell, PlannedTable
from mnar.studies.papers import claims, published_figures
from mnar.studies.wording import protocol_in_words

_USUAL_METRICS = {"binary": ("ndcg@5", "precision@5", "recall@5"), "rating": ("mse", "mae", "ndcg@5")}


class RunNotes:
    """Notes a plan's tables at once, and each cell when its last split ends."""

    def __init__(self, store: Store, plan: Plan, options: Options, device_type: str) -> None:
        self._store = store
        self._outcomes: dict[PlannedCell, list[Note]] = defaultdict(list)
        self.failures: list[str] = []
        run = _run_note(options, device_type)
        store.put_notes("run", [(run["command"], run)])
        store.put_notes("claims", [("papers", claims())])
        store.put_notes("table", [(_table_key(table), _table_note(table, plan)) for table in plan.tables])
        for study, dataset, cause in plan.missing:
            note = {"study": study.name, "title": study.title, "dataset": dataset, "cause": cause}
            store.put_notes("missing", [(key_of(study.name, dataset), note)])
        unfinished = [_cell_note(table, cell, "unfinished", []) for table in plan.tables for cell in table.cells]
        store.put_notes("cell", unfinished, replace=False)

    def finish(self, job: Job) -> None:
        notes = []
        for table, cell in job.cells:
            outcomes = self._outcomes[cell]
            outcomes.append(job.outcomes[cell])
            if len(outcomes) == table.study.splits:
                outcomes.sort(key=lambda outcome: outcome["split"])
                cause = next((outcome["cause"] for outcome in outcomes if outcome["cause"]), "")
                notes.append(_cell_note(table, cell, "failed" if cause else "done", outcomes))
                self.failures += [f"{describe(table, cell)}: {cause}"] * bool(cause)
        self._store.put_notes("cell", notes)


def describe(table: PlannedTable, cell: PlannedCell) -> str:
    backbone = "" if cell.backbone == "none" else cell.backbone
    return " ".join(
        filter(None, (table.study.name, table.dataset.name, table.protocol, cell.name, backbone, cell.setting))
    )


def hardware(device_type: str = "cpu") -> str:
    processor, info = platform.processor() or platform.machine(), Path("/proc/cpuinfo")
    if info.is_file():
        models = [line for line in info.read_text(encoding="utf-8").splitlines() if line.startswith("model name")]
        processor = models[0].partition(":")[2].strip() if models else processor
    gpus = [torch.cuda.get_device_name(at) for at in range(torch.cuda.device_count())] if device_type == "cuda" else []
    return ", ".join([processor, f"{os.cpu_count()} cores", platform.system(), *gpus])


def _table_key(table: PlannedTable) -> str:
    return key_of(table.study.name, table.dataset.name, table.protocol, table.variant)


def _table_note(table: PlannedTable, plan: Plan) -> Note:
    study = table.study
    return {
        "key": _table_key(table),
        "study": study.name,
        "title": study.title,
        "dataset": summarise(table.dataset),
        "source": plan.sources[table.dataset],
        "protocol": table.protocol,
        "variant": table.variant,
        "wording": protocol_in_words(table),
        "metrics": study.metrics or _USUAL_METRICS[table.protocol],
        "trials": study.trials,
        "seeds": study.seeds,
        "splits": study.splits,
        "ablation": study.keep_methods,
        "improvement": study.improvement,
        "published": published_figures(table) if study.published and plan.is_official(table.dataset) else [],
    }


def _cell_note(table: PlannedTable, cell: PlannedCell, status: str, outcomes: list[Note]) -> tuple[str, Note]:
    method = cell.recipe.method
    return key_of(_table_key(table), cell.name, cell.backbone, cell.setting), {
        "table": _table_key(table),
        "method": cell.name,
        "backbone": cell.backbone,
        "setting": cell.setting,
        "data_setting": cell.data_setting,
        "status": status,
        "splits": outcomes,
        "implements": method.name,
        "summary": summary_of(method),
        "citation": str(method.citation),
        "reference": cell.name in REFERENCES,
        "needs_sample": bool(method.needs_sample),
        "reconstructed": bool(method.reconstructed),
        "space": {name: asdict(searched) for name, searched in cell.recipe.space.items()},
        "view": asdict(cell.view),
    }


def _run_note(options: Options, device_type: str) -> Note:
    libraries = ("mnar-bench", "torch", "numpy", "optuna", "scikit-learn")
    return {
        "command": options.command(),
        "date": datetime.now(UTC).date().isoformat(),
        "hardware": f"a Dask cluster ({device_type})" if options.scheduler else hardware(device_type),
        "versions": {"python": platform.python_version()}
        | {name: importlib.metadata.version(name) for name in libraries},
    }
