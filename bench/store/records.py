"""What the store keeps beside the fits, so that a report needs no plugin, no data and no torch."""

from dataclasses import dataclass
from typing import Any

from mnar.bench.code.keys import key_of
from mnar.bench.data_source import DataSource
from mnar.reports.schema import CellFacts, MetricInfo, MissingDataset, Papers, RunInfo, TableFacts
from mnar.studies.metrics.predicted import Conventions
from mnar.studies.protocols.splits import SplitSpec

SHARED_CODE = "the shared code"  # among the names of code records


@dataclass(frozen=True)
class SearchRecord:
    """A finished search, which then needs no sampler again."""

    key: str  # its job's
    trials: list[dict[str, Any]]


@dataclass(frozen=True)
class CodeRecord:
    """A method, the shared code or anything else that results rest on, as the latest run that had it saw it."""

    name: str  # such as "the method naive"
    digest: str
    own_files: dict[str, str]  # digests by path
    installed: dict[str, str]  # digests by module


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

    @property
    def key(self) -> str:
        return table_key(self.study, self.dataset.name, self.protocol, self.variant)


@dataclass(frozen=True)
class SplitOutcome:
    """The keys of a cell's fits on one split."""

    split: int
    trials: list[str]
    chosen: int | None
    finals: list[str]
    cause: str  # of its failure
    test_rows: str = ""  # the key of the rows that its stored predictions are for
    tuned_by: str = ""  # where its parameters came from, if not from `trials`


@dataclass(frozen=True, eq=False, kw_only=True)
class CellRecord(CellFacts):
    table: str
    implements: str  # the method's own name, which a suite's extra row does not bear
    split_spec: SplitSpec  # of split 0
    outcomes: list[SplitOutcome]
    code: dict[str, str]  # digests of what made it, by the name of a code record
    command: str

    @property
    def key(self) -> str:
        return key_of(self.table, self.method, self.backbone, self.setting)

    @property
    def cause(self) -> str:
        return next((outcome.cause for outcome in self.outcomes if outcome.cause), "")


Record = SearchRecord | CodeRecord | TableRecord | CellRecord | MissingDataset | Papers | RunInfo
KINDS: dict[type, str] = {
    SearchRecord: "search",
    CodeRecord: "code",
    TableRecord: "table",
    CellRecord: "cell",
    MissingDataset: "missing",
    Papers: "claims",
    RunInfo: "run",
}
PAPERS_KEY = "papers"


def table_key(study: str, dataset: str, protocol: str, variant: str) -> str:
    return key_of(study, dataset, protocol, variant)


def key_for(record: Record) -> str:
    """A record replaces the one of its kind that has the same key."""
    match record:
        case CodeRecord():
            return record.name
        case MissingDataset():
            return key_of(record.study, record.dataset)
        case Papers():
            return PAPERS_KEY
        case RunInfo():
            return record.command
        case _:
            return record.key
