"""This topic says who gains and who loses: a table's best row against its baseline, in each slice of the test rows."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from mnar.reports.grids.layout import NOTHING, VERDICT, Entry, Grid, Header, gain_entry, in_two_columns
from mnar.reports.naming import listed_in_short, short_name
from mnar.reports.numbers import number
from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, ResultCell, ResultTable
from mnar.reports.schema import SliceFacts
from mnar.reports.statistics.ranking import Ranking, column_of, gain_column, ranking_column
from mnar.reports.statistics.verdicts import Verdict


@dataclass(frozen=True)
class BySlice:
    """The best method and the baseline, with the rankings that compare them in each group of users or items."""

    overall: Ranking
    leader: ResultCell  # the table's best row, apart from the one that it is compared with
    other: ResultCell  # the baseline, or the runner-up if there is no baseline
    slices: dict[SliceFacts, Ranking]

    def scored_users(self, facts: SliceFacts) -> int:
        """Count the users in a slice of the test rows for whom the metric is defined, as a mean over the splits.

        NDCG, for one, is defined only for a user who has a like.
        """
        counts = []
        for fit in self.leader.finals:
            score = fit.score_of(facts.name, self.overall.metric.name)
            by_user = score.by_user()
            if score.value is not None and by_user is None:  # the metric pools all rows
                return facts.users
            counts.append(len(by_user.users) if by_user else 0)
        return round(np.mean(counts))


def compare_in_slices(table: ResultTable) -> BySlice | None:
    """Compare the best method with the baseline in each slice of the test rows, such as the least active users.

    It is None unless the table has slices and two methods to compare.
    """
    overall = gain_column(table)
    in_order = [cell for cell in ranking_column(table).cells if cell in overall.cells and cell is not overall.baseline]
    if not table.slices or len(in_order) < (1 if overall.baseline else 2):
        return None
    slices = {facts: column_of(table, "", facts.name, overall.metric.name) for facts in table.slices}
    return BySlice(overall, in_order[0], overall.baseline or in_order[1], slices)


def notes_on_slices(table: ResultTable) -> list[str]:
    """Say in which groups of users or items the best method trails the baseline, and how to read their scores.

    The notes end with why any slices that were asked for could not be made.
    """
    compared = compare_in_slices(table)
    if not compared:
        return table.unsliced
    leader, other = short_name(table, compared.leader), short_name(table, compared.other)
    by_verdict = defaultdict(list)
    for facts, ranking in compared.slices.items():
        by_verdict[ranking.verdict(compared.leader, compared.other)].append(facts.name)
    sentences = [
        f"{leader} {verdict.against(other)} on {listed_in_short(by_verdict[verdict])}."
        for verdict in (Verdict.WORSE, Verdict.LIKELY_WORSE)
        if verdict in by_verdict
    ]
    sentences.append(
        "Each slice is scored on its own test rows. "
        "A slice of the items shortens users' lists, which raises ranking scores and shrinks gains."
    )
    if any(verdict is not None for verdict in by_verdict):
        sentences.append("The verdicts are not corrected for the number of slices.")
    if None in by_verdict and compared.overall.tested:
        sentences.append(f"A slice gets no verdict unless {FEWEST_EFFECTIVE_ROWS} users have a score in every split.")
    return [*sentences, *table.unsliced]


def grids_of_slices(table: ResultTable) -> list[Grid]:
    """Lay out the best method's gain over the baseline in each group of users or items, as one table or none."""
    compared = compare_in_slices(table)
    if not compared:
        return []
    cells = [compared.leader, compared.other]
    metric = compared.overall.metric
    leader, other = short_name(table, compared.leader), short_name(table, compared.other)
    is_tested = any(ranking.compare(*cells) for ranking in compared.slices.values())
    headers = [Header("Slice"), Header("Gain", beneath="[95% interval]" if is_tested else "")]
    if is_tested:
        headers.append(Header(VERDICT))
    headers += [Header(name, metric.direction) for name in (leader, other)]
    headers += [Header("Users", beneath="with a score"), Header("Test rows")]
    blocks: dict[str, list[list[Entry]]] = {}
    for place, (facts, ranking) in enumerate(compared.slices.items()):
        gain = gain_entry(ranking, *cells)
        row = [Entry(facts.name, title=facts.meaning, value=place), *(in_two_columns(gain) if is_tested else [gain])]
        row += [_mean_entry(ranking, cell, like=compared.overall.size) for cell in cells]
        row += [Entry(f"{count:,}", value=count) for count in (compared.scored_users(facts), facts.rows)]
        blocks.setdefault(facts.name.partition("=")[0], []).append(row)
    return [Grid(f"Who gains: {leader} against {other}, in {metric.title}", headers, 1, list(blocks.values()), [])]


def _mean_entry(ranking: Ranking, cell: ResultCell, like: float) -> Entry:
    """Build the table cell with a method's mean score, to the precision of the score `like`, or a dash without one."""
    mean = ranking.means.get(cell)
    return NOTHING if mean is None else Entry(number(mean, like=like), value=mean)
