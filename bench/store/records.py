"""The records that the store keeps beside the fits, so that a report needs no plugin, no data and no torch."""

from dataclasses import dataclass
from typing import Any

from mnar.bench.code.records import CodeRecord, OpenedFiles
from mnar.bench.data_source import DataSource
from mnar.bench.fitting.result import SplitOutcome
from mnar.reports.schema import CellFacts, MetricInfo, MissingDataset, Papers, RunInfo, TableFacts
from mnar.studies.identity import key_of
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.splitters.by_time import ByTime
from mnar.studies.splitters.full_matrix import FullMatrix
from mnar.studies.splitters.known_exposure import KnownExposure
from mnar.studies.splitters.log_alone import LogAlone, LogThenRandomRows
from mnar.studies.splitters.random_rows import AllRandomRows, RandomRows
from mnar.studies.splitters.split import SplitSpec


@dataclass(frozen=True)
class StoredSplitSpec(SplitSpec):
    """A `SplitSpec` that lists the splitters a store may hold, so that each can be read back by its `kind`."""

    splitter: RandomRows | AllRandomRows | LogAlone | LogThenRandomRows | ByTime | FullMatrix | KnownExposure


@dataclass(frozen=True)
class SearchRecord:
    """The trials of a finished search, from which it can be replayed without the sampler."""

    key: str  # the key of the search's job
    trials: list[dict[str, Any]]  # each trial's parameters


@dataclass(frozen=True)
class ScorerRecord:
    """One version of a metric, under which a table's fits may have scores."""

    key: str
    metric: MetricInfo
    code: dict[str, str]  # digests of the metric's code, by the name of a code record
    command: str  # the command that asked for this metric


@dataclass(frozen=True, eq=False, kw_only=True)
class TableRecord(TableFacts):
    """A stored table: the facts that a report shows, and what is needed to train or score its cells again."""

    source: DataSource
    select_by: str  # the name of the tuning metric
    conventions: Conventions
    scorers: list[ScorerRecord]  # of two with the same name, the later counts
    slices_key: str = ""  # identifies the table's current slices. See `sliced_scorer_key`

    @property
    def key(self) -> str:
        """The key under which this results table is stored: a digest of the parts of its name."""
        return key_of(*self.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellRecord(CellFacts):
    """A stored cell, which is one row of one table: the facts that a report shows, and the keys of its fits."""

    table: str  # the key of its table
    implements: str  # the method's own name. It differs from `method` in a suite's extra row
    split_spec: StoredSplitSpec  # describes split 0, from which the others differ only in their number
    outcomes: list[SplitOutcome]  # one for each finished split
    code: dict[str, str]  # digests of the code that made it, by the name of a code record
    command: str  # the command of the run that wrote it

    @property
    def key(self) -> str:
        """The key under which this result is stored: a digest of its table, method, backbone and setting."""
        return key_of(self.table, self.method, self.backbone, self.setting)

    @property
    def cause(self) -> str:
        """Why this method failed, on the first data split where it did, or "" if it failed on none."""
        return next((outcome.cause for outcome in self.outcomes if outcome.cause), "")


Record = SearchRecord | CodeRecord | OpenedFiles | TableRecord | CellRecord | MissingDataset | Papers | RunInfo
# The name under which the database files each class of record.
KINDS: dict[type, str] = {
    SearchRecord: "search",
    CodeRecord: "code",
    OpenedFiles: "opened",
    TableRecord: "table",
    CellRecord: "cell",
    MissingDataset: "missing",
    Papers: "claims",
    RunInfo: "run",
}
PAPERS_KEY = "papers"


def sliced_scorer_key(scorer: str, slices_key: str) -> str:
    """Return the key for storing a metric's scores on slices of the test rows, apart from its overall scores."""
    return f"{scorer} {slices_key}"


def record_key(record: Record) -> str:
    """Return the key under which a record is stored. Storing another of the same class and key replaces it."""
    match record:
        case MissingDataset():
            return key_of(record.study, record.dataset)
        case Papers():
            return PAPERS_KEY
        case _:
            return record.key
