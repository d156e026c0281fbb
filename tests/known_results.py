"""Stored results whose truth is known."""

import zlib

import numpy as np

from mnar.bench.recording.dataset_summary import summarise_dataset
from mnar.datasets.sources.simulator import simulate
from mnar.reports.results import FitSummary, ResultCell, ResultTable, SplitRun, Staleness
from mnar.reports.schema import MetricInfo, PublishedScore
from mnar.reports.score import ByUser, Score
from mnar.studies import method_specs

USERS = np.random.default_rng(0).normal(0, 0.1, 200)
METRICS = {"ndcg@5": MetricInfo("ndcg@5", "NDCG@5", 1), "mse": MetricInfo("mse", "MSE", -1)}
ROLES = {method.name: role for method, role in method_specs.ROLES.items()}
EDITED = Staleness("its code has changed", "bench run")


def cell(method, mean, setting="", noise=None, stale=None):
    """Both its NDCG and its MSE average exactly `mean`."""
    rng = np.random.default_rng(zlib.crc32((noise or method + setting).encode()))
    values = USERS + rng.normal(0, 0.05, (3, 200))
    values += mean - values.mean()
    scores = [{"all": Score(each.mean(), ByUser(np.arange(200), each, np.ones(200)).packed())} for each in values]
    fits = [FitSummary("ok", {}, seed, 0, [], 1, dict.fromkeys(METRICS, each)) for seed, each in enumerate(scores)]
    data_values = {name: float(value) for name, value in (each.split("=") for each in setting.split())}
    return ResultCell(
        method=method, backbone="none" if method == "bias" else "mf", backbone_title="MF", swept_values={},
        data_values=data_values, status="done", summary="", citation="", needs_sample=False,
        role=ROLES.get(method, "method"), reconstructed=False, space={}, stale=stale,
        splits=[SplitRun(split, [], None, [fit]) for split, fit in enumerate(fits)],
    )  # fmt: skip


def table(*cells, published=()):
    return ResultTable(
        study="s", title="S", dataset=summarise_dataset(simulate(9, 9, 30, 30).dataset), protocol="rating", variant="v",
        base_protocol="rating", wording="", columns=list(METRICS), trials=1, seeds=1, splits=3, ablation=False,
        improvement="new", published=[PublishedScore("", name, "mf", "ndcg@5", value) for name, value in published],
        metrics=METRICS, cells=list(cells), not_run={}, comparable_with=("P",),
    )  # fmt: skip
