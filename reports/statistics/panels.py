"""The columns of a paper's table, in which one row is compared with the best of the others that are shown."""

from dataclasses import dataclass, replace

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import MetricInfo, RowName
from mnar.reports.statistics.ranking import Ranking, column
from mnar.reports.statistics.verdicts import Verdict


@dataclass(frozen=True, eq=False)
class Panel:
    """One dataset under one data setting."""

    table: ResultTable
    setting: str
    subset: str
    cells: dict[RowName, ResultCell]  # of the rows shown

    @staticmethod
    def of(table: ResultTable, setting: str, subset: str | None, rows: list[RowName]) -> "Panel":
        cells = {cell.row: cell for cell in table.cells if cell.data_setting == setting}
        return Panel(table, setting, subset or table.main_subset, {row: cells[row] for row in rows if row in cells})


class PaperColumn:
    def __init__(self, panel: Panel, metric: str, ours: RowName | None, baseline: RowName | None = None) -> None:
        self.panel, self._ours, self.baseline = panel, ours, baseline
        self.metric: MetricInfo = panel.table.metrics[metric]
        self.shown = Ranking(panel.table, list(panel.cells.values()), panel.subset, metric)
        self.ours = panel.cells.get(ours) if ours else None
        others = [cell for cell in self.shown.cells if cell is not self.ours and baseline in (None, cell.row)]
        is_complete = len(self.shown.cells) == len(panel.cells)  # a row that failed or is stale might be the best
        self.rival = others[0] if self.ours and others and is_complete and self.metric.direction else None

    @property
    def verdict(self) -> Verdict | None:
        """What our row is against its rival. The whole table decides, so leaving rows out changes no verdict."""
        whole = column(self.panel.table, self.panel.setting, self.panel.subset, self.metric.name)
        return whole.verdict(self.ours, self.rival) if self.ours and self.rival else None

    @property
    def verdict_changes_on_unseen(self) -> bool:
        if self.panel.subset != "all" or not self.panel.table.has_unseen_beside:
            return False
        on_unseen = PaperColumn(replace(self.panel, subset="unseen"), self.metric.name, self._ours, self.baseline)
        return on_unseen.verdict != self.verdict
