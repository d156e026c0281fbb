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
    """The parameters and scores of one trained model, which is a tuning trial or a final fit."""

    status: str
    params: dict[str, Any]
    seed: int
    score: float | None  # on the validation rows
    curve: list[float]  # the validation score at each check during training
    seconds: float
    scores: dict[str, dict[str, Score]]  # a final fit's test scores, by metric and then by subset
    terms: dict[str, list[tuple[int, float]]] = field(default_factory=dict)  # a final fit's curves, as steps and values
    worth: dict[str, float] = field(default_factory=dict)  # each part's share of the variance of a final fit's scores
    averaged_with: list[dict[str, Any]] = field(default_factory=list)  # the parameters of an average's further models

    @property
    def ran_out_of_steps(self) -> bool:
        """Whether the fit reached `max_steps` before early stopping ended it."""
        validations = self.terms.get("validation")
        return bool(validations and validations[-1][0] == self.params.get("max_steps"))

    def score_of(self, subset: str, metric: str) -> Score:
        """Return the fit's score in one metric on one subset of the test rows. Its value is None if it has none."""
        return self.scores.get(metric, {}).get(subset, Score(None))


@dataclass(frozen=True)
class SplitRun:
    """One method's tuning trials and final fits on one split of the data."""

    split: int
    trials: list[FitSummary]
    chosen: int | None  # the index of the best trial
    finals: list[FitSummary]
    tuned_by: str = ""  # where its parameters came from, if not from `trials`
    search: str = ""  # the key by which `--tuned` finds `trials`


@dataclass(frozen=True)
class Staleness:
    """The reason why today's code might not reproduce a stored result, and the command that renews it."""

    reason: str
    command: str  # the command that renews the scores; empty if the store does not say


@dataclass(frozen=True, eq=False, kw_only=True)
class ResultCell(CellFacts):
    """One method's result in a results table, with its tuning trials and final fits on each split."""

    splits: list[SplitRun]
    cause: str = ""  # why it failed, if it did
    stale: Staleness | None = None
    later_splits: list[SplitRun] = field(default_factory=list)  # splits that other rows have yet to finish
    fit_command: str = ""  # the command that trains it on all rows, if the data are the user's own

    @property
    def finals(self) -> list[FitSummary]:
        """The fits trained with the chosen parameters, over all splits and seeds. A failed result has none."""
        return [fit for run in self.splits for fit in run.finals] if self.status != "failed" else []

    @property
    def tuned_by(self) -> str:
        """The name of the earlier search whose parameters were reused on any split, or "" if none were reused."""
        return next((run.tuned_by for run in self.splits if run.tuned_by), "")

    def values(self, subset: str, metric: str) -> Floats:
        """Return the score of each final fit, or an empty array unless every fit has one."""
        scores = [fit.score_of(subset, metric).value for fit in self.finals]
        return np.array([] if None in scores else scores, dtype=np.float64)

    def with_all_splits(self) -> "ResultCell":
        """Return a copy that includes the splits set aside because other methods have yet to finish them."""
        return replace(self, splits=self.splits + self.later_splits, later_splits=[])


