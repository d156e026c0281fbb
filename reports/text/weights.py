"""What the weighted rows of a table are worth."""

from mnar.reports.results import FEWEST_EFFECTIVE_ROWS, HEAVIEST_TAIL, ResultTable


def effective_rows_in_words(table: ResultTable) -> list[str]:
    """Empty for a table without weights."""
    subset = _weighted_subset(table)
    if not subset:
        return []
    found = table.effective_rows[subset]
    least, most = (f"{each:,.{int(each < 100)}f}" for each in (found.least, found.most))
    worth = least if least == most else f"{least} to {most}, by split"
    if subset == "weighted":
        return [f"The effective sample size of the {found.rows:,} weighted test rows is {worth}."]
    said = f"The {found.rows:,} test rows are weighted by inverse propensities. Their effective sample size is {worth}."
    if any(cell.needs_sample for cell in table.cells):
        return [f"{said} Methods with † train without the weights."]
    return [said]


def too_few_in_words(table: ResultTable) -> str:
    """Empty if they can bear a verdict."""
    subset = _weighted_subset(table)
    if table.bears_verdicts(subset):
        return ""
    found = table.effective_rows[subset]
    if found.least >= FEWEST_EFFECTIVE_ROWS:
        return (
            f"The weights of the test rows have a heavy tail: its index is {found.tail_index:.2f}, and an interval "
            f"needs {HEAVIEST_TAIL} or less. Rows that were too rare to be drawn could change the result, so weighted "
            "scores name no leader and get no verdict."
        )
    return (
        f"A few rows hold most of the weight: the {found.rows:,} weighted test rows have an effective sample size as "
        f"low as {found.least:.1f}, and a verdict needs {FEWEST_EFFECTIVE_ROWS}. "
        "So weighted scores name no leader and get no verdict."
    )


def _weighted_subset(table: ResultTable) -> str:
    return next((subset for subset in (*table.subsets, "weighted") if subset in table.effective_rows), "")
