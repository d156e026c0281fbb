"""A table's best row against its baseline, in each slice of the test rows."""

from dataclasses import dataclass

import numpy as np

from mnar.reports.results import ResultCell, ResultTable
from mnar.reports.schema import SliceFacts
from mnar.reports.statistics.ranking import Ranking, column, gain_column, ranking_column


@dataclass(frozen=True)
class BySlice:
    overall: Ranking
    leader: ResultCell  # the table's best row, apart from the one that it is compared with
    other: ResultCell  # the baseline, or the runner-up if there is no baseline
    slices: dict[SliceFacts, Ranking]

    def scored_users(self, facts: SliceFacts) -> int:
        """Count the users of a slice who have a score, as a mean over the splits. NDCG needs a like, for one."""
        scores = [fit.score_of(facts.name, self.overall.metric.name) for fit in self.leader.finals]
        if any(score.value is not None and score.by_user() is None for score in scores):  # the metric pools all rows
            return facts.users
        return round(np.mean([len(by_user.users) if (by_user := score.by_user()) else 0 for score in scores]))


def by_slice(table: ResultTable) -> BySlice | None:
    """Return None unless the table has slices, and two rows to compare in them."""
    overall = gain_column(table)
    in_order = [cell for cell in ranking_column(table).cells if cell in overall.cells and cell is not overall.baseline]
    if not table.slices or len(in_order) < (1 if overall.baseline else 2):
        return None
    slices = {facts: column(table, "", facts.name, overall.metric.name) for facts in table.slices}
    return BySlice(overall, in_order[0], overall.baseline or in_order[1], slices)