@dataclass(frozen=True)
class Variant:
    """One version of a results table. Versions share a study, dataset and protocol, and differ in settings."""

    name: str
    basics: dict[str, str]  # the settings that every store has
    settings: dict[str, str]
    ran_at: str
    commands: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class ResultTable(TableFacts):
    """The results of one study on one dataset under one protocol, with every method's fits and scores."""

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
    def n_fits(self) -> int:
        """The number of trials and final fits behind each of the table's tuned rows."""
        return self.splits * (self.trials + self.seeds)

    @property
    def has_other_variants(self) -> bool:
        """Whether the same study, dataset and protocol were also run under other settings."""
        return len(self.variants) > 1

    @property
    def ranked_by(self) -> str:
        """The name of the metric that ranks the methods: the first shown metric that can tell them apart."""
        return next((name for name in self.columns if not self.metrics[name].is_blind), self.columns[0])

    @property
    def data_settings(self) -> list[str]:
        """The conditions of the data that the study varies, such as "ratio=0.3", by value. It is [""] if none."""
        cells = sorted(self.cells, key=lambda cell: numbers_of(cell.data_values))
        return list(dict.fromkeys(cell.data_setting for cell in cells))

    @property
    def backbones(self) -> dict[str, str]:
        """A map from the name of each backbone model in the table to its display title."""
        return {cell.backbone: cell.backbone_title for cell in self.cells if cell.backbone != NO_BACKBONE}

    @property
    def subsets(self) -> list[str]:
        """The names of the one or two subsets of the test rows, such as "all", on which the methods are ranked."""
        if self.dataset.is_log_alone:
            return ["all", "weighted"]
        return ["all", "uniform"] if self._has_scores_on("uniform") else [self.judged_on]

    @property
    def main_subset(self) -> str:
        """The name of the subset of the test rows that decides the best method and the significance verdicts."""
        return "uniform" if "uniform" in self.subsets else self.judged_on

    @property
    def also_shows_unseen(self) -> bool:
        """Whether the report adds scores on only those test pairs that are not in the training log ("unseen").

        It does so where the table, like the papers, keeps the test pairs that are in the log too.
        """
        has_overlap = self.subsets == ["all"] and self.dataset.overlap > 0 and not self.in_catalogue
        return has_overlap and not self.draws_its_log and self._has_scores_on("unseen")

    @property
    def shown_subsets(self) -> list[str]:
        """The names of the subsets of test rows that a report shows: those that rank methods, then any "unseen"."""
        return [*self.subsets, "unseen"] if self.also_shows_unseen else self.subsets

    def subset_for(self, metric: str, subset: str = "") -> str:
        """Return the subset of test rows under which to look up a metric's scores: `subset`, or else the main one.

        A probe looks at the model, and so has no score of its own for unseen pairs.
        """
        subset = subset or self.main_subset
        return "all" if subset == "unseen" and self.metrics[metric].is_probe else subset

    def is_slice(self, subset: str) -> bool:
        """Whether `subset` names the test rows of a group of users or items, such as "activity=low"."""
        return any(facts.name == subset for facts in self.slices)

    def has_heavy_tail(self, subset: str) -> bool:
        """Whether the propensity weights of a subset of the test rows are too heavy-tailed for significance tests.

        A slice of the users or items goes by the weights of the subset that it is cut from.
        """
        weighted = self.effective_rows.get(self.judged_on if self.is_slice(subset) else subset)
        return weighted is not None and weighted.tail_index > HEAVIEST_TAIL

    def allows_verdicts(self, subset: str) -> bool:
        """Whether a subset of test rows has the effective sample size, and even enough weights, for a paired test."""
        sizes = {name: rows.least for name, rows in self.effective_rows.items()}
        sizes |= {facts.name: facts.least_worth for facts in self.slices}
        return sizes.get(subset, np.inf) >= FEWEST_EFFECTIVE_ROWS and not self.has_heavy_tail(subset)

    def so_far(self) -> "ResultTable":
        """Return the table cut down to the splits finished so far, so that an unfinished run can be ranked.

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
        """Whether the models are scored on held-out logged rows as well as on randomly shown rows."""
        return self._has_scores_on("log")

    def _has_scores_on(self, subset: str) -> bool:
        """Whether any final fit was scored on the subset of test rows that has this name."""
        return any(
            subset in by_subset for cell in self.cells for fit in cell.finals for by_subset in fit.scores.values()
        )

    @property
    def is_plain(self) -> bool:
        """Whether each method appears under one condition only, with no varied data and no parameter sweep."""
        return not any(cell.setting for cell in self.cells)

    @property
    def is_leaderboard(self) -> bool:
        """Whether the table is an ordinary comparison of methods, with no varied data, sweep or ablation."""
        return self.is_plain and not self.ablation

    def published_value(self, cell: ResultCell, metric: str) -> float | None:
        """Return the score that a paper printed for a result's method and backbone, or None if there is none.

        It is None too if the method or backbone is the user's own.
        """
        wanted = (cell.method, cell.backbone, metric)
        values = (score.value for score in self.published if (score.method, score.backbone, score.metric) == wanted)
        return None if cell.users_own else next(values, None)


@dataclass(frozen=True)
class Results:
    """All that a report is made from: the stored results tables, the runs that made them and the papers' claims."""

    tables: list[ResultTable]
    missing: list[MissingDataset]
    papers: Papers
    runs: list[RunInfo]  # the runs whose rows are still in the tables
    emptied: list[TableFacts] = field(default_factory=list)  # tables whose rows have all been forgotten
    baseline: str = ""  # the row that `bench report --baseline` named for every table

    def so_far(self, baseline: str | None = None) -> "Results":
        """Return the results with each table cut down to the splits finished so far, as a report shows them.

        `baseline` replaces each table's own.
        """
        tables = [table.so_far() for table in self.tables]
        if baseline:
            tables = [replace(table, baseline=baseline) for table in tables]
        return replace(self, tables=tables, baseline=baseline or "")

    @property
    def leading_tables(self) -> list[ResultTable]:
        """The tables that a report's opening text sums up: the leaderboards, or all tables if there are none."""
        return [table for table in self.tables if table.is_leaderboard] or self.tables

    @property
    def plain_tables(self) -> list[ResultTable]:
        """The tables that can be summed up across datasets, which are those that vary neither data nor a parameter.

        A table is left out if a later run has described its test rows otherwise, as --biased-test does.
        """
        kinds = {(dataset.name, dataset.checksum, dataset.test_rows_are) for dataset in self.datasets}
        return [
            table
            for table in self.tables
            if table.is_plain and (table.dataset.name, table.dataset.checksum, table.dataset.test_rows_are) in kinds
        ]

    @property
    def datasets(self) -> list[DatasetSummary]:
        """The distinct datasets of all tables, each as its latest run described it."""
        tables = [*self.tables, *sorted(self.tables, key=lambda table: table.ran_at)]
        return list({(table.dataset.name, table.dataset.checksum): table.dataset for table in tables}.values())
