"""Finding the one finished cell that a Python caller means."""

from dataclasses import dataclass, replace

from mnar.bench.data_source import DataSource
from mnar.bench.fitting.result import SplitOutcome
from mnar.bench.store.database import Store
from mnar.bench.store.records import CellRecord, TableRecord
from mnar.bench.store.staleness import CurrentCode
from mnar.datasets.errors import InputError, unknown


@dataclass(frozen=True)
class FoundCell:
    table: TableRecord
    cell: CellRecord

    @property
    def identity(self) -> dict[str, str]:
        return {
            "method": self.cell.method,
            "study": self.table.study,
            "dataset": self.table.dataset.name,
            "protocol": self.table.protocol,
            "variant": self.table.variant,
            "backbone": self.cell.backbone,
            "setting": self.cell.setting,
        }

    @property
    def source(self) -> DataSource:
        """With its threshold, even if the run only assumed that."""
        return replace(self.table.source, positive_above=self.table.dataset.positive_above)

    def outcome(self, split: int | None) -> SplitOutcome:
        """By default the first; but where later splits know more, the last."""
        if split is None:
            return self.cell.outcomes[0 if self.cell.split_spec.splitter.splits_are_alike else -1]
        if split not in range(len(self.cell.outcomes)):
            raise InputError(f"That cell has the splits 0 to {len(self.cell.outcomes) - 1}, not {split}.")
        return self.cell.outcomes[split]


def find_cell(store: Store, wanted: dict[str, str], out: object, *, for_ranking: bool = False) -> FoundCell:
    """`for_ranking` passes over the protocol that predicts ratings, where another one matches too."""
    cells = store.all(CellRecord)
    statuses = {cell.status for cell in cells if cell.method == wanted["method"]}
    if statuses and "done" not in statuses:
        raise InputError(f"{wanted['method']} has no result in {out}: its cells are {' or '.join(sorted(statuses))}.")
    tables = {table.key: table for table in store.all(TableRecord)}
    found = [FoundCell(tables[cell.table], cell) for cell in cells if cell.status == "done"]
    if not found:
        raise InputError(f"{out} holds no finished cell.")
    for key, name in wanted.items():
        if key not in found[0].identity:
            raise unknown("argument", key, found[0].identity)
        if name not in (known := {each.identity[key] for each in found}):
            raise unknown(key, str(name), known)
        found = [each for each in found if each.identity[key] == name]
    found = _without_superseded(found, CurrentCode(store))
    if for_ranking:
        found = [each for each in found if each.table.base_protocol != "rating"] or found
    choices = {key: sorted({each.identity[key] for each in found}) for key in found[0].identity}
    if open_keys := [f"{key}= one of {names}" for key, names in choices.items() if len(names) > 1]:
        raise InputError(f"Several cells match. Choose with {', or '.join(open_keys)}. In 'bench fit', each is a flag.")
    return found[0]


def _without_superseded(found: list[FoundCell], code: CurrentCode) -> list[FoundCell]:
    """After an upgrade, the same command may have made a new variant. Its stale namesake is then not meant."""
    current = [each for each in found if not code.change_since(each.cell.code)]
    renewed = [each.identity | {"variant": ""} for each in current]
    return [each for each in found if each in current or each.identity | {"variant": ""} not in renewed]
