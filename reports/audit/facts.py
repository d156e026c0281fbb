"""These records hold what an audit has measured of one dataset. Whatever needs random rows is None without them."""

import math
from dataclasses import dataclass

from mnar.reports.schema import DatasetSummary
from mnar.reports.score import Floats

WANTED_GAIN = 0.01  # the audit asks whether the random rows can detect a gain of this size


@dataclass(frozen=True)
class Share:
    """A share of positive labels, or a difference of two such shares, with its 95% interval and its number of rows."""

    value: float
    half_width: float  # of its 95% interval, over users
    rows: int


@dataclass(frozen=True)
class Group:
    """A band of users by activity or of items by popularity, with its likes in logged and randomly shown rows."""

    name: str
    meaning: str
    log: Share | None
    random: Share | None


@dataclass(frozen=True)
class Labels:
    """The shares of positives in the log and in the randomly shown rows, overall and by activity and popularity."""

    log: Share | None  # None for clicks, which are all positive
    random: Share | None
    gap: Share | None  # the log's share minus that of the random rows
    means: tuple[float, float] | None  # the mean label in the log and in the random rows, unless labels are 0 and 1
    groups: dict[str, list[Group]]  # under the keys "activity" and "popularity"


@dataclass(frozen=True)
class Concentration:
    """How much a set of interactions is concentrated on a few items: its cumulative curve and Gini coefficient."""

    curve: Floats  # the share of the rows that the top 0%, 1%, … 100% of the items hold
    gini: float
    unseen: float  # the share of items without a row

    @property
    def top_tenth(self) -> float:
        """The share of the interactions that fall on the most frequent 10% of the items."""
        return float(self.curve[10])


@dataclass(frozen=True)
class Exposure:
    """The log's concentration on a few items, beside that of the randomly shown rows and that expected by chance."""

    log: Concentration
    even: Concentration  # that of as many rows as the log has, each given to an item at random
    random: Concentration | None


@dataclass(frozen=True)
class ItemAgreement:
    """The correlation between the items' mean labels (or clicks) in the log and in the randomly shown rows."""

    in_log: Floats  # a value for each item that has enough rows in both
    on_random: Floats
    called: tuple[str, str]  # what `in_log` and `on_random` hold, such as "mean label"
    correlation: float
    interval: tuple[float, float]  # the correlation's 95% interval
    ceiling: float  # the correlation if the two differed by sampling noise alone


@dataclass(frozen=True)
class Weighting:
    """The log's effective sample size and share of positives under one kind of inverse propensity weights."""

    source: str  # where the propensities come from, such as "estimated from popularity"
    spread: tuple[float, float]  # the 5th and the 95th percentile of the propensities
    effective_rows: float
    positive: float  # the log's share of positives, weighted
    propensities: Floats  # a sample of the logged rows' propensities


@dataclass(frozen=True)
class Power:
    """The smallest gain in a metric between two methods that the randomly shown rows can detect."""

    metric: str
    users: int  # the number of users who count in the metric
    rows: int  # the number of random rows
    smallest_gain: float

    @property
    def growth(self) -> float:
        """The factor by which the randomly shown sample's users, and so its rows, must grow to detect `WANTED_GAIN`."""
        return (self.smallest_gain / WANTED_GAIN) ** 2

    @property
    def more_rows(self) -> int:
        """How many more randomly shown rows it takes to detect a gain of `WANTED_GAIN`, or 0 if there are enough."""
        return max(math.ceil(self.rows * (self.growth - 1)), 0)


@dataclass(frozen=True)
class Origin:
    """The command, date and version that made an audit's page."""

    command: str
    date: str
    version: str


@dataclass(frozen=True)
class Audit:
    """All that `bench audit` has measured of one dataset's bias: labels, exposure, weighting and statistical power."""

    dataset: DatasetSummary
    random_users: int  # the number of users who have random rows
    labels: Labels
    exposure: Exposure
    items: ItemAgreement | None
    weightings: list[Weighting]  # the main one first
    power: Power | None

    @property
    def title(self) -> str:
        """The dataset's name for the audit's heading, with a note if its data is simulated or its log is drawn.

        It lacks the other marks of a run's tables, since nothing is held out here.
        """
        marks = {"simulated data": self.dataset.simulated, "drawn log": self.dataset.log_is_drawn}
        return self.dataset.display_name + "".join(f" ({mark})" for mark, applies in marks.items() if applies)

    def main_values(self) -> dict[str, object]:
        """Return the audit's headline statistics by name, for Python callers, with NaN where one does not apply."""
        labels, power = self.labels, self.power
        return {
            "dataset": self.dataset.name,
            "log_rows": self.dataset.log_rows,
            "log_positive": self.dataset.log_positive,
            "random_positive": labels.random.value if labels.random else math.nan,
            "top_tenth": self.exposure.log.top_tenth,
            "gini": self.exposure.log.gini,
            "item_correlation": self.items.correlation if self.items else math.nan,
            "effective_rows": self.weightings[0].effective_rows,
            "smallest_gain": power.smallest_gain if power else math.nan,
            "more_rows": power.more_rows if power and power.more_rows else math.nan,
        }
