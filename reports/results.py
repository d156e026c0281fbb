"""A store as a report reads it: the facts of `schema.py`, with their fits and scores."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mnar.reports.schema import (
    NO_BACKBONE,
    CellFacts,
    DatasetSummary,
    MetricInfo,
    MissingDataset,
    Papers,
    RunInfo,
    TableFacts,
    numbers_of,
)
from mnar.reports.score import Floats, Score

FEWEST_EFFECTIVE_ROWS = 10  # for a verdict. Fewer may all agree by chance, and so look certain
HEAVIEST_TAIL = 0.55  # the largest tail index of weights that gets an interval. It was set by simulation


@dataclass(frozen=True)
class FitSummary:
    status: str
    params: dict[str, Any]
    seed: int
    score: float | None  # on the validation rows
    curve: list[float]
    seconds: float
    scores: dict[str, dict[str, Score]]  # of a final fit, by metric and then by subset
    terms: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # of a final fit: steps and values
    worth: dict[str, float] = field(default_factory=dict)  # of a final fit: each part's share of its variance

    @property
    def ran_out_of_steps(self) -> bool:
        """Early stopping had not ended it by `max_steps`."""
        validations = self.terms.get("validation")
        return bool(validations and validations[-1][0] == self.params.get("max_steps"))

    def score_of(self, subset: str, metric: str) -> Score:
        return self.scores.get(metric, {}).get(subset, Score(None))


@dataclass(frozen=True)
class SplitRun:
    split: int
    trials: list[FitSummary]
    chosen: int | None
    finals: list[FitSummary]
    tuned_by: str = ""  # where its parameters came from, if not from `trials`
    search: str = ""  # the key by which `--tuned` finds `trials`


@dataclass(frozen=True)
class Staleness:
    """Why today's code might not give a cell's figures."""

    reason: str
    command: str  # that renews them; empty if the store does not say


@dataclass(frozen=True, eq=False, kw_only=True)
class ResultCell(CellFacts):
    splits: list[SplitRun]
    cause: str = ""  # of its failure
    stale: Staleness | None = None
    later_splits: list[SplitRun] = field(default_factory=list)  # those that other rows have yet to finish
    fit_command: str = ""  # that trains it on all rows, if the data are the user's own

    @property
    def finals(self) -> list[FitSummary]:
        return [fit for run in self.splits for fit in run.finals] if self.status != "failed" else []

    @property
    def tuned_by(self) -> str:
        """Where it took parameters from in place of a search, on any split."""
        return next((run.tuned_by for run in self.splits if run.tuned_by), "")

    def values(self, subset: str, metric: str) -> Floats:
        """One for each final fit, or none unless every fit has one."""
        found = [fit.score_of(subset, metric).value for fit in self.finals]
        return np.array([] if None in found else found, dtype=np.float64)

    def with_all_splits(self) -> "ResultCell":
        return replace(self, splits=self.splits + self.later_splits, later_splits=[])


@dataclass(frozen=True)
class Variant:
    """One of the tables that share a study, a dataset and a protocol."""

    name: str
    basics: dict[str, str]  # the settings that every store has
    settings: dict[str, str]
    ran_at: str
    commands: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class ResultTable(TableFacts):
    metrics: dict[str, MetricInfo]  # all that are scored
    cells: list[ResultCell]
    not_run: dict[str, str]  # the study's datasets that could not be had, with how to get each
    variants: list[Variant] = field(default_factory=list)  # its own and its namesakes', the newest last
    files: str = ""  # the paths of a user's own data, for messages. No page shows them
    planned_splits: int = 0  # where `splits` is only those that its ranked rows have finished

    @property
    def is_finished(self) -> bool:
        return not self.planned_splits and all(cell.status != "unfinished" for cell in self.cells)

    @property
    def has_namesake(self) -> bool:
        return len(self.variants) > 1

    @property
    def ranked_by(self) -> str:
        """The first column that can tell methods apart."""
        return next((name for name in self.columns if not self.metrics[name].is_blind), self.columns[0])

    @property
    def data_settings(self) -> list[str]:
        cells = sorted(self.cells, key=lambda cell: numbers_of(cell.data_values))
        return list(dict.fromkeys(cell.data_setting for cell in cells))

    @property
    def backbones(self) -> dict[str, str]:
        """Titles by name."""
        return {cell.backbone: cell.backbone_title for cell in self.cells if cell.backbone != NO_BACKBONE}

    @property
    def subsets(self) -> list[str]:
        """Those that it is ranked by."""
        if self.dataset.is_log_alone:
            return ["all", "weighted"]
        return ["all", "uniform"] if self._has_scores_on("uniform") else [self.judged_on]

    @property
    def main_subset(self) -> str:
        return "uniform" if "uniform" in self.subsets else self.judged_on

    @property
    def has_unseen_beside(self) -> bool:
        """It keeps the papers' test rows, some of which are in the log."""
        has_overlap = self.subsets == ["all"] and self.dataset.overlap > 0 and not self.in_catalogue
        return has_overlap and not self.draws_its_log and self._has_scores_on("unseen")

    @property
    def shown_subsets(self) -> list[str]:
        return [*self.subsets, "unseen"] if self.has_unseen_beside else self.subsets

    def subset_for(self, metric: str, subset: str = "") -> str:
        """By default the main one. A probe looks at the model, and so has no score of its own for unseen pairs."""
        subset = subset or self.main_subset
        return "all" if subset == "unseen" and self.metrics[metric].is_probe else subset

    def is_slice(self, subset: str) -> bool:
        return any(facts.name == subset for facts in self.slices)

    def has_heavy_tail(self, subset: str) -> bool:
        """Whether the weights of a subset, or of the one that a slice is cut from, are too heavy-tailed to test."""
        weighted = self.effective_rows.get(self.judged_on if self.is_slice(subset) else subset)
        return weighted is not None and weighted.tail_index > HEAVIEST_TAIL

    def bears_verdicts(self, subset: str) -> bool:
        worths = {name: rows.least for name, rows in self.effective_rows.items()}
        worths |= {each.name: each.least_worth for each in self.slices}
        return worths.get(subset, np.inf) >= FEWEST_EFFECTIVE_ROWS and not self.has_heavy_tail(subset)

    def so_far(self) -> "ResultTable":
        """Return the table as it can be ranked while rows are unfinished.

        Rows are compared on the same splits, and we take the number of splits that uses most of the finished fits.
        A row that has fewer stays unfinished.
        """
        counts = [len(cell.splits) for cell in self.cells if cell.finals]
        shared = max(sorted(counts), key=lambda least: least * sum(count >= least for count in counts), default=0)
        if shared in (0, self.splits):
            return self
        cells = [
            replace(cell, splits=cell.splits[:shared], later_splits=cell.splits[shared:], status="done")
            if cell.finals and len(cell.splits) >= shared
            else cell
            for cell in self.cells
        ]
        return replace(self, cells=cells, splits=shared, planned_splits=self.splits)

    @property
    def judges_the_log(self) -> bool:
        """Its models are scored on rows of the log as well as on random ones."""
        return self._has_scores_on("log")

    def _has_scores_on(self, subset: str) -> bool:
        return any(subset in each for cell in self.cells for fit in cell.finals for each in fit.scores.values())

    @property
    def is_plain(self) -> bool:
        return not any(cell.setting for cell in self.cells)

    @property
    def is_leaderboard(self) -> bool:
        return self.is_plain and not self.ablation

    def published_value(self, cell: ResultCell, metric: str) -> float | None:
        wanted = (cell.method, cell.backbone, metric)
        found = (each.value for each in self.published if (each.method, each.backbone, each.metric) == wanted)
        return None if cell.users_own else next(found, None)


@dataclass(frozen=True)
class Results:
    tables: list[ResultTable]
    missing: list[MissingDataset]
    papers: Papers
    runs: list[RunInfo]  # those whose rows still stand
    emptied: list[TableFacts] = field(default_factory=list)  # tables whose rows have all been forgotten
    baseline: str = ""  # the row that `bench report --baseline` named for every table

    def so_far(self, baseline: str | None = None) -> "Results":
        """Return the results as a report shows them. `baseline` replaces each table's own."""
        tables = [table.so_far() for table in self.tables]
        if baseline:
            tables = [replace(table, baseline=baseline) for table in tables]
        return replace(self, tables=tables, baseline=baseline or "")

    @property
    def leading_tables(self) -> list[ResultTable]:
        """The tables that the answer is about. Ablations and sweeps count only if there is no leaderboard."""
        return [table for table in self.tables if table.is_leaderboard] or self.tables

    @property
    def datasets(self) -> list[DatasetSummary]:
        """The tables' datasets, each once, as its latest run described it."""
        tables = [*self.tables, *sorted(self.tables, key=lambda table: table.ran_at)]
        return list({(table.dataset.name, table.dataset.checksum): table.dataset for table in tables}.values())
