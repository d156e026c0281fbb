"""Where a table's leader loses to its baseline."""

from mnar.reports.naming import capitalised, listed, listed_in_short, short_name, yardstick_name
from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, ResultTable
from mnar.reports.statistics.slices import by_slice
from mnar.reports.text.findings import no_verdict


def where_it_loses(table: ResultTable) -> str:
    if not (found := by_slice(table)):
        return ""
    if found.baseline is None:
        return "The table has no baseline, so the slices are not compared."
    leader, baseline = short_name(table, found.leader), yardstick_name(table, found.baseline, with_row=True)
    tested = {each.facts.name: each for each in found.slices if each.difference}
    if not tested:
        return f"No slice is tested. {no_verdict(table)}".strip()
    sentences, metric = [], found.overall.metric.title
    if found.overall.cells[0] is found.baseline:
        sentences.append(f"{capitalised(baseline)} leads, so the slices compare the runner-up with it.")
    if losses := [f"{name} ({each.difference})" for name, each in tested.items() if each.verdict < 0]:
        sentences.append(f"In {metric}, {leader} loses to {baseline} on {listed(losses)}.")
    else:
        sentences.append(f"In no slice is {leader} shown to lose to {baseline} in {metric}.")
    if wins := [name for name, each in tested.items() if each.verdict > 0]:
        sentences.append(f"It wins on {listed_in_short(wins) if len(wins) < len(found.slices) else 'every one'}.")
    behind = [
        name for name, each in tested.items() if not each.verdict and each.difference and each.difference.gain < 0
    ]
    if behind:
        sentences.append(f"It is behind on {listed_in_short(behind)}, by no more than chance would explain.")
    return " ".join(sentences)


def notes_on_slices(table: ResultTable) -> list[str]:
    if not (found := by_slice(table)):
        return []
    tested = sum(bool(each.difference) for each in found.slices)
    note = "Each slice is scored on its own test rows, so compare within a line. Sizes are means over the splits."
    if tested:
        note += f" The intervals are widened to hold for all {tested} at once, at 95%; ▲ and ▼ mark those without 0."
    if 0 < tested < len(found.slices):
        note += (
            f" A slice with under {FEWEST_EFFECTIVE_ROWS} users who count, or effective rows, in any split has none."
        )
    return [where_it_loses(table), note]
