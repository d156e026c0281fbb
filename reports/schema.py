"""What a report is made from. `bench` stores these records as they are, so a change here is a change of format."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from mnar.reports.score import Floats, Score

NO_BACKBONE = "none"
# The usual yardstick is the strongest of the three baselines that a table has. Chance is compared with nothing.
Role = Literal["method", "papers-baseline", "baseline", "strong-baseline", "reference", "chance"]
TableName = tuple[str, str, str, str]  # study, dataset, protocol and variant


def setting_in_words(values: Mapping[str, Any]) -> str:
    """Such as ratio=0.3. It is part of a cell's name."""
    return " ".join(
        f"{name}={str(each).removesuffix('.0') if isinstance(each, float) else each}" for name, each in values.items()
    )


def numbers_of(values: Mapping[str, Any]) -> list[float]:
    """To sort settings by."""
    return [each for each in values.values() if type(each) in (int, float)]


@dataclass(frozen=True)
class DatasetSummary:
    name: str
    checksum: str
    users: int
    items: int
    log_rows: int
    unbiased_rows: int
    validation_rows: int
    density: float
    overlap: int
    label_range: tuple[float, float]
    positive_above: float
    labels: list[str]
    log_shares: list[float]  # of each of `labels`
    unbiased_shares: list[float]
    log_positive: float
    unbiased_positive: float
    simulated: bool
    citation: str
    caveat: str
    notes: list[str]  # how it was read and what its rows show
    warnings: list[str]
    title: str = ""  # where a report holds other data of the same name
    log_is_drawn: bool = False

    @property
    def shown_as(self) -> str:
        return self.title or self.name

    @property
    def is_log_alone(self) -> bool:
        return not self.unbiased_rows


@dataclass(frozen=True)
class MetricInfo:
    name: str
    title: str
    direction: int  # +1 where higher is better, −1 where lower is, and 0 for neither
    is_probe: bool = False
    yardstick_for: str = ""  # the metric that this one is drawn beside
    is_blind: bool = False  # on this table's test rows every method scores alike, so it has no direction


@dataclass(frozen=True)
class PublishedFigure:
    source: str
    method: str
    backbone: str
    metric: str
    value: float


@dataclass(frozen=True)
class Searched:
    """The choices of a parameter, or else its range."""

    values: list[Any] = field(default_factory=list)
    low: float = 0.0
    high: float = 0.0
    log: bool = False


@dataclass(frozen=True)
class Claim:
    """Each of `better` beats each of `worse`; or the first of each pair does; or `trend` improve with the setting."""

    paper: str
    text: str
    study: str
    metrics: list[str]
    subset: str = "all"
    better: list[str] = field(default_factory=list)
    worse: list[str] = field(default_factory=list)
    pairs: list[tuple[str, str]] = field(default_factory=list)
    trend: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Papers:
    claims: list[Claim]
    differences: dict[str, str]  # how our protocol differs from each paper's


@dataclass(frozen=True)
class MissingDataset:
    study: str
    title: str
    dataset: str
    cause: str  # with how to get it


@dataclass(frozen=True)
class RunInfo:
    command: str
    date: str
    hardware: str
    versions: dict[str, str]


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
class CellFacts:
    method: str  # the row's name
    backbone: str
    backbone_title: str
    data_values: dict[str, Any]  # what its setting changes of the data: it is ranked against cells that share them
    swept_values: dict[str, Any]  # and the parameter, if any, that was set after tuning
    status: str  # done, failed or unfinished
    summary: str
    citation: str
    role: Role
    needs_sample: bool
    reconstructed: bool
    space: dict[str, Searched]
    title: str = ""  # the method in a few words
    ablation_of: str = ""
    users_own: tuple[str, ...] = ()  # "method" or "backbone", if the user's stands under a built-in name
    validates_itself: bool = False  # its sample is the whole budget
    had_features: bool = False

    @property
    def setting(self) -> str:
        return setting_in_words(self.data_values | self.swept_values)

    @property
    def data_setting(self) -> str:
        return setting_in_words(self.data_values)

    @property
    def swept(self) -> str:
        return setting_in_words(self.swept_values)


@dataclass(frozen=True, eq=False, kw_only=True)
class ResultCell(CellFacts):
    splits: list[SplitRun]
    cause: str = ""  # of its failure
    stale: Staleness | None = None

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


@dataclass(frozen=True, eq=False, kw_only=True)
class TableFacts:
    study: str
    title: str
    dataset: DatasetSummary
    protocol: str
    base_protocol: str  # the same, unless it is a derived one
    variant: str
    wording: str
    columns: list[str]  # the metrics that it shows; the first one ranks
    trials: int
    seeds: int
    splits: int
    ablation: bool
    improvement: str
    published: list[PublishedFigure]
    changed_threshold: float | None = None  # where a named dataset is not labelled as usual
    in_catalogue: bool = False  # its test rows are ranked among all items
    selector: MetricInfo | None = None  # it chose the trials. This and the next two are empty in older stores
    settings: dict[str, str] = field(default_factory=dict)  # what its variant digests
    ran_at: str = ""  # its latest run, in ISO form
    comparable_with: tuple[str, ...] = ()  # the papers that used these very data and labels
    use_of_rows: str = ""  # in words, unless it tunes on an unbiased budget and scores the rest
    users_own: tuple[str, ...] = ()  # what takes the place of a built-in one, such as "the method ease"
    judged_on: str = "all"  # or "unseen", without the test pairs that are in the log too
    baseline: str = ""  # the row that a user chose as its yardstick

    @property
    def name(self) -> TableName:
        return self.study, self.dataset.name, self.protocol, self.variant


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
    planned_splits: int = 0  # where `splits` is only those that have finished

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
        return has_overlap and self._has_scores_on("unseen")

    @property
    def shown_subsets(self) -> list[str]:
        return [*self.subsets, "unseen"] if self.has_unseen_beside else self.subsets

    def subset_for(self, metric: str, subset: str = "") -> str:
        """By default the main one. A probe looks at the model, and so has no score of its own for unseen pairs."""
        subset = subset or self.main_subset
        return "all" if subset == "unseen" and self.metrics[metric].is_probe else subset

    def so_far(self) -> "ResultTable":
        """While rows are under way: all rows on the splits that those have finished, and so alike."""
        under_way = [len(cell.splits) for cell in self.cells if cell.status == "unfinished" and cell.splits]
        if not under_way:
            return self
        cells = [
            replace(cell, splits=cell.splits[: min(under_way)], status="done") if cell.finals else cell
            for cell in self.cells
        ]
        return replace(self, cells=cells, splits=min(under_way), planned_splits=self.splits)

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
    runs: list[RunInfo]
    emptied: list[TableFacts] = field(default_factory=list)  # tables whose rows have all been forgotten

    def so_far(self, baseline: str | None = None) -> "Results":
        """As a report shows them. `baseline` replaces each table's own."""
        tables = [table.so_far() for table in self.tables]
        return replace(self, tables=[replace(table, baseline=baseline) for table in tables] if baseline else tables)

    @property
    def datasets(self) -> list[DatasetSummary]:
        return list({(table.dataset.name, table.dataset.checksum): table.dataset for table in self.tables}.values())
