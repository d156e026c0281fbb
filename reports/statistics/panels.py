"""The columns of a paper's table, in which one row is tested against the best of the others that are shown."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import MetricInfo
from mnar.reports.statistics.ranking import Ranking, column


class RowName(NamedTuple):
    method: str
    backbone: str
    swept: str
    users_own: tuple[str, ...]

    @staticmethod
    def of(cell: ResultCell) -> "RowName":
        return RowName(cell.method, cell.backbone, cell.swept, cell.users_own)


@dataclass(frozen=True, eq=False)
class Panel:
    """One dataset under one data setting."""

    table: ResultTable
    setting: str
    subset: str
    cells: dict[RowName, ResultCell]  # of the rows shown

    @staticmethod
    def of(table: ResultTable, setting: str, subset: str | None, rows: list[RowName]) -> "Panel":
        cells = {RowName.of(cell): cell for cell in table.cells if cell.data_setting == setting}
        return Panel(table, setting, subset or table.main_subset, {row: cells[row] for row in rows if row in cells})


class PaperColumn:
    def __init__(self, panel: Panel, metric: str, ours: RowName | None, baseline: RowName | None = None) -> None:
        self.panel, self._ours, self.baseline = panel, ours, baseline
        self.metric: MetricInfo = panel.table.metrics[metric]
        self.shown = Ranking(panel.table, list(panel.cells.values()), panel.subset, metric)
        self.ours = panel.cells.get(ours) if ours else None
        others = [cell for cell in self.shown.cells if cell is not self.ours and baseline in (None, RowName.of(cell))]
        is_complete = len(self.shown.cells) == len(panel.cells)  # a row that failed or is stale might be the best
        self.rival = others[0] if self.ours and others and is_complete and self.metric.direction else None

    @property
    def is_untested(self) -> bool:
        return bool(self.rival) and not self._tested_in().tested

    @property
    def ours_wins(self) -> bool:
        if not (self.ours and self.rival) or self.is_untested:
            return False
        difference = self._tested_in().difference(self.ours, self.rival)
        return difference.verdict(difference.p) > 0

    @property
    def star_changes_on_unseen(self) -> bool:
        if self.panel.subset != "all" or not self.panel.table.has_unseen_beside:
            return False
        on_unseen = PaperColumn(replace(self.panel, subset="unseen"), self.metric.name, self._ours, self.baseline)
        return on_unseen.ours_wins != self.ours_wins

    def _tested_in(self) -> Ranking:
        """The whole table's column, so that leaving rows out does not move a p-value."""
        whole = column(self.panel.table, self.panel.setting, self.panel.subset, self.metric.name)
        return whole if set(self.shown.cells) <= set(whole.cells) and whole.tested else self.shown
