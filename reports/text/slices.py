"""The sentences on a table's slices."""

from collections import defaultdict

from mnar.reports.naming import listed_in_short, short_name
from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, ResultTable
from mnar.reports.statistics.slices import by_slice
from mnar.reports.statistics.verdicts import Verdict


def notes_on_slices(table: ResultTable) -> list[str]:
    """Say where the leader is behind, how to read the slices, and which were asked for in vain."""
    if not (found := by_slice(table)):
        return table.unsliced
    leader, other = (short_name(table, cell) for cell in (found.leader, found.other))
    slices = defaultdict(list)
    for facts, ranking in found.slices.items():
        slices[ranking.verdict(found.leader, found.other)].append(facts.name)
    sentences = [
        f"{leader} {verdict.against(other)} on {listed_in_short(slices[verdict])}."
        for verdict in (Verdict.WORSE, Verdict.LIKELY_WORSE)
        if verdict in slices
    ]
    sentences.append(
        "Each slice is scored on its own test rows. "
        "A slice of the items shortens users' lists, which raises ranking scores and shrinks gains."
    )
    if any(slices):
        sentences.append("The verdicts are not corrected for the number of slices.")
    if None in slices and found.overall.tested:
        sentences.append(f"A slice gets no verdict unless {FEWEST_EFFECTIVE_ROWS} users have a score in every split.")
    return [*sentences, *table.unsliced]
