"""The records here are a store as a report reads it: the facts of `schema.py`, with their fits and scores."""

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

FEWEST_EFFECTIVE_ROWS = 10  # a verdict needs so many. Fewer may all agree by chance, and so look certain
HEAVIEST_TAIL = 0.55  # the largest tail index of weights that gets an interval. It was set by simulation


@dataclass(frozen=True)
class FitSummary:
    """The parameters and scores of one fit, which is a trial or a final fit."""

    status: str
    params: dict[str, Any]
    seed: int
    score: float | None  # on the validation rows
    curve: list[float]  # the validation score at each check during training
    seconds: float
    scores: dict[str, dict[str, Score]]  # a final fit's test scores, by metric and then by subset
    terms: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # a final fit's curves, as steps and values
    worth: dict[str, float] = field(default_factory=dict)  # each part's share of the variance of a final fit's scores

    @property
    def ran_out_of_steps(self) -> bool:
        """Whether the fit reached `max_steps` before early stopping ended it."""
        validations = self.terms.get("validation")
        return bool(validations and validations[-1][0] == self.params.get("max_steps"))

    def score_of(self, subset: str, metric: str) -> Score:
        """Return a test score, whose value is None if the fit has no such score."""
        return self.scores.get(metric, {}).get(subset, Score(None))


@dataclass(frozen=True)
class SplitRun:
    """The trials and the final fits of one cell on one split."""

    split: int
    trials: list[FitSummary]
    chosen: int | None  # the index of the best trial
    finals: list[FitSummary]
    tuned_by: str = ""  # where its parameters came from, if not from `trials`
    search: str = ""  # the key by which `--tuned` finds `trials`


@dataclass(frozen=True)
class Staleness:
    """The reason why today's code might not give a cell's scores."""

    reason: str
    command: str  # the command that renews the scores; empty if the store does not say


