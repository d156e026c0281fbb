"""A table's leader against its baseline, in each slice of the test rows."""

from dataclasses import dataclass
from functools import lru_cache

from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, ResultCell, ResultTable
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
    columns = [column(table, "", table.main_subset, name) for name in (table.ranked_by, *table.columns)]
    overall = next((each for each in columns if each.yardstick), columns[0])  # given scores may have no MSE
    baseline = overall.yardstick
    leader = next((cell for cell in overall.cells if cell is not baseline), None)
    if leader is None:
        return None
    rankings = {each: column(table, "", each.name, overall.metric.name) for each in table.slices}
    tested = [each for each, ranking in rankings.items() if baseline and _can_compare(ranking, leader, baseline)]
    slices = []
    for each, ranking in rankings.items():
        if baseline and each in tested:
            difference = ranking.difference(leader, baseline, level=LEVEL / len(tested))
            slices.append(InSlice(each, ranking, difference, difference.verdict(difference.p * len(tested))))
        else:
            slices.append(InSlice(each, ranking, None))
    return BySlice(overall, leader, baseline, slices)


def _can_compare(ranking: Ranking, leader: ResultCell, baseline: ResultCell) -> bool:
    """A metric may leave out most users of a small slice, and a few may all agree by chance."""
    if not ({leader, baseline} <= set(ranking.cells) and ranking.tested):
        return False
    counted = (fit.score_of(ranking.subset, ranking.metric.name).by_user() for fit in leader.finals)
    return all(each and len(each.users) >= FEWEST_EFFECTIVE_ROWS for each in counted)
