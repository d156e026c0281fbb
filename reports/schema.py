"""The facts that a report is made from. `bench` stores them as they are, so a change here is a change of format."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

NO_BACKBONE = "none"
# The usual baseline is the strongest of the three plain models that a table has.
Role = Literal["method", "papers-baseline", "baseline", "strong-baseline", "reference", "chance"]
PropensityKind = Literal["", "true", "noisy", "from the log", "from random rows"]
TableName = tuple[str, str, str, str]  # study, dataset, protocol and variant


def setting_in_words(values: Mapping[str, Any]) -> str:
    """Such as ratio=0.3. It is part of a cell's name."""
    return " ".join(
        f"{name}={str(each).removesuffix('.0') if isinstance(each, float) else each}" for name, each in values.items()
    )


def numbers_of(values: Mapping[str, Any]) -> list[float]:
    """To sort settings by."""
    return [each for each in values.values() if type(each) in (int, float)]


class RowName(NamedTuple):
    """What the cells of one row share, whatever their data setting."""

    method: str
    backbone: str
    swept: str
    users_own: tuple[str, ...]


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
    reader_name: str = ""  # what a page calls it, such as "Coat" or "your data". It is set when the store is read
    log_is_drawn: bool = False
    # Its test file's rows: a uniform sample, shown at random with unequal chances, or not shown at random.
    test_rows_are: Literal["unbiased", "weighted", "held-out"] = "unbiased"

    @property
    def shown_as(self) -> str:
        """The name that tells it from other data of a store, which commands take."""
        return self.title or self.name

    @property
    def called(self) -> str:
        return self.reader_name or self.shown_as

    @property
    def is_log_alone(self) -> bool:
        return not self.unbiased_rows

    @property
    def has_biased_test(self) -> bool:
        return self.test_rows_are == "held-out"

    @property
    def has_random_rows(self) -> bool:
        return not self.is_log_alone and not self.has_biased_test


@dataclass(frozen=True)
class EffectiveRows:
    """How many equally weighted rows some weighted ones are worth, in the worst split and in the best."""

    rows: int
    least: float
    most: float
    tail_index: float = 0.0  # of their weights, as a mean over the splits. Stores before format 4 have none


@dataclass(frozen=True)
class SliceFacts:
    """The test rows of some users or items."""

    name: str  # as a subset, such as activity=low
    meaning: str
    users: int  # means over the splits
    rows: int
    least_worth: float  # in any split: its users, or the effective number of its rows if that is less


@dataclass(frozen=True)
class EstimateFacts:
    """An estimator's values of a metric, one for each fresh log. The subset `all` has the truth."""

    metric: str
    subset: str
    estimator: str
    propensities: PropensityKind


@dataclass(frozen=True)
class MetricInfo:
    name: str
    title: str
    direction: int  # +1 where higher is better, −1 where lower is, and 0 for neither
    is_probe: bool = False
    yardstick_for: str = ""  # the metric that this one is drawn beside
    is_blind: bool = False  # on this table's test rows every method scores alike, so it has no direction


@dataclass(frozen=True)
class PublishedScore:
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
    stand_ins: list[str] = field(default_factory=list)  # datasets that judge it, though they are not the paper's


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
    # What `bench verify` needs. Older stores have none of it.
    flags: dict[str, Any] = field(default_factory=dict)
    suite: str = ""  # its text
    suite_file: str = ""  # its name, if it is the user's own
    data: dict[str, str] = field(default_factory=dict)  # digests, as are the next two
    plugins: dict[str, str] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)

    @property
    def key(self) -> str:
        """The same command is another run once anything that it reads has changed."""
        inputs = json.dumps([self.command, self.suite, self.data, self.plugins, self.code], sort_keys=True)
        return hashlib.sha256(inputs.encode()).hexdigest()[:32] if self.suite else self.command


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
    is_given: bool = False  # a file of another system's scores
    withheld: tuple[str, ...] = ()  # the metrics that would mean nothing for it
    propensities: PropensityKind = ""  # those that it weights by, if it can be given others
    informed_row: str = ""  # the row that trains with the same loss and the true propensities
    run: str = ""  # the key of the one that wrote it last

    @property
    def setting(self) -> str:
        return setting_in_words(self.data_values | self.swept_values)

    @property
    def data_setting(self) -> str:
        return setting_in_words(self.data_values)

    @property
    def swept(self) -> str:
        return setting_in_words(self.swept_values)

    @property
    def row(self) -> RowName:
        return RowName(self.method, self.backbone, self.swept, self.users_own)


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
    published: list[PublishedScore]
    changed_threshold: float | None = None  # where a named dataset is not labelled as usual
    in_catalogue: bool = False  # its test rows are ranked among all items
    selector: MetricInfo | None = None  # it chose the trials. This and the next two are empty in older stores
    settings: dict[str, str] = field(default_factory=dict)  # what its variant digests
    ran_at: str = ""  # its latest run, in ISO form
    comparable_with: tuple[str, ...] = ()  # the papers that used these very data and labels
    use_of_rows: str = ""  # in words, unless it tunes on an unbiased budget and scores the rest
    users_own: tuple[str, ...] = ()  # what takes the place of a built-in one, such as "the method ease"
    judged_on: str = "all"  # or "unseen", without the test pairs that are in the log too
    baseline: str = ""  # the row that a user chose to compare the others with
    effective_rows: dict[str, EffectiveRows] = field(default_factory=dict)  # by weighted subset
    slices: list[SliceFacts] = field(default_factory=list)
    unsliced: list[str] = field(default_factory=list)  # why something that was asked for gave no slices
    as_in_papers: bool = False  # an official dataset, under the papers' rules
    draws_its_log: bool = False  # from a full matrix, in place of the dataset's own
    estimates: list[EstimateFacts] = field(default_factory=list)

    @property
    def name(self) -> TableName:
        return self.study, self.dataset.name, self.protocol, self.variant