@dataclass(frozen=True, eq=False, kw_only=True)
class ResultCell(CellFacts):
    """A cell with its fits on each split."""

    splits: list[SplitRun]
    cause: str = ""  # why it failed, if it did
    stale: Staleness | None = None
    later_splits: list[SplitRun] = field(default_factory=list)  # splits that other rows have yet to finish
    fit_command: str = ""  # the command that trains it on all rows, if the data are the user's own

    @property
    def finals(self) -> list[FitSummary]:
        """The final fits of all its splits. A failed cell has none."""
        return [fit for run in self.splits for fit in run.finals] if self.status != "failed" else []

    @property
    def tuned_by(self) -> str:
        """The source from which it reused parameters on any split. It is empty if it searched on every split."""
        return next((run.tuned_by for run in self.splits if run.tuned_by), "")

    def values(self, subset: str, metric: str) -> Floats:
        """Return the score of each final fit, or an empty array unless every fit has one."""
        scores = [fit.score_of(subset, metric).value for fit in self.finals]
        return np.array([] if None in scores else scores, dtype=np.float64)

    def with_all_splits(self) -> "ResultCell":
        """Return the cell with its `later_splits` put back among its splits."""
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
    """A table with its cells and their scores."""

    metrics: dict[str, MetricInfo]  # every metric that is scored, whether or not it is a column
    cells: list[ResultCell]
    not_run: dict[str, str]  # the study's datasets that could not be had, with how to get each
    variants: list[Variant] = field(default_factory=list)  # its own and the other variants, the newest last
    files: str = ""  # the paths of a user's own data, for messages. No page shows them
    planned_splits: int = 0  # the full number of splits, if `so_far` has cut `splits` down

    @property
    def is_finished(self) -> bool:
        return not self.planned_splits and all(cell.status != "unfinished" for cell in self.cells)

    @property
    def has_other_variants(self) -> bool:
        """Whether another variant has the same study, dataset and protocol."""
        return len(self.variants) > 1

    @property
    def ranked_by(self) -> str:
        """The metric that puts the rows in order, which is the first column that can tell methods apart."""
        return next((name for name in self.columns if not self.metrics[name].is_blind), self.columns[0])

    @property
    def data_settings(self) -> list[str]:
        """The cells' data settings, in the order of their values. A table without any has [""]."""
        cells = sorted(self.cells, key=lambda cell: numbers_of(cell.data_values))
        return list(dict.fromkeys(cell.data_setting for cell in cells))

    @property
    def backbones(self) -> dict[str, str]:
        """The title of each backbone that the table has, by its name."""
        return {cell.backbone: cell.backbone_title for cell in self.cells if cell.backbone != NO_BACKBONE}

    @property
    def subsets(self) -> list[str]:
        """The one or two subsets of the test rows on which the table is ranked."""
        if self.dataset.is_log_alone:
            return ["all", "weighted"]
        return ["all", "uniform"] if self._has_scores_on("uniform") else [self.judged_on]

    @property
    def main_subset(self) -> str:
        """The subset on which the table's leader and verdicts are decided."""
        return "uniform" if "uniform" in self.subsets else self.judged_on

    @property
    def also_shows_unseen(self) -> bool:
        """Whether the subset "unseen" is shown too, since the table keeps the papers' test rows that are in the log."""
        has_overlap = self.subsets == ["all"] and self.dataset.overlap > 0 and not self.in_catalogue
        return has_overlap and not self.draws_its_log and self._has_scores_on("unseen")

    @property
    def shown_subsets(self) -> list[str]:
        """The subsets that the table is ranked on, followed by "unseen" if it shows that too."""
        return [*self.subsets, "unseen"] if self.also_shows_unseen else self.subsets

    def subset_for(self, metric: str, subset: str = "") -> str:
        """Return the subset that holds a metric's scores for `subset`, which is by default the main one.

        A probe looks at the model, and so has no score of its own for unseen pairs.
        """
        subset = subset or self.main_subset
        return "all" if subset == "unseen" and self.metrics[metric].is_probe else subset

    def is_slice(self, subset: str) -> bool:
        return any(facts.name == subset for facts in self.slices)

    def has_heavy_tail(self, subset: str) -> bool:
        """Whether the weights of a subset, or of the one that a slice is cut from, are too heavy-tailed to test."""
        weighted = self.effective_rows.get(self.judged_on if self.is_slice(subset) else subset)
        return weighted is not None and weighted.tail_index > HEAVIEST_TAIL

    def allows_verdicts(self, subset: str) -> bool:
        """Whether a subset's effective sample size is large enough for verdicts, and its weights even enough."""
        sizes = {name: rows.least for name, rows in self.effective_rows.items()}
        sizes |= {facts.name: facts.least_worth for facts in self.slices}
        return sizes.get(subset, np.inf) >= FEWEST_EFFECTIVE_ROWS and not self.has_heavy_tail(subset)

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
    def is_also_scored_on_log(self) -> bool:
        """Whether its models are scored on rows of the log as well as on random rows."""
        return self._has_scores_on("log")

    def _has_scores_on(self, subset: str) -> bool:
        return any(
            subset in by_subset for cell in self.cells for fit in cell.finals for by_subset in fit.scores.values()
        )

    @property
    def is_plain(self) -> bool:
        """Whether it has neither data settings nor a sweep."""
        return not any(cell.setting for cell in self.cells)

    @property
    def is_leaderboard(self) -> bool:
        """Whether it is an ordinary comparison of methods, with no data settings, sweep or ablation."""
        return self.is_plain and not self.ablation

    def published_value(self, cell: ResultCell, metric: str) -> float | None:
        """Return the paper's score for a cell, or None if there is none or the cell is the user's own."""
        wanted = (cell.method, cell.backbone, metric)
        values = (score.value for score in self.published if (score.method, score.backbone, score.metric) == wanted)
        return None if cell.users_own else next(values, None)


@dataclass(frozen=True)
class Results:
    """All that a report is made from: a store's tables, its runs and the papers' claims."""

    tables: list[ResultTable]
    missing: list[MissingDataset]
    papers: Papers
    runs: list[RunInfo]  # the runs whose rows are still in the tables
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
