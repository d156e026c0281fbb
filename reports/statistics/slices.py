"""A table's leader against its baseline, in each slice of the test rows."""

from dataclasses import dataclass
from functools import lru_cache

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import SliceFacts
from mnar.reports.statistics.differences import LEVEL
from mnar.reports.statistics.ranking import PairedDifference, Ranking, column


@dataclass(frozen=True)
class InSlice:
    facts: SliceFacts
    ranking: Ranking
    difference: PairedDifference | None  # with an interval that holds for all slices at once; None if untested
    verdict: int = 0


@dataclass(frozen=True)
class BySlice:
    overall: Ranking
    leader: ResultCell  # the best row but the baseline
    baseline: ResultCell | None
    slices: list[InSlice]


@lru_cache(maxsize=16)
def by_slice(table: ResultTable) -> BySlice | None:
    """By Bonferroni's rule over the slices, so that a mark and its interval always agree."""
    if not table.slices:
        return None
    overall = column(table, "", table.main_subset, table.ranked_by)
    baseline = overall.yardstick
    leader = next((cell for cell in overall.cells if cell is not baseline), None)
    if leader is None:
        return None
    rankings = {each: column(table, "", each.name, table.ranked_by) for each in table.slices}
    tested = [each for each, ranking in rankings.items() if {leader, baseline} <= set(ranking.cells) and ranking.tested]
    slices = []
    for each, ranking in rankings.items():
        if baseline and each in tested:
            difference = ranking.difference(leader, baseline, level=LEVEL / len(tested))
            slices.append(InSlice(each, ranking, difference, difference.verdict(difference.p * len(tested))))
        else:
            slices.append(InSlice(each, ranking, None))
    return BySlice(overall, leader, baseline, slices)
