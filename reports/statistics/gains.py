"""One answer across datasets: each method's gain over tuned MF, in each table's first column."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnar.reports.naming import CHANCE, STALE, data_of, listed
from mnar.reports.schema import ResultCell, Results, ResultTable
from mnar.reports.statistics.ranking import PairedDifference, Ranking, column

MOST_CONTESTS = 4  # in one table or figure


@dataclass(frozen=True, eq=False)
class Contest:
    """A column of the summary."""

    table: ResultTable
    ranking: Ranking
    mf: ResultCell

    @property
    def dataset(self) -> str:
        return f"{data_of(self.table)} {STALE}" if self.mf.stale else data_of(self.table)

    def gain(self, cell: ResultCell) -> PairedDifference:
        """Above 0 where the cell is the better, whichever way the metric points."""
        found = self.ranking.difference(cell, self.mf)
        return PairedDifference(found.gain, found.half_width, found.p, direction=1)


@dataclass(frozen=True)
class Standing:
    """A row of the summary."""

    name: str
    cells: dict[Contest, ResultCell]

    @property
    def verdicts(self) -> dict[Contest, int]:
        """Where it was compared: 1 for a win, 0 for a tie and −1 for a loss."""
        marks = {contest: contest.ranking.against_mf.get(cell) for contest, cell in self.cells.items()}
        return {contest: mark for contest, mark in marks.items() if mark is not None}

    @property
    def result(self) -> tuple[bool, int, float]:
        """Wins less losses, and then the mean gain in units of its uncertainty, which all metrics share."""
        gains = [contest.gain(self.cells[contest]) for contest in self.verdicts]
        margin = float(np.mean([gain.estimate / gain.half_width for gain in gains])) if gains else 0.0
        return bool(gains), sum(self.verdicts.values()), margin


@dataclass(frozen=True)
class Summary:
    contests: list[Contest]
    standings: list[Standing]  # the best first
    left_out: list[ResultTable]  # for want of a tuned MF, or of a test

    @property
    def model(self) -> str:
        """What the gains are over: MF, unless a table has only other backbones."""
        return listed(list(dict.fromkeys(contest.mf.backbone_title for contest in self.contests)) or ["MF"], "or")

    @property
    def parts(self) -> dict[str, "Summary"]:
        """Too many columns for a page are split by protocol, which then names each part."""
        if len(self.contests) <= MOST_CONTESTS:
            return {"": self}
        by_protocol: dict[str, list[Contest]] = defaultdict(list)
        for contest in self.contests:
            by_protocol[contest.table.protocol].append(contest)
        return {protocol: Summary(each, _standings(each), []) for protocol, each in by_protocol.items()}


def summary_of(results: Results) -> Summary | None:
    """None unless the report ranks methods on several datasets."""
    summary = against_mf(results)
    tables = [*(contest.table for contest in summary.contests), *summary.left_out]
    return summary if len({table.dataset.shown_as for table in tables}) > 1 else None


def against_mf(results: Results) -> Summary:
    """On any number of datasets."""
    plain = [table for table in results.tables if table.is_plain]
    tables = _one_of_each([table for table in plain if not table.ablation or _ranking(table).tuned_mf])
    contests = [Contest(table, _ranking(table), mf) for table in tables if (mf := _ranking(table).tuned_mf)]
    return Summary(contests, _standings(contests), [table for table in tables if not _ranking(table).tuned_mf])


def _ranking(table: ResultTable) -> Ranking:
    return column(table, "", "all", table.ranked_by)


def _one_of_each(tables: list[ResultTable]) -> list[ResultTable]:
    """A table for each dataset and protocol, so that no result counts twice. Among equals it is the latest."""

    def worth(table: ResultTable) -> tuple[int, ...]:
        mf = _ranking(table).tuned_mf
        is_finished = all(cell.status != "unfinished" for cell in table.cells)
        reach = len({each.dataset.shown_as for each in tables if each.study == table.study})
        fits = table.splits * (table.trials + table.seeds)
        return bool(mf), bool(mf and not mf.stale), is_finished, not table.ablation, reach, fits

    rivals: dict[tuple[str, str], list[ResultTable]] = defaultdict(list)
    for table in tables:
        rivals[data_of(table), table.protocol].insert(0, table)
    chosen = [max(each, key=lambda table: (*worth(table), table.ran_at)) for each in rivals.values()]
    protocols = [table.protocol for table in chosen]
    return sorted(chosen, key=lambda table: protocols.index(table.protocol))


def _standings(contests: list[Contest]) -> list[Standing]:
    rows: dict[tuple[str, str], dict[Contest, ResultCell]] = defaultdict(dict)
    for contest in contests:
        for cell in contest.table.cells:
            if cell.method not in CHANCE:
                rows[cell.method, cell.backbone_title][contest] = cell
    backbones = {name for contest in contests for name in contest.table.backbones}
    standings = [
        Standing(f"{method} ({backbone})" if len(backbones) > 1 and backbone else method, cells)
        for (method, backbone), cells in rows.items()
        if any(cell is not contest.mf for contest, cell in cells.items())
    ]
    return sorted(standings, key=lambda standing: standing.result, reverse=True)
