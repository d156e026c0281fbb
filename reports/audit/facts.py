"""What an audit has measured of one dataset. Whatever needs random rows is None without them."""

import math
from dataclasses import dataclass

from mnar.reports.schema import DatasetSummary
from mnar.reports.score import Floats

WANTED_GAIN = 0.01


@dataclass(frozen=True)
class Share:
    """Of positives among some rows, or a difference of two such."""

    value: float
    half_width: float  # of its 95% interval, over users
    rows: int


@dataclass(frozen=True)
class Group:
    """The rows of the users, or of the items, that have so many rows in the log."""

    name: str
    meaning: str
    log: Share | None
    random: Share | None


@dataclass(frozen=True)
class Labels:
    log: Share | None  # None for clicks, which are all positive
    random: Share | None
    gap: Share | None
    means: tuple[float, float] | None  # of the labels themselves, unless they are 0 and 1
    groups: dict[str, list[Group]]  # by activity, and by popularity


@dataclass(frozen=True)
class Concentration:
    curve: Floats  # the share of the rows that the top 0%, 1%, … 100% of the items hold
    gini: float
    unseen: float  # the share of items without a row

    @property
    def top_tenth(self) -> float:
        return float(self.curve[10])


@dataclass(frozen=True)
class Exposure:
    log: Concentration
    even: Concentration  # of as many rows, each given to an item at random
    random: Concentration | None


@dataclass(frozen=True)
class ItemAgreement:
    in_log: Floats  # for each item with enough rows in both
    on_random: Floats
    called: tuple[str, str]  # what those two are
    correlation: float
    interval: tuple[float, float]
    ceiling: float  # the correlation if the two differed by sampling noise alone


@dataclass(frozen=True)
class Weighting:
    source: str
    spread: tuple[float, float]  # the 5th and the 95th percentile of the propensities
    effective_rows: float
    positive: float  # the log's share of positives, weighted
    propensities: Floats  # a sample


@dataclass(frozen=True)
class Power:
    metric: str
    users: int  # who count in it
    rows: int  # all the random ones
    smallest_gain: float

    @property
    def growth(self) -> float:
        """The factor on users, and so on rows, that the wanted gain needs."""
        return (self.smallest_gain / WANTED_GAIN) ** 2

    @property
    def more_rows(self) -> int:
        return max(math.ceil(self.rows * (self.growth - 1)), 0)


@dataclass(frozen=True)
class Origin:
    """What made the page."""

    command: str
    date: str
    version: str


@dataclass(frozen=True)
class Audit:
    dataset: DatasetSummary
    random_users: int
    labels: Labels
    exposure: Exposure
    items: ItemAgreement | None
    weightings: list[Weighting]  # the main one first
    power: Power | None

    @property
    def title(self) -> str:
        """The dataset's name. It lacks the marks of a run's tables, since nothing is held out here."""
        marks = {"simulated data": self.dataset.simulated, "drawn log": self.dataset.log_is_drawn}
        return self.dataset.called + "".join(f" ({mark})" for mark, applies in marks.items() if applies)

    def figures(self) -> dict[str, object]:
        """The main ones, for Python callers."""
        labels, main, power = self.labels, self.weightings[0], self.power
        return {
            "dataset": self.dataset.name,
            "log_rows": self.dataset.log_rows,
            "log_positive": self.dataset.log_positive,
            "random_positive": labels.random.value if labels.random else math.nan,
            "top_tenth": self.exposure.log.top_tenth,
            "gini": self.exposure.log.gini,
            "item_correlation": self.items.correlation if self.items else math.nan,
            "effective_rows": main.effective_rows,
            "smallest_gain": power.smallest_gain if power else math.nan,
            "more_rows": power.more_rows if power and power.more_rows else math.nan,
        }
