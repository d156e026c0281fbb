"""What a report is made from."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
PER_USER = ("rows", "ndcg@5", "precision@5", "recall@5", "mse", "mae")  # as store format 1 lays them out


@dataclass(frozen=True)
class FitSummary:
    status: str
    params: dict[str, Any]
    seed: int
    cause: str
    score: float | None
    curve: list[float]
    seconds: float
    metrics: dict[str, dict[str, float]]
    per_user: bytes

    def by_user(self, subset: str, metric: str) -> NDArray[np.float32]:
        values = np.frombuffer(zlib.decompress(self.per_user), "<f4").reshape(len(self.metrics), len(PER_USER), -1)
        row: NDArray[np.float32] = values[list(self.metrics).index(subset), PER_USER.index(metric)]
        return row


@dataclass(frozen=True)
class SplitRun:
    split: int
    trials: list[FitSummary]
    chosen: int | None
    finals: list[FitSummary]


@dataclass(frozen=True, eq=False)
class ResultCell:
    method: str
    backbone: str
    setting: str
    data_setting: str  # the part that changes the data: cells are ranked only against those that share it
    status: str  # done, failed or unfinished
    cause: str
    splits: list[SplitRun]
    summary: str
    citation: str
    reference: bool
    needs_sample: bool
    reconstructed: bool
    space: dict[str, dict[str, Any]]

    @property
    def finals(self) -> list[FitSummary]:
        return [fit for run in self.splits for fit in run.finals] if self.status == "done" else []

    @property
    def swept(self) -> str:
        """The rest of the setting: a parameter that was set after tuning."""
        return self.setting.removeprefix(self.data_setting).strip()

    def values(self, subset: str, metric: str) -> Floats:
        """One for each final fit, or none unless every fit has one."""
        found = [fit.metrics.get(subset, {}).get(metric) for fit in self.finals]
        return np.array([] if None in found else found, dtype=np.float64)


@dataclass(frozen=True, eq=False)
class ResultTable:
    study: str
    title: str
    dataset: dict[str, Any]
    protocol: str
    variant: str
    wording: str
    metrics: list[str]
    trials: int
    seeds: int
    splits: int
    ablation: bool
    improvement: str
    published: list[dict[str, Any]]
    cells: list[ResultCell]
    not_run: dict[str, str]  # the study's datasets that could not be had, with how to get each
    has_namesake: bool = False  # the report holds another variant of the same study, dataset and protocol

    @property
    def data_settings(self) -> list[str]:
        return list(dict.fromkeys(cell.data_setting for cell in self.cells))

    @property
    def subsets(self) -> list[str]:
        """Those that its tables show."""
        has_uniform = any("uniform" in fit.metrics for cell in self.cells for fit in cell.finals)
        return ["all", "uniform"] if has_uniform else ["all"]

    @property
    def is_plain(self) -> bool:
        return not any(cell.setting for cell in self.cells)

    def published_value(self, cell: ResultCell, metric: str) -> float | None:
        wanted = (cell.method, cell.backbone, metric)
        found = (row["value"] for row in self.published if (row["method"], row["backbone"], row["metric"]) == wanted)
        return next(found, None)


@dataclass(frozen=True)
class Results:
    tables: list[ResultTable]
    missing: list[dict[str, str]]  # study, dataset and cause
    claims: dict[str, Any]
    runs: list[dict[str, Any]]

    @property
    def datasets(self) -> list[dict[str, Any]]:
        return list(
            {(table.dataset["name"], table.dataset["checksum"]): table.dataset for table in self.tables}.values()
        )
