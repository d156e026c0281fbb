"""What the store keeps beside the fits, so that a report needs no plugin, no data and no torch."""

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
    """Names the splitters that a store may hold, each of which is known by its `kind`."""

    splitter: RandomRows | AllRandomRows | LogAlone | LogThenRandomRows | ByTime | FullMatrix | KnownExposure


@dataclass(frozen=True)
class SearchRecord:
    """A finished search, which then needs no sampler again."""

    key: str  # its job's
    trials: list[dict[str, Any]]


@dataclass(frozen=True)
class ScorerRecord:
    """One version of a metric, under which a table's fits may have scores."""

    key: str
    metric: MetricInfo
    code: dict[str, str]  # digests, by the name of a code record
    command: str  # that asked for it


@dataclass(frozen=True, eq=False, kw_only=True)
class TableRecord(TableFacts):
    source: DataSource
    select_by: str
    conventions: Conventions
    scorers: list[ScorerRecord]  # of two with the same name, the later counts
    slices_key: str = ""

    @property
    def key(self) -> str:
        return key_of(*self.name)


@dataclass(frozen=True, eq=False, kw_only=True)
class CellRecord(CellFacts):
    table: str
    implements: str  # the method's own name, which a suite's extra row does not bear
    split_spec: StoredSplitSpec  # of split 0
    outcomes: list[SplitOutcome]
    code: dict[str, str]  # digests of what made it, by the name of a code record
    command: str

    @property
    def key(self) -> str:
        return key_of(self.table, self.method, self.backbone, self.setting)

    @property
    def cause(self) -> str:
        return next((outcome.cause for outcome in self.outcomes if outcome.cause), "")


Record = SearchRecord | CodeRecord | OpenedFiles | TableRecord | CellRecord | MissingDataset | Papers | RunInfo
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


def sliced(scorer: str, slices_key: str) -> str:
    """The key under which a fit has a scorer's scores on those slices."""
    return f"{scorer} {slices_key}"


def key_for(record: Record) -> str:
    """A record replaces the one of its kind that has the same key."""
    match record:
        case MissingDataset():
            return key_of(record.study, record.dataset)
        case Papers():
            return PAPERS_KEY
        case _:
            return record.key
